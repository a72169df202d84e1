import dataclasses
import sys

import ml_dtypes
import numpy as np
import pytest

import sumlab
from pegasus_gsg.positions import sinusoids
from sumlab.systems.models import open_model

SHARED = "model.shared.weight"
POSITIONS = "model.encoder.embed_positions.weight"


def weights(checkpoint):
    return open_model(checkpoint.folder).read()[1]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_shards_of_half_precision(bart, dtype):
    expected = {name: np.float32(x.astype(dtype)) for name, x in weights(bart).items()}
    tensors = bart.take_tensors()
    shards = {key: f"model-{n % 2}.safetensors" for n, key in enumerate(tensors)}
    for shard in set(shards.values()):
        bart.put_tensors(
            {k: x.astype(dtype) for k, x in tensors.items() if shards[k] == shard}, shard
        )
    bart.update("model.safetensors.index.json", weight_map=shards)
    found = weights(bart)
    np.testing.assert_equal(found, expected)
    assert {value.dtype for value in found.values()} == {np.dtype(np.float32)}


def test_redundant_tensors_change_nothing(pegasus):
    expected, tensors = weights(pegasus), pegasus.take_tensors()
    table = tensors.pop(SHARED)
    copies = {"lm_head.weight": table, "model.decoder.embed_tokens.weight": table.copy()}
    rounded = np.float16(tensors[POSITIONS])
    pegasus.put_tensors(
        tensors | copies | {POSITIONS: rounded, "model.encoder.version": np.ones(1)}
    )
    np.testing.assert_equal(weights(pegasus), expected)


def test_a_bare_model_has_no_prefix_and_no_bias(bart):
    expected, tensors = weights(bart), bart.take_tensors()
    del tensors["final_logits_bias"]
    bart.put_tensors({key.removeprefix("model."): value for key, value in tensors.items()})
    np.testing.assert_equal(weights(bart), expected | {"logits_bias": np.zeros(341)})


def test_a_tensor_that_does_not_fit_is_named(pegasus):
    original = dataclasses.replace(open_model(pegasus.folder).system().model, sinusoids="original")
    tensors = pegasus.take_tensors()
    faults = {
        "head.bias has no place": {"head.bias": np.ones(2)},
        f"{SHARED} differs|lm_head.weight differs": {"lm_head.weight": tensors[SHARED] + 1},
        f"{SHARED} has shape": {SHARED: tensors[SHARED][1:]},
        f"{SHARED} holds int8": {SHARED: np.int8(tensors[SHARED])},
        f"{POSITIONS} is not the table": {POSITIONS: sinusoids(40, original)},
        "lacks decoder.layers.0.fc2.bias": {"model.decoder.layers.0.fc2.bias": None},
    }
    for message, change in faults.items():
        pegasus.put_tensors({k: x for k, x in (tensors | change).items() if x is not None})
        with pytest.raises(sumlab.InputError, match=message):
            sumlab.load(pegasus)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "led"}, "'led', and sumlab imports only pegasus, bart, t5"),
        ("config.json", {"decoder_attention_heads": 4}, "decoder_attention_heads is 4"),
        ("config.json", {"decoder_ffn_dim": 4}, "decoder_ffn_dim is 4"),
        ("config.json", {"activation_function": "mish"}, "activation_function is 'mish'"),
        ("config.json", {"vocab_size": 300}, "the model has only 300 ids"),
        ("config.json", {"vocab_size": None}, "vocab_size=None"),
        ("generation_config.json", {"early_stopping": "soon"}, "early_stopping must be"),
        ("generation_config.json", {"max_length": "long"}, "max_length must be"),
        ("generation_config.json", {"eos_token_id": 7}, "eos_token_id=7"),
        ("tokenizer_config.json", {"tokenizer_class": "BertTokenizer"}, "a BertTokenizer"),
        ("tokenizer.json", {"model": {}}, "tokenizer's files are not as expected"),
    ],
)
def test_what_cannot_be_imported_is_named(bart, file, change, message):
    bart.update(file, **change)
    with pytest.raises(sumlab.InputError, match=message) as caught:
        sumlab.load(bart)
    assert str(bart.folder) in str(caught.value)


