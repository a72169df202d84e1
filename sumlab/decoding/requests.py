"""What the search is asked for one example: its source, and the phrases that can be forced."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumlab.data.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.text.keywords import keywords
from sumlab.text.tokenizer import Subwords, Tokenizer
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import HANGUL, UNSPACED

EncodePhrase = Callable[[Example, str], Sequence[int]]

_UNSPACED = re.compile(f"[{UNSPACED}]")
# A word is whole before these: the next one of a script without spaces, or a Korean ending.
_ENDS_WORD = re.compile(f"[{UNSPACED}{HANGUL}]")


class Request(NamedTuple):
    example: Example
    source: Sequence[int]  # As far as it is read.
    truncated: bool
    forced: dict[str, Sequence[int]]  # Each phrase's tokens.
    refused: dict[str, str]  # Each phrase's reason.

    @property
    def phrases(self) -> list[tuple[int, ...]]:
        """Spellings that give the same tokens are one phrase."""
        return list(dict.fromkeys(map(tuple, self.forced.values())))

    @property
    def tokens(self) -> int:
        return sum(map(len, self.phrases))


class Requester:
    def __init__(
        self,
        tokenizer: Tokenizer,
        config: SearchConfig,
        source_length: int,
        encode: Callable[[Example], Sequence[int]],
        encode_phrase: EncodePhrase | None,
    ) -> None:
        self._tokenizer = tokenizer
        self._config = config
        self._source_length = source_length
        self._encode = encode
        self._encode_phrase = encode_phrase or self._in_vocabulary

    def __call__(self, example: Example) -> Request:
        whole = self._encode(example)
        request = Request(example, self._cut(whole), len(whole) > self._source_length, {}, {})
        if not whole:
            return request
        for phrase in example.include:
            ids = self._encode_phrase(example, phrase)
            if reason := self._obstacle(ids, request):
                request.refused[phrase] = reason
            else:
                request.forced[phrase] = ids
        for word, ids in itertools.islice(self._keywords(example, request), self._config.keywords):
            request.forced[word] = ids
        return request

    def _cut(self, source: Sequence[int]) -> Sequence[int]:
        if len(source) > self._source_length and self._config.keep_source_end:
            return [*source[: self._source_length - 1], source[-1]]
        return source[: self._source_length]

    @functools.cached_property
    def continues_V(self) -> np.ndarray | None:
        """The tokens that leave a word open. Part of a character, or nothing at all, does so."""
        if not isinstance(tokenizer := self._tokenizer, Subwords):
            return None
        continues_V = ~tokenizer.starts_word
        for id_ in np.flatnonzero(continues_V).tolist():
            first = tokenizer.decode([id_])[:1]
            continues_V[id_] = first in ("", "\ufffd") or not (
                unicodedata.category(first)[0] in "PS" or _ENDS_WORD.match(first)
            )
        continues_V[tokenizer.end_id] = False
        return continues_V

    def _keywords(self, example: Example, request: Request) -> Iterator[tuple[str, Sequence[int]]]:
        """Best first, passing over those that the model cannot write."""
        for word in keywords(example.reference if self._config.oracle else example.text):
            ids = self._encode_phrase(example, word)
            if tuple(ids) not in request.phrases and not self._obstacle(ids, request):
                yield word, ids

    def _obstacle(self, ids: Sequence[int], request: Request) -> str | None:
        if not ids or self._tokenizer.unknown_id in ids:
            return "the model's vocabulary cannot spell it"
        if any(id_ >= self._tokenizer.size and id_ not in request.source for id_ in ids):
            return "a word is neither in the vocabulary nor in the source as it was cut"
        room = self._config.max_length - 1 - (self._config.first_token is not None)
        if tuple(ids) not in request.phrases and request.tokens + len(ids) > room:
            return f"search.max_length leaves {room - request.tokens} tokens, and it has {len(ids)}"
        return None

    def _in_vocabulary(self, example: Example, phrase: str) -> Sequence[int]:
        tokenizer = self._tokenizer
        if isinstance(tokenizer, WordTokenizer):
            words = tokenizer.split(phrase)
            return [tokenizer.ids.get(word, tokenizer.unknown_id) for word in words]
        if not isinstance(tokenizer, Subwords):
            return []
        phrase = " ".join(phrase.split())
        ids = tokenizer.encode_sentences(["", phrase])[1]  # As it would be inside running text.
        if _UNSPACED.match(phrase) and tokenizer.unknown_id not in ids:
            # No space goes before it. A digit takes that space, and shares no piece with a letter.
            return tokenizer.encode(f"1{phrase}")[len(tokenizer.encode("1")) :]
        return ids
