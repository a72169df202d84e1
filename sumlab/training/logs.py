"""Training metrics, as JSON Lines and for TensorBoard."""

import collections
import json
from pathlib import Path

import tensorboardX

from sumlab.files import atomic_write
from sumlab.training.task import Losses


class Means:
    """Weighted means of losses over many batches."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._weights: dict[str, float] = collections.defaultdict(float)

    def add(self, losses: Losses) -> None:
        for name, (total, weight) in losses.items():
            self._sums[name] += float(total)
            self._weights[name] += float(weight)

    def result(self) -> dict[str, float]:
        return {name: self._sums[name] / w for name, w in self._weights.items() if w}


class MetricsLog:
    """Forgets what was logged after `start`, since a resumed run takes those steps again."""

    def __init__(self, folder: Path, start: int) -> None:
        self._path = folder / "metrics.jsonl"
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() else []
        # A line with no end was being written when the job died.
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= start]
        with atomic_write(self._path) as partial:
            partial.write_text("".join(kept))
        self._board = tensorboardX.SummaryWriter(
            str(folder.resolve() / "tensorboard"), purge_step=start + 1 if lines else None
        )

    def write(self, step: int, split: str, metrics: dict[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, "split": split, **metrics}) + "\n")
        for name, value in metrics.items():
            self._board.add_scalar(f"{split}/{name}", value, step)
        self._board.flush()

    def close(self) -> None:
        self._board.close()
