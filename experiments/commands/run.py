"""`sumlab run` plans a study, runs or launches its stages, and writes its tables."""

import contextlib
import dataclasses
import functools
import io
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from sumlab.base.errors import InputError, TrainingError
from sumlab.base.files import user_path
from sumlab.data.seeded_split import PREFIX
from sumlab.runs import records
from sumlab.runs.edits import KEEP_HELP, foresee_edits, review_edits
from sumlab.runs.forecast import describe, forecast
from sumlab.runs.held_out import hold_out, seeded_splits, with_data
from sumlab.runs.measured import with_metrics
from sumlab.runs.ready import with_fitting_outputs, with_models
from sumlab.runs.results import gather
from sumlab.runs.runner import run_cells
from sumlab.runs.score import Score
from sumlab.runs.sizing import Sizer, announce
from sumlab.runs.stage import lineage
from sumlab.runs.study import Cell, Setup, Study, plan
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts

from .. import published
from ..cli import launch
from ..launch import jobs, processes, slurm
from ..published import matching
from ..recipes import SCALES
from ..studies import STUDIES, find_study
from ..study_plan import StudyPlan, corpora
from . import launch_flags, report, scoring_flags, shared_flags

logger = logging.getLogger("sumlab.run")

_DECISIVE = (
    "study",
    "scale",
    "data",
    "corpus",
    "init",
    "seeds",
    "repeat",
    "set",
    "grid",
    "model",
    "metrics",
)
_WORKDIR_FOLDERS = ("cache", "data", "flags", "jobs", "models", "stages")
_FLAG_FILE = "run.flags"


class Outcome(NamedTuple):
    text: str  # What the command prints: the tables, the plan, or the queued jobs.
    folder: Path | None = None  # Where the tables are, if they have been written.
    failure: TrainingError | None = None  # If some cells have failed.


def define(values: flags.FlagValues) -> None:
    text = f"One of: {', '.join(STUDIES)}. Or your own, as FILE.py or FILE.py:FUNCTION."
    flags.DEFINE_string("study", None, text, flag_values=values)
    shared_flags.define_workspace(values, SCALES)
    text = f"A dataset in place of the study's own. {shared_flags.DATA_HELP} May be repeated."
    flags.DEFINE_multi_string("data", [], text, flag_values=values)
    text = "A dataset to pretrain on. Default: the first --data, or the study's own."
    flags.DEFINE_string("corpus", None, text, flag_values=values)
    text = "A pretrained model to start from: a path, or a Hugging Face name or folder."
    flags.DEFINE_string("init", None, text, flag_values=values)
    text = (
        "A further row, as MODEL or LABEL=MODEL: a trained model, a Hugging Face name or folder, a "
        "baseline, or a file of summaries. May be repeated."
    )
    flags.DEFINE_multi_string("model", [], text, flag_values=values)
    text = f"Metrics to add to ROUGE: {scoring_flags.METRICS_HELP} No model is trained again."
    flags.DEFINE_list("metrics", [], text, flag_values=values)
    text = "The folder in --workdir for the tables. Default: the study's name."
    flags.DEFINE_string("name", None, text, flag_values=values)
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
    outcome = execute(values)
    if outcome.text:
        print(outcome.text, flush=True)
    if outcome.failure:
        raise outcome.failure


def planned(values: flags.FlagValues) -> tuple[list[Score], dict[str, Sequence[Any]]]:
    """The cells' last stages before any data is read, and what the study sweeps."""
    if not values.study:
        return [], {}
    study = with_metrics(find_study(values.study)[1], values.metrics)
    cells = plan(study, setup := _read_setup(values))
    return [cell.result for cell in cells], setup.swept_paths


