"""The training summaries, under a BM25 index of their articles. A model keeps it as a part."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sumlab.base.config import Config
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.data.dataset import training_split
from sumlab.metrics.rouge_counting import porter_stems
from sumlab.runs.documents import Reading
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import CONFIG, read_weights, write_weights
from sumlab.text.rouge_tokens import unicode_tokens

_INDEX = ("data", "indices", "indptr")  # bm25s's matrix of each term's weight in each article.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LibraryConfig(Config):
    k1: float = 1.2  # BM25's saturation of word counts, as in Lucene.
    b: float = 0.75  # BM25's correction for length, as in Lucene.
    words: int = 100  # Of each article and each query. Searching for more is slow.
    max_examples: int | None = None  # Index a seeded sample of so many only.

    def validate(self) -> None:
        self.require_at_least(0, "k1")
        self.require(0 <= self.b <= 1, "b", "lie between 0 and 1")
        self.require_at_least(1, "words", "max_examples")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LibraryStage(Reading):
    kind: ClassVar[str] = "library"
    learns: ClassVar[bool] = True

    name: str = "library"
    config: LibraryConfig = dataclasses.field(default_factory=LibraryConfig)

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        dataset = self.source(workspace)
        found = {"train": dataset.fingerprint(training_split(dataset))}
        sampled = self.config.max_examples and not dataset.synthetic
        return found | ({"rows": "a sample"} if sampled else {})

    def run(self, folder: Path, workspace: Workspace) -> None:
        dataset = self.source(workspace)
        examples = dataset.sample(training_split(dataset), self.config.max_examples)
        write_library(folder, examples, self.config)


def write_library(folder: Path, examples: Iterable[Example], config: LibraryConfig) -> None:
    index, stop_words = _bm25(k1=config.k1, b=config.b, csc_backend="scipy")
    numbers: dict[str, int] = {}
    articles, summaries, digests = [], [], []
    stop = set(_terms(" ".join(stop_words), len(stop_words)))
    for example in examples:
        terms = [term for term in _terms(example.text, config.words) if term not in stop]
        if terms and example.reference:
            articles.append([numbers.setdefault(term, len(numbers)) for term in terms])
            summaries.append(example.reference.encode())
            digests.append(_digest(example.text))
    if not articles:
        raise InputError("No training row has a document and a summary, so there are no templates.")
    index.index((articles, numbers), create_empty_token=False, show_progress=False)
    arrays = {
        "terms": np.frombuffer("\n".join(numbers).encode(), np.uint8),
        "summaries": np.frombuffer(b"".join(summaries), np.uint8),
        "offsets": np.array([0, *itertools.accumulate(map(len, summaries))]),
        "articles": np.array(digests, np.uint64),
    }
    write_weights(folder, arrays | {name: index.scores[name] for name in _INDEX})
    write_record(folder / CONFIG, {"library": dataclasses.asdict(config), "rows": len(articles)})


class Library:
    """Searches a stored library. An article never gets its own summary, or that of a copy."""

    def __init__(self, folder: Path) -> None:
        record = read_record(folder / CONFIG)
        rows, self._words = record["rows"], record["library"]["words"]
        self._arrays = arrays = read_weights(folder)
        self._numbers = {t: i for i, t in enumerate(arrays["terms"].tobytes().decode().split("\n"))}
        self._index, _ = _bm25()
        self._index.scores = {name: arrays[name] for name in _INDEX} | {"num_docs": rows}
        self._index.nonoccurrence_array = None

    def summary(self, row: int) -> str:
        start, end = self._arrays["offsets"][row : row + 2]
        return self._arrays["summaries"][start:end].tobytes().decode()

    def search(self, article: str, count: int) -> list[int]:
        """The best rows that share a term with it. Of equals, the earlier comes first."""
        terms = _terms(article, self._words)
        query = [self._numbers[term] for term in terms if term in self._numbers]
        if not query or not count:
            return []
        scores = self._index.get_scores_from_ids(query) * self._is_other(article)
        least = np.partition(scores, -count)[-count] if count < len(scores) else 0
        rows = np.flatnonzero((scores >= least) & (scores > 0))
        return rows[np.argsort(-scores[rows], kind="stable")[:count]].tolist()

    def at_random(self, article: str) -> list[int]:
        """One row, if there is any. The same article always gets the same."""
        rows = np.flatnonzero(self._is_other(article))
        return [int(rows[_digest(article) % len(rows)])] if len(rows) else []

    def _is_other(self, article: str) -> np.ndarray:
        return self._arrays["articles"] != np.uint64(_digest(article))


def _bm25(**settings: Any) -> tuple[Any, Sequence[str]]:
    """An empty index that weighs terms as Lucene does, and Lucene's stop words."""
    from bm25s import BM25, stopwords

    return BM25(method="lucene", **settings), stopwords.STOPWORDS_EN


def _terms(text: str, limit: int) -> list[str]:
    words = (word for word in unicode_tokens(text)[:limit] if not word.isdigit())
    return [stem for word in words for stem in (porter_stems(word) if word.isascii() else [word])]


def _digest(article: str) -> int:
    """Case, spacing and punctuation do not tell articles apart."""
    words = " ".join(unicode_tokens(article))
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:8])