@pytest.mark.parametrize("name", ["config.json", "spiece.model", "model.safetensors"])
def test_a_damaged_file_is_named(pegasus, name):
    path = pegasus.folder / name
    path.write_bytes(path.read_bytes()[:21])
    with pytest.raises(sumlab.InputError, match=name):
        sumlab.load(pegasus)


@pytest.mark.parametrize("name", ["vocab.json", "merges.txt", "model.safetensors"])
def test_a_missing_file_is_named(bart, name):
    (bart.folder / name).unlink()
    with pytest.raises(sumlab.InputError, match=f"has no {name}"):
        sumlab.load(bart)


def test_a_pickle_asks_for_the_extra(bart, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (bart.folder / "model.safetensors").rename(bart.folder / "pytorch_model.bin")
    with pytest.raises(sumlab.InputError, match=r"pytorch_model\.bin.*pip install '\.\[torch\]'"):
        sumlab.load(bart)


def test_settings_that_we_lack_are_reported_and_idle_ones_are_not(bart, caplog):
    idle = {"top_k": 50, "do_sample": False, "bad_words_ids": None, "suppress_tokens": [3]}
    bart.update("generation_config.json", **idle)
    weights(bart)
    assert open_model(bart.folder).system().search.ban_unknown
    assert not caplog.messages

    lacking = {"guidance_scale": 1.2, "suppress_tokens": [9], "eos_token_id": [2, 5], "new": 1}
    bart.update("generation_config.json", **lacking)
    bart.update("config.json", encoder_layerdrop=0.1)
    sumlab.load(bart)
    (message,) = caplog.messages
    for key, value in (lacking | {"encoder_layerdrop": 0.1}).items():
        assert f"{key}={value}" in message


def test_older_checkpoints_keep_their_generation_settings_in_config_json(bart, caplog):
    bart.update("config.json", num_beams=7, max_length=30, do_sample=True, top_p=0.9)
    assert open_model(bart.folder).system().search.beam_size == 3
    (bart.folder / "generation_config.json").unlink()
    search = open_model(bart.folder).system().search
    assert (search.beam_size, search.max_length, search.force_end) == (7, 29, True)
    assert (search.sampling, search.top_p) == (True, 0.9)
    weights(bart)
    assert "num_beams=7" in caplog.text


def test_unknown_stands_in_for_a_mask_that_has_no_row(bart):
    tensors = bart.take_tensors()
    bias = tensors["final_logits_bias"][:, :340]
    bart.put_tensors(tensors | {SHARED: tensors[SHARED][:340], "final_logits_bias": bias})
    bart.update("config.json", vocab_size=340)
    tokenizer, _ = open_model(bart.folder).read()
    assert (tokenizer.size, tokenizer.sentence_mask_id, tokenizer.word_mask_id) == (340, 3, 3)


def test_the_fingerprint_follows_content_and_not_place(bart, tmp_path):
    before = open_model(bart.folder).fingerprint()
    bart.folder = bart.folder.rename(tmp_path / "moved")
    assert open_model(bart.folder).fingerprint() == before
    tensors = bart.take_tensors()
    bart.put_tensors(tensors | {SHARED: -tensors[SHARED]})
    assert open_model(bart.folder).fingerprint() != before


def test_a_position_table_that_has_passed_through_float16_is_taken(pegasus):
    expected, tensors = weights(pegasus), pegasus.take_tensors()
    table = sinusoids(40, open_model(pegasus.folder).system().model)
    rounded = np.float32(np.float16(table))
    assert abs(rounded - table).max() > 2e-4
    pegasus.put_tensors(tensors | {POSITIONS: rounded})
    np.testing.assert_equal(weights(pegasus), expected)


def test_an_older_configs_way_to_force_the_first_token_is_followed(bart):
    (bart.folder / "generation_config.json").unlink()
    bart.update("config.json", forced_bos_token_id=None, bos_token_id=0)
    assert open_model(bart.folder).system().search.first_token is None
    bart.update("config.json", force_bos_token_to_be_generated=True)
    assert open_model(bart.folder).system().search.first_token == 0
