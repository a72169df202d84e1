"""The Grain pipeline: reads the plan's batches by index, ahead of the trainer."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import grain
import numpy as np

from sumlab.training.batch import Batch, Shape
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureStore
from sumlab.training.plan import BatchPlan
from sumlab.training.task import Task

_READ_AHEAD = grain.ReadOptions(num_threads=1, prefetch_buffer_size=8)


class PlannedBatch(NamedTuple):
    indices: np.ndarray
    batch: Batch


def training_batches(
    task: Task, store: FeatureStore, config: TrainingConfig, start: int
) -> Iterator[PlannedBatch]:
    """The batches of every step from `start` on."""
    for phase in config.phases():
        if start >= phase.stop:
            continue
        plan = BatchPlan(store.lengths("source"), store.lengths("target"), phase, config)
        steps = grain.MapDataset.range(max(start, phase.start), phase.stop)
        batches = steps.map(plan.__getitem__).map(lambda entry: _read(task, store, *entry))
        with contextlib.closing(iter(batches.to_iter_dataset(_READ_AHEAD))) as iterator:
            yield from iterator


def validation_batches(task: Task, store: FeatureStore, config: TrainingConfig) -> list[Batch]:
    """Every example once, at the full limits, so that losses compare across phases."""
    shape = Shape(
        config.batch_size,
        min(config.source_length, int(store.lengths("source").max())),
        min(config.target_length, int(store.lengths("target").max())),
    )
    indices = np.arange(len(store))
    return [
        _read(task, store, indices[start : start + shape.rows], shape).batch
        for start in range(0, len(store), shape.rows)
    ]


def _read(task: Task, store: FeatureStore, indices: np.ndarray, shape: Shape) -> PlannedBatch:
    return PlannedBatch(indices, task.collate([store[index] for index in indices], shape))
