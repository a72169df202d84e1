"""Orbax checkpoints, and when to save them. A run keeps its latest and its best on validation.

A checkpoint counts once the index names it, and anything else in the folder is deleted. So the
only thing that must be atomic is the replacing of one small file, which holds on buckets too.
"""

import dataclasses
import errno
import os
import re
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from sumlab.base.errors import WRITE_FAULTS, InputError
from sumlab.base.files import hash_files, read_json
from sumlab.base.formats import read_record, write_record
from sumlab.runtime import hosts
from sumlab.runtime.interrupts import Held
from sumlab.runtime.layout import Layout
from sumlab.training.steps import TrainState

CHECKPOINTS = "checkpoints"
_INDEX = "checkpoints.json"
_ARRAYS = "default"
_CHECKSUMS = "checksums.json"  # Orbax notices a missing file, but not a changed one.

# What `Pauses.poll` asks for. Anything higher is the number of a signal: save, then stop.
_GO_ON, SAVE = 0, 1


@dataclasses.dataclass(frozen=True)
class Index:
    """The steps that have checkpoints, and the last one validated. 0 means none yet."""

    latest: int = 0
    validated: int = 0
    best: int = 0
    best_metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    # The (sum, weight) pairs of the steps since the last line of the log.
    unlogged: dict[str, list[float]] = dataclasses.field(default_factory=dict)

    def with_validation(self, step: int, metrics: dict[str, float]) -> "Index":
        if self.best and metrics["loss"] > self.best_metrics["loss"]:
            return dataclasses.replace(self, latest=step, validated=step, unlogged={})
        return Index(step, step, step, metrics)


class Checkpoints:
    """Every host calls each method. They write their own shards, and the leader all the rest."""

    def __init__(self, run: Path) -> None:
        self._folder, self._path = run.resolve() / CHECKPOINTS, run / _INDEX
        self._checkpointer = ocp.Checkpointer(  # Not asynchronous: a failed write fails the job.
            ocp.StandardCheckpointHandler(),
            temporary_path_class=ocp.path.atomicity.CommitFileTemporaryPath,  # Renames no folder.
        )
        self.index = Index(**hosts.from_leader(lambda: dataclasses.asdict(self._open())))

    def save(self, index: Index, state: TrainState) -> None:
        """Stores `state` as that of the step `index.latest`."""
        if index.latest != self.index.latest:
            path = self._folder / str(index.latest)
            hook, sys.unraisablehook = sys.unraisablehook, _unless_loop_closed(sys.unraisablehook)
            try:
                arguments = ocp.args.StandardSave(state._asdict())
                self._checkpointer.save(path / _ARRAYS, args=arguments)
            except (OSError, ValueError) as error:  # TensorStore raises the second.
                shutil.rmtree(path, ignore_errors=True)
                raise _write_error(error, path) from error
            sys.unraisablehook = hook  # Only after a success: failed writes may report later.
            hosts.from_leader(lambda: _write_checksums(path))
        hosts.from_leader(lambda: self._commit(index))
        self.index = index

    def restore(self, step: int, like: TrainState) -> TrainState:
        """Restores onto the devices of `like`, whichever ones saved it, and frees `like` first."""
        target = jax.tree.map(ocp.utils.to_shape_dtype_struct, like._asdict())
        for leaf in jax.tree.leaves(like):
            leaf.delete()
        path = self._folder / str(step)
        try:
            hosts.from_leader(lambda: _verify(path))
            arguments = ocp.args.StandardRestore(target)
            return TrainState(**self._checkpointer.restore(path / _ARRAYS, args=arguments))
        except Exception as error:  # Orbax raises every kind, the bare one too.
            raise InputError(
                f"Cannot read the checkpoint {path}: {_brief(error)}\n"
                f"Restore it, or delete {self._folder} to train from the start."
            ) from error

    def close(self) -> None:
        self._checkpointer.close()

    def _open(self) -> Index:
        """Deletes nothing unless the index and the folder agree."""
        index = Index()
        if self._folder.exists():
            names = (path.name for path in self._folder.iterdir())
            steps = sorted(map(int, filter(str.isdecimal, names)))
            index = self._read_index() if self._path.exists() else self._unindexed(steps)
            if absent := {index.latest, index.best} - {0, *steps}:
                raise self._damaged(f"names step {min(absent)}, which has no checkpoint")
        self._commit(index)
        return index

    def _read_index(self) -> Index:
        record, blank = read_record(self._path), dataclasses.asdict(Index())
        for name, value in blank.items():
            if type(record.get(name)) is not type(value):
                raise self._damaged(f"has no usable {name!r}")
        if record["best"] and not isinstance(record["best_metrics"].get("loss"), int | float):
            raise self._damaged("has no loss for its best step")
        return Index(**{name: record[name] for name in blank})

    def _unindexed(self, steps: list[int]) -> Index:
        """Rebuilds the index of an older run, which kept metrics in each checkpoint instead."""
        index = Index()
        for step in steps:
            if (metrics := self._folder / str(step) / "metrics" / "metrics").exists():
                index = index.with_validation(step, read_json(metrics))
        if steps and not index.latest:
            raise self._damaged("is missing")
        return index

    def _damaged(self, problem: str) -> InputError:
        return InputError(
            f"{self._path} {problem}.\n"
            f"Restore what is lost, or delete {self._folder} to train from the start."
        )

    def _commit(self, index: Index) -> None:
        write_record(self._path, dataclasses.asdict(index))
        self._folder.mkdir(exist_ok=True)
        for path in self._folder.iterdir():
            if path.is_dir() and path.name not in (str(index.latest), str(index.best)):
                shutil.rmtree(path)