def execute(values: flags.FlagValues) -> Outcome:
    name, study = find_study(shared_flags.required(values, "study"))
    label = _read_name(values, name)
    if callable(values.study) and values.launcher != "local":
        raise InputError("A job cannot be given a function. Give the study as FILE.py:NAME.")
    setup = _read_setup(values)
    extended = with_metrics(with_models(study, values.model), values.metrics)
    cells = plan(extended, setup)
    if setup.corpus and not corpora(cells):
        raise InputError(f"The study {name} pretrains nothing. Drop --corpus, or give --data.")
    resources = launch_flags.read_resources(values)
    number = resources.nodes * max(1, resources.gpus_on_a_node) if resources else 1
    devices = shared_flags.read_devices(values, number)
    specs = values.data or ([values.corpus] if values.corpus else [])
    given = shared_flags.read_options(values).given()
    workspace = shared_flags.open_workspace(values, specs)
    if resources and not values.dry_run:
        slurm.check_cluster(workspace.root)
    if any(stage.rule for cell in cells for stage in lineage(cell.result)):
        cells = _plan_with_data(extended, setup, cells, workspace, values.dry_run)
    if values.dry_run:
        cells = [dataclasses.replace(cell, result=setup.sized(cell.result)) for cell in cells]
        announce(cell.result for cell in cells)
        stages = [*(cell.result for cell in cells), *_rescored(cells, given)]
        found = forecast(stages, workspace, devices)
        lines = [json.dumps(found, indent=1)] if values.json else list(describe(found))
        if values.launcher != "local" and not values.json:
            lines += ["", *slurm.describe_jobs(cells, resources)]
        if values.workdir and not values.keep_results:
            foresee_edits(stages, user_path(values.workdir))
        return Outcome("\n".join(lines))

    cells = with_fitting_outputs(hold_out(cells, workspace, setup.sized), workspace)
    if not values.job:
        announce(cell.result for cell in cells)
        review_edits((cell.result for cell in cells), workspace, keep=values.keep_results)
        if not resources:  # Now, and not after the training of the rows before.
            for stage in (stage for cell in cells for stage in lineage(cell.result)):
                workspace.check_memory(stage)
    if values.job not in (None, jobs.TABLES):
        jobs.run_job(values.job, cells, workspace)
        return Outcome("")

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
    folder, record = workspace.root / label, planned.record()
    record |= {"name": label} if label != name else {}
    hosts.from_leader(lambda: _begin(folder, record, values))
    if values.launcher == "local" and not values.job:
        failed = run_cells(planned.lineages(), workspace)
    else:
        if not values.job and not all(jobs.is_finished(c.result, workspace) for c in cells):
            arguments = launch_flags.job_arguments(values)
            if resources:
                for line in slurm.queue_jobs(arguments, cells, workspace, resources):
                    print(line, flush=True)
                logger.info("Once the jobs have ended, the tables are in %s.", folder)
                return Outcome("")
            processes.run_jobs(arguments, cells, workspace)
        obstacle = functools.partial(jobs.obstacle, workspace=workspace)
        failed = run_cells(planned.lineages(), workspace, obstacle)

    tables = io.StringIO()
    if hosts.is_leader():
        earlier = None
        with contextlib.suppress(InputError):
            earlier = records.read_results(folder / records.RESULTS)
        records.write(folder / records.RESULTS, gather(record, workspace.root, earlier))
        full = setup.scale != "test" if values.full_report is None else values.full_report
        with contextlib.redirect_stdout(tables):
            report.publish(folder, record, full, workspace.root)
    failure = TrainingError(
        f"{failed} of {len(cells)} cells failed; {folder / records.RESULTS} gives each cause. "
        "The same command retries them."
    )
    return Outcome(tables.getvalue().removesuffix("\n"), folder, failure if failed else None)


def _read_name(values: flags.FlagValues, study: str) -> str:
    """The name of the folder for the tables."""
    if values.name is None:
        is_own = values.study != study
        if not study.isidentifier() or (is_own and study in (*STUDIES, *_WORKDIR_FOLDERS)):
            raise InputError(
                f"The tables of this study would go to WORKDIR/{study}, which sumlab uses itself. "
                f"Rename the function {study}, or give --name."
            )
        return study
    if (
        not re.fullmatch(r"\w[\w.,=+ -]{0,99}", values.name)
        or values.name.lower() in _WORKDIR_FOLDERS
    ):
        raise InputError(
            f"--name={values.name} cannot name a folder of tables. Give up to 100 letters, digits "
            f"and _.,=+-, other than {', '.join(_WORKDIR_FOLDERS)}."
        )
    return values.name


def _begin(folder: Path, record: records.Record, values: flags.FlagValues) -> None:
    """Stores the plan and the flags, once any other table in the folder has been moved aside."""
    is_ours = any((folder / name).exists() for name in (records.PLAN, records.RESULTS, _FLAG_FILE))
    if (
        values.name
        and not is_ours
        and folder.exists()
        and (folder.is_file() or any(folder.glob("[!.]*")))
    ):
        raise InputError(f"{folder} holds other files than a study's. Choose another --name.")
    if moved := records.move_aside(folder, record):
        logger.warning(
            "The table in %s was made with other settings, data or code, so it is now in %s. "
            "--name keeps variants side by side.",
            *(folder, moved),
        )
    records.write(folder / records.PLAN, record)
    if not values.job:
        launch_flags.write_flag_file(folder / _FLAG_FILE, "run", values, record["scale"])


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


if __name__ == "__main__":
    launch(__spec__)
