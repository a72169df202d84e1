"""What a Train stage does around the trainer."""

import json
import logging
import shutil

import numpy as np
import pytest

from experiments.recipes.pegasus import pretrain
from experiments.recipes.pointer_generator import pointer, pointer_coverage, seq2seq
from pgen_jax.task import PointerGeneratorTask
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.runs import fit
from sumlab.runs.stage import configure
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import read_weights
from sumlab.training.trainer import Trainer


@pytest.fixture
def complete(tmp_path, caplog):
    caplog.set_level(logging.INFO, "sumlab")
    return lambda stage, settings=(): Workspace(tmp_path).complete(configure(stage, dict(settings)))


def test_a_finished_stage_has_its_facts_and_no_checkpoints(pointer_model):
    facts = read_record(pointer_model / "training.json")
    assert facts["parameters"] == sum(x.size for x in read_weights(pointer_model).values())
    assert (facts["examples"], facts["dropped"], facts["source_truncated"]) == (32, 0, 100)
    assert not (pointer_model / "checkpoints").exists()


def test_a_stage_that_died_after_training_trains_no_more(
    complete, news, pointer_model, tmp_path, caplog, monkeypatch
):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fit, "save_model", die)
        with pytest.raises(KeyboardInterrupt):
            complete(pointer("test", str(news)))
    folder = complete(pointer("test", str(news)))
    assert "resuming from step 4" in caplog.text
    assert folder == tmp_path / "stages" / pointer_model.name
    np.testing.assert_equal(read_weights(folder), read_weights(pointer_model))


def test_a_warm_start_keeps_the_weights_and_lists_the_new(complete, news, pointer_model, caplog):
    stage = pointer_coverage("test", str(news), pointer_model)
    weights = read_weights(complete(stage, {"training.optimizer.learning_rate": 1e-12}))
    assert "New parameters: attention.coverage" in caplog.messages
    np.testing.assert_allclose(weights.pop("attention.coverage"), 0, atol=1e-9)
    for name, value in read_weights(pointer_model).items():
        np.testing.assert_allclose(weights[name], value, atol=1e-9)


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [(seq2seq, {}, "has no place"), (pointer, {"model.hidden_dim": 4}, "has shape")],
)
def test_any_other_mismatch_is_refused(complete, news, pointer_model, recipe, settings, message):
    with pytest.raises(InputError, match=f"do not fit this model: .*{message}"):
        complete(recipe("test", str(news), pointer_model), settings)


def test_one_file_trains_with_a_part_held_out_and_empty_rows_dropped(
    complete, news, tmp_path, monkeypatch, caplog
):
    rows = [row for _, row in read_rows(news / "train.jsonl")]
    rows[3]["document"], rows[4]["summary"] = " \n", ""
    write_rows(tmp_path / "articles.jsonl", rows)
    ids = []

    def spy(task, config, train, validation, *others):
        ids.extend({store.id(n) for n in range(len(store))} for store in (train, validation))
        return Trainer(task, config, train, validation, *others)

    monkeypatch.setattr(fit, "Trainer", spy)
    facts = read_record(complete(pointer("test", str(tmp_path / "articles.jsonl"))) / fit.RESULT)
    assert (facts["examples"], facts["dropped"]) == (29, 2)
    assert "holding out 1 of 30" in caplog.text
    assert ids[0].isdisjoint(ids[1])
    assert ids[0] | ids[1] == {row["id"] for row in rows[:3] + rows[5:]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"document": "A b."}] * 2, "None of the 2 rows .* needs a document and a summary"),
        ([{"document": "A b.", "summary": "A."}], "one usable example"),
    ],
)
def test_too_little_usable_data_is_refused(complete, tmp_path, rows, message):
    write_rows(tmp_path / "articles.jsonl", rows)
    with pytest.raises(InputError, match=message):
        complete(pointer("test", str(tmp_path / "articles.jsonl")))


def test_a_corpus_of_nearly_only_single_sentences_is_refused(complete, tmp_path):
    texts = [f"Storm {n} shut the port." + " Rain fell." * (n < 2) for n in range(50)]
    write_rows(tmp_path / "articles.jsonl", [{"document": text} for text in texts])
    stage = pretrain("test", str(tmp_path / "articles.jsonl"))
    with pytest.raises(InputError, match=r"Only 2 of 50 rows .* two or more sentences"):
        complete(configure(stage, {"training.max_examples": "none"}))


def test_data_with_no_train_split_is_refused(complete, news, tmp_path):
    folder = shutil.copytree(news, tmp_path / "news", ignore=shutil.ignore_patterns("train*"))
    with pytest.raises(InputError, match="no train split"):
        complete(pointer("test", str(folder)))


@pytest.mark.parametrize(
    ("text", "collapsed", "trigrams"), [("the " * 12, True, 90), ("the cat saw the dog", False, 0)]
)
def test_repetition_is_logged_and_a_collapse_warned_of(
    complete, news, monkeypatch, caplog, text, collapsed, trigrams
):
    class Fixed(Summarizer):
        def generate(self, examples):
            return (Summary(id=example.id, text=text) for example in examples)

    monkeypatch.setattr(PointerGeneratorTask, "summarizer", lambda *_: Fixed())
    folder = complete(pointer("test", str(news)), {"training.sample_examples": 2})
    assert ("may have collapsed" in caplog.text) == collapsed
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["duplicate_trigrams"] == trigrams
