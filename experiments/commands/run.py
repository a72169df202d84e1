"""sumlab run"""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence

from absl import flags

from sumlab.base.errors import InputError, TrainingError
from sumlab.base.files import user_path
from sumlab.data.seeded_split import PREFIX
from sumlab.runs import records
from sumlab.runs.edits import KEEP_HELP, foresee_edits, review_edits
from sumlab.runs.estimates import describe_plan
from sumlab.runs.held_out import hold_out, seeded_splits, with_data
from sumlab.runs.results import gather
from sumlab.runs.runner import run_cells
from sumlab.runs.score import Score
from sumlab.runs.sizing import Sizer, announce
from sumlab.runs.stage import lineage
from sumlab.runs.study import Cell, Setup, Study, plan
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts

from .. import published
from ..launch import jobs, processes, slurm
from ..published import matching
from ..recipes import SCALES
from ..studies import STUDIES, find_study
from ..study_plan import StudyPlan, corpora
from . import launch_flags, report, shared_flags

logger = logging.getLogger("sumlab.run")

_DECISIVE = ("study", "scale", "data", "corpus", "init", "seeds", "repeat", "set", "grid")


def define(values: flags.FlagValues) -> None:
    text = f"One of: {', '.join(STUDIES)}. Or your own, as FILE.py or FILE.py:FUNCTION."
    flags.DEFINE_string("study", None, text, flag_values=values)
    shared_flags.define_workspace(values, SCALES)
    text = f"A dataset in place of the study's own. {shared_flags.DATA_HELP} May be repeated."
    flags.DEFINE_multi_string("data", [], text, flag_values=values)
    text = "A dataset to pretrain on. Default: the first --data, or the study's own."
    flags.DEFINE_string("corpus", None, text, flag_values=values)
    text = "A model in place of the study's pretraining: a path, or a Hugging Face name or folder."
    flags.DEFINE_string("init", None, text, flag_values=values)
    flags.DEFINE_list("seeds", "0", "Train each cell with each of these.", flag_values=values)
    text = (
        "A row to train with every one of --seeds, as its label or `LABEL on DATASET`. The others "
        "take the first seed. May be repeated."
    )
    flags.DEFINE_multi_string("repeat", [], text, flag_values=values)
    shared_flags.define_settings(values, "training.steps=500")
    text = "A setting to sweep, such as gaps.ratio=0.15,0.3. May be repeated."
    flags.DEFINE_multi_string("grid", [], text, flag_values=values)
    text = f"{report.FULL_REPORT} Default: on, except at --scale=test."
    flags.DEFINE_bool("full_report", None, text, flag_values=values)
    flags.DEFINE_bool("keep_results", False, KEEP_HELP, flag_values=values)
    launch_flags.define(values)


