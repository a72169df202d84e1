"""Optimizers and learning-rate schedules."""

from typing import Any

import jax.numpy as jnp
import optax
from jax import Array

from sumlab.training.config import OptimizerConfig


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
