"""LSTMs and GRUs: one step of each, and an encoder that reads in both directions.

Flax's own cells project their input inside the time loop, which is slower than one product for the
whole sequence. Its LSTM also lacks the forget bias of TensorFlow 1, whose gate order these follow.
"""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

LSTMState = tuple[Array, Array]  # The cell, always in float32, and the output.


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
        """One step, from an input that `self.input` has already projected."""
        cell, output = state
        gates = (projected + output @ self.recurrent.kernel[...]).astype(cell.dtype)
        admit, candidate, forget, emit = jnp.split(gates, 4, axis=-1)
        cell = nnx.sigmoid(forget + 1) * cell + nnx.sigmoid(admit) * jnp.tanh(candidate)
        return cell, (nnx.sigmoid(emit) * jnp.tanh(cell)).astype(output.dtype)

    def unroll(
        self, inputs_SBD: Array, mask_SB: Array, *, reverse: bool
    ) -> tuple[LSTMState, Array]:
        """Reads a sequence from a state of zeros. Gives the last state, and every output."""

        # Keeping only the product, and recomputing the gates for the gradient, is faster on a CPU.
        @functools.partial(
            jax.checkpoint, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable
        )
        def step(state: LSTMState, inputs: tuple[Array, Array]) -> tuple[LSTMState, Array]:
            projected_BD, real_B1 = inputs
            advanced = self.advance(state, projected_BD)
            # Padding leaves the state alone, so the reverse direction starts at the last token.
            state = jax.tree.map(lambda new, old: jnp.where(real_B1, new, old), advanced, state)
            return state, state[1]

        shape = (mask_SB.shape[1], self.recurrent.in_features)
        start = (jnp.zeros(shape, jnp.float32), jnp.zeros(shape, self.recurrent.kernel.dtype))
        inputs = (self.input(inputs_SBD), mask_SB[..., None])
        return jax.lax.scan(step, start, inputs, reverse=reverse)


class BiLSTM(nnx.Module):
    def __init__(
        self, input_dim: int, dim: int, *, kernel_init: nnx.Initializer, rngs: nnx.Rngs
    ) -> None:
        self.forward = LSTMCell(input_dim, dim, kernel_init=kernel_init, rngs=rngs)
        self.backward = LSTMCell(input_dim, dim, kernel_init=kernel_init, rngs=rngs)

    def __call__(self, inputs_BSD: Array, mask_BS: Array) -> tuple[Array, LSTMState]:
        """Outputs and final state, each with the two directions side by side."""
        inputs_SBD = inputs_BSD.swapaxes(0, 1)
        forward = self.forward.unroll(inputs_SBD, mask_BS.T, reverse=False)
        backward = self.backward.unroll(inputs_SBD, mask_BS.T, reverse=True)
        state, outputs_SBD = jax.tree.map(lambda *x: jnp.concatenate(x, -1), forward, backward)
        return outputs_SBD.swapaxes(0, 1), state


class GRUCell(nnx.Module):
    def __init__(self, input_dim: int, dim: int, *, rngs: nnx.Rngs) -> None:
        self.input = nnx.Linear(input_dim, 3 * dim, rngs=rngs)
        self.recurrent = nnx.Linear(dim, 3 * dim, use_bias=False, rngs=rngs)

    def __call__(self, state: Array, inputs: Array) -> Array:
        return _advance_gru(state, self.input(inputs), self.recurrent(state))


class BiGRU(nnx.Module):
    def __init__(self, input_dim: int, dim: int, *, rngs: nnx.Rngs) -> None:
        self.forward = GRUCell(input_dim, dim, rngs=rngs)
        self.backward = GRUCell(input_dim, dim, rngs=rngs)

    def __call__(self, inputs_BSD: Array, mask_BS: Array) -> Array:
        """The forward states, and the backward ones beside them. One loop runs both directions."""
        kernel_2DG = jnp.stack(
            [cell.recurrent.kernel[...] for cell in (self.forward, self.backward)]
        )

        def step(state_2BD: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            projected_2BG, real_2B = inputs
            advanced_2BD = _advance_gru(state_2BD, projected_2BG, state_2BD @ kernel_2DG)
            # Padding leaves the state alone, so the reverse direction starts at the last token.
            state_2BD = jnp.where(real_2B[..., None], advanced_2BD, state_2BD)
            return state_2BD, state_2BD

        inputs_SBD = inputs_BSD.swapaxes(0, 1)
        projected = [self.forward.input(inputs_SBD), self.backward.input(inputs_SBD)[::-1]]
        start_2BD = jnp.zeros((2, len(mask_BS), kernel_2DG.shape[1]), kernel_2DG.dtype)
        inputs = jnp.stack(projected, 1), jnp.stack([mask_BS.T, mask_BS.T[::-1]], 1)
        _, states_S2BD = jax.lax.scan(step, start_2BD, inputs)
        return jnp.concatenate([states_S2BD[:, 0], states_S2BD[::-1, 1]], -1).swapaxes(0, 1)


def _advance_gru(state: Array, from_input: Array, from_state: Array) -> Array:
    dim = state.shape[-1]
    reset, keep = jnp.split(nnx.sigmoid(from_input[..., dim:] + from_state[..., dim:]), 2, axis=-1)
    candidate = jnp.tanh(from_input[..., :dim] + reset * from_state[..., :dim])
    return candidate + keep * (state - candidate)
