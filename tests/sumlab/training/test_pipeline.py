import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.nn.batch import Shape
from sumlab.training import pipeline
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureStore
from sumlab.training.pipeline import (
    RUN,
    BatchPlan,
    WindowPlan,
    measure_truncation,
    training_batches,
    validation_batches,
)

PAIRS = [(list(range(1, 3 * n + 2)), [n + 1] * (n + 1)) for n in range(10)]
CONFIG = TrainingConfig(
    steps=11, batch_size=4, source_length=24, target_length=8, schedule="3/2:4", source_buckets=2
)


@pytest.fixture(scope="module")
def store(make_store):
    return make_store(PAIRS)


def test_a_store_returns_what_was_written_and_counts_what_was_dropped(make_store):
    store = make_store([([1, 2], [70_000]), ([], [5]), ([3], [])])
    assert (len(store), store.dropped) == (2, 1)
    np.testing.assert_equal(store[0], {"source": [1, 2], "target": [70_000]})
    assert [store.id(0), store.id(1)] == ["é0", "é2"]
    assert store.lengths("target").tolist() == [1, 0]


def test_a_subset_renumbers_ids_lengths_and_features_alike(store):
    subset = store.subset(np.array([2, 5, 7])).subset(np.array([1]))
    assert (len(subset), subset.id(0), subset.lengths("source").tolist()) == (1, "é5", [16])
    assert subset[0]["source"].tolist() == PAIRS[5][0]


def test_collating_cuts_pads_and_gives_spare_rows_no_length(toy_task):
    rows = [{"source": [1, 2, 3], "target": [4]}, {"source": [5], "target": [6, 7]}]
    batch = toy_task().collate(rows, Shape(rows=3, source_length=2, target_length=2))
    assert {name: value.tolist() for name, value in batch.items()} == {
        "source": [[1, 2], [5, 0], [0, 0]],
        "source_length": [2, 1, 0],
        "target": [[4, 0], [6, 7], [0, 0]],
        "target_length": [1, 2, 0],
    }


@pytest.mark.parametrize("start", [1, 3, 4, 5, 10, 11])
def test_batches_from_a_step_are_the_tail_of_those_from_the_start(toy_task, store, start):
    whole = list(training_batches(toy_task(), store, CONFIG, 0))
    assert len(whole) == CONFIG.steps
    np.testing.assert_equal(list(training_batches(toy_task(), store, CONFIG, start)), whole[start:])


def test_each_phase_cuts_the_planned_examples_at_its_own_limits(toy_task, store):
    for step, (indices, batch) in enumerate(training_batches(toy_task(), store, CONFIG, 0)):
        limits = (3, 2) if step < 4 else (24, 8)
        for row, index in enumerate(indices):
            for name, ids, limit in zip(("source", "target"), PAIRS[index], limits, strict=True):
                assert batch[name][row, : batch[f"{name}_length"][row]].tolist() == ids[:limit]


def test_validation_has_every_example_once_at_the_full_limits(toy_task, store):
    batches = validation_batches(toy_task(), store, CONFIG)
    assert [batch["source"].shape for batch in batches] == [(4, 24)] * 3
    assert [n for batch in batches for n in batch["target"][:, 0]] == [*range(1, 11), 0, 0]


quick = settings(derandomize=True, max_examples=60, deadline=None)
LENGTHS = st.lists(st.tuples(st.integers(1, 90), st.integers(1, 40)), min_size=1, max_size=150)
CONFIGS = st.builds(
    TrainingConfig,
    batch_size=st.integers(1, 9),
    source_length=st.integers(1, 100),
    target_length=st.integers(1, 50),
    source_buckets=st.integers(1, 4),
    target_buckets=st.integers(1, 3),
    seed=st.integers(0, 9),
)


def epoch(lengths, config, number=0):
    plan = BatchPlan(*np.array(lengths).T, config.phases()[-1], config)
    steps = math.ceil(len(lengths) / config.batch_size)
    return [plan[step] for step in range(number * steps, (number + 1) * steps)]


def order(entries):
    return [int(index) for indices, _ in entries for index in indices]


@quick
@given(LENGTHS, CONFIGS, st.integers(0, 3))
def test_an_epoch_holds_each_example_once(lengths, config, number):
    assert sorted(order(epoch(lengths, config, number))) == list(range(len(lengths)))


@quick
@given(LENGTHS, CONFIGS)
def test_only_the_limits_cut_an_example(lengths, config):
    limits = np.array([config.source_length, config.target_length])
    for indices, (rows, *widths) in epoch(lengths, config):
        assert len(indices) <= rows == config.batch_size
        assert np.all(np.minimum(np.array(lengths)[indices], limits) <= widths)
        assert np.all(widths <= limits)


