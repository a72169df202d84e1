"""Training metrics: mean losses and speeds, and their log in JSON Lines and for TensorBoard."""

import functools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2, summary_pb2

from sumlab.base.files import atomic_write, writing
from sumlab.nn.batch import Batch
from sumlab.runtime import hosts
from sumlab.runtime.devices import kind_of

# The FLOPs of one example's forward pass, from its two lengths, if they are known.
Flops = Callable[[int, int], float | None]

_LENGTHS = ("source_length", "target_length")


class Means:
    """Weighted means of losses over many batches."""

    def __init__(self, pairs: Mapping[str, Sequence[Any]] | None = None) -> None:
        self.pairs: dict[str, list[float]] = {}
        self.add(pairs or {})

    def add(self, losses: Mapping[str, Sequence[Any]]) -> None:
        for name, (total, weight) in losses.items():
            before = self.pairs.get(name, [0.0, 0.0])
            self.pairs[name] = [before[0] + float(total), before[1] + float(weight)]

    def result(self) -> dict[str, float]:
        return {name: total / weight for name, (total, weight) in self.pairs.items() if weight}


class MetricsLog:
    """The log of a run that starts or resumes. Only the leader's log writes anything.

    It drops the lines of steps after `start` and of validations after `validated`, since a resumed
    run takes those again.
    """

    def __init__(self, folder: Path, start: int, validated: int) -> None:
        self._path = folder / "metrics.jsonl"
        self._board: EventsWriter | None = None
        if not hosts.is_leader():
            return
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() else []
        last = {"train": start, "validation": validated}
        # A line with no end was being written when the job died.
        rows = ((line, json.loads(line)) for line in lines if line.endswith("\n"))
        kept = [line for line, row in rows if row["step"] <= last[row["split"]]]
        with atomic_write(self._path) as partial:
            partial.write_text("".join(kept))
        (board := folder.resolve() / "tensorboard").mkdir(exist_ok=True)
        # Not SummaryWriter, whose thread dies on a full disk and leaves the job waiting for it.
        self._board = EventsWriter(str(board / "events"), f".{start:09d}")
        if lines:
            restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
            self._board.write_event(_event(start + 1, session_log=restart))

    def write(self, step: int, split: str, metrics: dict[str, float]) -> None:
        if self._board is None:
            return
        values = [{"tag": f"{split}/{name}", "simple_value": x} for name, x in metrics.items()]
        with writing(self._path.parent):
            with self._path.open("a") as file:
                file.write(json.dumps({"step": step, "split": split, **metrics}) + "\n")
            self._board.write_event(_event(step, summary=summary_pb2.Summary(value=values)))
            self._board.flush()

    def close(self) -> None:
        if self._board:
            with writing(self._path.parent):
                self._board.close()


class Throughput:
    """How fast training has gone since `restart`. Padding does not count as tokens."""

    def __init__(self, flops: Flops, devices: Sequence[Any], peak_tflops: float | None) -> None:
        self._forward = functools.lru_cache(maxsize=1 << 16)(flops)
        if not peak_tflops and (kind := kind_of(devices[0].device_kind)):
            peak_tflops = kind.tflops
        self._peak = peak_tflops and peak_tflops * 1e12 * len(devices)
        self.restart()

    def restart(self) -> None:
        self._since, self._steps, self._tokens, self._flops = time.monotonic(), 0, 0, 0.0

    def add(self, batch: Batch) -> None:
        self._steps += 1
        if not batch.keys() >= set(_LENGTHS):  # A task may collate as it likes.
            return
        lengths = (batch[name].tolist() for name in _LENGTHS)
        for source, target in zip(*lengths, strict=True):
            if source or target:
                self._tokens += source + target
                # The backward pass costs two forward ones. Rematerializing is not counted.
                self._flops += 3 * (self._forward(source, target) or 0)

    def result(self) -> dict[str, float]:
        seconds = time.monotonic() - self._since
        rates = {"steps_per_second": self._steps / seconds}
        if self._tokens:
            rates["tokens_per_second"] = self._tokens / seconds
        if self._flops:
            rates["flops_per_second"] = self._flops / seconds
            if self._peak:
                rates["flops_utilization"] = self._flops / seconds / self._peak
        return rates


def _event(step: int, **content: Any) -> Any:
    return event_pb2.Event(wall_time=time.time(), step=step, **content)
