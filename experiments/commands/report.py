"""`sumlab report` rebuilds a study's tables, plots and page from the files of its workdir."""

import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from sumlab.base.errors import InputError
from sumlab.base.files import PARTIAL
from sumlab.report import render_text, write_reports
from sumlab.report.choice import Choice
from sumlab.runs import records
from sumlab.runs.results import gather

from ..cli import launch
from . import shared_flags

logger = logging.getLogger("sumlab.report")

FULL_REPORT = "Draw plots, and put examples in report.html. --nofull_report leaves both out."


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The --workdir of `sumlab run`.", flag_values=values)
    flags.DEFINE_string("study", None, "A study in it. Default: all.", flag_values=values)
    flags.DEFINE_bool("full_report", True, FULL_REPORT, flag_values=values)
    text = "A folder to write to, as FOLDER/STUDY. The workdir is then only read."
    flags.DEFINE_string("output", None, text, flag_values=values)
    text = "The main table's columns in order, by header or field, such as R-1,R-2,rougeLsum,Dup."
    flags.DEFINE_list("columns", None, text, flag_values=values)
    text = (
        "The rows to show in order, each as its label, `LABEL on DATASET` or a dataset. "
        "Separate them by commas, or repeat the flag."
    )
    flags.DEFINE_multi_string("rows", [], text, flag_values=values)
    text = "The row that table.tex tests the others against. Default: the first that is no oracle."
    flags.DEFINE_string("baseline", None, text, flag_values=values)
    text = "Mark significant differences in table.tex. --nomarks leaves them out."
    flags.DEFINE_bool("marks", True, text, flag_values=values)
    text = "The id of an example that report.html must hold. May be repeated."
    flags.DEFINE_multi_string("example", [], text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    workdir = shared_flags.required_path(values, "workdir")
    if not (folders := records.find_studies(workdir, values.study)):
        raise InputError(f"{workdir} has no study. Start one with `sumlab run`.")
    choice = _read_choice(values, folders)
    output = workdir if values.output is None else shared_flags.required_path(values, "output")
    for folder in folders:
        _check_target(output / folder.name, folder)
    with contextlib.nullcontext(workdir) if output == workdir else _mirror(workdir) as root:
        for folder in folders:
            if folder is not folders[0]:
                print("\n")
            target = output / folder.name
            path = folder / records.PLAN
            plan = records.read_plan(path) if path.exists() else None
            if _can_gather(folder) and plan:
                records.write(target / records.RESULTS, gather(plan, workdir))
            elif target != folder:
                records.write(
                    target / records.RESULTS, records.read_results(folder / records.RESULTS)
                )
            publish(target, plan, values.full_report, root, choice=choice)
            logger.info("The reports are in %s.", target)


def _read_choice(values: flags.FlagValues, folders: list[Path]) -> Choice:
    if values.columns == []:
        raise InputError("--columns is empty. Name some, as in --columns=R-1,R-2, or drop it.")
    if values.baseline is not None and not values.marks:
        raise InputError("--baseline is what the marks refer to. Drop it, or drop --nomarks.")
    if len(folders) > 1 and (values.columns or values.rows or values.baseline is not None):
        raise InputError(
            "--columns, --rows and --baseline are for one study's table. "
            f"Add --study, with one of: {', '.join(folder.name for folder in folders)}."
        )
    if values.example and not values.full_report:
        raise InputError("--nofull_report leaves out all examples. Drop it, or drop --example.")
    return Choice(
        columns=values.columns or (),
        rows=values.rows,
        baseline=values.baseline,
        marks=values.marks,
        examples=values.example,
    )


def _check_target(target: Path, folder: Path) -> None:
    if target.resolve() == folder.resolve():
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder} is read-only. Give another place to write as --output.")
    elif (target / records.PLAN).exists() or (
        target.exists() and not (target / records.RESULTS).exists() and not _is_empty(target)
    ):
        raise InputError(f"{target} holds other files than reports. Choose another --output.")


def _is_empty(path: Path) -> bool:
    return path.is_dir() and all(file.name.startswith(PARTIAL) for file in path.iterdir())


@contextlib.contextmanager
def _mirror(workdir: Path) -> Iterator[Path]:
    """A temporary workdir with the same stages and its own cache, so that the real one is only
    read.
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stages").symlink_to((workdir / "stages").resolve())
        traces = Path(folder, "cache", "traces")
        traces.mkdir(parents=True)
        for path in workdir.glob("cache/traces/*.json"):
            shutil.copyfile(path, traces / path.name)
        yield Path(folder)


def publish(
    folder: Path,
    plan: records.Record | None,
    full: bool,
    workdir: Path,
    *,
    choice: Choice | None = None,
) -> None:
    """Writes the reports for the results in `folder`, and prints their tables."""
    results = records.read_results(folder / records.RESULTS)
    if plan:
        results["data"] = {name: plan["data"][name] | at for name, at in plan["places"].items()}
    write_reports(results, folder, workdir if plan and full else None, plots=full, choice=choice)
    print(render_text(results, choice), flush=True)


def _can_gather(folder: Path) -> bool:
    """Whether to gather the results anew from the plan, or else to keep the stored ones.

    Results whose stages are gone cannot be made again, so they must not be replaced.
    """
    path = folder / records.RESULTS
    if not (folder / records.PLAN).exists():
        logger.warning("Reporting %s as it stands, since it has no %s.", path, records.PLAN)
        return False
    with contextlib.suppress(InputError):  # Results that are absent or damaged are made again.
        if _lacks_stages(records.read_results(path), folder.parent / "stages"):
            logger.warning("Reporting %s as it stands, since some of its stages are gone.", path)
            return False
    return True


def _lacks_stages(results: records.Record, stages: Path) -> bool:
    names = (name for row in results["rows"] for name in row.get("stages", {}).values())
    return not all((stages / name).is_dir() for name in names)


if __name__ == "__main__":
    launch(__spec__)
