"""The jitted training and validation steps, with their optimizer and their first weights."""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sumlab.nn.batch import Batch
from sumlab.nn.layers import gathered
from sumlab.nn.weights import Blueprint, Weights, cast
from sumlab.runtime.compilation import memory_of
from sumlab.runtime.layout import Layout
from sumlab.training.config import Decay, OptimizerConfig, OptimizerKind, TrainingConfig
from sumlab.training.task import Losses, Task

logger = logging.getLogger(__name__)

# The factor on the learning rate, from the config, the step and the number of steps in all.
DECAYS: dict[Decay, Callable[[OptimizerConfig, Any, int], Any]] = {
    "constant": lambda config, step, steps: 1.0,
    "linear": lambda config, step, steps: (steps - step) / max(1, steps - config.warmup_steps),
    "inverse_sqrt": lambda config, step, steps: jnp.sqrt(
        config.hold_steps / jnp.maximum(step, config.hold_steps)
    ),
}
OPTIMIZERS: dict[OptimizerKind, Callable[[optax.Schedule], optax.GradientTransformation]] = {
    "adam": lambda rate: optax.adam(rate, b2=0.98),  # As Vaswani et al. (2017).
    # As See et al. (2017).
    "adagrad": lambda rate: optax.adagrad(rate, initial_accumulator_value=0.1, eps=0.0),
    # Optax's defaults are PEGASUS's: no momentum, decay 1 - (t + 1) ** -0.8, updates clipped at
    # RMS 1 and scaled by the parameter's RMS, factors for dimensions of 128 or more.
    "adafactor": optax.adafactor,
    "muon": lambda rate: optax.contrib.muon(
        rate, beta=0.9, adam_b2=0.98, muon_weight_dimension_numbers=_matrices
    ),
}


class TrainState(NamedTuple):
    weights: Weights
    optimizer: Any


class Steps:
    """A batch must have `rows` rows, or another multiple of the devices and microbatches."""

    def __init__(self, task: Task, blueprint: Blueprint, config: TrainingConfig) -> None:
        self.layout = Layout(config.choice.layout)
        self.rows = self.layout.rows(config.batch_size, config.choice.microbatches)
        self._task = task
        self._blueprint = blueprint
        self._config = config
        self._optimizer = make_optimizer(config.optimizer, config.steps)
        weights: Any = {
            name: jax.ShapeDtypeStruct(s, "float32") for name, s in blueprint.shapes.items()
        }
        state = TrainState(weights, jax.eval_shape(self._optimizer.init, weights))
        self._outline = self.layout.outline(state)
        self._shardings = self.layout.shardings(state)
        everywhere = self.layout.replicated
        # The seed is an argument, so that one compiled program serves every seed.
        self.update = jax.jit(
            self._update, donate_argnums=0, out_shardings=(self._shardings, everywhere)
        )
        self._jitted_validate = jax.jit(self._validate, out_shardings=everywhere)

    def initial_state(self, weights: Weights) -> TrainState:
        weights = self.layout.place(weights)
        init = jax.jit(self._optimizer.init, out_shardings=self._shardings.optimizer)
        return TrainState(weights, init(weights))

    def train(self, state: TrainState, batch: Batch, step: int) -> tuple[TrainState, Losses]:
        """Donates `state`, so it cannot be used again. Returns before the devices finish."""
        seed = np.uint32(self._config.seed + 2**31)  # Not the stream that initialises the weights.
        return self.update(state, self.layout.place_rows(batch), seed, step)

    def validate(self, weights: Weights, batch: Batch) -> Losses:
        return self._jitted_validate(weights, self.layout.place_rows(batch))

    def memory(self, batch: Batch) -> int:
        """The bytes that `train` needs on one device, by the compiler's own account.

        It allocates no weights, and `train` then reuses the compiled program.
        """
        return memory_of(self.lower(batch).compile())

    def lower(self, batch: Batch) -> jax.stages.Lowered:
        """The program that `train` runs on batches of this shape."""
        return self.update.lower(self._outline, self.layout.outline_rows(batch), np.uint32(0), 0)

    def lower_validation(self, batch: Batch) -> jax.stages.Lowered:
        return self._jitted_validate.lower(self._outline.weights, self.layout.outline_rows(batch))

    def gradients(self, weights: Weights, batch: Batch, key: Array) -> tuple[Weights, Losses]:
        """The gradients of the whole batch's mean loss, however it is cut into microbatches."""
        parts = self._config.choice.microbatches

        def objective(weights: Weights, batch: Batch, key: Array) -> tuple[Array, Losses]:
            losses = self._losses(weights, batch, key)
            total, weight = losses["loss"]
            return _mean(total, weight) if parts == 1 else total, losses

        def differentiate(batch: Batch, key: Array) -> tuple[Weights, Losses]:
            gradients, losses = jax.grad(objective, has_aux=True)(weights, batch, key)
            return jax.lax.with_sharding_constraint(gradients, self._shardings.weights), losses

        def accumulate(sums: Weights, part: tuple[Batch, Array]) -> tuple[Weights, Losses]:
            gradients, losses = differentiate(*part)
            return jax.tree.map(jnp.add, sums, gradients), losses

        if parts == 1:
            return differentiate(batch, key)
        # Sums are divided once, by the whole batch's weight: a mean of means would be wrong.
        inputs = _split(batch, parts), jax.random.split(key, parts)
        sums, losses = jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, weights), inputs)
        losses = jax.tree.map(jnp.sum, losses)
        return jax.tree.map(lambda total: _mean(total, losses["loss"][1]), sums), losses

    def _update(
        self, state: TrainState, batch: Batch, seed: Array, step: Array
    ) -> tuple[TrainState, Losses]:
        key = jax.random.fold_in(jax.random.key(seed), step)
        gradients, losses = self.gradients(state.weights, batch, key)
        losses["gradient_norm"] = (optax.tree.norm(gradients), jnp.ones(()))
        finite = jnp.isfinite(losses["loss"][0] + losses["gradient_norm"][0])

        def apply(state: TrainState) -> TrainState:
            return _apply(self._config.optimizer, self._config.steps, state, gradients)

        def branch(state: TrainState) -> TrainState:
            return jax.lax.cond(finite, apply, lambda state: state, state)

        def select(state: TrainState) -> TrainState:
            return jax.tree.map(lambda new, old: jnp.where(finite, new, old), apply(state), state)

        # Both forms skip an update that is not finite. On a CPU, selecting would make XLA copy the
        # optimizer's state. On a GPU, a branch would wait for the host.
        return jax.lax.platform_dependent(state, cpu=branch, default=select), losses

    def _validate(self, weights: Weights, batch: Batch) -> Losses:
        if self._config.choice.microbatches == 1:
            return self._losses(weights, batch, None)
        parts = _split(batch, self._config.choice.microbatches)
        return jax.tree.map(jnp.sum, jax.lax.map(lambda x: self._losses(weights, x, None), parts))

    def _losses(self, weights: Weights, batch: Batch, key: Array | None) -> Losses:
        weights = cast(weights, self._config.choice.precision)
        if not self.layout.splits_weights:
            return self._task.loss(self._blueprint.build(weights), batch, key)
        # Weights are cast while they are split, so they and their gradients travel narrow.
        weights = jax.lax.with_sharding_constraint(weights, self._shardings.weights)
        return self._task.loss(gathered(self._blueprint.build(weights)), batch, key)


