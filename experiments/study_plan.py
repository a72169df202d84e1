"""Writes down all that `status` and `report` need to know of a study, before it runs."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sumlab.base.files import user_path
from sumlab.data.audit import official_count
from sumlab.data.known import official_counts
from sumlab.data.options import data_folder
from sumlab.data.seeded_split import PREFIX, SeededSplit
from sumlab.runs.estimates import estimate
from sumlab.runs.records import Record
from sumlab.runs.runner import check_data
from sumlab.runs.score import Score
from sumlab.runs.stage import Stage, lineage
from sumlab.runs.study import Cell, Setup, Study
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace

from . import published
from .published import matching
from .studies import title

_ORACLE = "(oracle)"
_TRAITS = ("duplicate_trigrams", "novel_trigrams")
_EXTRA_REFERENCES = (
    "This copy of {} has several references, and the papers' figures are against one, so they are "
    "left out. --references_column=summary scores against that one."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyPlan:
    name: str
    study: Study
    setup: Setup
    cells: Sequence[Cell]
    workspace: Workspace
    command: Sequence[str]  # The flags that decide the results.
    data_dir: str | None
    options: Mapping[str, Mapping[str, str]]  # Flags such as --document_column, by dataset.

    def lineages(self) -> list[list[Stage]]:
        """The stages of each cell in running order, the scoring in its paper's way last."""
        return [self._lineage(cell) for cell in self.cells]

    def record(self) -> Record:
        """The contents of plan.json. Faulty data is refused here."""
        stages: dict[str, Record] = {}
        for cell, count in zip(self.cells, check_data(self.cells, self.workspace), strict=True):
            for stage in self._lineage(cell):
                if self._folder(stage) not in stages:
                    stages[self._folder(stage)] = self._stage(stage, count)
        recipes = matching.PaperRecipes(self.study, self.setup)
        specs = {self._name(cell.result.data): cell.result.data for cell in self.cells}
        systems = {cell.published for cell in self.cells if cell.published}
        return {
            "study": self.name,
            "title": title(self.study).rstrip("."),
            "scale": self.setup.scale,
            "notes": list(self._notes()),
            "command": list(self.command),
            "analysis": any(published.reports(name, f) for name in systems for f in _TRAITS),
            "data": {name: self._data(spec) for name, spec in specs.items()},
            # Apart from `data`, since results are shared and these paths are one machine's.
            "places": {name: self._place(spec) for name, spec in specs.items()},
            "stages": stages,
            "cells": [self._cell(cell, recipes.departures(cell)) for cell in self.cells],
        }

    def _cell(self, cell: Cell, departures: Record | None) -> Record:
        spec, predictions = cell.result.data, cell.result.predictions
        source, found = self.workspace.source(spec), self._published(cell)
        unmarked = predictions.oracle and _ORACLE not in cell.system
        rescored, split = self._rescored(cell), predictions.config.split
        record: Record = {
            "system": f"{cell.system} {_ORACLE}" if unmarked else cell.system,
            "dataset": self._name(spec),
            "split": split,
            "seed": cell.seed,
            **({"x": [str(cell.x[0]), float(cell.x[1])]} if cell.x else {}),
            "series": cell.series,
            **({"ranked": True} if cell.ranked else {}),
            **({"yardstick": True} if cell.yardstick else {}),
            "swept": {path: _plain(value) for path, value in cell.swept.items()},
            "model": matching.model_name(cell),
            "oracle": predictions.oracle,
            "official_count": self._official_count(spec, split),
            "notes": [],
            "references": {},
            "stages": [self._folder(stage) for stage in self._lineage(cell)],
            "rescored": rescored and self._folder(rescored),
            "departures": departures or {},
        }
        if isinstance(source, SeededSplit):
            how = f"Other commands read them with --data={PREFIX}SPEC."
            record["notes"] = [f"{source.describe()} {how}"]
        if found and (spec, split) in self._with_extra_references:
            record["notes"].append(_EXTRA_REFERENCES.format(self._name(spec)))
        elif found:
            record["published"] = matching.describe(cell, found, self.setup.scale, departures)
        if references := published.find(published.REFERENCES, self._known(spec)):
            record["references"] = {"published": matching.figures(references)}
        return record

    def _stage(self, stage: Stage, scored_examples: int) -> Record:
        record: Record = {"name": stage.name}
        if isinstance(stage, Train):
            config, cost = stage.config.training, estimate(stage)
            official = None if config.max_examples else self._official_count(stage.data, "train")
            record |= {"steps": config.steps, "flops": cost and cost.flops}
            parts = (stage.parents.get(name) for name in stage.config.parts)
            if trained := [self._folder(part) for part in parts if isinstance(part, Train)]:
                record["parts"] = trained
            if cost and cost.frozen_parameters:
                record["frozen_parameters"] = cost.frozen_parameters
            record |= {"dataset": self._name(stage.data), "official_count": official}
        elif stage.kind == "predict":
            record["steps"] = scored_examples
        return record

    def _notes(self) -> Iterator[str]:
        specs = {stage.data for cell in self.cells for stage in lineage(cell.result)}
        if any(self.workspace.dataset(spec).synthetic for spec in specs):
            yield "Synthetic data: these scores say nothing about real text."
        if self.setup.scale != "paper":
            yield f"Reduced scale ({self.setup.scale}): not comparable with published scores."
        for name in dict.fromkeys(map(self._name, corpora(self.cells))):
            yield f"Pretraining reads the documents of {name}."
        if settings := self.setup.settings:
            yield "Changed: " + ", ".join(f"{path}={value}" for path, value in settings.items())
        yield from dict.fromkeys(note for cell in self.cells for note in cell.notes)

    def _data(self, spec: str) -> Record:
        return {"spec": spec, "options": dict(self._options(spec)), "known": self._known(spec)}

    def _place(self, spec: str) -> Record:
        bare = spec.removeprefix(PREFIX)
        if bare != "synthetic" and (os.path.exists(user_path(bare)) or "*" in bare):  # noqa: PTH110
            spec = spec.removesuffix(bare) + str(user_path(bare).absolute())
        folder = data_folder(self.data_dir)
        return {"spec": spec, "data_dir": str(user_path(folder).absolute()) if folder else None}

    def _lineage(self, cell: Cell) -> list[Stage]:
        return [*lineage(cell.result), *filter(None, [self._rescored(cell)])]

    def _rescored(self, cell: Cell) -> Score | None:
        return matching.rescored(cell.result, self._published(cell))

    def _published(self, cell: Cell) -> published.Published | None:
        known = self._known(cell.result.data)
        return published.find(cell.published, known) if cell.published else None

    @functools.cached_property
    def _with_extra_references(self) -> set[tuple[str, str]]:
        """The datasets and splits in which any row has more references than the papers used."""
        results = [cell.result for cell in self.cells if self._published(cell)]
        return {
            (spec, split)
            for spec, split in {(r.data, r.predictions.config.split) for r in results}
            if matching.has_extra_references(
                self._known(spec), self.workspace.dataset(spec).examples(split)
            )
        }

    def _known(self, spec: str) -> str | None:
        """A file that names no split could hold any of the dataset's rows, or none."""
        source = self.workspace.source(spec)
        if source.synthetic or not {"train", "validation", "test"} & set(source.splits):
            return None
        return matching.known_name(spec, self._options(spec))

    def _official_count(self, spec: str, split: str) -> int | None:
        if known := self._known(spec):
            return (official_counts(known) or {}).get(split)
        return official_count(self.workspace.source(spec), split)

    def _options(self, spec: str) -> Mapping[str, str]:
        return self.options.get(spec.removeprefix(PREFIX), {})

    def _name(self, spec: str) -> str:
        return self.workspace.dataset(spec).name

    def _folder(self, stage: Stage) -> str:
        return self.workspace.folder(stage).name


def corpora(cells: Sequence[Cell]) -> list[str]:
    return sorted({s.data for cell in cells for s in lineage(cell.result) if s.name == "pretrain"})


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, bool | int | float) else str(value)
