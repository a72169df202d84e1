"""Datasets whose splits are lists of files, each of which can be read without the others."""

import abc
import dataclasses
import functools
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.dataset import SPLIT_NAMES, Dataset, Part
from sumlab.data.fields import read_text
from sumlab.data.known import Known
from sumlab.data.options import ReadOptions
from sumlab.data.rows import Row, to_examples


class Shard(abc.ABC):
    """One file. It holds nothing open, so it can be sent to another process."""

    @abc.abstractmethod
    def rows(self) -> Iterator[tuple[str, Row]]:
        """Streams (where, row) pairs."""

    @abc.abstractmethod
    def count(self) -> int:
        """The number of rows."""


@dataclasses.dataclass(frozen=True)
class _Slice(Shard):
    """The rows of a file that lie on one side of a cut between splits."""

    whole: Shard
    start: int
    stop: int

    def rows(self) -> Iterator[tuple[str, Row]]:
        return itertools.islice(self.whole.rows(), self.start, self.stop)

    def count(self) -> int:
        return self.stop - self.start


_Stored = TypeVar("_Stored", bound=Shard)


class ShardedDataset(Dataset, Generic[_Stored]):
    """A source gives the files of its splits as they are stored, and implements `_identity`."""

    cheap_to_read = True

    def __init__(
        self,
        name: str,
        stored: Mapping[str, Sequence[_Stored]],
        known: Known | None,
        options: ReadOptions | None,
    ) -> None:
        self._stored = stored
        self._known = known
        self._options = options or ReadOptions()
        unread = {"split_column", *(["references_column"] if known else [])}
        if flags := sorted(unread & {*self._options.given()}):
            raise InputError(f"{name} has its own splits and columns. Drop --{flags[0]}.")
        # For each split, a stored split and the percentages between which to read it.
        self._cuts = {_usual_name(split, stored): (split, 0, 100) for split in stored}
        if known and "train" in stored and "validation" not in self._cuts:
            self._cuts |= {split: ("train", *span) for split, span in known.cuts.items()}
        order = {"train": 0, "validation": 1, "test": 2}
        splits = sorted(self._cuts, key=lambda split: order.get(split, len(order)))
        super().__init__(known.name if known else name, splits)

    def shards(self, split: str) -> list[Shard]:
        """The files of a split, in order."""
        source, low, high = self._cuts[self.find_split(split)]
        shards = self._stored[source]
        if (low, high) == (0, 100):
            return list(shards)
        counts = [shard.count() for shard in shards]
        # Rounded as TFDS rounds train[80%:90%].
        start, stop = (round(percent * sum(counts) / 100) for percent in (low, high))
        parts = [
            _Slice(shard, max(start - (end - count), 0), min(stop - (end - count), count))
            for shard, count, end in zip(shards, counts, itertools.accumulate(counts), strict=True)
        ]
        return [part for part in parts if part.count() > 0]

    def parts(self, split: str) -> list[Part]:
        reading = (self._known, self._options)
        return [functools.partial(_read_shards, [shard], *reading) for shard in self.shards(split)]

    def _read(self, split: str) -> Iterator[Example]:
        empty = True
        for example in _read_shards(self.shards(split), self._known, self._options):
            empty = False
            yield example
        if empty:
            raise InputError(f"The {split} split of {self.name} has no rows. Choose another.")

    def _hash(self, split: str) -> str:
        source, low, high = self._cuts[split]
        reading = [self.reader_version, self._known and self._known.name, self._options.given()]
        content = [self._identity(source), low, high]
        return hashlib.sha256(json.dumps([reading, content]).encode()).hexdigest()

    @abc.abstractmethod
    def _identity(self, stored_split: str) -> Any:
        """A JSON value that changes with the content of a stored split."""


def _read_shards(
    shards: Iterable[Shard], known: Known | None, options: ReadOptions
) -> Iterator[Example]:
    rows = (pair for shard in shards for pair in shard.rows())
    if not known:
        return to_examples(rows, options)
    rows = ((where, _usual_row(row, known, options, where)) for where, row in rows)
    return to_examples(rows, ReadOptions())


def _usual_name(split: str, stored: Iterable[str]) -> str:
    """`validation` for `dev` and the like, unless two splits would then share a name."""
    usual = SPLIT_NAMES.get(split.lower(), split)
    rivals = [other for other in stored if SPLIT_NAMES.get(other.lower(), other) == usual]
    return usual if len(rivals) == 1 else split


def _usual_row(row: Row, known: Known, options: ReadOptions, where: str) -> Row:
    """A known dataset's row under our field names. The user's choice of column comes first."""
    columns = {
        "document": options.document_column or known.document,
        "summary": options.summary_column or known.summary,
        "id": options.id_column or (known.id if known.id in row else None),
        "query": options.query_column,
    }
    usual = {}
    for field, column in columns.items():
        if column is not None:
            if column not in row:
                raise InputError(
                    f"{where}: the row has no `{column}`.\n"
                    f"Give --{field}_column as one of: {', '.join(sorted(row))}."
                )
            usual[field] = row[column]
    if known.separator:
        pieces = read_text(usual.pop("document"), "document", where).split(known.separator)
        usual["documents"] = [piece.strip() for piece in pieces if piece.strip()] or [""]
    if usual.get("summary") is not None:
        usual["summary"] = _sentence_lines(read_text(usual["summary"], "summary", where), known)
    return usual


def _sentence_lines(summary: str, known: Known) -> str:
    if known.sentences == "unmarked":
        from sumlab.text.sentences import split_sentences

        return "\n".join(split_sentences(summary))
    if known.sentences == "tags":  # As in the first version of CNN/DailyMail.
        summary = re.sub("</?s>", "\n", summary)
    return "\n".join(filter(None, map(str.strip, summary.split("\n"))))
