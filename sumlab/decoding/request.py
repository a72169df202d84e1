"""From text to a decoder's ids: an example's source, its forced phrases, and given summaries."""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.text.keywords import keywords
from sumlab.text.tokenizer import UNKNOWN, Subwords, Tokenizer
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import HANGUL, UNSPACED

EncodePhrase = Callable[[Example, str], Sequence[int]]

_UNSPACED = re.compile(f"[{UNSPACED}]")
# A word is whole before these: the next one of a script without spaces, or a Korean ending.
_ENDS_WORD = re.compile(f"[{UNSPACED}{HANGUL}]")
# What [UNK] becomes in a given summary: a word and a character that no vocabulary has.
_NO_WORD, _NO_CHARACTER = " qxunknownxq ", "\U0010fffd"


class Request(NamedTuple):
    """What the search is asked for one example."""

    example: Example
    source: Sequence[int]  # Cut to the length limit.
    truncated: bool
    forced: dict[str, Sequence[int]]  # Each phrase's tokens.
    refused: dict[str, str]  # Each phrase's reason.
    width: int = 0  # For candidates, the size of the beam or the number of samples.

    @property
    def phrases(self) -> list[tuple[int, ...]]:
        """The forced phrases' tokens. Spellings that give the same tokens count as one phrase."""
        return list(dict.fromkeys(map(tuple, self.forced.values())))

    @property
    def tokens(self) -> int:
        return sum(map(len, self.phrases))


class Requester:
    """Makes the request for an example, with the reason for each phrase that cannot be forced."""

    most_tokens: float = math.inf  # Of a row's forced phrases.

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: SearchConfig,
        source_length: int,
        encode: Callable[[Example], Sequence[int]],
        encode_phrase: EncodePhrase | None,
        encode_summary: EncodePhrase | None = None,
    ) -> None:
        self._tokenizer = tokenizer
        self._config = config
        self._source_length = source_length
        self._encode = encode
        self._encode_phrase = encode_phrase or self._in_vocabulary
        self._encode_summary = encode_summary

    def __call__(self, example: Example) -> Request:
        request = self.plain(example)
        if example.include and self._config.sampling:
            raise InputError(
                f"Sampling cannot force phrases, and example {example.id!r} asks for "
                f"{example.include[0]!r}. Drop the phrases, or set search.sample=false."
            )
        if not request.source:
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

    def plain(self, example: Example) -> Request:
        """The request with no phrases."""
        whole = self._encode(example)
        return Request(example, self._cut(whole), len(whole) > self._source_length, {}, {})

    def targets(self, request: Request, summary: str) -> list[tuple[int, ...]]:
        """The ways in which the model may write a summary, each with the end token.

        Summaries are printed with one sentence a line whether or not the model wrote the breaks,
        so with subwords there are two.
        """
        tokenizer, end = self._tokenizer, self._tokenizer.end_id
        if isinstance(tokenizer, Subwords) and not self._encode_summary:
            if tokenizer.unknown_id in tokenizer.encode(_NO_CHARACTER):
                summary = summary.replace(UNKNOWN, _NO_CHARACTER)
            texts = dict.fromkeys([summary, " ".join(summary.splitlines())])
            return [(*tokenizer.prefix_ids, *tokenizer.encode(text), end) for text in texts]
        if isinstance(tokenizer, WordTokenizer):
            summary = summary.replace(UNKNOWN, _NO_WORD)
        elif not self._encode_summary:
            raise InputError("To score summaries, give this BeamSummarizer an `encode_summary`.")
        ids = (self._encode_summary or self._encode_phrase)(request.example, summary)
        # As in training, a word that it can neither generate nor copy from the cut source is [UNK].
        known = [
            i if i < tokenizer.size or i in request.source else tokenizer.unknown_id for i in ids
        ]
        return [(*known, end)]

    def names(self, request: Request, target: Sequence[int]) -> tuple[list[str], list[str]]:
        """The tokens of the source and of a target, for people to read."""
        tokenizer, source = self._tokenizer, request.source
        if isinstance(tokenizer, WordTokenizer):
            words = tokenizer.split(request.example.text)[: len(source)]
            copied = dict(zip(source, words, strict=False))
            return words, [tokenizer.words[i] if i < tokenizer.size else copied[i] for i in target]
        special = {tokenizer.unknown_id: UNKNOWN, tokenizer.end_id: "[STOP]"}

        def name(id_: int) -> str:
            spelling = tokenizer.spellings[id_] if isinstance(tokenizer, Subwords) else b""
            return spelling.decode(errors="replace") or special.get(id_, f"[{id_}]")

        return list(map(name, source)), list(map(name, target))

    def _cut(self, source: Sequence[int]) -> Sequence[int]:
        if len(source) > self._source_length and self._config.keep_source_end:
            return [*source[: self._source_length - 1], source[-1]]
        return source[: self._source_length]

    @functools.cached_property
    def continues_V(self) -> np.ndarray | None:
        """Which tokens continue the word before them. Empty tokens and partial characters do."""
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
        """The example's keywords, best first, without those that the model cannot write."""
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
        if tuple(ids) not in request.phrases and request.tokens + len(ids) > self.most_tokens:
            return f"at most {self.most_tokens} tokens can be required at a time"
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
            # No space may go before it. A digit in front takes the tokenizer's leading space, and
            # never shares a piece with a letter.
            return tokenizer.encode(f"1{phrase}")[len(tokenizer.encode("1")) :]
        return ids
