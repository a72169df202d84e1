"""A new position encoding: ALiBi (Press et al. 2022), whose slopes may be trained.

    sumlab train --recipe=pegasus_finetune --scale=demo --data=synthetic --workdir=runs \
        --model.positions=position_encoding.py:Alibi --model.positions.trained=true
    sumlab summarize --model=MODEL --code=position_encoding.py --data=synthetic --split=test

MODEL is the path that the first command prints last. To compare with the recipe's own encoding,
give any PEGASUS study --grid=model.positions=none,position_encoding.py:Alibi.
"""

import dataclasses

import jax
import jax.numpy as jnp

import pegasus_gsg


@dataclasses.dataclass(frozen=True, kw_only=True)
class Alibi(pegasus_gsg.PositionEncoding):
    """Each head lowers a logit in proportion to the distance between the two tokens."""

    octaves: float = 8.0  # The slopes fall geometrically, and the last head's is 2 ** -octaves.
    trained: bool = False  # Whether training may scale each head's slopes.

    def initial_weights(self, key: jax.Array, stack: pegasus_gsg.Stack) -> dict[str, jax.Array]:
        # One row is for earlier keys and one for later ones, so an encoder can tell them apart.
        return {"log_scale": jnp.zeros((2, stack.heads))} if self.trained else {}

    def bias(self, query: jax.Array, key: jax.Array, stack: pegasus_gsg.Stack) -> jax.Array:
        slopes = 2 ** (-self.octaves * jnp.arange(1, stack.heads + 1) / stack.heads)
        if self.trained:
            earlier, later = jnp.exp(stack.weights["log_scale"])
            slopes *= jnp.where(key <= query, earlier, later)
        return -slopes * jnp.abs(query - key)
