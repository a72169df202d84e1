"""How far each stage has come, from logs that may still be growing: its state and its curves."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.base.config import from_dict
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.runs import states
from sumlab.runs.records import Record
from sumlab.training.config import Phase, TrainingConfig

_POINTS_IN_ALL = 3000  # About 50 kB.
_POINTS_IN_A_LINE = (8, 100)
_RECENT_LINES = 5  # Of the log, from which the speed is taken.
_FIGURES = ("step", "steps", "best_validation_loss", "best_step", "seconds_left", "seconds")


def read_log(folder: Path) -> dict[str, list[dict[str, Any]]]:
    """The `train` and `validation` lines of metrics.jsonl."""
    log: dict[str, list[dict[str, Any]]] = {"train": [], "validation": []}
    path = folder / "metrics.jsonl"
    try:
        for line in path.read_bytes().split(b"\n")[:-1]:  # The rest is still being written.
            entry = json.loads(line)
            log[entry["split"]].append(entry)
    except FileNotFoundError:
        pass
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete its folder to train it again.") from None
    return log


def read_curves(stages: Path, names: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """The losses of each training that has begun, by folder, thinned to share a fixed budget."""
    fewest, most = _POINTS_IN_A_LINE
    count = min(most, max(fewest, _POINTS_IN_ALL // max(1, 2 * len(names))))
    curves = {}
    for folder, name in names.items():
        log = read_log(stages / folder)
        if any(log.values()):
            curves[folder] = {"name": name} | {split: _thin(log[split], count) for split in log}
            if log["validation"]:
                curves[folder]["kept"] = _best(log["validation"])["step"]
    return curves


def _best(entries: list[dict[str, Any]]) -> dict[str, Any]:
    """Of two equal losses the trainer keeps the later."""
    return min(reversed(entries), key=lambda entry: entry["loss"])


def _thin(entries: list[dict[str, Any]], count: int) -> list[list[float]]:
    """Evenly spaced points, the first and the last among them, and the lowest."""
    if not entries:
        return []
    kept = {round(index * (len(entries) - 1) / (count - 1)) for index in range(count)}
    kept.add(entries.index(_best(entries)))
    return [[entries[index]["step"], round(entries[index]["loss"], 4)] for index in sorted(kept)]


def of_study(root: Path, plan: Record) -> Iterator[Record]:
    """A record for each stage of the plan, in running order."""
    for folder, stage in plan["stages"].items():
        cells = [
            {field: cell[field] for field in ("system", "dataset", "seed")}
            for cell in plan["cells"]
            if folder in cell["stages"]
        ]
        label = {"study": plan["study"], "folder": folder, "name": stage["name"], "cells": cells}
        yield label | _progress(root, folder, stage.get("steps"))


def of_others(root: Path, planned: set[str]) -> Iterator[Record]:
    """The stages of `sumlab train`, and those of plans that have since been replaced."""
    for path in sorted(root.glob(f"stages/*/{states.STAGE}")):
        if (folder := path.parent.name) not in planned:
            stage = read_record(path)
            label = {"study": None, "folder": folder, "name": stage["name"], "cells": []}
            yield label | _progress(root, folder, stage["config"].get("training", {}).get("steps"))


def _progress(root: Path, name: str, steps: int | None) -> Record:
    folder, state = root / "stages" / name, states.state_of(root, name)
    found: Record = {"state": state, **dict.fromkeys(_FIGURES), "steps": steps}
    found["cause"] = states.cause_of_failure(root, name) if state == "failed" else None
    if state == "planned":  # Whatever the folder holds is out of date.
        return found
    if name.startswith("train-"):
        found |= _training(folder, estimate=state != "done" and state != "failed")
    elif name.startswith("predict-") and (folder / states.STAGE).exists():
        found["step"] = steps if (folder / "predictions.jsonl").exists() else _decoded(folder)
    if state == "done":
        found["seconds"] = read_record(folder / states.COMPLETE)["seconds"]
    return found


def _training(folder: Path, estimate: bool) -> Record:
    log = read_log(folder)
    if not any(log.values()):
        return {}
    found = {"step": max(entries[-1]["step"] for entries in log.values() if entries)}
    if log["validation"]:
        best = _best(log["validation"])
        found |= {"best_validation_loss": best["loss"], "best_step": best["step"]}
    if estimate and log["train"]:
        config = read_record(folder / states.STAGE)["config"]["training"]
        found["seconds_left"] = _time_left(log["train"], from_dict(TrainingConfig, config).phases())
    return found


def _time_left(entries: Sequence[dict[str, Any]], phases: Sequence[Phase]) -> int:
    """A step is taken to cost in proportion to its length limits, which a schedule raises."""

    def tokens(phase: Phase) -> int:
        return phase.source_length + phase.target_length

    def speed(entry: dict[str, Any]) -> float:
        phase = next(phase for phase in phases if entry["step"] <= phase.stop)
        return entry["steps_per_second"] * tokens(phase)

    step = entries[-1]["step"]
    work = sum(tokens(phase) * max(0, phase.stop - max(step, phase.start)) for phase in phases)
    # The upper median, since a line that includes compilation is slow.
    speeds = sorted(map(speed, entries[-_RECENT_LINES:]))
    return round(work / speeds[len(speeds) // 2])


def _decoded(folder: Path) -> int:
    """The rows in the journal, which has a header and then a list of rows on each line."""
    count = 0
    for path in folder.glob(".resume-*.jsonl"):
        try:
            for line in path.read_bytes().split(b"\n")[1:-1]:
                count += len(json.loads(line))
        except (FileNotFoundError, ValueError):  # It has just ended, or resuming will cut it here.
            break
    return count
