"""The input pipeline: which examples make each step's batch, and reading them with Grain.

The plan depends only on the examples' lengths, the config and the step, so resuming needs no
iterator state. Grain reads the planned batches by index, ahead of the trainer.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import grain
import numpy as np

from sumlab.nn.batch import Batch, Shape
from sumlab.training.config import Phase, TrainingConfig
from sumlab.training.features import FeatureStore
from sumlab.training.task import Task

_POOL_BATCHES = 100  # Examples are grouped by length within pools of this many batches.
_WIDTH_MULTIPLE = 8
_READ_AHEAD = grain.ReadOptions(num_threads=1, prefetch_buffer_size=8)
_SAMPLE = 10_000  # Where lengths vary by epoch, they are measured on at most this many examples.


class PlannedBatch(NamedTuple):
    indices: np.ndarray
    batch: Batch


def training_batches(
    task: Task, store: FeatureStore, config: TrainingConfig, start: int, rows: int | None = None
) -> Iterator[PlannedBatch]:
    """The batches of every step from `start` on, filled up to `rows` if that is given."""

    def read_step(plan: BatchPlan, step: int) -> PlannedBatch:
        indices, shape = plan[step]
        shape = shape._replace(rows=rows or shape.rows)
        batch = _read(task, store, indices, shape, config.seed, plan.epoch_of(step))
        return PlannedBatch(indices, batch)

    for phase in config.phases():
        if start >= phase.stop:
            continue
        plan = BatchPlan(store.lengths("source"), store.lengths("target"), phase, config)
        steps = grain.MapDataset.range(max(start, phase.start), phase.stop)
        batches = steps.map(functools.partial(read_step, plan))
        with contextlib.closing(iter(batches.to_iter_dataset(_READ_AHEAD))) as iterator:
            yield from iterator


def validation_batches(
    task: Task, store: FeatureStore, config: TrainingConfig, rows: int | None = None
) -> list[Batch]:
    """Every example once, at the full limits, so that losses compare across phases.

    A random task always makes the same draw here, whatever the run's seed.
    """
    shape = Shape(
        rows or config.batch_size,
        min(config.source_length, int(store.lengths("source").max())),
        min(config.target_length, int(store.lengths("target").max())),
    )
    indices = np.arange(len(store))
    return [
        _read(task, store, indices[start : start + shape.rows], shape, seed=0, epoch=0)
        for start in range(0, len(store), shape.rows)
    ]


def measure_truncation(task: Task, store: FeatureStore, config: TrainingConfig) -> dict[str, float]:
    """For sources and targets, the percentage that are cut and that of their tokens lost."""
    limits = {"source": config.source_length, "target": config.target_length}
    if task.is_random:
        indices = np.linspace(0, len(store) - 1, min(len(store), _SAMPLE), dtype=int)
        draws = (task.draw(store[index], config.seed, 0) for index in indices)
        lengths = list(np.array([[len(row[name]) for name in limits] for row in draws]).T)
    else:
        lengths = [store.lengths(name) for name in limits]
    facts = {}
    for (name, limit), length in zip(limits.items(), lengths, strict=True):
        lost = np.maximum(length - limit, 0)
        facts[f"{name}_truncated"] = 100 * float(np.mean(lost > 0))
        facts[f"{name}_tokens_cut"] = 100 * float(lost.sum() / max(1, length.sum()))
    return facts


class BatchPlan:
    """The batches of one phase. An epoch holds each example once, so one batch may be short.

    Phases bucket differently, so an epoch that spans two may repeat or skip some examples.
    """

    def __init__(
        self,
        source_lengths: np.ndarray,
        target_lengths: np.ndarray,
        phase: Phase,
        config: TrainingConfig,
    ) -> None:
        self._config = config
        self._source_widths = _widths(source_lengths, phase.source_length, config.source_buckets)
        self._target_widths = _widths(target_lengths, phase.target_length, config.target_buckets)
        self._steps_per_epoch = math.ceil(len(source_lengths) / config.batch_size)
        self._epoch = functools.lru_cache(maxsize=2)(self._plan_epoch)

    def epoch_of(self, step: int) -> int:
        return step // self._steps_per_epoch

    def __getitem__(self, step: int) -> tuple[np.ndarray, Shape]:
        epoch, position = divmod(step, self._steps_per_epoch)
        indices = self._epoch(epoch)[position]
        source, target = self._source_widths[indices].max(), self._target_widths[indices].max()
        return indices, Shape(self._config.batch_size, int(source), int(target))

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        size = self._config.batch_size
        random = np.random.default_rng([self._config.seed, epoch])
        order = random.permutation(len(self._source_widths))
        pool = np.arange(len(order)) // (size * _POOL_BATCHES)
        order = order[np.lexsort((self._target_widths[order], self._source_widths[order], pool))]
        starts = random.permutation(self._steps_per_epoch) * size
        return [order[start : start + size] for start in starts]


def _widths(lengths: np.ndarray, limit: int, buckets: int) -> np.ndarray:
    """Each example's padded width. Bounds are quantiles, so that no compiled shape is rare."""
    lengths = np.minimum(lengths, limit)
    bounds = np.quantile(lengths, np.arange(1, buckets + 1) / buckets, method="higher")
    bounds = np.minimum(-(-bounds // _WIDTH_MULTIPLE) * _WIDTH_MULTIPLE, limit)
    return bounds[np.searchsorted(bounds, lengths)]


def _read(
    task: Task, store: FeatureStore, indices: np.ndarray, shape: Shape, seed: int, epoch: int
) -> Batch:
    return task.collate([task.draw(store[index], seed, epoch) for index in indices], shape)
