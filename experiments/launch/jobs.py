"""What both launchers share: which jobs a study needs, and what runs inside each.

Each stage is a job, except that scoring is cheap and rides with the last job, which writes the
tables. A job is `sumlab run` with the study's flags and `--job=NAME`, so it plans the study anew.
"""

import dataclasses
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from sumlab.base.errors import InputError, needing_extra
from sumlab.runs import states
from sumlab.runs.score import Score
from sumlab.runs.stage import Stage, lineage
from sumlab.runs.study import Cell
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts

from ..cli import main

TABLES = "tables"  # The name of the last job.
WARNING_SIGNAL = "USR2"  # NCCL may catch USR1.
STOPPED = 128 + signal.SIGTERM  # The exit status of a job that has saved, and can continue.


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    stage: Stage
    after: tuple[str, ...]  # The jobs that must succeed first.

    def describe(self) -> str:
        return f"{self.stage.name} on {self.stage.data}"


def all_jobs(cells: Sequence[Cell], name: Callable[[Stage], str]) -> list[Job]:
    """The cells' jobs, parents first. Stages that get the same `name` share a job."""
    jobs: dict[str, Job] = {}
    for stage in (member for cell in cells for member in lineage(cell.result.predictions)):
        after = tuple(map(name, stage.parents.values()))
        jobs.setdefault(name(stage), Job(name(stage), stage, after))
    return list(jobs.values())


def unfinished_jobs(cells: Sequence[Cell], workspace: Workspace) -> list[Job]:
    """The jobs that are still to run, named by their stages' folders."""
    jobs = all_jobs(cells, lambda stage: workspace.folder(stage).name)
    left = {job.name: job for job in jobs if not is_finished(job.stage, workspace)}
    return [
        dataclasses.replace(job, after=tuple(name for name in job.after if name in left))
        for job in left.values()
    ]


def is_finished(stage: Stage, workspace: Workspace) -> bool:
    """Whether the workspace would reuse the stage: complete, from its parents as they are now."""
    return states.finished_run(workspace.folder(stage)) is not None


def import_submitit(root: Path) -> ModuleType:
    """The library, if it is installed and can keep its files in this workdir."""
    if tag := re.search("%[jtaA]", str(root.absolute())):
        raise InputError(
            f"submitit would put a job's number in place of {tag[0]} in {str(root.absolute())!r}. "
            "Choose a --workdir without it."
        )
    with needing_extra("slurm", "This launcher"):
        import submitit
    return submitit


def job_folder(root: Path, name: str) -> Path:
    return root.absolute() / "jobs" / name


def work(arguments: Sequence[str], folder: str, environment: Mapping[str, str | None]) -> None:
    """Runs `sumlab ARGUMENTS` in `folder`. In `environment`, None unsets a variable.

    This is what submitit calls in a job, so only its name and some strings are ever pickled.
    """
    # submitit would ignore SIGTERM, and on the warning it would exit with nothing saved.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(STOPPED))  # Until `main` has its own.
    warning = signal.Signals[f"SIG{WARNING_SIGNAL}"]
    signal.signal(warning, lambda *_: signal.raise_signal(signal.SIGTERM))
    # Slurm sends SIGCONT before either, which submitit would log as a warning.
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    logging.getLogger("submitit").propagate = False  # It has handlers of its own.

    os.chdir(folder)
    for name, value in environment.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    status = main(arguments)
    for number in (warning, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # A late one must not change the status.
    if status:
        sys.exit(status)


def run_job(name: str, cells: Sequence[Cell], workspace: Workspace) -> None:
    """Completes the stage, or leaves the cause of its failure for the tables."""
    try:
        jobs = {job.name: job for job in all_jobs(cells, lambda s: workspace.folder(s).name)}
        if name not in jobs:
            raise InputError(
                f"The study has no stage {name}: its data or code changed after the launch. "
                "Launch it again."
            )
        workspace.complete(jobs[name].stage)
    except Exception as error:
        if hosts.is_leader() and Path(name).name == name:
            states.record_failure(workspace.root, name, str(error) or type(error).__name__)
        raise


def obstacle(stage: Stage, workspace: Workspace) -> str | None:
    """Why a stage that was left to a job is not finished, or None if nothing is in the way."""
    if isinstance(stage, Score) or is_finished(stage, workspace):
        return None
    root, name = workspace.root, workspace.folder(stage).name
    unfinished = f"Its job did not finish. Its log is in {job_folder(root, name)}."
    return states.cause_of_failure(root, name) or unfinished
