"""Finds a cell's published figures, and the paper's recipe that it departs from."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from pathlib import PurePath
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import seeded_split
from sumlab.data.known import KNOWN
from sumlab.metrics.rouge import RougeConfig
from sumlab.runs.results import Settings, between, data_name, identify, settings_of
from sumlab.runs.score import Score
from sumlab.runs.stage import lineage
from sumlab.runs.study import Cell, Setup, Study, plan
from sumlab.systems.system import Baseline, name_of

from ..studies import STUDIES
from . import Published

# At paper scale, these hold the recipes that a study from the user's own file is set against.
_RECIPE_STUDIES = ("pointer_generator", "downstream", "low_resource")
# Datasets that sumlab cannot fetch, by the name of their folder.
_UNLISTED = {"duc2004_task2": "duc2004", "hotpotqa": "hotpotqa_distractor"}
# Elsewhere the papers score against one reference. The best of several is far higher.
_SEVERAL_REFERENCES = ("duc2004", "tac2011")


def known_name(spec: str, options: Mapping[str, str]) -> str | None:
    """The public dataset that `spec` is, unless it is split anew, mixed, or read otherwise."""
    if (name := identify(spec)) is None:
        plain = not options and not re.match("[a-z]{2,}:", spec)
        return _UNLISTED.get(PurePath(spec).name) if plain else None
    usual = {"document_column": KNOWN[name].document, "summary_column": KNOWN[name].summary}
    own = {"document_column": "document", "summary_column": "summary"}
    usual["references_column"], own["references_column"] = KNOWN[name].summary, "summary"
    same = all(options.get(flag, own[flag]) in (own[flag], usual[flag]) for flag in own)
    return name if same and "split_column" not in options else None


def has_extra_references(name: str | None, examples: Iterable[Example]) -> bool:
    """Whether a copy of the dataset has references that its papers were not scored against."""
    return name not in _SEVERAL_REFERENCES and any(len(e.references) > 1 for e in examples)


def rescored(result: Score, published: Published | None) -> Score | None:
    """The stage that scores the same summaries in the paper's way, if `result` does not."""
    if published is None or published.rouge is None:
        return None
    # Whether sentences have to be found anew is a fact about the data, and not about the scorer.
    config = RougeConfig(
        rouge=published.rouge, split_sentences=result.config.split_sentences, su4=result.config.su4
    )
    if config == result.config:
        return None
    return dataclasses.replace(result, name="score_as_paper", config=config, metrics=())


def describe(
    cell: Cell, published: Published, scale: str, departed: Mapping[str, Any] | None
) -> dict[str, Any]:
    """A row's `published`, as far as it is known before anything has run."""
    table = next(iter(published.tables.values()))
    split = cell.result.predictions.config.split
    obstacles = {
        f"reduced scale ({scale})": scale != "paper",
        "settings depart from the paper's recipe": bool(departed),
        "no recipe of the paper's to compare the settings with": departed is None,
        f"scored on {split} and not on test": split != "test",
        "the paper's ROUGE variant is not known": published.has_rouge and published.rouge is None,
    }
    return figures(published) | {
        "citation": published.citation,
        "table": table,
        "system": published.system,
        "variant": published.variant,
        "source": f"{table}, {published.sources[table]}",
        "obstacles": [*(name for name, holds in obstacles.items() if holds), *published.caveats],
    }


def figures(published: Published) -> dict[str, Any]:
    return {"paper": published.paper, "figures": published.figures, "tables": published.tables}


def model_name(cell: Cell) -> str:
    """The kind of system, such as `pegasus`."""
    model = cell.result.predictions.model
    system = model if isinstance(model, Baseline) else model.config
    with contextlib.suppress(InputError):
        return name_of(system)  # type: ignore[arg-type]
    return type(system).__name__ if isinstance(model, Baseline) else model.name


class PaperRecipes:
    """The paper's recipe for each cell: the study as planned at `paper` scale, without settings."""

    def __init__(self, study: Study, setup: Setup) -> None:
        own = study in STUDIES.values()
        self._studies = [study] if own else [STUDIES[name] for name in _RECIPE_STUDIES]
        self._init = setup.init
        self._planned = functools.cache(self._plan)

    def departures(self, cell: Cell) -> dict[str, list[Any]] | None:
        """The settings in which `cell` differs from its counterpart at `paper` scale.

        That is the cell of the same published system, or of the same label, or else the nearest
        one. None if no cell there has the same kind of model.
        """
        name = data_name(cell.result.data)
        found = [pair for pair in self._planned(None) if data_name(pair[0].result.data) == name]
        found = found or self._planned(cell.result.data.removeprefix(seeded_split.PREFIX))
        found = [pair for pair in found if pair[2] == model_name(cell)]
        if cell.published:
            found = [pair for pair in found if pair[0].published == cell.published]
        found = [pair for pair in found if pair[0].system == cell.system] or found

        # What a sweep varies is no departure, unless the cell claims to reproduce a figure.
        swept = () if cell.published else tuple(f".{path}" for path in cell.swept)
        ours = settings_of(cell.result)
        # Labels can hold a scale's sizes. Of cells equally near, the one named most alike wins.
        found.sort(key=lambda pair: -SequenceMatcher(None, pair[0].system, cell.system).ratio())
        options = [between(ours, theirs) for _, theirs, _ in found]
        if not options:
            return None
        # A cell with other stages has few settings in common, which does not make it near.
        nearest = min(options, key=lambda paths: (sum("." not in p for p in paths), len(paths)))
        return {path: both for path, both in nearest.items() if not f".{path}".endswith(swept)}

    def _plan(self, data: str | None) -> list[tuple[Cell, Settings, str]]:
        """Plans the studies on their own datasets, or on `data` with their own corpus."""
        cells: list[Cell] = []
        for study in self._studies:
            with contextlib.suppress(InputError):  # Such as an --init that it cannot take.
                setup = Setup(scale="paper", init=self._init)
                if data is not None:
                    setup.datasets, setup.corpus = [data], self._corpus(study)
                cells += plan(study, setup)
        return [(cell, settings_of(cell.result), model_name(cell)) for cell in cells]

    def _corpus(self, study: Study) -> str | None:
        """The study's own corpus. If that is not named, a study pretrains on its --data."""
        cells = study(Setup(scale="paper", init=self._init))
        corpora = {s.data for cell in cells for s in lineage(cell.result) if s.name == "pretrain"}
        return corpora.pop() if len(corpora) == 1 else None
