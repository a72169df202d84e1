"""Seeded draws of the next token, with Hugging Face's temperature, top-k and top-p."""

import hashlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sumlab.decoding.config import SearchConfig
from sumlab.nn.batch import Batch

_COLDEST = 1e-10  # A lower temperature would round to zero.


def keys_for(text: str, seed: int, count: int) -> np.ndarray:
    """The random keys of a text's first samples, [N, 2]. Nothing else enters them."""
    stream = hashlib.shake_256(f"{seed}\n{text}".encode(errors="surrogatepass"))
    return np.frombuffer(stream.digest(8 * count), "<u4").reshape(count, 2)


def draw(log_prob_BV: Array, key_B2: Array, position: Array, config: SearchConfig) -> Array:
    """One token for each row, by the Gumbel-max trick.

    A token's noise depends only on the key, the position and its id. So neither the spare ids of a
    wider batch nor a rounding error in another token's probability changes the draw.
    """

    def noise(key_2: Array) -> Array:
        key = jax.random.fold_in(jax.random.wrap_key_data(key_2, impl="threefry2x32"), position)
        return jax.random.gumbel(key, log_prob_BV.shape[1:])

    return (_narrowed(log_prob_BV, config) + jax.vmap(noise)(key_B2)).argmax(axis=1)


def _narrowed(log_prob_BV: Array, config: SearchConfig) -> Array:
    """Applies temperature, top-k and top-p in that order. Ties with the last token kept stay."""
    size = log_prob_BV.shape[1]
    logits_BV = log_prob_BV - log_prob_BV.max(axis=1, keepdims=True)
    logits_BV /= max(config.temperature or 1, _COLDEST)
    top_k, top_p = min(config.top_k or size, size), config.top_p or 1
    if top_k == size and top_p == 1:
        return logits_BV
    best_BK = jax.lax.top_k(logits_BV, top_k)[0]
    if top_p < 1:
        share_BK = jax.nn.softmax(best_BK)
        before_BK = jnp.cumsum(share_BK, axis=1) - share_BK
        best_BK = jnp.where(before_BK < top_p, best_BK, 0)
    return jnp.where(logits_BV >= best_BK.min(axis=1, keepdims=True), logits_BV, -jnp.inf)


def last_p_gen(decoder: Any, state: Any) -> Array:
    """That of a StepDecoder, or 0 if it has none."""
    return decoder.last_p_gen(state) if hasattr(decoder, "last_p_gen") else jnp.zeros(())


class Apart(NamedTuple):
    """Shows the search a decoder's N hypotheses as N rows of one, which then never compete.

    The source is still read once. Its batch has the decoder's own under `shared`.
    """

    decoder: Any

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Any, Any]:
        length_B = batch["shared"]["source_length"]
        count = len(batch["source_length"]) // len(length_B)
        memory, state = self.decoder.start(batch["shared"], count, max_length)
        return (memory, length_B), jax.tree.map(lambda x: x[:, None], state)

    def step(self, *inputs: Any) -> tuple[Array, Any]:
        return _step_apart(self.decoder.step, *inputs)

    def step_logits(self, *inputs: Any) -> tuple[Array, Any]:
        return _step_apart(getattr(self.decoder, "step_logits", self.decoder.step), *inputs)

    def last_p_gen(self, state: Any) -> Array:
        return last_p_gen(self.decoder, jax.tree.map(lambda x: x[:, 0], state)).reshape(-1, 1)


def _step_apart(
    step: Any, memory: Any, state: Any, token_R1: Array, position: Array
) -> tuple[Array, Any]:
    """The state gains a second axis of one, which tells the search never to move it."""
    (memory, length_B), state = memory, jax.tree.map(lambda x: x[:, 0], state)
    next_BNV, state = step(memory, state, token_R1.reshape(len(length_B), -1), position)
    return next_BNV.reshape(len(token_R1), 1, -1), jax.tree.map(lambda x: x[:, None], state)
