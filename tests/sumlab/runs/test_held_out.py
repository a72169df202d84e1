"""Which data a study's stages read, once its scored rows are held out. Nothing here trains."""

import shutil

import pytest

from experiments.recipes import pegasus
from sumlab.base.errors import InputError
from sumlab.data.options import ReadOptions
from sumlab.runs.held_out import hold_out
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import lineage
from sumlab.runs.study import Cell, evaluate
from sumlab.runs.workspace import Workspace
from sumlab_zoo.baselines import Lead


@pytest.fixture(autouse=True)
def files(news, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(news, "news")
    shutil.copytree(news, "two", ignore=shutil.ignore_patterns("validation*"))
    for name in ("mine.jsonl", "copy.jsonl"):
        shutil.copy(news / "train.jsonl", name)
    shutil.copy(news / "test.jsonl", "other.jsonl")


def specs(tmp_path, data, corpus, split="test", options=None):
    """What the lead baseline reads, then vocab, pretrain, finetune, predict and score."""
    models = [Lead(), pegasus.finetune("test", data, pegasus.pretrain("test", corpus))]
    cells = [Cell(system="", result=evaluate(m, data, PredictConfig(split=split))) for m in models]
    lead, tuned = hold_out(cells, Workspace(tmp_path / "runs", options=options))
    assert not (tmp_path / "runs").exists()
    return [lead.result.data, *(stage.data for stage in lineage(tuned.result))]


@pytest.mark.parametrize(
    ("data", "corpus", "split"),
    [
        ("mine.jsonl", "mine.jsonl", "test"),
        ("mine.jsonl", "./mine.jsonl", "validation"),
        ("mine.jsonl", "copy.jsonl", "test"),
        ("split:mine.jsonl", "mine.jsonl", "test"),
        ("mine.jsonl", "split:copy.jsonl", "test"),
        ("news/train.jsonl", "news", "test"),
        ("two", "two", "validation"),
        ("two", "two/train.jsonl", "validation"),
    ],
)
def test_every_stage_reads_the_split_however_the_corpus_is_named(tmp_path, data, corpus, split):
    assert specs(tmp_path, data, corpus, split) == [f"split:{data.removeprefix('split:')}"] * 6


@pytest.mark.parametrize("corpus", ["./mine.jsonl", "copy.jsonl"])
def test_a_flag_for_the_data_does_not_hide_that_it_is_the_corpus(tmp_path, corpus):
    options = {"mine.jsonl": ReadOptions(summary_column="summary")}
    assert specs(tmp_path, "mine.jsonl", corpus, options=options) == ["split:mine.jsonl"] * 6


def test_another_corpus_is_read_whole(tmp_path):
    found = specs(tmp_path, "mine.jsonl", "other.jsonl")
    assert found == ["split:mine.jsonl", "other.jsonl", "other.jsonl", *["split:mine.jsonl"] * 3]


@pytest.mark.parametrize(
    ("data", "corpus", "split"),
    [
        ("news", "news", "test"),
        ("news", "news/train.jsonl", "test"),
        ("two", "two", "test"),
        ("mine.jsonl", "mine.jsonl", "train"),
    ],
)
def test_data_that_has_the_split_stays_as_it_is(tmp_path, data, corpus, split):
    assert specs(tmp_path, data, corpus, split) == [data, corpus, corpus, data, data, data]


def test_data_that_nothing_trains_on_is_scored_whole(tmp_path):
    model = pegasus.finetune("test", "other.jsonl")
    cells = [Cell(system="", result=evaluate(model, "mine.jsonl", PredictConfig()))]
    [cell] = hold_out(cells, Workspace(tmp_path))
    assert [stage.data for stage in lineage(cell.result)] == ["other.jsonl"] * 3 + [
        "mine.jsonl"
    ] * 2


@pytest.mark.parametrize(
    ("corpus", "cause"),
    [("news/test.jsonl", "no train split, only test"), ("other.jsonl", "nothing to train on")],
)
def test_a_corpus_of_nothing_but_the_scored_rows_is_refused(tmp_path, corpus, cause):
    with pytest.raises(InputError, match=cause):
        specs(tmp_path, "news", corpus)
