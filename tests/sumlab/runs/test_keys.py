"""What changes a stage's key, and what does not. Nothing here trains."""

import dataclasses
import shutil

import pytest

from experiments.recipes import pegasus
from experiments.recipes.pointer_generator import pointer
from sumlab.base.errors import InputError
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import configure, lineage
from sumlab.runs.study import evaluate
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.systems import models
from sumlab.text.vocab import VocabConfig, load_tokenizer
from sumlab_zoo.baselines import Lead

STAGES = ["vocab", "pretrain", "finetune", "predict", "score"]


@pytest.fixture
def keys(tmp_path):
    return lambda stage: {s.name: Workspace(tmp_path).key(s) for s in lineage(stage)}


def scored(data):
    return evaluate(pegasus.finetune("test", str(data)), str(data), PredictConfig())


def changed(before, after):
    return [name for name in before if before[name] != after[name]]


def from_stage(first):
    return STAGES[STAGES.index(first) :] if first else []


@pytest.mark.parametrize(
    ("path", "value", "first"),
    [
        ("vocab.size", 160, "vocab"),
        ("gaps.ratio", 0.5, "pretrain"),
        ("training.seed", 1, "pretrain"),
        ("training.validate_every", 2, "pretrain"),
        ("finetune.training.steps", 9, "finetune"),
        ("search.beam_size", 3, "predict"),
        ("predict.limit", 2, "predict"),
        ("training.seed", 0, None),
        ("training.log_every", 1, None),
        ("search.batch_size", 1, None),
    ],
)
def test_a_setting_changes_the_keys_from_its_stage_on(keys, news, path, value, first):
    result = scored(news)
    assert changed(keys(result), keys(configure(result, {path: value}))) == from_stage(first)


def test_moved_data_keeps_every_key(keys, news, tmp_path):
    moved = shutil.copytree(news, tmp_path / "moved", copy_function=shutil.copy)
    assert keys(scored(moved)) == keys(scored(news))


@pytest.mark.parametrize(
    ("split", "first"), [("train", "vocab"), ("validation", "pretrain"), ("test", "predict")]
)
def test_an_edited_split_changes_the_keys_from_its_reader_on(keys, news, tmp_path, split, first):
    path = shutil.copytree(news, tmp_path / "news") / f"{split}.jsonl"
    path.write_text(path.read_text().replace("e ", "a ", 1))
    assert changed(keys(scored(news)), keys(scored(path.parent))) == from_stage(first)


def test_a_stages_version_is_keyed_and_its_name_is_not(keys, news, monkeypatch):
    vocab = pegasus.vocab("test", str(news))
    before = keys(vocab)["vocab"]
    assert keys(dataclasses.replace(vocab, name="other"))["other"] == before
    monkeypatch.setattr(Vocab, "version", Vocab.version + 1)
    assert keys(vocab)["vocab"] != before


def test_a_baselines_settings_are_keyed(keys, news):
    one, three = (evaluate(Lead(sentences=n), str(news), PredictConfig()) for n in (1, 3))
    assert changed(keys(one), keys(three)) == ["predict", "score"]


def test_fine_tunes_share_a_pretraining(keys, news):
    pretrained = pegasus.pretrain("test", str(news))
    one, other = (
        pegasus.finetune("test", str(data), pretrained) for data in (news, news / "train.jsonl")
    )
    assert changed(keys(one), keys(other)) == ["finetune"]


def test_a_starting_model_is_keyed_by_content(keys, news, pointer_model, tmp_path):
    copy = shutil.copytree(pointer_model, tmp_path / "copy")
    before = keys(pointer("test", str(news), pointer_model))
    assert keys(pointer("test", str(news), copy)) == before
    weights = {name: value + 1 for name, value in models.read_weights(copy).items()}
    models.save_model(copy, models.read_system(copy), load_tokenizer(copy), weights)
    assert keys(pointer("test", str(news), copy)) != before


@pytest.mark.parametrize("name", ["articles.jsonl", "test.jsonl"])
def test_a_model_is_not_scored_on_the_one_file_that_it_trains_on(keys, news, tmp_path, name):
    data = shutil.copy(news / "train.jsonl", tmp_path / name)
    cause = "only test" if name == "test.jsonl" else "scored on its training data"
    with pytest.raises(InputError, match=cause):
        keys(scored(data))
    assert list(keys(evaluate(Lead(), str(data), PredictConfig()))) == ["predict", "score"]


def test_a_vocabulary_from_a_file_has_its_words_and_is_keyed_by_its_content(tmp_path):
    def stage(name, text):
        (tmp_path / name).write_text(text)
        return Vocab(config=VocabConfig(size=6, file=str(tmp_path / name)), data="synthetic")

    workspace = Workspace(tmp_path / "runs")
    first = stage("vocab", "yak 9\nowl 5\nemu 1\n")
    assert load_tokenizer(workspace.complete(first)).words[4:] == ("yak", "owl")
    assert workspace.key(stage("moved", "yak 9\nowl 5\nemu 1\n")) == workspace.key(first)
    assert workspace.key(stage("other", "yak 9\n")) != workspace.key(first)