@quick
@given(LENGTHS, CONFIGS)
def test_the_buckets_bound_the_number_of_shapes(lengths, config):
    shapes = {shape for number in range(3) for _, shape in epoch(lengths, config, number)}
    assert len(shapes) <= config.source_buckets * config.target_buckets


def test_bucketing_keeps_short_examples_apart_from_long_ones():
    entries = epoch([(8, 1)] * 24 + [(80, 1)] * 8, TrainingConfig(batch_size=4, source_buckets=2))
    assert sorted(shape.source_length for _, shape in entries) == [8] * 6 + [80] * 2


def test_the_order_depends_on_the_seed_and_the_epoch_alone():
    lengths, config = [(5, 5)] * 40, TrainingConfig()
    first = order(epoch(lengths, config))
    assert order(epoch(lengths, config)) == first
    assert order(epoch(lengths, config, 1)) != first
    assert order(epoch(lengths, TrainingConfig(seed=1))) != first


class Huge(FeatureStore):
    """Every example begins with its row's number. It counts the rows that it is asked for."""

    in_runs = True

    def __init__(self, size):
        super().__init__(size, 0)
        self.asked = []

    def _read(self, row):
        self.asked.append(row)
        return str(row), {"source": [row] * (1 + row % 40), "target": [1] * (1 + row % 3)}

    def _lengths(self, rows):
        self.asked += rows.tolist()
        return {"source": 1 + rows % 40, "target": 1 + rows % 3}


@pytest.mark.parametrize(
    ("size", "batch_size", "widths"), [(3000, 7, {32}), (2560, 2, {16, 32}), (999, 600, {32})]
)
def test_windows_hold_each_example_once_in_few_shapes(monkeypatch, size, batch_size, widths):
    monkeypatch.setattr(pipeline, "_WINDOW", 4 * RUN)
    config = TrainingConfig(
        batch_size=batch_size, source_length=32, source_buckets=2 * len(widths) - 1
    )
    plan, steps = WindowPlan(Huge(size), config.phases()[0], config), math.ceil(size / batch_size)
    first, second = ([plan[step] for step in range(n * steps, (n + 1) * steps)] for n in (0, 1))
    assert sorted(order(first)) == sorted(order(second)) == list(range(size))
    assert order(first) != order(second)
    for indices, shape in first:
        assert min(32, max(1 + indices % 40)) <= shape.source_length <= 32
    assert {shape.source_length for _, shape in first} == widths


def test_128_million_examples_are_planned_by_seed_and_step_without_reading_them(toy_task):
    store, config = Huge(128_000_000), TrainingConfig(steps=400_003, batch_size=256)
    measure_truncation(toy_task(), store, config)
    whole = list(training_batches(toy_task(), store, config, 400_000))
    assert len(store.asked) == 10_000 // RUN * RUN + 3 * 256
    np.testing.assert_equal(list(training_batches(toy_task(), store, config, 400_002)), whole[2:])
    for indices, batch in whole:
        assert batch["source"][:, 0].tolist() == indices.tolist()
        assert len(set(indices // 12_800_000)) == 10  # Every tenth of the corpus has a share.
    plan = WindowPlan(store, config.phases()[0], config)
    assert len(set(np.array(order(plan[step] for step in range(256))) // RUN)) == 512
    other = WindowPlan(store, config.phases()[0], TrainingConfig(batch_size=256, seed=1))
    assert order([plan[0]]) != order([other[0]])


@pytest.mark.parametrize(
    ("schedule", "phases"),
    [
        ("", [(0, 200, 400, 100)]),
        ("100/50:30% + 200/80:40", [(0, 60, 100, 50), (60, 100, 200, 80), (100, 200, 400, 100)]),
        ("900/20:10", [(0, 10, 400, 20), (10, 200, 400, 100)]),
        ("100/50:0", [(0, 200, 400, 100)]),
    ],
)
def test_phases_cover_the_steps_within_the_full_limits(schedule, phases):
    assert list(TrainingConfig(steps=200, schedule=schedule).phases()) == phases


@pytest.mark.parametrize("schedule", ["100:5", "0/5:5", "9/9:-1", "9/9:100%", "9/9:150+9/9:50"])
def test_a_malformed_or_overlong_schedule_is_refused(schedule):
    with pytest.raises(InputError, match="schedule must"):
        TrainingConfig(steps=200, schedule=schedule)
