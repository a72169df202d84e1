"""Predictions joined to their references: by id, or by position where a file has no ids."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, Self, TypeVar

from sumlab.base import plugins
from sumlab.base.errors import InputError
from sumlab.base.example import Example, Fact
from sumlab.data.dataset import draw
from sumlab.metrics import reading

ItemT = TypeVar("ItemT")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prediction:
    """A summary to be scored. A field is None if the summary's row does not have it."""

    text: str
    ending: str | None = None
    source_truncated: bool | None = None
    p_gen: float | None = None
    oracle: bool | None = None
    trained_on: bool | None = None
    answer: str | None = None
    evidence: tuple[Fact, ...] | None = None
    references: tuple[str, ...] = ()  # The references in its own row, if the reader asked for them.
    figures: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)  # By field.


@dataclasses.dataclass(frozen=True, kw_only=True)
class SystemFigure:
    """A number that a system puts in each `Summary.details`, and whose mean is to be reported.

    A package lists one under the entry points `sumlab.figures`. `score --analyze`, results.json
    and table.csv then have the mean, and reports give it a small table.
    """

    row_field: str  # Its name in a row of summaries.
    result_field: str  # The name of its mean.
    title: str
    legend: str
    header: str = "Mean"
    scale: float = 1  # Multiplies the mean.
    limits: tuple[float, float] = (-math.inf, math.inf)  # A column beyond these is another tool's.


@functools.cache
def system_figures() -> dict[str, SystemFigure]:
    """The figures of all installed packages, by `row_field`."""
    figures = (plugins.load("figures", name) for name in plugins.names("figures"))
    return {figure.row_field: figure for figure in figures}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Listing(Generic[ItemT]):
    """The predictions or references that one file or folder holds, in its own order."""

    source: str
    noun: str  # What an item is, for messages.
    items: list[ItemT]
    ids: list[str] | None = None
    digests: Sequence[str | None] = ()  # Of each item's document, as far as the file tells.

    def aligned(self, ids: Sequence[str], owner: str, limit: int | None = None) -> Self:
        """The listing with ids. If the file has none, it takes `ids`: all that `owner` has."""
        if self.ids is not None:
            return self
        if len(self.items) != len(ids):
            held = f"{len(self.items):,} {self.noun}{'' if len(self.items) == 1 else 's'}"
            cure = "a blank line is an empty summary, and a summary cannot span lines"
            if limit is not None:
                cure = "--limit draws a sample from all of --data, and not its first rows"
            raise InputError(
                f"{self.source} has {held} and no ids, but {owner} has {len(ids):,}.\n"
                f"Give one for each example, in order: {cure}."
            )
        return dataclasses.replace(self, ids=list(ids))

    def join(self, ids: Sequence[str], owner: str, limit: int | None = None) -> dict[str, ItemT]:
        """The item for each of `ids`, which come from the dataset or file named `owner`.

        No id may be missing. No item may be left over, unless the ids are a sample of size `limit`.
        """
        own = self.aligned(ids, owner).ids or []
        items, wanted = dict(zip(own, self.items, strict=True)), set(ids)
        extra = [key for key in items if key not in wanted]
        if missing := [key for key in ids if key not in items]:
            instead = f"; it has {name_ids(extra)} instead" if extra else ""
            cure = "Give the same --data, --split and --limit that the predictions were made with."
            if limit is not None and len(items) == limit:
                cure += " If they are of the first rows, summarize again: --limit draws a sample."
            raise InputError(
                f"{self.source} has no {self.noun} for {name_ids(missing)}{instead}.\n{cure}"
            )
        if extra and limit is None:
            raise InputError(
                f"{self.source} has a {self.noun} for {name_ids(extra)}, which {owner} lacks.\n"
                "Check --data and --split, or give --limit to score only a sample."
            )
        return {key: items[key] for key in ids}

    def documents(self) -> dict[str, str]:
        """The digest of each item's document by id, where the file gives one."""
        pairs = zip(self.ids or (), self.digests, strict=False)
        return {key: digest for key, digest in pairs if digest}


