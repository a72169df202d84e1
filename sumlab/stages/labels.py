"""Keeps a row's label true under the user's settings, in any study.

Making a quantity larger or smaller leaves a system what it is. Throwing a switch, making another
choice, or taking a quantity to or from zero or none may not, so the label has to say it.
"""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sumlab.config import Config, flatten
from sumlab.errors import InputError
from sumlab.stages.predict import Predict
from sumlab.stages.score import Score
from sumlab.stages.stage import Stage, lineage
from sumlab.systems import Baseline

# How long, on how much and by which optimizer a system learns. The table's notes give these.
_EFFORT = ("training.", "vocab.max_examples", "vocab.flexible", "seed")


class _Change(NamedTuple):
    stage: str
    path: str
    own: Any
    given: Any


def amendments(label: str, own: Score, given: Score, settings: Mapping[str, Any]) -> list[str]:
    """The paths of `settings` that make `given` another system than `own`, which `label` names.

    A setting that switches off the very thing that the label names is refused.
    """
    found = []
    for change in _changes(own, given):
        flags = [flag for flag in settings if _sets(flag, change)]
        switched_off = change.own is True and change.given is False
        if flags and switched_off and _names(label, change.path.rpartition(".")[2]):
            raise InputError(
                f"The row {label!r} stands for {change.path}=True, which {flags[0]} would "
                "override. Drop that setting, or narrow it to another stage."
            )
        if _is_of_kind(change) or _names(label, change.own):
            found += flags
    return [flag for flag in settings if flag in found]


def _changes(own: Score, given: Score) -> Iterator[_Change]:
    for stage, other in zip(lineage(own), lineage(given), strict=True):
        if (before := _system(stage)) and (after := _system(other)) and before != after:
            values = flatten(after)
            for path, value in flatten(before).items():
                if values.get(path, value) != value and _shapes_result(before, path):
                    yield _Change(stage.name, path, value, values[path])


def _shapes_result(config: Config, path: str) -> bool:
    *sections, name = path.split(".")
    fields = dataclasses.fields(functools.reduce(getattr, sections, config))
    return next(field for field in fields if field.name == name).metadata.get("keyed", True)


def _system(stage: Stage) -> Config | None:
    """Which rows are scored, and how, is no part of it."""
    if isinstance(stage, Predict):
        return stage.model if isinstance(stage.model, Baseline) else None
    return None if isinstance(stage, Score) else stage.config


def _sets(flag: str, change: _Change) -> bool:
    spellings = (change.path, f"{change.stage}.{change.path}")
    if flag.rpartition(".")[2] == "preset":
        return any(spelling.startswith(flag.removesuffix("preset")) for spelling in spellings)
    return flag in spellings


def _is_of_kind(change: _Change) -> bool:
    if any(path.startswith(_EFFORT) for path in (change.path, f"{change.stage}.{change.path}")):
        return False
    return not all(type(value) in (int, float) and value for value in (change.own, change.given))


def _names(label: str, value: Any) -> bool:
    word = f"{value:g}" if isinstance(value, float) else str(value)
    return bool(word and re.search(rf"(?<![\w.]){re.escape(word)}(?![\w.])", label, re.IGNORECASE))
