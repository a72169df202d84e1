"""A linear layer whose backward pass suits a CPU.

For a kernel's gradient, XLA makes a transposed copy of the output's gradient, and computes all that
leads up to it once more for that copy. Here it is told to take the gradient as it lies.
"""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array


class Linear(nnx.Linear):
    def __call__(self, inputs: Array, out_sharding: None = None) -> Array:
        if jax.default_backend() != "cpu":
            return super().__call__(inputs)
        rows = _product(inputs.reshape(-1, self.in_features), self.kernel[...])
        rows = rows if self.bias is None else rows + self.bias[...]
        return rows.reshape(*inputs.shape[:-1], self.out_features)


@jax.custom_vjp
def _product(x: Array, kernel: Array) -> Array:
    return x @ kernel


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = operands
    gradient = jax.lax.optimization_barrier(gradient)
    of_kernel = jnp.einsum("ni,no->io", x, gradient)
    return (gradient @ kernel.T).astype(x.dtype), of_kernel.astype(kernel.dtype)


_product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)