def check_documents(sources: Iterable[tuple[str, Mapping[str, str | None]]]) -> None:
    """Refuses sources that mean different documents by one id. Each is a name and its digests."""
    known: dict[str, tuple[str, str]] = {}
    for name, digests in sources:
        clashes = [
            key
            for key, digest in digests.items()
            if digest and known.setdefault(key, (digest, name))[0] != digest
        ]
        if clashes:
            raise InputError(
                f"{name} holds other documents' summaries than {known[clashes[0]][1]} has, at "
                f"{name_ids(clashes)}.\nGive the same --data, --split and --document_column that "
                "the predictions were made with."
            )


def shared_ids(listings: Sequence[Listing]) -> tuple[list[str], str]:
    """The ids by which to join files when there is no dataset, and the file that gave them."""
    with_ids = [listing for listing in listings if listing.ids is not None]
    # The longest file leads, since the others may hold only a sample.
    leader = max(with_ids, key=lambda listing: len(listing.items), default=listings[0])
    if any(leader.digests) and _are_sampled_lines(leader.ids or []):
        for lines in (listing for listing in listings if listing.ids is None):
            if len(lines.items) <= int((leader.ids or ["0"])[-1]):
                raise InputError(
                    f"{leader.source} skips row numbers, so its rows need not be the lines of "
                    f"{lines.source}.\nGive --data, or the whole file of references and --limit."
                )
            return [str(position) for position in range(len(lines.items))], lines.source
    positions = [str(position) for position in range(len(leader.items))]
    # Rows made from line-aligned data have its line numbers as ids, in whatever order they come.
    numbered = leader.ids is None or set(leader.ids) == set(positions)
    ids = positions if numbered else leader.ids or []
    # A file of the wrong length needs no warning, since `Listing.aligned` will refuse it.
    plain = next((one for one in listings if one.ids is None and len(one.items) == len(ids)), None)
    if plain and leader.ids and not _counts_up(leader.ids):
        how = "by taking that file's ids for line numbers from 0" if numbered else "row by row"
        reading.warn(
            f"{plain.source} has no ids, so it is matched to {leader.source} {how}. "
            "Give both ids, or give --data, to be sure."
        )
    return ids, leader.source


def sample_ids(ids: Sequence[str], limit: int | None) -> list[str]:
    """The ids that `Dataset.sample` would draw from a dataset with these ids."""
    examples = (Example(id=key, documents=()) for key in ids)
    return list(ids) if limit is None else [example.id for example in draw(examples, limit)]


def _are_sampled_lines(ids: Sequence[str]) -> bool:
    """Whether the ids are rising numbers with gaps, as `summarize --limit` makes of row numbers."""
    if not all(key.isdecimal() and len(key) < 10 for key in ids) or _counts_up(ids):
        return False
    return all(int(one) < int(other) for one, other in itertools.pairwise(ids))


def _counts_up(ids: Sequence[str]) -> bool:
    """Whether the ids number their rows from 0 or 1, which shows that the order is intact."""
    digits = [key.lstrip("0") or "0" for key in ids]
    return any(digits == [str(start + row) for row in range(len(ids))] for start in (0, 1))


def read_references(
    examples: Iterable[Example], *, required: bool = True
) -> dict[str, tuple[str, ...]]:
    """References by id. The documents are not kept."""
    references: dict[str, tuple[str, ...]] = {}
    for example in examples:
        if example.id in references:
            raise InputError(f"Two examples have the id {example.id!r}. Make the ids unique.")
        references[example.id] = example.references
    if required:
        require_references(references)
    return references


def require_references(references: Mapping[str, Sequence[str]]) -> None:
    if unlabelled := [key for key, texts in references.items() if not texts]:
        raise InputError(
            f"The data has no reference for {name_ids(unlabelled)}.\n"
            "Give each row a `summary`, or choose a --split that has them."
        )


def name_ids(ids: Sequence[str]) -> str:
    return f"id {ids[0]!r}" + (f" and {len(ids) - 1:,} more" if len(ids) > 1 else "")
