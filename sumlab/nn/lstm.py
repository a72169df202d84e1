"""LSTMs with TensorFlow 1's gate order and forget bias.

Flax's cells lack that bias, and project their input inside the time loop.
"""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

LSTMState = tuple[Array, Array]  # The cell and the output.


class LSTMCell(nnx.Module):
    def __init__(
        self, input_dim: int, dim: int, *, kernel_init: nnx.Initializer, rngs: nnx.Rngs
    ) -> None:
        self.input = nnx.Linear(input_dim, 4 * dim, kernel_init=kernel_init, rngs=rngs)
        self.recurrent = nnx.Linear(
            dim, 4 * dim, use_bias=False, kernel_init=kernel_init, rngs=rngs
        )

    def __call__(self, state: LSTMState, inputs: Array) -> LSTMState:
        return self.advance(state, self.input(inputs))

    def advance(self, state: LSTMState, projected: Array) -> LSTMState:
        cell, output = state
        admit, candidate, forget, emit = jnp.split(projected + self.recurrent(output), 4, axis=-1)
        cell = nnx.sigmoid(forget + 1) * cell + nnx.sigmoid(admit) * jnp.tanh(candidate)
        return cell, nnx.sigmoid(emit) * jnp.tanh(cell)


class BiLSTM(nnx.Module):
    def __init__(
        self, input_dim: int, dim: int, *, kernel_init: nnx.Initializer, rngs: nnx.Rngs
    ) -> None:
        self.forward = LSTMCell(input_dim, dim, kernel_init=kernel_init, rngs=rngs)
        self.backward = LSTMCell(input_dim, dim, kernel_init=kernel_init, rngs=rngs)

    def __call__(self, inputs_BSD: Array, mask_BS: Array) -> tuple[Array, LSTMState]:
        """Outputs and final state, each with the two directions side by side."""
        inputs_SBD = inputs_BSD.swapaxes(0, 1)
        forward = _unroll(self.forward, inputs_SBD, mask_BS.T, reverse=False)
        backward = _unroll(self.backward, inputs_SBD, mask_BS.T, reverse=True)
        state, outputs_SBD = jax.tree.map(lambda *x: jnp.concatenate(x, -1), forward, backward)
        return outputs_SBD.swapaxes(0, 1), state


def _unroll(
    cell: LSTMCell, inputs_SBD: Array, mask_SB: Array, *, reverse: bool
) -> tuple[LSTMState, Array]:
    def step(state: LSTMState, inputs: tuple[Array, Array]) -> tuple[LSTMState, Array]:
        projected_BD, real_B = inputs
        # Padding leaves the state alone, so the backward pass starts at the last real token.
        advanced = cell.advance(state, projected_BD)
        state = jax.tree.map(lambda new, old: jnp.where(real_B[:, None], new, old), advanced, state)
        return state, state[1]

    zeros_BD = jnp.zeros((mask_SB.shape[1], cell.recurrent.in_features))
    inputs = (cell.input(inputs_SBD), mask_SB)
    return jax.lax.scan(step, (zeros_BD, zeros_BD), inputs, reverse=reverse)
