"""How much of a split a model's length limits would cut, and its vocabulary would miss."""

import collections
import dataclasses
import heapq
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Self

Token = str | int

# A tally keeps this many different tokens at most, or four times the vocabulary's size.
_MOST_TOKENS = 500_000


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

    @classmethod
    def of_model(cls, folder: Path) -> Self:
        """The tokenizer of a trained model, and the limits that it was trained with."""
        from sumlab.systems.models import read_system
        from sumlab.text.vocab import load_tokenizer
        from sumlab.text.word_vocab import WordTokenizer

        training = read_system(folder).training
        tokenizer: Any = load_tokenizer(folder)
        words = isinstance(tokenizer, WordTokenizer)
        ids = tokenizer.ids if words else set(range(tokenizer.size)) - {tokenizer.unknown_id}
        return cls(
            source_length=training.source_length,
            target_length=training.target_length,
            vocab_size=tokenizer.size,
            vocabulary=ids,
            encode=None if words else tokenizer.encode,
            source_end=not words,
            target_end=True,
        )


class _Tally:
    """Counts tokens in bounded memory, by forgetting the rarest when there are too many."""

    def __init__(self, capacity: int) -> None:
        self.counts: collections.Counter[Token] = collections.Counter()
        self.total = 0
        self.exact = True
        self._capacity = capacity

    def add(self, tokens: Sequence[Token]) -> None:
        self.counts.update(tokens)
        self.total += len(tokens)
        if len(self.counts) > self._capacity:
            self.counts = collections.Counter(dict(self.counts.most_common(self._capacity // 2)))
            self.exact = False

    def outside(self, vocabulary: Collection[Token]) -> int:
        return self.total - sum(self.counts[token] for token in vocabulary)


class TokenRates:
    """Tallies a split in one pass, since its vocabulary may be known only afterwards."""

    def __init__(self, yardstick: Yardstick) -> None:
        self._yardstick = yardstick
        capacity = max(_MOST_TOKENS, 4 * yardstick.vocab_size)
        self._documents, self._summaries, self._copyable = (_Tally(capacity) for _ in range(3))
        self._texts: collections.Counter[str] = collections.Counter()
        self._cut: collections.Counter[str] = collections.Counter()

    def add(self, document: Sequence[Token], summaries: Sequence[Sequence[Token]]) -> None:
        source_room = self._yardstick.source_length - self._yardstick.source_end
        target_room = self._yardstick.target_length - self._yardstick.target_end
        self._documents.add(document)
        self._texts["documents"] += 1
        self._cut["documents"] += len(document) > source_room
        visible = set(document[:source_room])
        for summary in summaries:
            self._summaries.add(summary)
            self._copyable.add([token for token in summary if token in visible])
            self._texts["summaries"] += 1
            self._cut["summaries"] += len(summary) > target_room

    def most_frequent(self) -> list[Token]:
        """Ranked as a word vocabulary is: documents and summaries alike, and ties by spelling."""
        documents, summaries = self._documents.counts, self._summaries.counts
        return heapq.nsmallest(
            self._yardstick.vocab_size,
            documents.keys() | summaries.keys(),
            key=lambda token: (-documents[token] - summaries[token], token),
        )

    @property
    def exact(self) -> bool:
        return self._documents.exact and self._summaries.exact

    def truncated_percent(self) -> dict[str, float | None]:
        kinds = ("documents", "summaries")
        return {kind: _percent(self._cut[kind], self._texts[kind]) for kind in kinds}

    def oov_percent(self, vocabulary: Collection[Token]) -> dict[str, float | None]:
        """Of running tokens. `copyable` is the share of the summaries' that the cut source has."""
        unknown = self._summaries.outside(vocabulary)
        copyable = _percent(self._copyable.outside(vocabulary), unknown)
        return {
            "documents": _percent(self._documents.outside(vocabulary), self._documents.total),
            "summaries": _percent(unknown, self._summaries.total),
            # Unknown subwords all have one id, so there is no telling which the source has.
            "copyable": None if self._yardstick.encode else copyable,
        }


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
