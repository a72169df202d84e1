"""What a study is given, and what it yields."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.config import override
from sumlab.errors import InputError
from sumlab.stages.given import Given
from sumlab.stages.predict import Predict, PredictConfig
from sumlab.stages.score import Score
from sumlab.stages.stage import StageT, configure
from sumlab.stages.train import Train
from sumlab.systems import Baseline, find_named


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cell:
    """One system's scores on one dataset."""

    system: str  # The row's label.
    result: Score
    # The values that the label stands for. Planning applies them, and lets nothing undo them.
    swept: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    seed: int = 0
    published: str | None = None  # The system in the published figures that this reproduces.
    x: tuple[str, float] | None = None  # An axis's label, and this cell's place on it in a plot.
    series: str = ""  # The line of that plot that it is on.
    # Values worked out from `Setup.configured`. They have taken --set into account, so replace it.
    derived: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()  # Sentences to print under the table, each once.
    optional: bool = False  # Left out, with a note, if others' data is at hand and its own is not.
    # Tested against its neighbours in ROUGE, and set against its cost and, if `timed`, its speed.
    ranked: bool = False
    # Takes the place of `result`, with nothing `derived`, if its model is in the workdir already.
    reusable: Score | None = None


@dataclasses.dataclass(kw_only=True)
class Setup:
    """What the user asked of a study."""

    scale: str
    datasets: Sequence[str] = ()  # Empty for the study's own choice.
    corpus: str | None = None  # Text to pretrain on.
    init: Path | None = None  # A pretrained model, in place of the study's own pretraining.
    settings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    grid: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    seeds: Sequence[int] = (0,)
    repeat: Sequence[str] = ()  # If any, the only rows to get more seeds than the first.
    swept_paths: set[str] = dataclasses.field(default_factory=set, init=False)
    applied: Mapping[str, str] = dataclasses.field(default_factory=dict, init=False)
    # Fits a stage to its data. Until the command has opened that, it changes nothing.
    sized: Callable[[Any], Any] = dataclasses.field(
        default_factory=lambda: lambda stage: stage, init=False
    )

    def sweep(self, path: str, values: Sequence[Any]) -> Sequence[Any]:
        """The study's values for `path`, unless --grid or --set replaces them."""
        self.swept_paths.add(path)
        given = [self.settings[path]] if path in self.settings else self.grid.get(path)
        return values if given is None else [_parse_like(values, path, text) for text in given]

    def configured(self, stage: StageT) -> StageT:
        """The stage as --set, this point of --grid and the data will make it, swept paths apart."""
        return self.sized(configure(stage, self.applied))


Study = Callable[[Setup], Iterator[Cell]]


def evaluate(
    model: Train | Given | Baseline | str, data: str, split: PredictConfig | str = "test"
) -> Score:
    """The two stages that end every cell: summarizing a split of `data`, and scoring that.

    `model` may name a system that needs no training, such as `lead3`.
    """
    if isinstance(model, str):
        model = _baseline(model)
    config = (
        split if isinstance(split, PredictConfig) else override(PredictConfig(), {"split": split})
    )
    return Score(predictions=Predict(model=model, data=data, config=config), data=data)


def _baseline(name: str) -> Baseline:
    kind, implied = find_named(name) or (None, {})
    if kind is None or not issubclass(kind, Baseline):
        raise InputError(
            f"{name} is not a system that needs no training. Give one from `sumlab list`, "
            "or a recipe's stage."
        )
    return override(kind(), implied)


def _parse_like(values: Sequence[Any], path: str, text: str) -> Any:
    """A flag's text as a switch or a number, if the study's own values are."""
    if values and all(isinstance(value, bool) for value in values):
        if text.lower() not in ("true", "false"):
            raise InputError(f"{path} must be true or false, got {text!r}.")
        return text.lower() == "true"
    if not values or not all(isinstance(value, int | float) for value in values):
        return text
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{path} must be a number, got {text!r}.") from None
