"""The settings in which two cells differ, by the paths that --set takes."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sumlab.config import Config
from sumlab.data import catalog
from sumlab.data.seeded_split import PREFIX
from sumlab.stages.predict import Predict
from sumlab.stages.score import Score
from sumlab.stages.stage import lineage
from sumlab.systems import Baseline

Settings = dict[str, dict[str, Any]]  # By stage, and then by path.


def settings_of(result: Score) -> Settings:
    """All that decides a cell's summaries, but for the seed."""
    settings: Settings = {}
    for stage in lineage(result.predictions):
        own = settings[stage.name] = dict(_keyed(stage.config))
        own.pop("training.seed", None)
        own.pop("timed", None)  # It is in the key only so that a speed gets measured.
        if isinstance(init := getattr(stage, "init", None), Path):
            own["init"] = str(init)
        if not isinstance(stage, Predict):
            own["data"] = data_name(stage.data)
        elif isinstance(stage.model, Baseline):
            own |= (item for item in _keyed(stage.model) if item[0] != "seed")
        else:
            settings[stage.model.name] |= _keyed(stage.model.config.search, "search.")
    return settings


def identify(spec: str) -> str | None:
    """The known dataset that `spec` names. One made from it, as by `mix:`, is another."""
    return None if re.match("(?!tfds:|hf:)[a-z]{2,}:", spec) else catalog.identify(spec)


def data_name(spec: str) -> str:
    """The same for every copy of a known dataset, and with or without a seeded split."""
    spec = spec.removeprefix(PREFIX)
    return identify(spec) or spec


def between(ours: Settings, theirs: Settings) -> dict[str, list[Any]]:
    """Each differing path with the two values. A stage that one side lacks is false there."""
    found: dict[str, list[Any]] = {}
    for stage in {**ours, **theirs}:
        if stage not in ours or stage not in theirs:
            found[stage] = [stage in ours, stage in theirs]
            continue
        for path, value in ours[stage].items():
            # A section that is off on one side differs once, and not in each of its settings.
            if value != (other := theirs[stage].get(path, None if path == "init" else value)):
                found[f"{stage}.{path}"] = [value, other]
    return found


def _keyed(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if not field.metadata.get("keyed", True):
            continue
        yield prefix + field.name, True if isinstance(value, Config) else value
        if isinstance(value, Config):
            yield from _keyed(value, f"{prefix}{field.name}.")
