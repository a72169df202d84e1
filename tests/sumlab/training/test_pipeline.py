import numpy as np
import pytest

from sumlab.nn.batch import Shape
from sumlab.training.config import TrainingConfig
from sumlab.training.pipeline import training_batches, validation_batches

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
