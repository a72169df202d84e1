"""The encoder against values stored from `transformers`. parity/encoders.py made them."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from sumlab.base.errors import InputError
from sumlab.runs.workspace import Workspace
from sumlab_zoo.encoder import encoder as encoder_module
from sumlab_zoo.encoder.config import EncoderConfig
from sumlab_zoo.encoder.stage import Checkpoint, EncoderStage
from tests.sumlab_zoo.encoder.stored import CHECKPOINTS, imported, largest_difference


def stored(family):
    return json.loads((CHECKPOINTS / f"{family}.json").read_text())


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return imported(CHECKPOINTS / "bert", tmp_path_factory.mktemp("bert"))


@pytest.fixture
def changed(tmp_path):
    """A copy of the tiny BERT, with other settings or with its tensors edited."""

    def change(edit=dict, **settings):
        folder = shutil.copytree(CHECKPOINTS / "bert", tmp_path / "changed")
        config, weights = folder / "config.json", folder / "model.safetensors"
        config.write_text(json.dumps(json.loads(config.read_text()) | settings))
        safetensors.numpy.save_file(edit(safetensors.numpy.load_file(weights)), weights)
        return str(folder)

    return change


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_ids_and_last_layer_are_those_of_transformers(tmp_path, family):
    texts, values = stored(family)["texts"], stored(family)["values"]
    assert largest_difference(CHECKPOINTS / family, tmp_path, texts, values, 16) < 1e-4


def test_a_sentence_vector_is_the_mean_of_their_tokens_at_unit_length(bert):
    values = stored("bert")["values"]
    means = np.array([np.mean(theirs["plain"], axis=0) for theirs in values])
    ours = bert.sentence_vectors([theirs["ids"][1:-1] for theirs in values])
    np.testing.assert_allclose(ours, means / np.linalg.norm(means, axis=1)[:, None], atol=1e-5)


def test_only_the_latest_sentences_are_remembered(bert, monkeypatch):
    read, seen = bert._read, []
    monkeypatch.setattr(bert, "_read", lambda sequences: seen.extend(sequences) or read(sequences))
    monkeypatch.setattr(encoder_module, "_REMEMBERED_BYTES", 2 * (4 * bert.dim + 300))
    first = bert.sentence_vectors([[7], [8], [7], [9]])
    again = bert.sentence_vectors([[9], [8], [7]])
    assert seen == [[7], [8], [9], [8]]
    np.testing.assert_allclose(again, first[[3, 1, 0]], atol=1e-6)


def test_a_long_text_is_read_in_windows(bert):
    ids = list(range(10, 45))
    whole, empty = bert.token_vectors([ids, []])
    windows = bert.token_vectors([ids[:16], ids[16:32], ids[32:]])
    np.testing.assert_allclose(whole, np.concatenate(windows), atol=1e-6)
    assert empty.shape == (0, bert.dim)


def test_treebank_escapes_and_special_tokens_are_read_as_text(bert):
    assert bert.encode("`` a -LRB- b -rrb- '' \ud800") == bert.encode('"a (b)"')
    assert bert.tokenizer.end_id not in bert.encode("a [SEP] b")
    assert bert.encode_words(["a", " "])[1] == [bert.tokenizer.unknown_id]


def test_old_tensor_names_and_fewer_layers_give_the_same_weights(changed):
    def older(tensors):
        return {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
            for name, value in tensors.items()
        }

    _, _, whole = Checkpoint(str(CHECKPOINTS / "bert")).read()
    shape, _, first = Checkpoint(changed(older)).read(layers=1)
    assert shape.layers == 1
    np.testing.assert_equal(first, {k: v for k, v in whole.items() if "layers.1" not in k})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "gpt2"}, "Give a bert or roberta"),
        ({"num_hidden_layers": 1}, "layer.1.* has no place"),
        ({"num_hidden_layers": 3}, "lacks encoder.layer.2"),
        ({"intermediate_size": 13}, "has shape"),
        ({"position_embedding_type": "relative_key"}, "only absolute"),
        ({"hidden_act": "mish"}, "mish"),
        ({"vocab_size": 20}, "only 20 ids"),
        ({"num_hidden_layers": None}, "Cannot import"),
    ],
)
def test_a_checkpoint_that_would_compute_something_else_is_refused(changed, settings, message):
    with pytest.raises(InputError, match=message):
        Checkpoint(changed(**settings)).read()


def test_a_mistyped_folder_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(InputError, match="neither a folder"):
        Checkpoint("models/typo")


def test_a_named_encoders_stage_depends_on_its_files_and_not_on_the_data(tmp_path, changed):
    def stage(data, **settings):
        return EncoderStage(config=EncoderConfig(name=name, layers=1, **settings), data=data)

    name, workspace = changed(), Workspace(tmp_path)
    folder = workspace.complete(stage("synthetic"))
    assert encoder_module.Encoder(folder).shape.layers == 1
    assert workspace.folder(stage("absent", dim=8)) == folder
    (tmp_path / "changed/config.json").write_text('{"model_type": "bert"}')
    assert workspace.folder(stage("synthetic")) != folder
