"""A study is a function that yields table cells. Planning applies the user's flags to them."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import Config, flatten, override
from sumlab.base.errors import InputError, unknown
from sumlab.runs.given import Given
from sumlab.runs.predict import Predict, PredictConfig
from sumlab.runs.score import Score
from sumlab.runs.stage import (
    SEED,
    Stage,
    StageT,
    check_stages,
    configure,
    lineage,
    paths_of,
    planned_key,
)
from sumlab.runs.train import Train
from sumlab.systems.system import Baseline, find_named

# Settings of how long, on how much and by which optimizer a system learns. They leave it the same
# system, so they go into the table's notes and not into its labels.
_EFFORT = ("training.", "vocab.max_examples", "vocab.flexible", "seed")
_SAMPLING_SEED = "search.seed"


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
    # Values worked out from `Setup.configured`. They already reflect --set, so they outrank it.
    derived: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()  # Sentences to print under the table, each once.
    optional: bool = False  # Left out if its data is not local, while another optional cell's is.
    # Whether the report ranks it by ROUGE, tests it against its neighbours, and plots its cost.
    ranked: bool = False
    yardstick: bool = False  # Shown for scale, as the lead is in a sweep. It cannot win the table.
    # Used in place of `result`, without the `derived` values, if its model is already trained.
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
    swept_paths: dict[str, Sequence[Any]] = dataclasses.field(default_factory=dict, init=False)
    applied: Mapping[str, str] = dataclasses.field(default_factory=dict, init=False)
    # Fits a stage to its data. Until the command has opened that, it changes nothing.
    sized: Callable[[Any], Any] = dataclasses.field(
        default_factory=lambda: lambda stage: stage, init=False
    )

    def sweep(self, path: str, values: Sequence[Any]) -> Sequence[Any]:
        """The study's values for `path`, unless --grid or --set replaces them."""
        self.swept_paths[path] = values  # It counts as swept even if a given value is refused.
        given = [self.settings[path]] if path in self.settings else self.grid.get(path)
        if given is not None:
            self.swept_paths[path] = [_parse_like(values, path, text) for text in given]
        return self.swept_paths[path]

    def configured(self, stage: StageT) -> StageT:
        """The stage as --set, this point of --grid and the data will make it, swept paths apart."""
        return self.sized(configure(stage, self.applied))


Study = Callable[[Setup], Iterator[Cell]]
Point = tuple[tuple[str, str], ...]  # A value for each path of the grid.
Cells = dict[tuple[str, str], Cell]  # By label and dataset.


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


def plan(study: Study, setup: Setup) -> list[Cell]:
    """The study's cells at every point of the grid and every seed. Reads no data."""
    _check_flags(setup)
    setup.applied = {}
    # A first pass learns which paths the study sweeps. An error here is ignored, since the settings
    # may cure it; if they do not, it is raised below.
    with contextlib.suppress(InputError):
        list(study(setup))
    settings = {k: v for k, v in setup.settings.items() if k not in setup.swept_paths}
    grid = {k: v for k, v in setup.grid.items() if k not in setup.swept_paths}
    by_point: dict[Point, Cells] = {}
    for values in itertools.product(*grid.values()):
        point = tuple(zip(grid, values, strict=True))
        setup.applied = settings | dict(point)
        by_point[point] = _cells(study, setup)

    planned: dict[tuple[str, str, int], Cell] = {}
    names = dict.fromkeys(name for cells in by_point.values() for name in cells)
    for name, seed in itertools.product(names, setup.seeds):
        labels: dict[str, str] = {}
        for point, cells in by_point.items():
            if (cell := cells.get(name)) is None:
                continue
            result = _result(cell, settings | dict(point), seed, setup)
            # A system that a grid path does not reach keeps its label, and so appears once.
            reached = paths_of(result) | _derived_from(name, point, by_point)
            varied = [f"{path}={value}" for path, value in point if path in reached]
            changed = _amendments(cell, result, settings | dict(point))
            fixed = [f"{path}={value}" for path, value in settings.items() if path in changed]
            label = ", ".join([cell.system, *fixed, *varied])
            if (twin := labels.setdefault(planned_key(result), label)) != label:
                raise InputError(f"--grid changes nothing between the rows {twin!r} and {label!r}.")
            planned[label, result.data, seed] = dataclasses.replace(
                cell,
                system=label,
                result=result,
                reusable=_reusable(cell, settings | dict(point), seed, setup),
                seed=seed,
                series=", ".join(filter(None, [cell.series, *varied])) if cell.x else cell.series,
                notes=(*cell.notes, *result.predictions.config.notes()),
            )
    check_stages([cell.result for cell in planned.values()], {**settings, **grid})
    _check_init(list(planned.values()), setup)
    return _repeated(list(planned.values()), setup)


