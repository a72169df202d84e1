"""What a dataset holds and what is wrong with it, before anything trains on it."""

import array
import bisect
import collections
import contextlib
import itertools
import json
import logging
import math
import tempfile
from collections.abc import Collection, Mapping, Sequence
from typing import IO, Any

import numpy as np

from sumlab.base.example import Example
from sumlab.data.dataset import UNSPLIT, Dataset
from sumlab.data.duplicates import digest_words, is_among, is_repeat
from sumlab.data.known import official_counts
from sumlab.data.seeded_split import SeededSplit
from sumlab.systems.token_rates import Token, TokenRates, Yardstick
from sumlab.text.words import tokenize

_log = logging.getLogger(__name__)

_IDS_SHOWN = 3
_ROWS_BETWEEN_LINES = 50_000
_MOST_SPELLINGS = 1 << 17
_EMPTY = digest_words([])


def audit(
    dataset: Dataset,
    splits: Sequence[str] | None = None,
    limit: int | None = None,
    yardstick: Yardstick | None = None,
) -> dict[str, dict[str, Any]]:
    """The facts of each of `splits`, or of all, from one pass that keeps none of their text.

    Overlap is sought among these splits only, and the vocabulary comes from train only if it is one
    of them. docs/audit.md defines every field.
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
            vocabulary, exact = training.tokens.most_frequent(), training.tokens.exact
        report = {}
        for split, scan in scans.items():
            others = {name: other for name, other in scans.items() if name != split}
            report[split] = scan.facts(others, vocabulary) | {
                "official_count": official_count(dataset, split),
                "oov_exact": exact and scan.tokens.exact,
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
    """Keeps 18 bytes a row. Ids wait in a file, since which to show is known only at the end."""

    def __init__(self, yardstick: Yardstick, ids: IO[bytes]) -> None:
        self.tokens = TokenRates(yardstick)
        self.documents = array.array("Q")
        self._rows = array.array("Q")
        self._without_summary = array.array("B")
        self._contained = array.array("B")
        self._document_lengths: collections.Counter[int] = collections.Counter()
        self._summary_lengths: collections.Counter[int] = collections.Counter()
        self._encode = yardstick.encode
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
        if self._encode:
            self.tokens.add(self._encode(example.text), list(map(self._encode, summaries)))
        else:
            self.tokens.add(source.split(), [target.split() for target in targets])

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
            "truncated_percent": self.tokens.truncated_percent(),
            "oov_percent": None if vocabulary is None else self.tokens.oov_percent(vocabulary),
            "ids": {name: self._first_ids(rows) for name, rows in faults.items() if rows.any()},
        }

    def _first_ids(self, faulty: np.ndarray) -> list[str]:
        self._ids.seek(0)
        lines = itertools.islice(itertools.compress(self._ids, faulty), _IDS_SHOWN)
        return list(map(json.loads, lines))


def _describe(histogram: Mapping[int, int]) -> dict[str, float] | None:
    if not histogram:
        return None
    lengths = sorted(histogram)
    ends = list(itertools.accumulate(histogram[length] for length in lengths))
    count = ends[-1]

    def ranked(rank: int) -> int:
        return lengths[bisect.bisect_left(ends, rank)]

    return {
        "mean": sum(length * histogram[length] for length in lengths) / count,
        "median": (ranked((count + 1) // 2) + ranked(count // 2 + 1)) / 2,
        # Nearest rank: the smallest length limit that leaves 95% of the texts whole.
        "p95": ranked(math.ceil(95 * count / 100)),
        "max": lengths[-1],
    }
