"""Runs the jobs on this machine, through submitit's local executor."""

import logging
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sumlab.runs import states
from sumlab.runs.study import Cell
from sumlab.runs.workspace import Workspace
from sumlab.runtime import interrupts

from ..cli import launch
from .jobs import import_submitit, is_finished, job_folder, unfinished_jobs, work

logger = logging.getLogger("sumlab.launch")

_NO_TIME_LIMIT = 10 * 365 * 24 * 60  # In minutes. The executor's default is two.


def run_jobs(arguments: Sequence[str], cells: Sequence[Cell], workspace: Workspace) -> None:
    """Runs one job at a time, since that executor knows no dependencies. It writes no tables."""
    submitit = import_submitit(workspace.root)
    # The executor hides every GPU that it is not told the number of.
    environment = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES")}
    for job in unfinished_jobs(cells, workspace):
        if not all(is_finished(parent, workspace) for parent in job.stage.parents.values()):
            continue
        folder = job_folder(workspace.root, job.name)
        states.forget_failure(workspace.root, job.name)
        executor = submitit.LocalExecutor(folder)
        executor.update_parameters(timeout_min=_NO_TIME_LIMIT, stderr_to_stdout=True)
        command = [*arguments, f"--job={job.name}"]
        # A terminal signals the executor's controller too, which would kill the job unsaved.
        with interrupts.ctrl_c_ignored():
            started = executor.submit(work, command, str(Path.cwd()), environment)
        try:
            logger.info("%s: %s", job.describe(), started.paths.stdout)
            _wait(started)
        except KeyboardInterrupt:
            if not started.done():  # The job's id is that of a process that passes SIGTERM on.
                os.kill(int(started.job_id), signal.SIGTERM)
                _wait(started)
            raise


def _wait(started: Any) -> None:
    while not started.done():
        time.sleep(0.05)


if __name__ == "__main__":
    launch(__spec__)