def _check_flags(setup: Setup) -> None:
    for path in (*setup.settings, *setup.grid):
        if path.endswith(SEED):
            raise InputError(f"Give seeds as --seeds=0,1,2, not as {path}.")
        if path in setup.settings and path in setup.grid:
            raise InputError(f"{path} is in both --set and --grid; keep one.")
    if setup.repeat and len(set(setup.seeds)) < 2:
        raise InputError("--repeat chooses rows to train with several seeds. Add --seeds=0,1,2.")


def _cells(study: Study, setup: Setup) -> Cells:
    cells: Cells = {}
    for cell in study(setup):
        if cells.setdefault((cell.system, cell.result.data), cell) != cell:
            raise InputError(
                f"The study has two rows named {cell.system!r} on {cell.result.data}. "
                "Give each its own label."
            )
    if not cells:
        raise InputError("The study has no rows with these flags.")
    return cells


def _result(cell: Cell, settings: Mapping[str, Any], seed: int, setup: Setup) -> Score:
    replaced = tuple(f".{path}" for path in cell.derived)
    kept = {path: value for path, value in settings.items() if not path.endswith(replaced)}
    result = configure(cell.result, {**cell.swept, **kept, **cell.derived, SEED: seed})
    if _samples(result) and not any(p.endswith(_SAMPLING_SEED) for p in (*cell.swept, *kept)):
        result = configure(result, {_SAMPLING_SEED: seed})
    known = paths_of(result)
    for path in {**cell.swept, **cell.derived}:
        if path in known:
            continue
        if path in (own := paths_of(configure(cell.result, cell.swept))):
            raise InputError(f"This study sweeps {path}, which the settings have switched off.")
        raise unknown("setting", path, own)

    for path, value in cell.swept.items():
        rivals = {k: v for k, v in settings.items() if k.split(".")[-1] == path.split(".")[-1]}
        if not rivals or configure(theirs := configure(result, rivals), {path: value}) == theirs:
            continue
        rival = next(iter(rivals))
        if path in setup.swept_paths:
            raise InputError(
                f"This study sweeps {path}, which {rival} would override. "
                f"Give --grid={path}=... instead."
            )
        raise InputError(
            f"The row {cell.system!r} stands for {path}={value}, which {rival} would override. "
            "Drop that setting, or narrow it to another stage."
        )
    return result


def _samples(result: Score) -> bool:
    """Other searches keep their seed, so that it changes no key."""
    model = result.predictions.model
    return not isinstance(model, Baseline) and getattr(model.config.search, "sampling", False)


def _reusable(cell: Cell, settings: Mapping[str, Any], seed: int, setup: Setup) -> Score | None:
    if cell.reusable is None:
        return None
    plain = dataclasses.replace(cell, result=cell.reusable, derived={})
    return _result(plain, settings, seed, setup)


def _derived_from(name: tuple[str, str], point: Point, by_point: Mapping[Point, Cells]) -> set[str]:
    """The paths of the grid that change the cell's derived values."""
    found: set[str] = set()
    for other, cells in by_point.items():
        differing = set(point) - set(other)
        if len(differing) == 1 and cells.get(name, by_point[point][name]) != by_point[point][name]:
            found |= {path for path, _ in differing}
    return found


def _check_init(cells: Sequence[Cell], setup: Setup) -> None:
    stages = (stage for cell in cells for stage in lineage(cell.result))
    if setup.init and not any(getattr(stage, "init", None) == setup.init for stage in stages):
        raise InputError(
            "This study trains its own models, so it has no use for --init. "
            "Drop it, or run downstream, low_resource, gsr or objective."
        )


def _repeated(cells: list[Cell], setup: Setup) -> list[Cell]:
    def names(cell: Cell) -> set[str]:
        return {cell.system, f"{cell.system} on {cell.result.data}"}

    if not setup.repeat:
        return cells
    known = set().union(*map(names, cells))
    for name in setup.repeat:
        if name not in known:
            raise unknown("row", name, known)
    return [cell for cell in cells if cell.seed == setup.seeds[0] or names(cell) & {*setup.repeat}]


class _Change(NamedTuple):
    stage: str
    path: str
    own: Any
    given: Any


def _amendments(cell: Cell, given: Score, settings: Mapping[str, Any]) -> list[str]:
    """The paths of `settings` that make `given` another system than the one that `cell` labels.

    Making a quantity larger or smaller leaves a system what it is. Throwing a switch, making
    another choice, or taking a quantity to or from zero may not, so the label has to say it.
    A setting that switches off the very thing that the label names is refused.
    """
    if not settings:
        return []
    label, own = cell.system, cell.result
    with contextlib.suppress(InputError):  # The row's values may hold only with the settings.
        own = configure(own, cell.swept)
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
    """The config that a stage adds to the system. Choosing and scoring rows adds none."""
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
