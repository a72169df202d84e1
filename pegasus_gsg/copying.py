"""First weights from which a small Transformer can copy.

To go on with a passage, cross-attention must find the token just written in the source, and read
the one after it. From random weights that takes more steps than a small budget has. A shifted head
(`model.shifted_heads`) needs only to match like with like and to pass on what it reads, so the
weights start as those two maps. Olsson et al. (2022) shift keys so, and Trockman and Kolter (2023)
start attention near the identity.
"""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from sumlab.nn.attention import MultiHeadAttention

if TYPE_CHECKING:
    from pegasus_gsg.transformer import Transformer

_BRANCH = 0.1  # All other branches start small, so that a position's vector stays its token's.
_READ = 0.7  # The weight of a token that is read, beside the one just written.
_GAIN = 0.8  # Of the logits.


def start_copying(model: "Transformer", rngs: nnx.Rngs) -> None:
    for stack in (model.encoder, model.decoder):
        for layer in stack:
            layer.self_attention.output.kernel[...] *= _BRANCH
            layer.feedforward.shrink.kernel[...] *= _BRANCH
    # A tied embedding would predict the token just written. With half of the last norm's gains
    # negative that cancels out, while what is read gets the same signs twice, and stays.
    signs_D = jnp.where(jnp.arange(model.config.dim) % 2, -1.0, 1.0)
    for layer in model.decoder:
        _match_and_read(layer.cross_attention, signs_D, rngs)
    last = model.decoder_norm if model.config.norm == "pre" else model.decoder[-1].feedforward.norm
    assert last.scale is not None
    last.scale[...] *= _GAIN * signs_D


def _match_and_read(attention: MultiHeadAttention, signs_D: Array, rngs: nnx.Rngs) -> None:
    shape, orthogonal = attention.key.kernel.shape, jax.nn.initializers.orthogonal()
    compared, carried = orthogonal(rngs.params(), shape), orthogonal(rngs.params(), shape)
    attention.key.kernel[...] = compared
    # The same logits whether attention scales them or not.
    attention.query.kernel[...] = compared * (shape[1] / attention.heads) ** -0.5 / attention.scale
    attention.value.kernel[...] = carried
    attention.output.kernel[...] = _READ * carried.T * signs_D
