"""Which jobs a study needs, and what they leave behind.

Each stage is a job, except that scoring is cheap and rides with the last job, which writes the
tables. A job is `sumlab run` with the study's flags and `--job=NAME`, so it plans the study anew.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from sumlab import hosts
from sumlab.errors import InputError
from sumlab.results import failures, states
from sumlab.stages.score import Score
from sumlab.stages.stage import Stage, lineage
from sumlab.stages.study import Cell
from sumlab.stages.workspace import Workspace

TABLES = "tables"


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    stage: Stage
    after: tuple[str, ...]  # The jobs that must succeed first.

    @property
    def runs_a_network(self) -> bool:
        return self.stage.on_devices

    def describe(self) -> str:
        return f"{self.stage.name} on {self.stage.data}"


def all_jobs(cells: Sequence[Cell], name: Callable[[Stage], str]) -> list[Job]:
    """In an order that they can run in. Stages of the same name share a job."""
    jobs: dict[str, Job] = {}
    for stage in (member for cell in cells for member in lineage(cell.result.predictions)):
        after = tuple(map(name, stage.parents.values()))
        jobs.setdefault(name(stage), Job(name(stage), stage, after))
    return list(jobs.values())


def unfinished_jobs(cells: Sequence[Cell], workspace: Workspace) -> list[Job]:
    """Named by their stages' folders, and waiting only for each other."""
    jobs = all_jobs(cells, lambda stage: workspace.folder(stage).name)
    left = {job.name: job for job in jobs if not is_finished(job.stage, workspace)}
    return [
        dataclasses.replace(job, after=tuple(name for name in job.after if name in left))
        for job in left.values()
    ]


def is_finished(stage: Stage, workspace: Workspace) -> bool:
    """Whether the workspace would reuse the stage: complete, from its parents as they are now."""
    return states.finished_run(workspace.folder(stage)) is not None


def job_folder(root: Path, name: str) -> Path:
    return root.absolute() / "jobs" / name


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
            failures.record(workspace.root, name, str(error) or type(error).__name__)
        raise


def obstacle(stage: Stage, workspace: Workspace) -> str | None:
    """Why the tables have to do without a stage that was left to a job, if they do."""
    if isinstance(stage, Score) or is_finished(stage, workspace):
        return None
    root, name = workspace.root, workspace.folder(stage).name
    unfinished = f"Its job did not finish. Its log is in {job_folder(root, name)}."
    return failures.cause(root, name) or unfinished
