"""Runs a frozen BERT or RoBERTa over many short texts, with little padding and little compiling.

Texts are packed side by side into rows of a fixed width, and each attends only to itself. One
layer is compiled, and serves for all of them.
"""

import bisect
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import more_itertools
import numpy as np
from jax import Array

from pegasus_gsg.layers import EncoderLayer, Norm
from sumlab.nn.layers import LOG_ZERO, Dropout
from sumlab.nn.weights import Blueprint
from sumlab_zoo.encoder.encoder import Bert
from sumlab_zoo.encoder.stage import Checkpoint

Text = tuple[Sequence[int], ...]  # The ids of each segment, with their special tokens.

_WIDTH = 256  # Attention costs more in a wider row, so only longer texts get one.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 512, 8192  # In a batch.


class Network:
    def __init__(self, checkpoint: Checkpoint, layers: int | None) -> None:
        shape, tokenizer, weights = checkpoint.read(layers)
        self._tables = [weights[name] for name in ("words", "positions", "segments")]
        self._widest = shape.positions
        bert = Blueprint(lambda rngs: Bert(shape, tokenizer.size, rngs=rngs)).build(weights)
        # Layers differ in their initializers, which would have each one compiled anew.
        structure = jax.tree.structure(bert.layers[0])
        self._norm = jax.device_put(bert.norm)
        self._layers = [
            jax.device_put(jax.tree.unflatten(structure, jax.tree.leaves(layer)))
            for layer in bert.layers
        ]

    def read(self, texts: Sequence[Text]) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's index and last layer, [S, D], in no particular order."""
        lengths = [sum(map(len, text)) for text in texts]
        narrow = min(_WIDTH, self._widest)
        tokens = _CPU_TOKENS if jax.default_backend() == "cpu" else _ACCELERATOR_TOKENS
        for least, width in ((0, narrow), (narrow, self._widest)):
            fitting = {index: n for index, n in enumerate(lengths) if least < n <= width}
            size = max(1, tokens // width)
            for rows in more_itertools.chunked(pack(fitting, width), size):
                places = [
                    (index, (row, slice(start, start + lengths[index])))
                    for row, members in enumerate(rows)
                    for index, start in members
                ]
                x_BSD = np.zeros((size, width, self._tables[0].shape[1]), np.float32)
                owner_BS = np.full((size, width), -1, np.int32)
                for index, place in places:
                    x_BSD[place], owner_BS[place] = self._embed(texts[index]), index
                states_BSD = self._states(x_BSD, owner_BS)
                yield from ((index, states_BSD[place]) for index, place in places)

    def _embed(self, text: Text) -> np.ndarray:
        words, positions, segments = self._tables
        parts = [words[list(ids)] + segments[n % len(segments)] for n, ids in enumerate(text)]
        x_SD = np.concatenate(parts)
        return x_SD + positions[: len(x_SD)]

    def _states(self, x_BSD: np.ndarray, owner_BS: np.ndarray) -> np.ndarray:
        # An accelerator would otherwise round its products, and give other scores than a CPU.
        with jax.default_matmul_precision("float32"):
            states_BSD, bias_BSS = _start(self._norm, x_BSD, owner_BS)
            for layer in self._layers:
                states_BSD = _advance(layer, states_BSD, bias_BSS)
        return np.asarray(states_BSD)


def pack(lengths: dict[int, int], width: int) -> Iterator[list[tuple[int, int]]]:
    """Rows of (index, start). Each takes the longest texts that still fit."""
    waiting = sorted((length, index) for index, length in lengths.items())
    while waiting:
        row, used = [], 0
        while fitting := bisect.bisect_left(waiting, (width - used + 1,)):
            length, index = waiting.pop(fitting - 1)
            row.append((index, used))
            used += length
        yield row


@jax.jit
def _start(norm: Norm, x_BSD: Array, owner_BS: Array) -> tuple[Array, Array]:
    return norm(x_BSD), jnp.where(owner_BS[:, :, None] == owner_BS[:, None], 0.0, LOG_ZERO)


@jax.jit
def _advance(layer: EncoderLayer, x_BSD: Array, bias_BSS: Array) -> Array:
    def row(x_SD: Array, bias_SS: Array) -> Array:
        return layer(x_SD[None], jnp.array([len(x_SD)]), Dropout(), bias_SS[None])[0]

    return jax.vmap(row)(x_BSD, bias_BSS)