class Pauses:
    """Decides when to save between validations: after some time, or on a signal."""

    def __init__(self, signals: Held, seconds: float, layout: Layout) -> None:
        self._signals = signals
        self._seconds = seconds
        self._layout = layout
        self._vote: jax.Array | int = _GO_ON
        self.restart_clock()

    def restart_clock(self) -> None:
        self._due = time.monotonic() + self._seconds

    def poll(self) -> int:
        """Gives every host the same answer, so that they all save the same step."""
        wish = self._signals.number
        if not wish and hosts.is_leader() and time.monotonic() >= self._due:
            wish = SAVE
            self.restart_clock()
        if hosts.count() == 1:
            return wish
        # A vote is read at the next poll, since waiting for it would leave the devices idle.
        earlier, self._vote = self._vote, self._layout.highest(wish)
        return int(earlier)


def remove_checkpoints(run: Path) -> None:
    shutil.rmtree(run / CHECKPOINTS, ignore_errors=True)
    (run / _INDEX).unlink(missing_ok=True)


def _write_checksums(step: Path) -> None:
    files = sorted(path for path in (step / _ARRAYS).rglob("*") if path.is_file())
    sums = {path.relative_to(step).as_posix(): hash_files([path]) for path in files}
    write_record(step / _CHECKSUMS, {"sha256": sums})


def _verify(step: Path) -> None:
    if (step / _CHECKSUMS).exists():
        for name, stored in read_record(step / _CHECKSUMS)["sha256"].items():
            if hash_files([step / name]) != stored:
                raise InputError(f"the checksum of {name} does not match.")


def _unless_loop_closed(hook: Any) -> Any:
    """Silences the tracebacks that the other writes under way print when one write fails."""
    return lambda ignored: str(ignored.exc_value) == "Event loop is closed" or hook(ignored)


def _write_error(error: Exception, path: Path) -> OSError:
    for number in (*WRITE_FAULTS, errno.EACCES):
        if os.strerror(number) in str(error):
            return OSError(number, os.strerror(number), str(path))
    return OSError(f"Cannot write {path}: {_brief(error)}")


def _brief(error: BaseException) -> str:
    """TensorStore appends a page of details in brackets."""
    return re.split(r"\n| \[\w[\w ]*=", str(error))[0][:300]
