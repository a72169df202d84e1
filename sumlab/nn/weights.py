"""Modules as flat dictionaries of named arrays: what is optimized, saved and loaded."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
from flax import nnx

from sumlab.base.errors import InputError

Weights = dict[str, jax.Array]


def weights_of(model: nnx.Module) -> Weights:
    """Arrays by attribute path, such as `decoder.layers.0.norm.scale`."""
    leaves, _ = jax.tree.flatten_with_path(model)
    # The last key of a path is the variable's own field.
    return {jax.tree_util.keystr(p[:-1], simple=True, separator="."): leaf for p, leaf in leaves}


def cast(weights: Any, precision: str) -> Any:
    """Weights, or a model, in the type to compute in. A model's activations follow its weights."""
    return jax.tree.map(lambda weight: weight.astype(precision), weights)


class Blueprint:
    """A model's structure and shapes, found without allocating it."""

    def __init__(self, init: Callable[[nnx.Rngs], nnx.Module]) -> None:
        self._init = init
        abstract = jax.eval_shape(lambda: init(nnx.Rngs(0)))
        self._structure = jax.tree.structure(abstract)
        self.shapes = {name: leaf.shape for name, leaf in weights_of(abstract).items()}

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    def build(self, weights: Mapping[str, Any]) -> Any:
        return jax.tree.unflatten(self._structure, [weights[name] for name in self.shapes])

    def initialize(self, seed: int) -> Weights:
        return weights_of(self._init(nnx.Rngs(seed)))

    def check(self, stored: Mapping[str, Any], may_be_new: tuple[str, ...] = ()) -> None:
        problems = [f"{name} has no place" for name in stored if name not in self.shapes]
        for name, shape in self.shapes.items():
            if name not in stored and name not in may_be_new:
                problems.append(f"{name} is missing")
            elif name in stored and stored[name].shape != shape:
                problems.append(f"{name} has shape {stored[name].shape}, not {shape}")
        if problems:
            more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
            raise InputError(
                f"The stored weights do not fit this model: {problems[0]}{more}. "
                "Use the model settings that they were trained with."
            )
