"""What changes a stage's key, and what does not. Nothing here trains."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from experiments.recipes import pegasus
from experiments.recipes.pointer_generator import pointer
from pegasus_gsg.system import PegasusSystem
from pgen_jax.config import PointerGeneratorSystem
from sumlab.base.config import from_dict, override
from sumlab.base.errors import InputError
from sumlab.base.formats import write_record
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import configure, lineage
from sumlab.runs.study import evaluate
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.systems import models
from sumlab.text.vocab import VocabConfig, load_tokenizer
from sumlab_zoo.baselines import Lead

STAGES = ["vocab", "pretrain", "finetune", "predict", "score"]
# Folders and their stage.json, as the first release wrote them for the stages of `training`.
RELEASED = json.loads((Path(__file__).parents[2] / "stored/v1/stages.json").read_bytes())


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
        ("training.precision", "float32", "pretrain"),  # Only what is left open is not keyed.
        ("training.memory_gb", 1, None),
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


@pytest.fixture
def training(tmp_path):
    """Makes a Train stage. The first release's stages are in `tmp_path`."""
    data = tmp_path / "train.jsonl"
    data.write_text(json.dumps({"document": "Cats sleep.", "summary": "Cats."}))
    for folder, record in RELEASED.items():
        write_record(tmp_path / "stages" / folder / "stage.json", record)

    def make(system, settings, size=9):
        vocab = Vocab(config=VocabConfig(size=size), data=str(data))
        return Train(config=override(system, settings), data=str(data), vocab=vocab)

    return make


@pytest.mark.parametrize(
    ("system", "settings", "position"),
    [
        (PointerGeneratorSystem(), {"training.steps": 7}, 1),
        (PointerGeneratorSystem(), {"training.steps": 7, "training.log_every": 1}, 1),
        (PegasusSystem(), {"training.steps": 7}, 2),
        (PegasusSystem(), {"training.steps": 7, "training.precision": "float32"}, 2),
        (PegasusSystem(), {"training.steps": 7, "training.microbatches": 1}, 2),
        (
            PointerGeneratorSystem(),
            {"training.max_examples": 5, "training.random_examples": False},
            3,
        ),
    ],
)
def test_a_released_stage_is_found_in_its_own_folder(
    training, tmp_path, system, settings, position
):
    assert Workspace(tmp_path).folder(training(system, settings)).name == list(RELEASED)[position]


@pytest.mark.parametrize(
    ("system", "settings", "size"),
    [
        (PointerGeneratorSystem(), {}, 9),
        (PointerGeneratorSystem(), {"training.steps": 7}, 10),
        (PointerGeneratorSystem(), {"training.steps": 7, "training.seed": 1}, 9),
        (PointerGeneratorSystem(), {"training.steps": 7, "model.coverage": True}, 9),
        (PointerGeneratorSystem(), {"training.max_examples": 5}, 9),  # It took the first rows.
        (PegasusSystem(), {"training.steps": 7, "model.rotary": True}, 9),  # A newer field.
        (PegasusSystem(), {"training.steps": 7, "gaps": True}, 9),
        (PegasusSystem(), {"training.steps": 7, "training.precision": "bfloat16"}, 9),
        (PegasusSystem(), {"training.steps": 7, "training.microbatches": 2}, 9),
    ],
)
def test_no_other_stage_is_taken_for_a_released_one(training, tmp_path, system, settings, size):
    assert Workspace(tmp_path).folder(training(system, settings, size)).name not in RELEASED


def test_a_changed_default_gets_no_stale_stage(training, tmp_path, monkeypatch):
    stage = training(PointerGeneratorSystem(), {"training.steps": 7, "model.hidden_dim": 64})
    key = Workspace(tmp_path).key(stage)
    monkeypatch.setattr(stage.config.model.__dataclass_fields__["hidden_dim"], "default", 64)
    assert Workspace(tmp_path).key(stage) == key
    assert Workspace(tmp_path).folder(stage).name not in RELEASED


def test_a_newer_fields_former_default_is_what_stored_records_had(training, tmp_path, monkeypatch):
    model = PegasusSystem().model
    field = model.__dataclass_fields__["rotary"]
    monkeypatch.setattr(field, "default", True)
    monkeypatch.setattr(field, "metadata", {"formerly": False})
    stages = [
        training(PegasusSystem(), {"training.steps": 7, "model.rotary": on}) for on in (False, True)
    ]
    assert [Workspace(tmp_path).folder(stage).name in RELEASED for stage in stages] == [True, False]
    assert from_dict(type(model), {}).rotary is False


def test_a_damaged_record_hides_no_other(training, tmp_path):
    (tmp_path / "stages" / list(RELEASED)[2] / "stage.json").write_text("{")
    stage = training(PointerGeneratorSystem(), {"training.steps": 7})
    assert Workspace(tmp_path).folder(stage).name == list(RELEASED)[1]


def test_a_vocabulary_that_took_clauses_for_words_is_not_reused(tmp_path):
    path = tmp_path / "train.jsonl"
    path.write_text(json.dumps({"document": "猫在睡觉，狗在叫。", "summary": "猫。"}))
    vocab = Vocab(config=VocabConfig(), data=str(path))
    assert vocab.fingerprints(Workspace(tmp_path)).keys() == {"train", "tokens"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limited(Lead):
    limit: int = 3
    system: str = "a"


@pytest.mark.parametrize("field", [{"limit": 30}, {"system": "b"}])
def test_a_baselines_field_is_keyed_though_the_stage_has_one_of_its_name(news, tmp_path, field):
    one, other = (evaluate(Limited(**own), str(news)).predictions for own in ({}, field))
    assert Workspace(tmp_path).complete(one) != Workspace(tmp_path).folder(other)


def test_a_stage_is_found_after_one_of_its_fields_has_left_the_key(training, tmp_path, monkeypatch):
    stage = training(PointerGeneratorSystem(), {"training.steps": 8})
    field = stage.config.training.__dataclass_fields__["steps"]
    monkeypatch.setattr(field, "metadata", {"keyed": False})
    assert Workspace(tmp_path).folder(stage).name == list(RELEASED)[1]
