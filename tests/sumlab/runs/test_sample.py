"""A seeded sample of a split."""

import pytest

from sumlab.base.formats import read_record
from sumlab.data.jsonl import read_rows
from sumlab.data.sources import open_dataset
from sumlab.runs.predict import PREDICTIONS, PredictConfig
from sumlab.runs.score import SCORES
from sumlab.runs.study import Cell, Setup, evaluate, plan
from sumlab.runs.workspace import Workspace


def sorted_rows():
    """Generated rows, which a sample must not take to be in a random order already."""
    dataset = open_dataset("synthetic")
    dataset.synthetic = False
    return dataset


def ids(**settings):
    return [example.id for example in PredictConfig(**settings).examples(sorted_rows())]


def test_a_sample_keeps_the_order_and_lies_within_a_larger_one():
    whole, large, small = ids(), ids(sample=50), ids(sample=5)
    assert [name for name in whole if name in large] == large != whole[:50]
    assert len(large) == 50
    assert set(small) < set(large)
    assert small != ids(sample=5, sample_seed=1)
    assert ids(sample=10_000) == whole
    assert small == ids(limit=5) == ids(sample=5, limit=9) == ids(sample=9, limit=5)
    assert small == [example.id for example in sorted_rows().sample("test", 5)]


def test_stored_results_can_rely_on_the_draw():
    assert ids(sample=3) == ["test-00181", "test-00185", "test-00223"]


@pytest.mark.parametrize("path", ["predict.sample", "predict.limit"])
def test_a_sample_is_what_is_summarized_scored_and_stated(tmp_path, news, path):
    def study(setup):
        yield Cell(system="lead", result=evaluate("lead3", str(news)))

    (cell,) = plan(study, Setup(scale="test", settings={path: "5"}))
    workspace = Workspace(tmp_path)
    assert read_record(workspace.complete(cell.result) / SCORES)["scores"]["count"] == 5
    rows = read_rows(workspace.folder(cell.result.predictions) / PREDICTIONS)
    assert [row["id"] for _, row in rows] == [
        e.id for e in open_dataset(str(news)).sample("test", 5)
    ]
    (note,) = cell.notes
    assert "at most 5 examples" in note
    assert "predict.sample_seed=0" in note
