"""GRUs."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

# § LSTMs with TensorFlow 1's gate order and forget bias.
# §
# § Flax's cells lack that bias, and project their input inside the time loop.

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
        return _advance_lstm(self.recurrent.kernel[...], state, self.input(inputs))


class BiLSTM(nnx.Module):
    def __init__(
        self, input_dim: int, dim: int, *, kernel_init: nnx.Initializer, rngs: nnx.Rngs
    ) -> None:
        self.forward = LSTMCell(input_dim, dim, kernel_init=kernel_init, rngs=rngs)
        self.backward = LSTMCell(input_dim, dim, kernel_init=kernel_init, rngs=rngs)

    def __call__(self, inputs_BSD: Array, mask_BS: Array) -> tuple[Array, LSTMState]:
        """Outputs and final state, each with the two directions side by side."""
        inputs_SBD = inputs_BSD.swapaxes(0, 1)
        directions = [
            _unroll(reverse, cell.recurrent.kernel[...], cell.input(inputs_SBD), mask_BS.T)
            for reverse, cell in ((False, self.forward), (True, self.backward))
        ]
        state, outputs_SBD = jax.tree.map(lambda *x: jnp.concatenate(x, -1), *directions)
        return outputs_SBD.swapaxes(0, 1), state


def _advance_lstm(kernel: Array, state: LSTMState, projected: Array) -> LSTMState:
    cell, output = state
    gates = (projected + output @ kernel).astype(cell.dtype)
    admit, candidate, forget, emit = jnp.split(gates, 4, axis=-1)
    cell = nnx.sigmoid(forget + 1) * cell + nnx.sigmoid(admit) * jnp.tanh(candidate)
    return cell, (nnx.sigmoid(emit) * jnp.tanh(cell)).astype(output.dtype)


def _scan(
    reverse: bool, kernel: Array, projected_SBD: Array, mask_SB: Array
) -> tuple[LSTMState, Array]:
    def step(state: LSTMState, inputs: tuple[Array, Array]) -> tuple[LSTMState, Array]:
        projected_BD, real_B = inputs
        # Padding leaves the state alone, so the backward pass starts at the last real token.
        advanced = _advance_lstm(kernel, state, projected_BD)
        state = jax.tree.map(lambda new, old: jnp.where(real_B[:, None], new, old), advanced, state)
        return state, state[1]

    shape = (mask_SB.shape[1], len(kernel))
    start = (jnp.zeros(shape, jnp.float32), jnp.zeros(shape, kernel.dtype))
    return jax.lax.scan(step, start, (projected_SBD, mask_SB), reverse=reverse)


def _forward(
    reverse: bool, kernel: Array, projected_SBD: Array, mask_SB: Array
) -> tuple[tuple[LSTMState, Array], Any]:
    result, pull_back = jax.vjp(
        functools.partial(_scan, reverse, kernel, mask_SB=mask_SB), projected_SBD
    )
    return result, (pull_back, result[1])


def _backward(reverse: bool, kept: Any, gradient: Any) -> tuple[Array, Array, None]:
    """Forms the kernel's gradient in one product. Autodiff would add to it at every step."""
    pull_back, outputs_SBD = kept
    (gates_SBD,) = pull_back(gradient)
    previous_SBD = (
        jnp.roll(outputs_SBD, -1 if reverse else 1, axis=0).at[-1 if reverse else 0].set(0)
    )
    return jnp.tensordot(previous_SBD, gates_SBD, ((0, 1), (0, 1))), gates_SBD, None


_unroll = jax.custom_vjp(_scan, nondiff_argnums=(0,))
_unroll.defvjp(_forward, _backward)


class GRUCell(nnx.Module):
    """Flax's own cell projects its input inside the time loop."""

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
            # Padding leaves the state alone, so the backward pass starts at the last real token.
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
