"""Turns a StepDecoder into a Summarizer.

It finds each example's source and the phrases that can be forced, batches the examples by length,
runs the search, and restores their order.
"""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from more_itertools import chunked

from sumlab.base.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.grid import Grid, Phrases
from sumlab.decoding.rules import SpecialIds
from sumlab.decoding.search import Hypothesis, StepDecoder, beam_search
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.nn.batch import MIN_WIDTH, Batch, pad, power_of_two
from sumlab.runtime.layout import Layout, fetch
from sumlab.text.keywords import holds, keywords, mentions
from sumlab.text.tokenizer import Subwords, Tokenizer
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import HANGUL, UNSPACED

EncodePhrase = Callable[[Example, str], Sequence[int]]

_UNSPACED = re.compile(f"[{UNSPACED}]")
# A word is whole before these: the next one of a script without spaces, or a Korean ending.
_ENDS_WORD = re.compile(f"[{UNSPACED}{HANGUL}]")

_SORTED_BATCHES = 16  # Examples are sorted by length within windows of this many batches.
_NOT_FOUND = "the search found no summary with all of the row's phrases, so it forced none"

# A number for each row, from its batch and the search's output.
Measure = Callable[[Batch, Hypothesis], Array]


class Request(NamedTuple):
    """What the search is asked for one example."""

    example: Example
    source: Sequence[int]  # Cut to the length limit.
    truncated: bool
    forced: dict[str, Sequence[int]]  # Each phrase's tokens.
    refused: dict[str, str]  # Each phrase's reason.

    @property
    def phrases(self) -> list[tuple[int, ...]]:
        """The forced phrases' tokens. Spellings that give the same tokens count as one phrase."""
        return list(dict.fromkeys(map(tuple, self.forced.values())))

    @property
    def tokens(self) -> int:
        return sum(map(len, self.phrases))


class Requester:
    """Makes the request for an example, with the reason for each phrase that cannot be forced."""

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


class Found(NamedTuple):
    tokens: list[int]
    finished: bool
    figures: dict[str, Any]  # Its p_gen and other measures.
    failed: bool  # No hypothesis held all the forced phrases.


