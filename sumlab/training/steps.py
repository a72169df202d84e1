"""The jitted training and validation steps, on all of a job's devices."""

import functools
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sumlab.nn.batch import Batch
from sumlab.nn.weights import Blueprint, Weights, cast
from sumlab.runtime.layout import Layout
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab.training.task import Losses, Task

logger = logging.getLogger(__name__)

# § Optimizers and learning-rate schedules.


def make_schedule(config: OptimizerConfig, steps: int) -> optax.Schedule:
    def schedule(step: Any) -> Array:
        decay = {
            "constant": 1.0,
            "linear": (steps - step) / max(1, steps - config.warmup_steps),
            "inverse_sqrt": jnp.sqrt(config.hold_steps / jnp.maximum(step, config.hold_steps)),
        }[config.decay]
        warmup = (step + 1) / max(1, config.warmup_steps)
        return config.learning_rate * jnp.minimum(jnp.minimum(warmup, 1.0), decay)

    return schedule


def make_optimizer(config: OptimizerConfig, steps: int) -> optax.GradientTransformation:
    schedule = make_schedule(config, steps)
    if config.kind == "adagrad":
        optimizer = optax.adagrad(schedule, initial_accumulator_value=0.1, eps=0.0)  # See et al.
    elif config.kind == "adafactor":
        # Optax's defaults are PEGASUS's: no momentum, decay 1 - (t + 1) ** -0.8, updates clipped
        # at RMS 1 and scaled by the parameter's RMS, factors for dimensions of 128 or more.
        optimizer = optax.adafactor(schedule)
    elif config.kind == "muon":
        optimizer = optax.contrib.muon(
            schedule, beta=0.9, adam_b2=0.98, muon_weight_dimension_numbers=_matrices
        )
    else:
        optimizer = optax.adam(schedule, b2=0.98)  # As Vaswani et al. (2017).
    if config.clip_norm is None:
        return optimizer
    return optax.chain(optax.clip_by_global_norm(config.clip_norm), optimizer)


def _matrices(weights: Any) -> dict[str, Any]:
    matrix = optax.contrib.MuonDimensionNumbers()
    return {
        name: matrix if name.endswith(".kernel") and getattr(weight, "ndim", 0) == 2 else None
        for name, weight in weights.items()
    }


# § The weights that training starts from. If they are to be sharded, no device holds them all.


def fresh_weights(blueprint: Blueprint, layout: Layout, seed: int) -> Weights:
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


class TrainState(NamedTuple):
    weights: Weights
    optimizer: Any


class Steps:
    """A batch must have `rows` rows, or another multiple of the devices and microbatches."""

    def __init__(self, task: Task, blueprint: Blueprint, config: TrainingConfig) -> None:
        self.layout = Layout(config.layout)
        self.rows = self.layout.rows(config.batch_size, config.microbatches)
        self._task = task
        self._blueprint = blueprint
        self._config = config
        self._optimizer = make_optimizer(config.optimizer, config.steps)
        weights: Any = {
            name: jax.ShapeDtypeStruct(s, "float32") for name, s in blueprint.shapes.items()
        }
        state = TrainState(weights, jax.eval_shape(self._optimizer.init, weights))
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
        """Uses up `state`, and returns before the devices have finished."""
        seed = np.uint32(self._config.seed + 2**31)  # Not the stream that initialises the weights.
        return self.update(state, self.layout.place_rows(batch), seed, step)

    def validate(self, weights: Weights, batch: Batch) -> Losses:
        return self._jitted_validate(weights, self.layout.place_rows(batch))

    def gradients(self, weights: Weights, batch: Batch, key: Array) -> tuple[Weights, Losses]:
        """Of the mean loss over the whole batch, however that is split."""
        parts = self._config.microbatches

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

        # On a CPU, selecting makes XLA copy the optimizer's state. On a GPU, a branch waits for
        # the host.
        return jax.lax.platform_dependent(state, cpu=branch, default=select), losses

    def _validate(self, weights: Weights, batch: Batch) -> Losses:
        if self._config.microbatches == 1:
            return self._losses(weights, batch, None)
        parts = _split(batch, self._config.microbatches)
        return jax.tree.map(jnp.sum, jax.lax.map(lambda x: self._losses(weights, x, None), parts))

    def _losses(self, weights: Weights, batch: Batch, key: Array | None) -> Losses:
        weights = cast(weights, self._config.precision)
        return self._task.loss(self._blueprint.build(weights), batch, key)


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _apply(
    config: OptimizerConfig, steps: int, state: TrainState, gradients: Weights
) -> TrainState:
    """Jitted only so that it is traced once, for both platforms' forms and for stages alike."""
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
