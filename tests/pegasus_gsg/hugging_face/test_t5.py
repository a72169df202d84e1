"""What T5's checkpoints have and the others lack: a prefix, sentinels and an output of its own."""

import json

import numpy as np
import pytest

import sumlab
from sumlab.base.config import override
from sumlab.base.example import Example
from sumlab.systems.models import open_model
from tests.pegasus_gsg.hugging_face.conftest import Copy
from tests.pegasus_gsg.hugging_face.ours import CHECKPOINTS

SENTENCES = ["The river rose.", "Crews came to the river.", "It fell."]
EXAMPLE = Example(id="0", documents=(" ".join(SENTENCES),), references=("It rose.\nIt fell.",))


@pytest.fixture
def t5(tmp_path):
    return Copy("t5", tmp_path / "t5")


def task_of(family, settings):
    stored = open_model(CHECKPOINTS / family)
    tokenizer, _ = stored.read()
    return override(stored.system(), settings).task(tokenizer), tokenizer


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_the_prefix_starts_sources_and_not_targets(family):
    task, tokenizer = task_of(family, {"model.source_prefix": "the news:"})
    features = task.featurize(EXAMPLE)
    for name, text in (("source", f"the news: {EXAMPLE.text}"), ("target", EXAMPLE.reference)):
        assert features[name] == [*tokenizer.prefix_ids, *tokenizer.encode(text), tokenizer.end_id]
    assert task.featurize(Example(id="0", documents=(" ",), references=("It rose.",))) is None
    plain, _ = task_of(family, {"model.source_prefix": ""})
    assert task.feature_settings() != plain.feature_settings() == {}


def test_a_line_break_is_a_space():
    _, tokenizer = task_of("t5", {})
    assert tokenizer.decode(tokenizer.encode("the river.\nthe end.")) == "the river. the end."


def test_gap_sentences_follow_the_prefix_and_leave_a_sentinel():
    task, tokenizer = task_of("t5", {"gaps": True, "gaps.strategy": "lead"})
    features = task.draw(task.featurize(EXAMPLE), seed=0, epoch=0)
    prefix, rest = tokenizer.encode("the news:"), tokenizer.encode(" ".join(SENTENCES[1:]))
    assert list(features["source"]) == [*prefix, 153, *rest, 1]
    assert list(features["target"]) == [*tokenizer.encode(SENTENCES[0]), 1]


def test_masked_words_spare_the_prefix():
    task, tokenizer = task_of("t5", {"gaps": True, "gaps.preset": "mlm", "gaps.mlm_ratio": 0.9})
    stored, prefix = task.featurize(EXAMPLE), tokenizer.encode("the news:")
    for epoch in range(5):
        features = task.draw(stored, seed=0, epoch=epoch)
        assert list(features["source"][: len(prefix)]) == prefix
        assert features["masked_position"].min() >= len(prefix)
        assert [len(features["source"])] == stored["source_length"]


@pytest.mark.parametrize("limit", ["training.source_length", "search.source_length"])
def test_a_limit_that_the_prefix_fills_is_refused(limit):
    with pytest.raises(sumlab.InputError, match=f"no room for a document.*{limit}"):
        task_of("t5", {limit: 3})


def test_the_settings_for_summaries_win_over_the_general_ones(t5):
    t5.update("generation_config.json", num_beams=9, forced_eos_token_id=1)
    search = open_model(t5.folder).system().search
    assert (search.beam_size, search.max_length, search.force_end) == (3, 11, True)


def test_a_checkpoint_with_no_limits_gets_room_for_a_summary(t5, bart):
    t5.update("config.json", task_specific_params=None)
    t5.update("tokenizer_config.json", model_max_length=1e30)
    system = open_model(t5.folder).system()
    assert (system.training.source_length, system.search.max_length) == (512, 128)
    assert system.model.source_prefix == ""
    bart.update("generation_config.json", max_length=None)
    assert open_model(bart.folder).system().search.max_length == 39  # It has 40 positions.


@pytest.mark.parametrize(
    ("config", "tied"),
    [
        ({}, True),
        ({"tie_word_embeddings": False}, False),
        ({"tie_word_embeddings": True, "scale_decoder_outputs": False}, False),
    ],
)
def test_only_the_first_t5_ties_and_scales_its_output(t5, config, tied):
    (t5.folder / "config.json").write_text(json.dumps({"model_type": "t5", **config}))
    model = open_model(t5.folder).system().model
    assert (model.tied_output, model.scale_output) == (tied, tied)


def test_an_output_that_is_not_stored_starts_as_the_embedding(t5):
    t5.update("config.json", scale_decoder_outputs=False)
    unread = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
    t5.put_tensors(t5.take_tensors() | {unread: np.ones((8, 2))})
    _, weights = open_model(t5.folder).read()
    np.testing.assert_equal(weights["output_embedding"], weights["embedding.embedding"])


def test_unknown_stands_in_where_there_are_no_sentinels(t5):
    t5.update("tokenizer_config.json", extra_ids=0)
    tokenizer, _ = open_model(t5.folder).read()
    assert tokenizer.sentence_mask_id == tokenizer.word_mask_id == tokenizer.unknown_id


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"feed_forward_proj": "gated-mish"}, "feed_forward_proj is 'mish'"),
        ("config.json", {"feed_forward_proj": "gated-gelu"}, "wi.weight has no place"),
        ("config.json", {"d_kv": None}, "d_kv must be"),
        ("config.json", {"task_specific_params": ["summarization"]}, "must be an object"),
        ("config.json", {"task_specific_params": {"summarization": {"prefix": 1}}}, "a string"),
        ("tokenizer_config.json", {"tokenizer_class": "ByT5Tokenizer"}, "a ByT5Tokenizer"),
    ],
)
def test_what_cannot_be_imported_is_named(t5, file, change, message):
    t5.update(file, **change)
    with pytest.raises(sumlab.InputError, match=message) as caught:
        sumlab.load(t5)
    assert str(t5.folder) in str(caught.value)
