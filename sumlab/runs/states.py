"""The state of a stage, and why it last failed, from files alone. Nothing waits for a lock."""

import os
import sys
from pathlib import Path
from typing import Literal

from sumlab.base.formats import read_record, write_record

State = Literal["planned", "queued", "running", "interrupted", "failed", "done"]

COMPLETE = "complete.json"
STAGE = "stage.json"


def record_failure(root: Path, folder: str, cause: str) -> None:
    write_record(_path(root, folder), {"cause": cause})


def forget_failure(root: Path, folder: str) -> None:
    if _path(root, folder).exists():  # Even a needless unlink fails on a read-only disk.
        _path(root, folder).unlink(missing_ok=True)


def cause_of_failure(root: Path, folder: str) -> str | None:
    return read_record(_path(root, folder))["cause"] if _path(root, folder).exists() else None


def _path(root: Path, folder: str) -> Path:
    """The record of a stage's failure. It lies beside the log of its job, if it had one."""
    return root / "jobs" / folder / "failure.json"


def state_of(root: Path, name: str) -> State:
    folder = root / "stages" / name
    # The lock comes first: a stage that ends between the two looks must not seem interrupted.
    if _is_locked(folder.with_name(f".{name}.lock")):
        return "running"
    if finished_run(folder):
        return "done"
    if cause_of_failure(root, name) is not None:
        return "failed"
    if _is_queued(root / "jobs" / name):
        return "queued"
    begun = (folder / STAGE).exists() and not (folder / COMPLETE).exists()
    return "interrupted" if begun else "planned"


def finished_run(folder: Path) -> str | None:
    """None unless the stage is complete, and was made from its parents as they are now."""
    if not (folder / COMPLETE).exists():
        return None
    for parent in read_record(folder / STAGE)["parents"].values():
        if finished_run(folder.with_name(parent["folder"])) != parent["run"]:
            return None
    return read_record(folder / COMPLETE)["run"]


def _is_locked(path: Path) -> bool:
    """Asks for a shared lock and drops it at once. filelock would create and truncate the file."""
    if sys.platform == "win32":
        return path.exists()  # There the file goes with the lock.
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:  # Any other comes from a file system that has no locks.
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _is_queued(job: Path) -> bool:
    """Whether the last job submitted for the stage has yet to open its log."""
    numbers = {path: path.name.partition("_")[0] for path in job.glob("*_submitted.pkl")}
    if not numbers:
        return False
    last = numbers[max(numbers, key=lambda path: path.stat().st_mtime_ns)]
    return not any((job / log).exists() for log in (f"{last}.log", f"{last}_0_log.out"))
