"""Leads a StepDecoder along given summaries, for their log-probabilities and its attention."""

import collections
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from more_itertools import chunked

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.request import Request, Requester
from sumlab.decoding.search import StepDecoder
from sumlab.decoding.summarizer import Replay
from sumlab.nn.batch import Batch, pad, power_of_two
from sumlab.runtime.layout import Layout, fetch

_MOST_TARGETS = 16  # So many summaries of one text share a pass of the encoder.
_UNIT = 32  # Targets are padded to a multiple of this where the model allows, to compile less.

Target = tuple[int, ...]  # A summary's ids, with the end token.


class Replayer(NamedTuple):
    decoder: StepDecoder
    start_id: int
    config: SearchConfig
    layout: Layout
    requester: Requester
    make_batch: Callable[[Sequence[Request]], Batch]

    def __call__(
        self, requests: Sequence[Request], summaries: Sequence[str], attention: bool = False
    ) -> list[Replay | None]:
        """Gives None for a summary that has more tokens than the model has positions."""
        if attention and not hasattr(self.decoder, "attention_along"):
            raise InputError(
                f"{type(self.decoder).__name__} does not show its attention. "
                "Give it the method `attention_along` that StepDecoder describes."
            )
        ways = list(map(self.requester.targets, requests, summaries))
        wanted: dict[Example, dict[Target, None]] = collections.defaultdict(dict)
        for request, own in zip(requests, ways, strict=True):
            wanted[request.example] |= dict.fromkeys(own)
        by_example = {request.example: request for request in requests}
        scores = dict(self._score([(by_example[e], list(own)) for e, own in wanted.items()]))

        def replay(request: Request, summary: str, own: list[Target]) -> Replay | None:
            found = {ids: scores[key] for ids in own if (key := (request.example, ids)) in scores}
            if not found:
                return None
            ids = max(found, key=lambda ids: found[ids].sum())
            if not attention:
                return Replay(summary, [], found[ids], [], np.empty((0, 0)), None)
            source, tokens = self.requester.names(request, ids)
            return Replay(summary, tokens, found[ids], source, *self._attend(request, ids))

        return list(map(replay, requests, summaries, ways))

    def _score(
        self, wanted: list[tuple[Request, list[Target]]]
    ) -> Iterator[tuple[tuple[Example, Target], np.ndarray]]:
        """The log-probability of each token of the targets that the model has room for."""
        count = min(_MOST_TARGETS, power_of_two(max((len(own) for _, own in wanted), default=1)))
        by_width: dict[int, list[tuple[Request, list[Target]]]] = collections.defaultdict(list)
        width_for = functools.cache(lambda length: self._width(wanted[0][0], length))
        for request, own in sorted(wanted, key=lambda pair: len(pair[0].source)):
            fitting = [ids for ids in own if width_for(len(ids))]
            for some in chunked(fitting, count):
                by_width[width_for(max(map(len, some)))].append((request, some))
        room = min(self.config.batch_size, self.config.hypotheses // count or 1)
        for width, groups in by_width.items():
            rows = self.layout.rows(min(room, power_of_two(len(groups))))
            for part in chunked(groups, rows):
                filled = part + part[-1:] * (rows - len(part))
                padded = zip(*(pad(some, count, width) for _, some in filled), strict=True)
                targets = self.layout.place_rows(list(map(np.stack, padded)))
                batch = self.make_batch([request for request, _ in filled])
                found_BNT = fetch(token_log_probs(self.decoder, batch, *targets, self.start_id))
                for (request, some), found_NT in zip(part, found_BNT, strict=False):
                    for ids, found_T in zip(some, found_NT, strict=False):
                        yield (request.example, ids), found_T[: len(ids)].astype(float)

    def _width(self, request: Request, length: int) -> int:
        """The width of a batch that holds so many tokens, or 0 if the model cannot."""
        limit, batch = self.config.max_length, self.make_batch([request] * self.layout.rows(1))
        # A summary that the limit cut off is scored with an end token too.
        for width in (_UNIT * math.ceil(max(length, limit + 1) / _UNIT), max(length, limit)):
            try:
                _start.eval_shape(self.decoder, batch, width)
            except InputError:
                continue
            return width
        return 0

    def _attend(self, request: Request, ids: Target) -> tuple[np.ndarray, np.ndarray | None]:
        rows = self.layout.rows(1)
        target_BT, _ = pad([ids] * rows, rows, self._width(request, len(ids)))
        inputs = self.make_batch([request] * rows), self.layout.place_rows(target_BT)
        weights_BTS, p_gen_BT = fetch(_attention_along(self.decoder, *inputs))
        p_gen_T = None if p_gen_BT is None else p_gen_BT[0, : len(ids)]
        return weights_BTS[0, : len(ids), : len(request.source)], p_gen_T


@jax.jit
def token_log_probs(
    decoder: StepDecoder, batch: Batch, target_BNT: Array, length_BN: Array, start: int
) -> Array:
    """The model's log p of each token of N targets a row. No rule of the search applies."""
    memory, state = decoder.start(batch, *target_BNT.shape[1:])
    input_BNT = jnp.roll(target_BNT, 1, axis=2).at[..., 0].set(start)

    def advance(position: Array, carried: tuple[Any, Array]) -> tuple[Any, Array]:
        state, found_BNT = carried
        next_BNV, state = decoder.step(memory, state, input_BNT[..., position], position)
        found_BN = jnp.take_along_axis(next_BNV, target_BNT[..., position, None], 2)[..., 0]
        return state, found_BNT.at[..., position].set(found_BN)

    return jax.lax.fori_loop(0, length_BN.max(), advance, (state, jnp.zeros(target_BNT.shape)))[1]


@functools.partial(jax.jit, static_argnames="width")
def _start(decoder: StepDecoder, batch: Batch, width: int) -> Any:
    return decoder.start(batch, 1, width)


@jax.jit
def _attention_along(decoder: Any, batch: Batch, target_BT: Array) -> tuple[Array, Array | None]:
    return decoder.attention_along(batch, target_BT)
