import dataclasses
import itertools
import json
import shutil

import numpy as np
import pytest
import torch
from transformers.models.t5.modeling_t5 import T5Attention

from parity.theirs import AWKWARD, CORPUS, SEARCHES, TEXTS, Theirs, make_checkpoint
from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.hugging_face.export import export
from pegasus_gsg.positions import buckets
from pegasus_gsg.system import PegasusSystem
from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.systems.models import save_model
from sumlab.text.subwords import SubwordTokenizer
from tests.pegasus_gsg.hugging_face.ours import FAMILIES, Ours
from tests.sumlab.nn.random_weights import random_model


@pytest.fixture(scope="module", params=FAMILIES)
def checkpoint(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param) / "model"
    return make_checkpoint(request.param, folder, seed=1, d_model=16)


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


# The search is the same for every model, and the stored values try it on each T5.
SOME = pytest.mark.parametrize("checkpoint", ["pegasus", "bart"], indirect=True)


def assert_same(ours, theirs):
    for text in (*TEXTS, *AWKWARD):
        assert ours.ids(text) == theirs.ids(text), text
    logits, gradients = ours.logits_and_gradients(*theirs.pairs())
    their_logits, their_gradients = theirs.logits_and_gradients(*theirs.pairs())
    np.testing.assert_allclose(logits, their_logits, atol=1e-4, rtol=0)
    worst = 0
    for name, expected in their_gradients.items():
        if ours.system.model.attention_bias or not name.endswith("proj.bias"):
            np.testing.assert_allclose(gradients[name], expected, atol=1e-4, rtol=0, err_msg=name)
            worst = max(worst, abs(gradients[name] - expected).max())
    print(f"Logits differ by {abs(logits - their_logits).max():.1e}, gradients by {worst:.1e}.")
    assert ours.generate(TEXTS)[0] == theirs.generate(TEXTS)


def test_import(checkpoint):
    assert_same(Ours(checkpoint), Theirs(checkpoint))


def test_import_then_export(checkpoint, tmp_path):
    export(checkpoint, tmp_path / "out")
    assert_same(Ours(checkpoint), Theirs(tmp_path / "out"))


@pytest.mark.parametrize("activation", ["gelu_new", "silu"])
def test_other_activations(tmp_path, activation):
    folder = make_checkpoint("bart", tmp_path / "model", activation_function=activation)
    assert_same(Ours(folder), Theirs(folder))


@pytest.mark.parametrize("activation", ["gelu", "gated-silu"])
def test_other_activations_of_t5(tmp_path, activation):
    folder = make_checkpoint("t5", tmp_path / "model", feed_forward_proj=activation)
    export(folder, tmp_path / "out")
    assert_same(Ours(folder), Theirs(tmp_path / "out"))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("count", "max_distance"), [(32, 128), (32, 256), (64, 512), (8, 12)])
def test_relative_buckets(count, max_distance, causal):
    offsets = np.arange(-600, 600)
    bucket = T5Attention._relative_position_bucket
    expected = bucket(torch.tensor(offsets), not causal, count, max_distance)
    np.testing.assert_array_equal(buckets(offsets, count, max_distance, causal=causal), expected)


_STOPPING = itertools.product([True, False, "never"], [-1.0, 0.6])


@pytest.mark.parametrize(
    "settings",
    [
        *SEARCHES[1:],
        *({"early_stopping": early, "length_penalty": alpha} for early, alpha in _STOPPING),
        {"no_repeat_ngram_size": 1, "num_beams": 5},
        {"min_length": 12},
        {"repetition_penalty": 1.7},
        {"repetition_penalty": 1.7, "num_beams": 1},
        {"min_length": None, "max_length": None},
        {"min_new_tokens": 6, "max_new_tokens": 9},
    ],
    ids=str,
)
@SOME
def test_generation_settings(copy, settings):
    path = copy / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    assert Ours(copy).generate(TEXTS)[0] == Theirs(copy).generate(TEXTS)


@SOME
def test_generation_settings_in_config_json(copy):
    config, generation = copy / "config.json", copy / "generation_config.json"
    settings = json.loads(generation.read_text())
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    generation.unlink()
    assert Ours(copy).generate(TEXTS)[0] == Theirs(copy).generate(TEXTS)


