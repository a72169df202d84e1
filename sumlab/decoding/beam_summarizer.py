"""Turns a StepDecoder into a Summarizer.

It batches the examples by length, runs the search, and restores their order. For candidates it
widens the search until enough of its texts differ.
"""

import contextlib
import copy
import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from more_itertools import chunked

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.grid import Grid, Phrases
from sumlab.decoding.replay import Replayer
from sumlab.decoding.request import EncodePhrase, Request, Requester
from sumlab.decoding.rules import SpecialIds
from sumlab.decoding.sampling import keys_for
from sumlab.decoding.search import Hypothesis, StepDecoder, beam_search, sample
from sumlab.decoding.summarizer import Candidate, Replay, Summarizer, Summary
from sumlab.nn.batch import MIN_WIDTH, Batch, pad, power_of_two
from sumlab.runtime.layout import Layout, fetch
from sumlab.text.keywords import holds, mentions
from sumlab.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

_WIDENINGS = (2, 8)  # A search whose texts are too few is tried again so many times as wide.
_WIDEST = 1024
_SORTED_BATCHES = 16  # Examples are sorted by length within windows of this many batches.
_FEW_MIN_WIDTH, _FEW_GRIDS = 512, (2, 4, 8, 16)  # In tokens, for `with_few_shapes`.
_NOT_FOUND = "the search found no summary with all of the row's phrases, so it forced none"

# A number for each row, from its batch and the search's output.
Measure = Callable[[Batch, Hypothesis], Array]


class Found(NamedTuple):
    tokens: list[int]
    finished: bool
    figures: dict[str, Any]  # Its p_gen and other measures.
    failed: bool  # No hypothesis held all the forced phrases.
    texts: tuple[str, ...] = ()  # If candidates are wanted, the different ones, best first.


