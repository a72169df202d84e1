"""Published figures, from the TOML files in this folder.

A paper has a `name`, a `citation` and `tables`. `rouge` is the scorer that it used, and
`summary_level` says on which datasets, or whether on all, its ROUGE-L is our `rougeLsum`.

A table has a `name`, the `source` that its figures were read from, and a `hand`: "first" if that is
the authors' own, "second" if it quotes them, and "third" if others did the scoring. Each line of
`figures` gives a system's `fields` on a dataset, as far as the source has them. A `caveat` says
why they compare with no run of ours. Only datasets that `matching.known_name` gives are matched.
"""

import dataclasses
import functools
import tomllib
from collections.abc import Iterator
from importlib import resources
from typing import Any, Literal

from sumlab.base.errors import unknown

REFERENCES = "reference summaries"

_FILES = ("pointer_generator", "pegasus", "others")  # The first paper with a system's name wins.
_HANDS = {"first": "first-hand", "second": "second-hand", "third": "scored by others"}
_SCORERS = {"perl": "ROUGE-1.5.5 (Perl)", "python": "rouge-score with stemming"}


@dataclasses.dataclass(frozen=True)
class Published:
    """What one paper reports of one system on one dataset's test split."""

    paper: str
    citation: str
    system: str
    rouge: Literal["python", "perl"] | None  # None if the scorer is not known.
    # By our name for what was measured: each figure, and the table that it is in.
    figures: dict[str, float] = dataclasses.field(default_factory=dict)
    tables: dict[str, str] = dataclasses.field(default_factory=dict)
    # Where each table was read, and how directly.
    sources: dict[str, str] = dataclasses.field(default_factory=dict)
    caveats: list[str] = dataclasses.field(default_factory=list)

    @property
    def has_rouge(self) -> bool:
        return any(field.startswith("rouge") for field in self.figures)

    @property
    def variant(self) -> str:
        if self.rouge is None:
            return "not known" if self.has_rouge else "not used"
        levels = {"rougeLsum": "summary-level (our R-Lsum)", "rougeL": "over the whole text"}
        found = [f"ROUGE-L {level}" for field, level in levels.items() if field in self.figures]
        return ", ".join([_SCORERS[self.rouge], *found])


def find(system: str, dataset: str | None) -> Published | None:
    """`system` may name its paper, as in "liu2019:lead-3". A name that no paper has is refused."""
    return _by_dataset(system).get(dataset or "")


def reports(system: str, field: str) -> bool:
    """Whether the system has this figure on any dataset."""
    return any(field in found.figures for found in _by_dataset(system).values())


def _by_dataset(system: str) -> dict[str, Published]:
    if system not in _index():
        raise unknown("published system", system, _index())
    return _index()[system]


@functools.cache
def _index() -> dict[str, dict[str, Published]]:
    index: dict[str, dict[str, Published]] = {}
    for name in _FILES:
        text = resources.files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8")
        for key, paper in tomllib.loads(text).items():
            for table, dataset, system, figures in _lines(paper):
                datasets = index.setdefault(f"{key}:{system}", {})
                index.setdefault(system, datasets)
                blank = Published(paper["name"], paper["citation"], system, paper.get("rouge"))
                entry = datasets.setdefault(dataset, blank)
                entry.figures.update(figures)
                entry.tables.update(dict.fromkeys(figures, table["name"]))
                entry.sources[table["name"]] = f"{_HANDS[table['hand']]}, from {table['source']}"
                entry.caveats.extend([table["caveat"]] if "caveat" in table else [])
    return index


def _lines(paper: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, str, dict[str, float]]]:
    level = paper.get("summary_level", False)
    for table in paper["tables"]:
        for dataset, systems in table["figures"].items():
            fields = table["fields"]
            if level is True or dataset in (level or ()):
                fields = [field.replace("rougeL", "rougeLsum") for field in fields]
            for system, values in systems.items():
                yield table, dataset, system, dict(zip(fields, values, strict=False))
