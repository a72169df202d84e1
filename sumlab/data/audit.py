"""What a dataset holds and what is wrong with it, before anything trains on it.

The audit counts empty, repeated and shared rows, describes the lengths of the texts, and tells how
much of a split a model's length limits would cut and its vocabulary would miss.
"""

import array
import collections
import contextlib
import dataclasses
import heapq
import itertools
import json
import logging
import math
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import IO, Any

import numpy as np

from sumlab.base.example import Example
from sumlab.data.dataset import UNSPLIT, Dataset
from sumlab.data.duplicates import digest_words, is_among, is_repeat
from sumlab.data.known import official_counts
from sumlab.data.seeded_split import SeededSplit
from sumlab.text.words import tokenize

_log = logging.getLogger(__name__)

_IDS_SHOWN = 3
_ROWS_BETWEEN_LINES = 50_000
_MOST_SPELLINGS = 1 << 17
# A tally keeps this many different tokens at most, or four times the vocabulary's size.
_MOST_TOKENS = 500_000
_EMPTY = digest_words([])

Token = str | int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Yardstick:
    """Tokens, limits and a vocabulary. The defaults are those of See et al. (2017)."""

    source_length: int = 400
    target_length: int = 100
    vocab_size: int = 50_000
    vocabulary: Collection[Token] | None = None  # None for the most frequent training words.
    encode: Callable[[str], Sequence[Token]] | None = None  # None for words.
    # Whether an end token counts against each limit.
    source_end: bool = False
    target_end: bool = False


def audit(
    dataset: Dataset,
    splits: Sequence[str] | None = None,
    limit: int | None = None,
    yardstick: Yardstick | None = None,
) -> dict[str, dict[str, Any]]:
    """The facts of each of `splits`, or of all, from one pass that keeps none of their text.

    Overlap is sought among these splits only, and the vocabulary comes from train only if it is one
    of them. docs/data.md defines every field.
    """
    yardstick = yardstick or Yardstick()
    with contextlib.ExitStack() as stack:
        scans, spelling = {}, _Spelling()
        for split in splits or dataset.splits:
            scans[split] = scan = _Scan(yardstick, stack.enter_context(tempfile.TemporaryFile()))
            for count, example in enumerate(dataset.sample(split, limit), start=1):
                scan.add(example, spelling)
                if count % _ROWS_BETWEEN_LINES == 0:
                    _log.info("%s: %s rows so far", split, f"{count:,}")
        vocabulary, exact = yardstick.vocabulary, True
        if vocabulary is None and (training := scans.get("train") or scans.get(UNSPLIT)):
            vocabulary, exact = training.most_frequent(), training.exact
        report = {}
        for split, scan in scans.items():
            others = {name: other for name, other in scans.items() if name != split}
            report[split] = scan.facts(others, vocabulary) | {
                "official_count": official_count(dataset, split),
                "oov_exact": exact and scan.exact,
            }
        return report


def official_count(dataset: Dataset, split: str) -> int | None:
    """The size of this split as published, if the dataset's name is a known one."""
    if isinstance(dataset, SeededSplit) and dataset.alters(split):
        return None
    return (official_counts(dataset.name) or {}).get(split)


class _Spelling(dict[str, str]):
    """Each word as its tokens, joined by spaces. A plain dict is far quicker than an LRU cache."""

    def __missing__(self, word: str) -> str:
        if len(self) >= _MOST_SPELLINGS:
            self.clear()
        self[word] = tokens = " ".join(tokenize(word))
        return tokens


