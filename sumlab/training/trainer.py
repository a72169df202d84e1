"""The training loop: steps, validation, checkpoints and resuming. Every host runs all of it."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from sumlab.base.errors import TrainingError
from sumlab.nn.weights import Blueprint, Weights
from sumlab.runtime import interrupts
from sumlab.runtime.progress import Progress
from sumlab.training.checkpoints import SAVE, Checkpoints, Index, Pauses
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureStore
from sumlab.training.logs import Flops, Means, MetricsLog, Throughput
from sumlab.training.pipeline import training_batches, validation_batches
from sumlab.training.steps import Steps, TrainState, is_finite
from sumlab.training.task import Losses, Task

logger = logging.getLogger(__name__)


class Trained(NamedTuple):
    """The checkpoint with the lowest validation loss."""

    weights: Weights
    step: int
    validation: dict[str, float]


class Trainer:
    """Trains in `folder`, from its latest checkpoint if it has one.

    `inspect` takes the model at each validation and returns further metrics to log.
    `keep` takes the weights whenever they are the best so far.
    """

    # These exist while `run` is under way.
    _checkpoints: Checkpoints
    _log: MetricsLog
    _pauses: Pauses
    _unlogged: Means  # The losses since the last line of the log.

    def __init__(
        self,
        task: Task,
        config: TrainingConfig,
        train: FeatureStore,
        validation: FeatureStore,
        folder: Path,
        inspect: Callable[[Any], dict[str, float]] = lambda model: {},
        keep: Callable[[Weights], None] = lambda weights: None,
        flops: Flops = lambda source_length, target_length: None,
    ) -> None:
        self.blueprint = Blueprint(task.init)
        self._steps = Steps(task, self.blueprint, config)
        self.layout = self._steps.layout
        self._task = task
        self._config = config
        self._train = train
        self._validation = validation_batches(task, validation, config, self._steps.rows)
        self._folder = folder
        self._inspect = inspect
        self._keep = keep
        self._throughput = Throughput(flops, self.layout.devices, config.peak_tflops)

    def run(self, weights: Weights, begun: Callable[[int], None] = lambda step: None) -> Trained:
        """Donates `weights`, so they cannot be used again. `begun` gets the steps already done."""
        config, state = self._config, self._steps.initial_state(weights)
        with contextlib.closing(Checkpoints(self._folder)) as self._checkpoints:
            start, validated = self._checkpoints.index.latest, self._checkpoints.index.validated
            if start:
                logger.info("resuming from step %d", start)
                state = self._checkpoints.restore(start, state)
            begun(start)
            self._unlogged = Means(self._checkpoints.index.unlogged)
            self._log = MetricsLog(self._folder, start, validated)
            with contextlib.closing(self._log), interrupts.held() as signals:
                self._pauses = Pauses(signals, config.checkpoint_seconds, self.layout)
                if start > validated and self._validates(start):  # A signal stopped it midway.
                    self._validate(start, state)
                state = self._loop(state, start)
            index = self._checkpoints.index
            if index.best != config.steps:
                state = self._checkpoints.restore(index.best, state)
            return Trained(state.weights, index.best, index.best_metrics)

    def _loop(self, state: TrainState, start: int) -> TrainState:
        config, note = self._config, ""
        batches = training_batches(self._task, self._train, config, start, self._steps.rows)
        launched: list[tuple[int, np.ndarray, Losses]] = []  # Steps that may still be running.

        def settle(leave: int) -> None:
            while len(launched) > leave:
                self._unlogged.add(self._checked(*launched.pop(0)))

        self._throughput.restart()
        with Progress("step", config.steps, start) as progress, contextlib.closing(batches):  # type: ignore[type-var]
            for step, (indices, batch) in enumerate(batches, start + 1):
                state, losses = self._steps.train(state, batch, step)
                launched.append((step, indices, losses))
                self._throughput.add(batch)
                logging_now = self._validates(step) or step % config.log_every == 0
                # Reading losses one step late keeps the device busy while the host waits.
                settle(0 if logging_now else 1)
                if logging_now:
                    means, self._unlogged = self._unlogged.result(), Means()
                    self._log.write(step, "train", means | self._throughput.result())
                    note = f"loss {means['loss']:.3f}"
                if self._validates(step):
                    self._validate(step, state)
                elif request := self._pauses.poll():
                    settle(0)
                    self._pause(request, step, state)
                if logging_now:
                    self._throughput.restart()
                progress.advance(note)
        return state

    def _validates(self, step: int) -> bool:
        return step % self._config.validate_every == 0 or step == self._config.steps

    def _validate(self, step: int, state: TrainState) -> None:
        launched: list[Losses] = []
        for batch in self._validation:
            launched.append(self._steps.validate(state.weights, batch))
            jax.block_until_ready(launched[-2:-1])
            if (request := self._pauses.poll()) > SAVE:  # The rest could outlast a grace period.
                self._pause(request, step, state)
        means = Means()
        for losses in jax.device_get(launched):
            means.add(losses)
        metrics = means.result()
        if not math.isfinite(metrics["loss"]):
            raise self._diverged(
                f"The validation loss is not finite at step {step}, so nothing was saved there."
            )
        metrics |= self._inspect(self.blueprint.build(state.weights))
        self._log.write(step, "validation", metrics)
        shown = "  ".join(f"{name} {value:.3f}" for name, value in metrics.items())
        logger.info("step %d validation: %s", step, shown)
        self._save(self._checkpoints.index.with_validation(step, metrics), state)
        if self._checkpoints.index.best == step:
            self._keep(state.weights)

    def _pause(self, request: int, step: int, state: TrainState) -> None:
        """Saves a checkpoint that cannot become the best, and stops if a signal asked for it."""
        index, unlogged = self._checkpoints.index, dict(self._unlogged.pairs)
        self._save(dataclasses.replace(index, latest=step, unlogged=unlogged), state)
        if request > SAVE:
            note = f"Step {step} is saved, and the same command continues from there."
            raise interrupts.interruption(request, note)

    def _save(self, index: Index, state: TrainState) -> None:
        if not is_finite(state):  # A finite gradient can still overflow the optimizer.
            raise self._diverged(
                f"The weights are not finite at step {index.latest}, so nothing was saved there."
            )
        self._checkpoints.save(index, state)
        self._pauses.restart_clock()

    def _checked(self, step: int, indices: np.ndarray, losses: Losses) -> Losses:
        losses = jax.device_get(losses)
        if not math.isfinite(losses["loss"][0] + losses["gradient_norm"][0]):
            ids = ", ".join(self._train.id(index) for index in indices)
            raise self._diverged(
                f"The loss or its gradient is not finite at step {step}, on examples "
                f"{ids}. That update was not applied."
            )
        return losses

    def _diverged(self, problem: str) -> TrainingError:
        return TrainingError(
            f"{problem}\nTry a lower training.optimizer.learning_rate. "
            f"If a validation has passed, --init={self._folder} starts from the best one."
        )
