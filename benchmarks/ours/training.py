"""What the two training rows share: choosing batches, and stepping through them."""

import itertools
import statistics
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.job import Job
from sumlab.base.example import Example
from sumlab.nn.batch import Batch, Shape
from sumlab.nn.weights import Blueprint, Weights
from sumlab.systems.models import read_weights, save_model
from sumlab.systems.system import Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.steps import Steps
from sumlab.training.task import Task, featurized

_PLANNED_BATCHES = 200
_TIMED_BATCHES = 4

Sequences = dict[str, list[list[int]]]  # One batch's sources and targets, cut but not padded.


def save_fresh_model(job: Job, system: Trainable, tokenizer: Tokenizer) -> None:
    weights = Blueprint(system.task(tokenizer).init).initialize(0)
    save_model(job.folder / "model", system, tokenizer, weights)


def choose_batches(
    job: Job, task: Task, config: TrainingConfig, examples: list[Example]
) -> tuple[list[Sequences], FeatureFiles]:
    """Plans an epoch, ranks its batches by padded size, and takes a few at even quantiles."""
    from sumlab.training.pipeline import BatchPlan  # It loads Grain, which a search does not.

    (folder := job.folder / "features").mkdir()
    store_features(folder, featurized(task, examples[: _PLANNED_BATCHES * config.batch_size]))
    store = FeatureFiles(folder)
    plan = BatchPlan(store.lengths("source"), store.lengths("target"), config.phases()[-1], config)
    steps = itertools.takewhile(lambda step: plan.epoch_of(step) == 0, itertools.count())
    planned = [
        (indices.tolist(), shape, task.collate([store[index] for index in indices], shape))
        for indices, shape in map(plan.__getitem__, steps)
        if len(indices) == config.batch_size
    ]
    planned.sort(key=lambda each: each[2]["source_length"].max() * each[2]["target_length"].max())
    count = 2 if job.quick else _TIMED_BATCHES
    chosen = [planned[len(planned) * (2 * n + 1) // (2 * count)] for n in range(count)]
    job.write("plan", [(indices, shape) for indices, shape, _ in chosen])
    return [_unpadded(batch) for _, _, batch in chosen], store


def describe_batches(batches: list[Sequences]) -> str:
    def sizes(summary: Callable[[Any], float]) -> str:
        return "/".join(
            f"{statistics.fmean(summary(map(len, batch[name])) for batch in batches):.0f}"
            for name in ("source", "target")
        )

    return (
        f"{len(batches)} batches of {len(batches[0]['source'])}, with {sizes(statistics.fmean)} "
        f"source/target tokens an example and {sizes(max)} in a batch's longest."
    )


def load_batches(job: Job, task: Task) -> list[Batch]:
    store = FeatureFiles(job.folder / "features")
    return [
        task.collate([store[index] for index in indices], Shape(*shape))
        for indices, shape in job.read("plan")
    ]


def load_weights(job: Job) -> Weights:
    return jax.tree.map(jnp.array, read_weights(job.folder / "model"))


def trainer(
    task: Task, config: TrainingConfig, weights: Weights, batches: list[Batch]
) -> tuple[Callable[[], None], list[float]]:
    """A function that trains on each batch once, and the list that collects the steps' losses."""
    steps = Steps(task, Blueprint(task.init), config)
    state = steps.initial_state(weights)
    history: list[float] = []

    def run() -> None:
        nonlocal state
        sums = []
        for step, batch in enumerate(batches, len(history) + 1):
            state, losses = steps.train(state, batch, step)
            sums.append(losses["loss"])
        jax.block_until_ready(state)
        history.extend(float(total / weight) for total, weight in jax.device_get(sums))

    return run, history


def _unpadded(batch: Batch) -> Sequences:
    return {
        name: [
            row[:length].tolist()
            for row, length in zip(batch[name], batch[f"{name}_length"], strict=True)
        ]
        for name in ("source", "target")
    }