class _Scan:
    """The facts of one split, in 18 bytes of memory a row.

    Which ids to show, and perhaps the vocabulary, are known only at the end. So the ids are written
    to a file, and the tokens are tallied.
    """

    def __init__(self, yardstick: Yardstick, ids: IO[bytes]) -> None:
        self._yardstick = yardstick
        self.documents = array.array("Q")
        self._rows = array.array("Q")
        self._without_summary = array.array("B")
        self._contained = array.array("B")
        self._document_lengths: collections.Counter[int] = collections.Counter()
        self._summary_lengths: collections.Counter[int] = collections.Counter()
        capacity = max(_MOST_TOKENS, 4 * yardstick.vocab_size)
        self._source = _Tally(capacity, yardstick.source_length - yardstick.source_end)
        self._target = _Tally(capacity, yardstick.target_length - yardstick.target_end)
        self._copyable = _Tally(capacity)  # The summaries' tokens that the truncated source has.
        self._ids = ids

    def add(self, example: Example, spelling: _Spelling) -> None:
        words = example.text.split()
        summaries = [text for text in example.references if text.strip()]
        self._ids.write(json.dumps(example.id).encode() + b"\n")
        self._document_lengths[len(words)] += 1
        self._summary_lengths.update(len(text.split()) for text in summaries)
        self.documents.append(digest_words(words))
        rest = [" ".join(text.split()) for text in (example.query or "", *summaries)]
        self._rows.append(digest_words([json.dumps([self.documents[-1], rest])]))
        self._without_summary.append(not summaries)

        source, *targets = (
            f" {' '.join(map(spelling.__getitem__, text))} "
            for text in (words, *map(str.split, summaries))
        )
        self._contained.append(any(target in source for target in targets))
        if encode := self._yardstick.encode:
            self._count(encode(example.text), list(map(encode, summaries)))
        else:
            self._count(source.split(), [target.split() for target in targets])

    def _count(self, document: Sequence[Token], summaries: Sequence[Sequence[Token]]) -> None:
        self._source.add(document)
        visible = set(document[: self._source.room])
        for summary in summaries:
            self._target.add(summary)
            self._copyable.add([token for token in summary if token in visible])

    @property
    def exact(self) -> bool:
        return self._source.exact and self._target.exact

    def most_frequent(self) -> list[Token]:
        """Ranked as a word vocabulary is: documents and summaries alike, and ties by spelling."""
        documents, summaries = self._source.counts, self._target.counts
        return heapq.nsmallest(
            self._yardstick.vocab_size,
            documents.keys() | summaries.keys(),
            key=lambda token: (-documents[token] - summaries[token], token),
        )

    def facts(
        self, others: Mapping[str, "_Scan"], vocabulary: Collection[Token] | None
    ) -> dict[str, Any]:
        documents = np.asarray(self.documents)
        empty = documents == _EMPTY  # Counted as such, and not as duplicates or overlap too.
        faults = {
            "empty_documents": empty,
            "without_summary": np.asarray(self._without_summary),
            "duplicate_documents": is_repeat(documents) & ~empty,
            "duplicate_rows": is_repeat(np.asarray(self._rows)) & ~empty,
            "summary_in_document": np.asarray(self._contained),
        }
        for name, other in others.items():
            faults[f"also_in_{name}"] = is_among(documents, np.asarray(other.documents)) & ~empty
        return {
            "count": len(documents),
            **{name: int(np.count_nonzero(rows)) for name, rows in faults.items()},
            "document_words": _describe(self._document_lengths),
            "summary_words": _describe(self._summary_lengths),
            "truncated_percent": {
                "documents": _percent(self._source.cut, self._source.texts),
                "summaries": _percent(self._target.cut, self._target.texts),
            },
            "oov_percent": None if vocabulary is None else self._oov_percent(vocabulary),
            "ids": {name: self._first_ids(rows) for name, rows in faults.items() if rows.any()},
        }

    def _oov_percent(self, vocabulary: Collection[Token]) -> dict[str, float | None]:
        """The share of running tokens that are outside the vocabulary.

        `copyable` is the share of the summaries' unknown tokens that the truncated source has.
        """
        unknown = self._target.outside(vocabulary)
        copyable = _percent(self._copyable.outside(vocabulary), unknown)
        return {
            "documents": _percent(self._source.outside(vocabulary), self._source.total),
            "summaries": _percent(unknown, self._target.total),
            # Unknown subwords all have one id, so there is no telling which the source has.
            "copyable": None if self._yardstick.encode else copyable,
        }

    def _first_ids(self, faulty: np.ndarray) -> list[str]:
        self._ids.seek(0)
        lines = itertools.islice(itertools.compress(self._ids, faulty), _IDS_SHOWN)
        return list(map(json.loads, lines))


class _Tally:
    """Counts tokens in bounded memory, by forgetting the rarest when there are too many."""

    def __init__(self, capacity: int, room: int = 0) -> None:
        self.counts: collections.Counter[Token] = collections.Counter()
        self.room = room  # A text with more tokens than this is cut.
        self.total = self.texts = self.cut = 0
        self.exact = True
        self._capacity = capacity

    def add(self, tokens: Sequence[Token]) -> None:
        self.counts.update(tokens)
        self.total += len(tokens)
        self.texts += 1
        self.cut += len(tokens) > self.room
        if len(self.counts) > self._capacity:
            self.counts = collections.Counter(dict(self.counts.most_common(self._capacity // 2)))
            self.exact = False

    def outside(self, vocabulary: Collection[Token]) -> int:
        return self.total - sum(self.counts[token] for token in vocabulary)


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _describe(histogram: collections.Counter[int]) -> dict[str, float] | None:
    if not (lengths := sorted(histogram.elements())):
        return None
    return {
        "mean": sum(lengths) / len(lengths),
        "median": float(np.median(lengths)),
        # Nearest rank: the smallest length limit that leaves 95% of the texts whole.
        "p95": lengths[math.ceil(95 * len(lengths) / 100) - 1],
        "max": lengths[-1],
    }
