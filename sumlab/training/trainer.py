"""The training loop: steps, validation, checkpoints and resuming."""

import contextlib
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from sumlab.errors import TrainingError
from sumlab.nn.weights import Blueprint, Weights
from sumlab.progress import Progress
from sumlab.training.checkpoints import Checkpoints
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureStore
from sumlab.training.logs import Means, MetricsLog
from sumlab.training.pipeline import training_batches, validation_batches
from sumlab.training.steps import Steps, TrainState
from sumlab.training.task import Losses, Task

logger = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"


class Trained(NamedTuple):
    """The checkpoint with the lowest validation loss."""

    weights: Weights
    step: int
    validation: dict[str, float]


class _Launched(NamedTuple):
    """A step that the device may still be computing."""

    step: int
    indices: np.ndarray
    losses: Losses


class Trainer:
    """Trains in `folder`, from its latest checkpoint if it has one.

    `inspect` takes the model at each validation and returns further metrics to log.
    `keep` takes the weights whenever they are the best so far.
    """

    def __init__(
        self,
        task: Task,
        config: TrainingConfig,
        train: FeatureStore,
        validation: FeatureStore,
        folder: Path,
        inspect: Callable[[Any], dict[str, float]] = lambda model: {},
        keep: Callable[[Weights], None] = lambda weights: None,
    ) -> None:
        self.blueprint = Blueprint(task.init)
        self._task = task
        self._config = config
        self._train = train
        self._validation = validation_batches(task, validation, config)
        self._folder = folder
        self._inspect = inspect
        self._keep = keep
        self._steps = Steps(task, self.blueprint, config)

    def run(self, weights: Weights) -> Trained:
        state = self._steps.initial_state(weights)
        with contextlib.closing(Checkpoints(self._folder / CHECKPOINTS)) as checkpoints:
            if start := checkpoints.latest_step:
                logger.info("resuming from step %d", start)
                state = checkpoints.restore(start, state)
            with contextlib.closing(MetricsLog(self._folder, start)) as log:
                state = self._loop(state, start, checkpoints, log)
            best = checkpoints.best_step
            if best != self._config.steps:
                state = checkpoints.restore(best, state)
            return Trained(state.weights, best, checkpoints.metrics(best))

    def _loop(
        self, state: TrainState, start: int, checkpoints: Checkpoints, log: MetricsLog
    ) -> TrainState:
        config = self._config
        batches = training_batches(self._task, self._train, config, start)
        launched: list[_Launched] = []
        means, note, since, logged = Means(), "", time.monotonic(), start
        with Progress("step", config.steps, start) as progress, contextlib.closing(batches):  # type: ignore[type-var]
            for step, (indices, batch) in enumerate(batches, start + 1):
                state, losses = self._steps.train(state, batch, step)
                launched.append(_Launched(step, indices, losses))
                validating = step % config.validate_every == 0 or step == config.steps
                logging_now = validating or step % config.log_every == 0
                # Reading losses one step late keeps the device busy while the host waits.
                while len(launched) > (0 if logging_now else 1):
                    means.add(self._checked(launched.pop(0)))
                if logging_now:
                    speed = (step - logged) / (time.monotonic() - since)
                    log.write(step, "train", means.result() | {"steps_per_second": speed})
                    note = f"loss {means.result()['loss']:.3f}"
                    if validating:
                        checkpoints.save(step, state, self._validate(step, state.weights, log))
                        if checkpoints.best_step == step:
                            self._keep(state.weights)
                    means, since, logged = Means(), time.monotonic(), step
                progress.advance(note)
        return state

    @property
    def _cure(self) -> str:
        return (
            "Try a lower training.optimizer.learning_rate. "
            f"If a validation has passed, --init={self._folder} starts from the best one."
        )

    def _checked(self, launched: _Launched) -> Losses:
        losses = jax.device_get(launched.losses)
        if not math.isfinite(losses["loss"][0] + losses["gradient_norm"][0]):
            ids = ", ".join(self._train.id(index) for index in launched.indices)
            raise TrainingError(
                f"The loss or its gradient is not finite at step {launched.step}, on examples "
                f"{ids}. That update was not applied.\n{self._cure}"
            )
        return losses

    def _validate(self, step: int, weights: Weights, log: MetricsLog) -> dict[str, float]:
        means = Means()
        for losses in [self._steps.validate(weights, batch) for batch in self._validation]:
            means.add(jax.device_get(losses))
        metrics = means.result()
        if not math.isfinite(metrics["loss"]):
            raise TrainingError(
                f"The validation loss is not finite at step {step}, so nothing was saved there.\n"
                f"{self._cure}"
            )
        metrics |= self._inspect(self.blueprint.build(weights))
        log.write(step, "validation", metrics)
        logger.info(
            "step %d validation: %s", step, "  ".join(f"{k} {v:.3f}" for k, v in metrics.items())
        )
        return metrics
