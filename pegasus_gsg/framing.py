"""What surrounds a text's ids: special tokens and, in a source, the model's prefix."""

import itertools
from collections.abc import Iterable, Sequence

from sumlab.errors import InputError
from sumlab.text.tokenizer import Subwords


class Framing:
    def __init__(self, tokenizer: Subwords, source_prefix: str) -> None:
        self._tokenizer = tokenizer
        self._prefix = source_prefix
        self._opening = [*tokenizer.prefix_ids, *tokenizer.encode(source_prefix)]
        self.source_start = len(self._opening)  # Where a source's own ids begin.

    def encode_source(self, parts: Sequence[str]) -> list[list[int]]:
        """The ids of each part, as they are when the parts follow the prefix."""
        if not self._prefix:
            return self._tokenizer.encode_sentences(parts)
        return self._tokenizer.encode_sentences([self._prefix, *parts])[1:]

    def source(self, parts: Iterable[Sequence[int]]) -> list[int]:
        return list(itertools.chain(self._opening, *parts, [self._tokenizer.end_id]))

    def target(self, parts: Iterable[Sequence[int]]) -> list[int]:
        return list(itertools.chain(self._tokenizer.prefix_ids, *parts, [self._tokenizer.end_id]))

    def check_length(self, name: str, length: int | None) -> None:
        if self._prefix and length and length <= len(self.source([])):
            raise InputError(
                f"The prefix {self._prefix!r} leaves no room for a document in {length} tokens. "
                f"Raise {name}."
            )