def make_schedule(config: OptimizerConfig, steps: int) -> optax.Schedule:
    def schedule(step: Any) -> Array:
        warmup = jnp.minimum((step + 1) / max(1, config.warmup_steps), 1.0)
        return config.learning_rate * jnp.minimum(warmup, DECAYS[config.decay](config, step, steps))

    return schedule


def make_optimizer(config: OptimizerConfig, steps: int) -> optax.GradientTransformation:
    optimizer = OPTIMIZERS[config.kind](make_schedule(config, steps))
    if config.clip_norm is None:
        return optimizer
    return optax.chain(optax.clip_by_global_norm(config.clip_norm), optimizer)


def fresh_weights(blueprint: Blueprint, layout: Layout, seed: int) -> Weights:
    """Random weights. If they are to be sharded, no device ever holds them all."""
    if not layout.splits_weights:
        return layout.place(blueprint.initialize(seed))
    # Each device draws its own part of the same random numbers.
    key: Any = jax.random.key(seed)
    shardings = layout.shardings(jax.eval_shape(blueprint.initialize, key))
    return jax.jit(blueprint.initialize, out_shardings=shardings)(key)


def warm_weights(
    blueprint: Blueprint,
    layout: Layout,
    seed: int,
    stored: Mapping[str, Any],
    may_be_new: tuple[str, ...],
) -> Weights:
    """Stored weights, plus fresh ones for those of `may_be_new` that they lack."""
    blueprint.check(stored, may_be_new)
    weights = {}
    if new := sorted(blueprint.shapes.keys() - stored.keys()):
        logger.info("New parameters: %s", ", ".join(new))
        weights = fresh_weights(blueprint, layout, seed)
    return weights | layout.place(dict(stored))


def _matrices(weights: Any) -> dict[str, Any]:
    """Marks the weights that Muon trains. It leaves those marked None to Adam."""
    matrix = optax.contrib.MuonDimensionNumbers()
    return {
        name: matrix if name.endswith(".kernel") and getattr(weight, "ndim", 0) == 2 else None
        for name, weight in weights.items()
    }


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _apply(
    config: OptimizerConfig, steps: int, state: TrainState, gradients: Weights
) -> TrainState:
    """One update. It is jitted only so that `branch`, `select` and later stages share a trace."""
    optimizer = make_optimizer(config, steps)
    updates, after = optimizer.update(gradients, state.optimizer, state.weights)
    return TrainState(optax.apply_updates(state.weights, updates), after)


@jax.jit
def is_finite(state: TrainState) -> Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


def _mean(total: Array, weight: Array) -> Array:
    return total / jnp.where(weight > 0, weight, 1)


def _split(batch: Batch, parts: int) -> Batch:
    """[B, ...] to [parts, B / parts, ...]. Rows are dealt in turn, so none changes device."""
    return jax.tree.map(
        lambda x: x.reshape(len(x) // parts, parts, *x.shape[1:]).swapaxes(0, 1), batch
    )