def test_a_tokenizer_as_transformers_saves_it_with_added_tokens(copy):
    theirs = Theirs(copy)
    theirs.tokenizer.add_tokens(["<speaker>"], special_tokens=True)
    theirs.tokenizer.add_tokens(["MiXeD"])
    tied = theirs.model.lm_head.weight is theirs.model.get_input_embeddings().weight
    theirs.model.resize_token_embeddings(len(theirs.tokenizer) + 3, mean_resizing=False)
    if not tied:  # Resizing has tied them.
        assert theirs.model.lm_head.weight is theirs.model.shared.weight
        theirs.model.lm_head.weight = torch.nn.Parameter(theirs.model.shared.weight.detach() / 2)
    theirs.tokenizer.save_pretrained(copy)
    theirs.model.save_pretrained(copy)
    assert_same(Ours(copy), Theirs(copy))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("form", ["pickle", "shards"])
@pytest.mark.parametrize("checkpoint", ["pegasus", "bart", "t5_v1_1"], indirect=True)
def test_other_files_of_weights(copy, dtype, form):
    model = Theirs(copy).model.to(dtype)
    (copy / "model.safetensors").unlink()
    if form == "pickle":  # With every tied copy.
        torch.save(model.state_dict(), copy / "pytorch_model.bin")
    else:
        model.save_pretrained(copy, max_shard_size="10KB")
        assert (copy / "model.safetensors.index.json").exists()
    theirs = Theirs(copy)
    for table in theirs.sinusoids:  # Ours are not rounded.
        table.weight.data = table.create_weight()
    assert_same(Ours(copy), theirs)


@SOME
def test_a_pickle_of_more_than_tensors_is_refused(copy):
    (copy / "model.safetensors").unlink()
    torch.save({"config": TransformerConfig()}, copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="more than tensors"):
        Ours(copy)


def own_model(folder, algorithm, lowercase, **model):
    tokenizer = SubwordTokenizer.train(CORPUS, 200, algorithm=algorithm, lowercase=lowercase)
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "dim": 16, "feedforward_dim": 12, "heads": 2}
    search = {"max_length": 10, "min_length": 2, "no_repeat_ngram": 2, "ban_unknown": True}
    search |= {"stopping": "hugging_face", "keep_source_end": True, "source_length": 24}
    system = PegasusSystem(model=TransformerConfig(**sizes, **model))
    system = override(system, {f"search.{name}": value for name, value in search.items()})
    _, weights = random_model(system.task(tokenizer).init, scale=0.4)
    save_model(folder, system, tokenizer, {name: np.float32(x) for name, x in weights.items()})
    return folder


@pytest.mark.parametrize(("algorithm", "lowercase"), [("unigram", True), ("bpe", False)])
def test_export_of_our_own_model(tmp_path, algorithm, lowercase):
    model = own_model(tmp_path / "model", algorithm, lowercase)
    export(model, tmp_path / "out")
    ours, theirs = Ours(model), Theirs(tmp_path / "out")
    assert_same(ours, theirs)
    ids = ours.ids("Two lines.\nThe second one.")
    assert theirs.tokenizer.decode(ids, skip_special_tokens=True) == ours.tokenizer.decode(ids)


_BART = {"norm": "post", "embedding_norm": True, "learned_positions": 24, "position_offset": 2}


@pytest.mark.parametrize("form", [{"sinusoids": "original"}, _BART], ids=["pegasus", "bart"])
def test_export_of_what_only_position_tables_can_hold(tmp_path, form):
    model = own_model(tmp_path / "model", "unigram", False, start_vector="zero", **form)
    export(model, tmp_path / "out")
    ours, theirs = Ours(model), Theirs(tmp_path / "out")
    logits, expected = (side.logits_and_gradients(*theirs.pairs())[0] for side in (ours, theirs))
    np.testing.assert_allclose(logits, expected, atol=1e-4, rtol=0)
    assert ours.generate(TEXTS)[0] == theirs.generate(TEXTS)

    theirs.model.save_pretrained(tmp_path / "out")  # And back again, as transformers writes it.
    again = Ours(tmp_path / "out")
    assert dataclasses.replace(again.system.search, batch_size=16, source_length=24) == (
        ours.system.search
    )
    np.testing.assert_allclose(again.logits_and_gradients(*theirs.pairs())[0], logits, atol=1e-4)
