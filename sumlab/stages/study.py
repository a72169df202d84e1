"""A study is a function that yields table cells. Planning applies the user's flags to them."""

import contextlib
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from sumlab.errors import InputError, unknown
from sumlab.stages.cells import Cell, Setup, Study
from sumlab.stages.cells import evaluate as evaluate
from sumlab.stages.labels import amendments
from sumlab.stages.score import Score
from sumlab.stages.stage import SEED, check_stages, configure, lineage, paths_of, planned_key

Point = tuple[tuple[str, str], ...]  # A value for each path of the grid.
Cells = dict[tuple[str, str], Cell]  # By label and dataset.


def plan(study: Study, setup: Setup) -> list[Cell]:
    """The study's cells at every point of the grid and every seed. Reads no data."""
    _check_flags(setup)
    setup.applied = {}
    # To learn which paths it sweeps itself. The settings may cure an error, or else it recurs.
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


def _amendments(cell: Cell, result: Score, settings: Mapping[str, Any]) -> list[str]:
    if not settings:
        return []
    own = cell.result
    with contextlib.suppress(InputError):  # The row's values may hold only with the settings.
        own = configure(own, cell.swept)
    return amendments(cell.system, own, result, settings)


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
            "Drop it, or run downstream or low_resource."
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
