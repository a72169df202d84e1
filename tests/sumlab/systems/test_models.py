import json
import shutil

import numpy as np
import pytest

import sumlab
from sumlab.base.formats import FORMAT_VERSION
from sumlab.systems import models
from sumlab.text.vocab import load_tokenizer

TEXTS = ["A flood hit Zorvath on Monday. Crews cleared the roads.", " \n", "Prices rose.", "Hail."]


@pytest.fixture
def copy(pointer_model, tmp_path):
    return shutil.copytree(pointer_model, tmp_path / "elsewhere")


def edit_json(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def test_a_model_loads_alone_after_being_moved(pointer_model, copy):
    summaries = sumlab.load(copy).summarize(TEXTS)
    assert summaries == sumlab.load(str(pointer_model)).summarize(TEXTS)
    assert [bool(summary) for summary in summaries] == [True, False, True, True]


def test_saving_keeps_config_tokenizer_and_weights(pointer_model, tmp_path):
    system, weights = models.read_system(pointer_model), models.read_weights(pointer_model)
    models.save_model(tmp_path, system, load_tokenizer(pointer_model), weights)
    assert models.read_system(tmp_path) == system
    np.testing.assert_equal(models.read_weights(tmp_path), weights)
    assert models.fingerprint_model(tmp_path) == models.fingerprint_model(pointer_model)


def test_search_settings_can_change_and_others_cannot(pointer_model):
    short = sumlab.load(pointer_model, {"search.min_length": 0, "search.max_length": 1})
    assert all(len(summary.split()) <= 1 for summary in short.summarize(TEXTS))
    with pytest.raises(sumlab.InputError, match=r"model\.hidden_dim is fixed by training"):
        sumlab.load(pointer_model, {"model.hidden_dim": 4})


@pytest.mark.parametrize("name", ["model.json", "vocab_info.json"])
def test_a_newer_format_is_refused(copy, name):
    edit_json(copy / name, lambda record: record.update(format_version=FORMAT_VERSION + 1))
    with pytest.raises(sumlab.InputError, match=f"{name} has format version.*Upgrade"):
        sumlab.load(copy)


@pytest.mark.parametrize(
    "name", ["model.json", "vocab_info.json", "words.txt", "weights.safetensors"]
)
@pytest.mark.parametrize("fault", ["missing", "cut short"])
def test_a_damaged_file_is_named(copy, name, fault):
    if fault == "missing":
        (copy / name).unlink()
    else:
        (copy / name).write_bytes((copy / name).read_bytes()[:20])
    with pytest.raises(sumlab.InputError, match=name):
        sumlab.load(copy)


def test_weights_that_do_not_fit_the_config_are_refused(copy):
    edit_json(copy / "model.json", lambda record: record["config"]["model"].update(coverage={}))
    with pytest.raises(sumlab.InputError, match=r"attention\.coverage is missing"):
        sumlab.load(copy)


@pytest.mark.parametrize(
    ("name", "message"), [("pegasus", "needs training"), ("nowhere", "no such folder")]
)
def test_a_name_that_is_no_model(name, message):
    with pytest.raises(sumlab.InputError, match=message):
        sumlab.load(name)


@pytest.mark.parametrize(("texts", "message"), [("One.", "list of texts"), ([None], "Text 0")])
def test_summarize_takes_a_list_of_strings(texts, message):
    with pytest.raises(sumlab.InputError, match=message):
        sumlab.load("lead3").summarize(texts)


def test_a_system_never_sees_references():
    class Cheat(sumlab.Summarizer):
        def generate(self, examples):
            return (sumlab.Summary(id=e.id, text="".join(e.references)) for e in examples)

    example = sumlab.Example(id="a", documents=("Text.",), references=("Answer.",))
    assert list(Cheat().predict([example])) == [sumlab.Summary(id="a", text="")]
