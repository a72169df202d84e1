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
_SAMPLE = 10_000  # Where lengths are not all known, they are measured on so many examples.
RUN = 128  # Neighbouring examples that a very large store gives at a time.
_WINDOW = 512 * RUN  # Its examples that are shuffled together.
# Batches that are read ahead: usually, and to outlast the reading of a new window.
_AHEAD, _AHEAD_IN_RUNS = 8, 64


class PlannedBatch(NamedTuple):
    indices: np.ndarray
    batch: Batch


def training_batches(
    task: Task, store: FeatureStore, config: TrainingConfig, start: int, rows: int | None = None
) -> Iterator[PlannedBatch]:
    """The batches of every step from `start` on, filled up to `rows` if that is given."""

    def read_step(plan: "BatchPlan | WindowPlan", step: int) -> PlannedBatch:
        indices, shape = plan[step]
        shape = shape._replace(rows=rows or shape.rows)
        batch = _read(task, store, indices, shape, config.seed, plan.epoch_of(step))
        return PlannedBatch(indices, batch)

    for phase in config.phases():
        if start >= phase.stop:
            continue
        if store.in_runs:
            plan: BatchPlan | WindowPlan = WindowPlan(store, phase, config)
        else:
            plan = BatchPlan(store.lengths("source"), store.lengths("target"), phase, config)
        ahead = _AHEAD_IN_RUNS if store.in_runs else _AHEAD
        options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=ahead)
        steps = grain.MapDataset.range(max(start, phase.start), phase.stop)
        batches = steps.map(functools.partial(read_step, plan))
        with contextlib.closing(iter(batches.to_iter_dataset(options))) as iterator:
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
    store = _sample(store) if store.in_runs else store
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


class WindowPlan:
    """`BatchPlan` for a very large store. It keeps no more than a number for each run.

    An epoch takes runs of neighbouring examples in a random order, and shuffles the examples of one
    window of runs at a time. So a batch comes from all over the store, and few reads serve many.
    """

    def __init__(self, store: FeatureStore, phase: Phase, config: TrainingConfig) -> None:
        self._store, self._config = store, config
        self._steps_per_epoch = math.ceil(len(store) / config.batch_size)
        self._steps_per_window = max(1, _WINDOW // config.batch_size)
        self._bounds = {}
        sample = _sample(store)
        for name, limit, buckets in (
            ("source", phase.source_length, config.source_buckets),
            ("target", phase.target_length, config.target_buckets),
        ):
            # An example outside the sample may be longer than all in it.
            lower = _bounds(sample.lengths(name), limit, buckets)[:-1] if buckets > 1 else range(0)
            self._bounds[name] = np.array([*lower, limit])
        self._runs = functools.lru_cache(maxsize=1)(self._order_runs)
        self._window = functools.lru_cache(maxsize=1)(self._shuffle_window)
        self._pool = functools.lru_cache(maxsize=1)(self._plan_pool)

    def epoch_of(self, step: int) -> int:
        return step // self._steps_per_epoch

    def __getitem__(self, step: int) -> tuple[np.ndarray, Shape]:
        epoch, position = divmod(step, self._steps_per_epoch)
        window, position = divmod(position, self._steps_per_window)
        pool, position = divmod(position, _POOL_BATCHES)
        return self._pool(epoch, window, pool)[position]

    def _order_runs(self, epoch: int) -> np.ndarray:
        """The last run may be short, so it stays last."""
        whole = len(self._store) // RUN
        return np.append(
            np.random.default_rng([self._config.seed, epoch]).permutation(whole), whole
        )

    def _shuffle_window(self, epoch: int, window: int) -> np.ndarray:
        size = self._steps_per_window * self._config.batch_size
        places = np.arange(window * size, min((window + 1) * size, len(self._store)))
        random = np.random.default_rng([self._config.seed, epoch, window, 1])
        return random.permutation(self._runs(epoch)[places // RUN] * RUN + places % RUN)

    def _plan_pool(self, epoch: int, window: int, pool: int) -> list[tuple[np.ndarray, Shape]]:
        size = self._config.batch_size
        indices = self._window(epoch, window)[pool * _POOL_BATCHES * size :][: _POOL_BATCHES * size]
        members = self._store.subset(indices)
        source, target = (
            _padded(members.lengths(name) if len(bounds) > 1 else np.zeros_like(indices), bounds)
            for name, bounds in self._bounds.items()
        )
        order = np.lexsort((target, source))
        random = np.random.default_rng([self._config.seed, epoch, window, 2 + pool])
        starts = random.permutation(np.arange(0, len(order), size))
        return [
            (indices[own], Shape(size, int(source[own].max()), int(target[own].max())))
            for own in (order[start : start + size] for start in starts)
        ]


def _sample(store: FeatureStore) -> FeatureStore:
    """Evenly spaced runs of a very large store."""
    starts = np.linspace(0, len(store) - RUN, _SAMPLE // RUN, dtype=int)
    return store.subset(np.unique(starts[:, None] + np.arange(RUN)))


def _widths(lengths: np.ndarray, limit: int, buckets: int) -> np.ndarray:
    """Each example's padded width."""
    return _padded(lengths, _bounds(lengths, limit, buckets))


def _bounds(lengths: np.ndarray, limit: int, buckets: int) -> np.ndarray:
    """The buckets' widths. They are quantiles, so that no compiled shape is rare."""
    shares = np.arange(1, buckets + 1) / buckets
    bounds = np.quantile(np.minimum(lengths, limit), shares, method="higher")
    return np.minimum(-(-bounds // _WIDTH_MULTIPLE) * _WIDTH_MULTIPLE, limit)


def _padded(lengths: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return bounds[np.searchsorted(bounds, np.minimum(lengths, bounds[-1]))]


def _read(
    task: Task, store: FeatureStore, indices: np.ndarray, shape: Shape, seed: int, epoch: int
) -> Batch:
    return task.collate([task.draw(row, seed, epoch) for row in store.many(indices)], shape)
