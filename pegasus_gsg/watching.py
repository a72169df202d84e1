"""Reads the Transformer's cross-attention, which its forward pass never holds whole."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import Array

from sumlab.nn.attention import KeyValues, MultiHeadAttention, attention_weights
from sumlab.nn.batch import Batch
from sumlab.nn.layers import length_mask


def cross_attention(model: Any, batch: Batch, target_BT: Array) -> Array:
    """The last decoder layer's attention to the source, as the mean of its heads: [B, T, S]."""
    seen: list[Array] = []
    model, length_B = nnx.clone(model), batch["source_length"]
    last = model.decoder[-1]
    last.cross_attention = _Watched(last.cross_attention, seen.append)
    model.force(model.encode(batch["source"], length_B), length_B, target_BT)
    return seen[0].mean(axis=1)


class _Watched(nnx.Module):
    """Attends as before, and also reports the weights."""

    def __init__(self, attention: MultiHeadAttention, report: Callable[[Array], None]) -> None:
        self.attention = attention
        self.report = report

    def project(self, x_BSD: Array) -> KeyValues:
        return self.attention.project(x_BSD)

    def __call__(self, x_BTD: Array, memory: KeyValues, length_B: Array, *rest: Any) -> Array:
        form, queries = "bhtd,bhsd->bhts", self.attention.queries(x_BTD)
        logits = jnp.einsum(form, queries, memory.keys, preferred_element_type=jnp.float32)
        self.report(attention_weights(logits, length_mask(length_B, logits.shape[-1])[:, None]))
        return self.attention(x_BTD, memory, length_B, *rest)