def run(values: flags.FlagValues) -> None:
    name, study = find_study(shared_flags.required(values, "study"))
    setup = _read_setup(values)
    cells = plan(study, setup)
    if setup.corpus and not corpora(cells):
        raise InputError(f"The study {name} pretrains nothing. Drop --corpus, or give --data.")
    resources = launch_flags.read_resources(values)
    specs = values.data or ([values.corpus] if values.corpus else [])
    given = shared_flags.read_options(values).given()
    workspace = shared_flags.open_workspace(values, specs)
    if resources and not values.dry_run:
        slurm.check_cluster(workspace.root)
    if any(stage.rule for cell in cells for stage in lineage(cell.result)):
        cells = _plan_with_data(study, setup, cells, workspace, values.dry_run)
    if values.dry_run:
        cells = [dataclasses.replace(cell, result=setup.sized(cell.result)) for cell in cells]
        announce(cell.result for cell in cells)
        stages = [*(cell.result for cell in cells), *_rescored(cells, given)]
        devices = resources.nodes * max(1, resources.gpus) if resources else 1
        print(*describe_plan(stages, devices), sep="\n")
        if values.launcher != "local":
            print("", *slurm.describe_jobs(cells, resources), sep="\n")
        if values.workdir and not values.keep_results:
            foresee_edits(stages, user_path(values.workdir))
        return

    cells = hold_out(cells, workspace, setup.sized)
    if not values.job:
        announce(cell.result for cell in cells)
        review_edits((cell.result for cell in cells), workspace, keep=values.keep_results)
        if not resources:  # Now, and not after the training of the rows before.
            for stage in (stage for cell in cells for stage in lineage(cell.result)):
                workspace.check_memory(stage)
    if values.job not in (None, jobs.TABLES):
        jobs.run_job(values.job, cells, workspace)
        return

    planned = StudyPlan(
        name=name,
        study=study,
        setup=setup,
        cells=cells,
        workspace=workspace,
        command=_command(values, (*_DECISIVE, *given)),
        data_dir=values.data_dir,
        options={spec.removeprefix(PREFIX): given for spec in specs},
    )
    folder, record = workspace.root / name, planned.record()
    hosts.from_leader(lambda: records.write(folder / records.PLAN, record))
    if values.launcher == "local" and not values.job:
        failed = run_cells(planned.lineages(), workspace)
    else:
        if not values.job and not all(jobs.is_finished(c.result, workspace) for c in cells):
            arguments = launch_flags.job_arguments(values)
            if resources:
                for line in slurm.queue_jobs(arguments, cells, workspace, resources):
                    print(line, flush=True)
                logger.info("Once the jobs have ended, the tables are in %s.", folder)
                return
            processes.run_jobs(arguments, cells, workspace)
        obstacle = functools.partial(jobs.obstacle, workspace=workspace)
        failed = run_cells(planned.lineages(), workspace, obstacle)

    if hosts.is_leader():
        earlier = None
        with contextlib.suppress(InputError):
            earlier = records.read_results(folder / records.RESULTS)
        records.write(folder / records.RESULTS, gather(record, workspace.root, earlier))
        full = setup.scale != "test" if values.full_report is None else values.full_report
        report.publish(folder, record, full, workspace.root)
    if failed:
        raise TrainingError(
            f"{failed} of {len(cells)} cells failed; {folder / records.RESULTS} gives each cause. "
            "The same command retries them."
        )


def _read_setup(values: flags.FlagValues) -> Setup:
    if not values.seeds or not all(seed.isdecimal() for seed in values.seeds):
        raise InputError(
            f"--seeds takes whole numbers, as in 0,1,2; got {','.join(values.seeds)!r}."
        )
    grid = shared_flags.read_settings(values, "grid")
    return Setup(
        scale=shared_flags.read_scale(values, *values.data, values.corpus),
        datasets=values.data,
        corpus=values.corpus,
        init=shared_flags.read_init(values),
        settings=shared_flags.read_settings(values),
        grid={path: [value.strip() for value in text.split(",")] for path, text in grid.items()},
        seeds=[int(seed) for seed in values.seeds],
        repeat=values.repeat,
    )


def _plan_with_data(
    study: Study, setup: Setup, cells: Sequence[Cell], workspace: Workspace, dry: bool
) -> list[Cell]:
    """Plans again, so that what a study derives, such as a budget, comes from the fitted sizes.

    These are measured on the rows that will be trained on, and never on those that are held out.
    """
    sizer = Sizer(workspace, dry=dry)
    readable = [
        cell
        for cell in cells
        if not cell.optional and all(sizer.can_read(stage.data) for stage in lineage(cell.result))
    ]
    splits = seeded_splits(readable, workspace)
    setup.sized = lambda stage: sizer(with_data(stage, splits))
    return plan(study, setup)


def _rescored(cells: Sequence[Cell], options: dict[str, str]) -> Iterator[Score]:
    """The second scorings, as far as the names of the data tell."""
    for cell in cells:
        if cell.published:
            found = published.find(cell.published, matching.known_name(cell.result.data, options))
            yield from filter(None, [matching.rescored(cell.result, found)])


def _command(values: flags.FlagValues, names: Sequence[str]) -> list[str]:
    """The flags that decide the results, in an order of their own."""
    arguments = launch_flags.job_arguments(values)
    return [word for name in names for word in arguments if word.startswith(f"--{name}=")]
