import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.training.config import TrainingConfig
from sumlab.training.pipeline import BatchPlan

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
