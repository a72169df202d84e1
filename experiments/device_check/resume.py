"""Kills a training between two checkpoints, resumes it, and compares it with an unbroken one."""

import json
import logging
import os
import signal
from pathlib import Path
from typing import Any

import numpy as np

from sumlab.base.formats import read_record
from sumlab.runs.train import HARDWARE, RESULT
from sumlab.systems.models import read_weights
from sumlab.training.checkpoints import CHECKPOINTS

from .. import cli
from .compare import TOLERANCES

_STEPS = 12
# It has dropout and Adam's state, and it stops within an epoch, so all three must resume.
_SETTINGS = {
    "model.dim": 32,
    "model.feedforward_dim": 64,
    "training.steps": _STEPS,
    "training.batch_size": 8,
    "training.source_length": 64,
    "training.target_length": 32,
    "training.validate_every": _STEPS // 2,
    "training.log_every": 1,
}
# A GPU adds in another order each time, which flips roundings. So a loss may drift as far as
# bfloat16 may lie from float32.
_DRIFT = TOLERANCES["bfloat16"].loss


def interrupted(folder: Path, mode: str) -> dict[str, Any]:
    """Trains once to the end, and then again until this process kills itself."""
    _train(folder / f"{mode}-unbroken")
    logging.getLogger("sumlab").setLevel(logging.INFO)
    logging.getLogger("sumlab").addHandler(_Killer(folder / f"{mode}-resumed"))
    _train(folder / f"{mode}-resumed")
    return {"problems": ["The training ended before it could be killed."]}


def resumed(folder: Path, mode: str) -> dict[str, Any]:
    """Continues the killed training. Unless `mode` is "drifting", it must end bit for bit alike."""
    unbroken, killed = (_training(folder / f"{mode}-{end}") for end in ("unbroken", "resumed"))
    before = _logged(killed)
    _train(folder / f"{mode}-resumed")
    start = read_record(killed / HARDWARE)["attempts"][-1]["from_step"]
    after, wanted = _logged(killed), _logged(unbroken)
    drift = float(
        np.max([abs(a["loss"] / b["loss"] - 1) for a, b in zip(after, wanted, strict=True)])
    )
    ours, theirs = read_weights(killed), read_weights(unbroken)
    exact = drift == 0 and all(np.array_equal(ours[path], theirs[path]) for path in theirs)
    limit, record = _DRIFT if mode == "drifting" else 0, read_record(killed / RESULT)
    faults = {
        # A log holds each step's speed, which a second run would not repeat.
        "It began again in place of resuming.": not start or after[:start] != before[:start],
        "Its weights are those from before the kill.": record["best_step"] <= start,
        f"Its losses are off by {drift:.2g}, and may be by {limit:.2g}.": not drift <= limit,
        "Its weights differ from the unbroken training's.": not (exact or limit),
    }
    return {
        "killed_at": len(before),
        "resumed_from": start,
        "precision": record["precision"],
        "exact": exact,
        "loss_error": drift,
        "loss_limit": limit,
        "problems": [fault for fault, found in faults.items() if found],
    }


class _Killer(logging.Handler):
    """Strikes at the first message after a checkpoint, which comes just before the next is saved.

    A kill from outside could come too late, when the training is over.
    """

    def __init__(self, workdir: Path) -> None:
        super().__init__()
        self._workdir = workdir

    def emit(self, record: logging.LogRecord) -> None:
        if any(self._workdir.glob(f"stages/train-*/{CHECKPOINTS}/{_STEPS // 2}")):
            os.kill(os.getpid(), signal.SIGKILL)


def _train(workdir: Path) -> None:
    flags = {"recipe": "pegasus_pretrain", "scale": "test", "data": "synthetic", "preview": 0}
    cli.call("train", flags | {"workdir": workdir}, _SETTINGS)


def _training(workdir: Path) -> Path:
    [folder] = workdir.glob("stages/train-*")
    return folder


def _logged(training: Path) -> list[dict[str, Any]]:
    rows = map(json.loads, (training / "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if row["split"] == "train"]