class BeamSummarizer(Summarizer):
    """Summarizes by beam search or sampling. A batch is split among all devices.

    `encode` gives an example's source ids, which are none if it is empty, and `render` spells an
    output. `inputs` makes further arrays [B, ...] for `start`, from a batch's examples and the
    width of its sources. Every host must pass the same examples.

    A model that can copy gives `p_gen`, which measures each row's mean probability of generating.
    If it has extra ids for the source's own words, it also gives `encode_phrase`. Each of
    `measures` becomes an entry of the summaries' `details`.

    `encode_summary` gives the ids of a summary that is to be scored, without the end token. By
    default they are the tokenizer's.
    """

    _count = 0  # The candidates for each summary.
    _min_width = MIN_WIDTH
    _grid_sizes: tuple[int, ...] = ()  # If there are any, forced tokens are padded to one of them.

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
        encode_summary: EncodePhrase | None = None,
        inputs: Callable[[Sequence[Example], int], Batch] | None = None,
    ) -> None:
        self.oracle = config.oracle
        self._decoder = placed(decoder, config)
        self._layout = Layout(config.layout)
        self._ids = SpecialIds(tokenizer.start_id, tokenizer.end_id, tokenizer.unknown_id)
        self._config = config
        self._limit = config.source_length or trained_source_length
        self._request = Requester(
            tokenizer, config, self._limit, encode, encode_phrase, encode_summary
        )
        self._render = render
        self._measures = {"p_gen": p_gen, **(measures or {})}
        self._inputs = inputs
        on_devices = self._decoder  # A closure over `self` would keep the weights in a cycle.
        self.open_module = lambda: jax.tree.map(lambda x: x, on_devices)

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        rows, warned = 0, False
        for window in chunked(examples, self._config.batch_size * _SORTED_BATCHES):
            # A few texts need no full batch, but a long run keeps the shape that it compiled.
            rows = rows or min(self._config.batch_size, power_of_two(len(window)))
            requests = [self._request(example) for example in window]
            if not self._count:
                yield from map(self._summary, requests, self._find(requests, rows))
                continue
            for summary in self._with_candidates(requests, rows):
                if not warned and 0 < (found := len(summary.candidates or ())) < self._count:
                    warned = True
                    message = "Example %r has only %d different candidates, and others may too."
                    logger.warning(message, summary.id, found)
                yield summary

    def with_candidates(self, count: int) -> Self:
        other = copy.copy(self)
        other._count = count
        return other

    def with_few_shapes(self) -> Self:
        other = copy.copy(self)
        other._min_width, other._grid_sizes = _FEW_MIN_WIDTH, _FEW_GRIDS
        other._request = copy.copy(self._request)
        other._request.most_tokens = max(_FEW_GRIDS)
        return other

    def warm_up(self) -> Iterator[None]:
        """A grid is only compiled, since its search is slow."""
        rows, blank = self._layout.rows(1), Example(id="", documents=("",))
        widths = sorted({self._width(length + 1) for length in range(self._limit)})
        requests = [Request(blank, [self._ids.end] * width, False, {}, {}) for width in widths]
        for request in requests:
            self._search([request], rows)
            yield
            for summary in ("a", "a\na"):  # Subwords can spell a line break in two ways.
                with contextlib.suppress(InputError):  # Not every model shows its attention.
                    self._replayer()([request], [summary], attention=True)
                yield
        sizes = () if self._config.sampling else self._grid_sizes
        for size, request in itertools.product(sizes, requests):
            filled = [request._replace(forced={"": [self._ids.end] * size})] * rows
            batch, grid = self._batch(filled), self._grid(filled)
            beam_search.lower(self._decoder, batch, self._config, self._ids, grid).compile()
            yield

    def replay(
        self, examples: Sequence[Example], summaries: Sequence[str], *, attention: bool
    ) -> list[Replay]:
        # Without its id, a text that is given several times is read once.
        unnamed = [dataclasses.replace(example, id="") for example in examples]
        requests = {example: self._request.plain(example) for example in dict.fromkeys(unnamed)}
        for index, example in enumerate(unnamed):
            if not requests[example].source:
                raise InputError(f"Text {index} is empty, so no summary of it can be scored.")
        found = self._replayer()([requests[example] for example in unnamed], summaries, attention)
        for index, replay in enumerate(found):
            if replay is None:
                raise InputError(
                    f"Summary {index} has more tokens than the model has positions. Shorten it."
                )
        return [replay for replay in found if replay is not None]

    def _replayer(self) -> Replayer:
        return Replayer(
            self._decoder, self._ids.start, self._config, self._layout, self._request, self._batch
        )

    def _with_candidates(self, requests: list[Request], rows: int) -> Iterator[Summary]:
        """Scores the texts anew, since a text does not always give back the search's tokens."""
        first = self._count if self._config.sampling else max(self._count, self._config.beam_size)
        found = self._find([request._replace(width=first) for request in requests], rows)
        for factor in _WIDENINGS:
            short = {i: one for i, one in enumerate(found) if one and len(one.texts) < self._count}
            wider = [requests[i]._replace(width=min(factor * first, _WIDEST)) for i in short]
            for (index, before), one in zip(short.items(), self._find(wider, rows), strict=True):
                if one and len(one.texts) > len(before.texts):
                    found[index] = one
        texts = [one.texts if one else () for one in found]
        repeated = [request for request, own in zip(requests, texts, strict=True) for _ in own]
        replays = self._replayer()(repeated, list(itertools.chain(*texts)))
        log_probs = (-math.inf if one is None else float(one.log_probs.sum()) for one in replays)
        for request, one, own in zip(requests, found, texts, strict=True):
            candidates = tuple(Candidate(text, next(log_probs)) for text in own)
            yield dataclasses.replace(self._summary(request, one), candidates=candidates)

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
                texts = tuple(text for text in one.texts if all(holds(text, p) for p in forced))
                found[index] = one._replace(texts=texts)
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
            # Fewer rows to a larger grid or beam, so that memory stays about the same.
            each = (tokens + 1) * max(requests[0].width, self._config.beam_size)
            count = self._layout.rows(min(rows, math.ceil(self._config.hypotheses / each)))
            for indices in chunked(alike, count):
                batch = [requests[index] for index in indices]
                for index, one in zip(indices, self._search(batch, count), strict=True):
                    found[index] = one
        for index, result in enumerate(found):
            if result and result.failed:
                [plain] = self._search([requests[index]._replace(forced={})], self._layout.rows(1))
                found[index] = plain._replace(failed=True)
        return found

    def _width(self, length: int) -> int:
        return min(self._limit, max(self._min_width, power_of_two(length)))

    def _grid(self, requests: Sequence[Request]) -> Grid | None:
        if not requests[0].forced:
            return None
        size = next((size for size in self._grid_sizes if size >= requests[0].tokens), 0)
        phrases = Phrases.of([request.phrases for request in requests], size)
        return Grid(self._layout.place_rows(phrases), self._request.continues_V)

    def _batch(self, requests: Sequence[Request]) -> Batch:
        sources = [request.source for request in requests]
        width = self._width(max(map(len, sources)))
        source_BS, length_B = pad(sources, len(sources), width)
        more = self._inputs([r.example for r in requests], width) if self._inputs else {}
        return self._layout.place_rows({"source": source_BS, "source_length": length_B, **more})

    def _search(self, requests: list[Request], rows: int) -> list[Found]:
        # Spare rows repeat a real one, so they finish when it does.
        filled = requests + requests[-1:] * (rows - len(requests))
        batch, grid = self._batch(filled), self._grid(filled)
        if self._config.sampling or self._count:
            best, texts = self._best_of_several(filled, batch, grid)
        else:
            best, texts = (
                beam_search(self._decoder, batch, self._config, self._ids, grid),
                [()] * rows,
            )
        figures = fetch({name: of(batch, best) for name, of in self._measures.items() if of})
        best = fetch(best)
        return [
            Found(
                tokens=best.tokens_BT[row, : best.length_B[row]].tolist(),
                finished=bool(best.finished_B[row]),
                figures={name: float(x_B[row]) for name, x_B in figures.items()},
                failed=grid is not None and best.score_B[row] == -math.inf,
                texts=texts[row],
            )
            for row in range(len(requests))
        ]

    def _best_of_several(
        self, requests: list[Request], batch: Batch, grid: Grid | None
    ) -> tuple[Hypothesis, list[tuple[str, ...]]]:
        """Each row's best hypothesis, and its different texts from the best down."""
        config, width = self._config, requests[0].width or 1
        if config.sampling:
            keys = np.stack([keys_for(r.example.text, config.seed, width) for r in requests])
            # The seed is in the keys, so another one need not compile the search again.
            unseeded = dataclasses.replace(config, seed=0)
            pool = sample(self._decoder, batch, unseeded, self._ids, self._layout.place_rows(keys))
        else:
            wide = dataclasses.replace(config, beam_size=width)
            pool = beam_search(self._decoder, batch, wide, self._ids, grid, several=True)
        pool = fetch(pool)
        places = [
            self._different(request.example, Hypothesis(*own))
            for request, *own in zip(requests, *pool, strict=True)
        ]
        first_B = [next(iter(own.values())) for own in places]
        best = jax.tree.map(lambda x: x[np.arange(len(x)), first_B], pool)
        return self._layout.place_rows(best), list(map(tuple, places))

    def _different(self, example: Example, pool: Hypothesis) -> dict[str, int]:
        """The first texts of one row that differ, each with its place in the pool, best first."""
        places: dict[str, int] = {}
        # If the rules leave no hypothesis at all, any one stands in, as in the plain search.
        for place in np.flatnonzero(pool.score_B > -math.inf).tolist() or [-1]:
            tokens = pool.tokens_BT[place, : pool.length_B[place]].tolist()
            places.setdefault(self._render(example, tokens), place)
            if len(places) >= self._count:
                break
        if self._config.sampling:
            return dict(sorted(places.items(), key=lambda item: -pool.score_B[item[1]]))
        return places


def placed(model: Any, config: SearchConfig) -> Any:
    """Puts a model on the devices, in the search's precision. A second call copies nothing."""
    layout = Layout(config.layout)

    def place(leaf: Any) -> Any:
        if config.precision != "float32" and jnp.result_type(leaf) == jnp.float32:
            leaf = leaf.astype(config.precision)
        return layout.place(leaf)

    return jax.tree.map(place, model)