class BeamSummarizer(Summarizer):
    """Summarizes by beam search. A batch is split among all devices.

    `encode` gives an example's source ids, which are none if it is empty, and `render` spells an
    output. `inputs` makes further arrays [B, ...] for `start`, from a batch's examples and the
    width of its sources. Every host must pass the same examples.

    A model that can copy gives `p_gen`, which measures each row's mean probability of generating.
    If it has extra ids for the source's own words, it also gives `encode_phrase`. Each of
    `measures` becomes an entry of the summaries' `details`.
    """

    def __init__(
        self,
        decoder: StepDecoder,
        tokenizer: Tokenizer,
        config: SearchConfig,
        *,
        trained_source_length: int,
        encode: Callable[[Example], Sequence[int]],
        render: Callable[[Example, list[int]], str],
        p_gen: Measure | None = None,
        measures: Mapping[str, Measure] | None = None,
        encode_phrase: EncodePhrase | None = None,
        inputs: Callable[[Sequence[Example], int], Batch] | None = None,
    ) -> None:
        self.oracle = config.oracle
        self._decoder = placed(decoder, config)
        self._layout = Layout(config.layout)
        self._ids = SpecialIds(tokenizer.start_id, tokenizer.end_id, tokenizer.unknown_id)
        self._config = config
        self._limit = config.source_length or trained_source_length
        self._request = Requester(tokenizer, config, self._limit, encode, encode_phrase)
        self._render = render
        self._measures = {"p_gen": p_gen, **(measures or {})}
        self._inputs = inputs

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        rows = 0
        for window in chunked(examples, self._config.batch_size * _SORTED_BATCHES):
            # A few texts need no full batch, but a long run keeps the shape that it compiled.
            rows = rows or min(self._config.batch_size, power_of_two(len(window)))
            requests = [self._request(example) for example in window]
            yield from map(self._summary, requests, self._find(requests, rows))

    def _summary(self, request: Request, found: Found | None) -> Summary:
        example = request.example
        if found is None:
            return Summary(id=example.id, text="", ending="empty_input")
        unmet = request.refused | dict.fromkeys(request.forced if found.failed else (), _NOT_FOUND)
        return Summary(
            id=example.id,
            text=self._render(example, found.tokens),
            ending="stop" if found.finished else "length_limit",
            source_truncated=request.truncated,
            include=(*request.forced, *request.refused),
            unmet=tuple(unmet.items()),
            p_gen=found.figures.get("p_gen"),
            details={name: value for name, value in found.figures.items() if name != "p_gen"},
        )

    def _find(self, requests: Sequence[Request], rows: int) -> list[Found | None]:
        """Searches, and then searches again where a forced phrase came out twice.

        The grid knows a phrase by its tokens, but a text may also spell it with others, as inside a
        longer piece. Such a phrase need not be forced.
        """
        found = self._search_all(requests, rows)
        again = {
            index: request._replace(forced=needed)
            for index, (request, one) in enumerate(zip(requests, found, strict=True))
            if one and (needed := self._needed(request, one)) != request.forced
        }
        for index, one in zip(again, self._search_all([*again.values()], rows), strict=True):
            example, forced = requests[index].example, requests[index].forced
            if one and all(holds(self._render(example, one.tokens), p) for p in forced):
                found[index] = one
        return found

    def _needed(self, request: Request, found: Found) -> dict[str, Sequence[int]]:
        """The forced phrases that the text does not also spell with other tokens."""
        if not request.forced or found.failed:
            return request.forced
        text, tokens = self._render(request.example, found.tokens), found.tokens
        return {
            phrase: ids
            for phrase, ids in request.forced.items()
            if mentions(text, phrase)
            <= sum(tokens[start : start + len(ids)] == list(ids) for start in range(len(tokens)))
        }

    def _search_all(self, requests: Sequence[Request], rows: int) -> list[Found | None]:
        """Gives None for an empty source. Rows share a batch only if they force as many tokens."""
        found: list[Found | None] = [None] * len(requests)
        sizes = {i: (r.tokens, len(r.source)) for i, r in enumerate(requests) if r.source}
        order = sorted(sizes, key=sizes.__getitem__)
        for tokens, alike in itertools.groupby(order, key=lambda index: sizes[index][0]):
            # Fewer rows to a larger grid, so that memory stays about the same.
            count = self._layout.rows(min(rows, math.ceil(self._config.batch_size / (tokens + 1))))
            for indices in chunked(alike, count):
                batch = [requests[index] for index in indices]
                for index, one in zip(indices, self._search(batch, count), strict=True):
                    found[index] = one
        for index, result in enumerate(found):
            if result and result.failed:
                [plain] = self._search([requests[index]._replace(forced={})], self._layout.rows(1))
                found[index] = plain._replace(failed=True)
        return found

    def _search(self, requests: list[Request], rows: int) -> list[Found]:
        # Spare rows repeat a real one, so they finish when it does.
        filled = requests + requests[-1:] * (rows - len(requests))
        sources = [request.source for request in filled]
        width = min(self._limit, max(MIN_WIDTH, power_of_two(max(map(len, sources)))))
        source_BS, length_B = pad(sources, rows, width)
        more = self._inputs([request.example for request in filled], width) if self._inputs else {}
        batch = self._layout.place_rows({"source": source_BS, "source_length": length_B, **more})
        grid = None
        if requests[0].forced:
            phrases = self._layout.place_rows(Phrases.of([request.phrases for request in filled]))
            grid = Grid(phrases, self._request.continues_V)
        best = beam_search(self._decoder, batch, self._config, self._ids, grid)
        figures = fetch({name: of(batch, best) for name, of in self._measures.items() if of})
        best = fetch(best)
        return [
            Found(
                tokens=best.tokens_BT[row, : best.length_B[row]].tolist(),
                finished=bool(best.finished_B[row]),
                figures={name: float(x_B[row]) for name, x_B in figures.items()},
                failed=grid is not None and best.score_B[row] == -math.inf,
            )
            for row in range(len(requests))
        ]


def placed(model: Any, config: SearchConfig) -> Any:
    """Puts a model on the devices, in the search's precision. A second call copies nothing."""
    layout = Layout(config.layout)

    def place(leaf: Any) -> Any:
        if config.precision != "float32" and jnp.result_type(leaf) == jnp.float32:
            leaf = leaf.astype(config.precision)
        return layout.place(leaf)

    return jax.tree.map(place, model)
