"""Against what `transformers` computed. `make parity` runs the comparison live."""

import copy
import functools
import json

import numpy as np
import pytest
import safetensors.numpy

from pegasus_gsg.hugging_face.generation import import_search
from sumlab.decoding.config import SearchConfig
from sumlab.text.ported import PortedTokenizer
from sumlab.text.tokenizer import Subwords
from tests.pegasus_gsg.hugging_face.ours import CHECKPOINTS, FAMILIES, T5_FAMILIES, Ours

EACH = pytest.mark.parametrize("family", FAMILIES)


@functools.cache
def stored(family):
    return Ours(CHECKPOINTS / family), json.loads((CHECKPOINTS / f"{family}.json").read_text())


@EACH
def test_ids(family):
    ours, theirs = stored(family)
    assert {text: ours.ids(text) for text in theirs["ids"]} == theirs["ids"]


@EACH
@pytest.mark.slow
def test_logits_and_gradients(family):
    ours, theirs = stored(family)
    logits, gradients = ours.logits_and_gradients(theirs["sources"], theirs["targets"])
    expected = safetensors.numpy.load_file(CHECKPOINTS / f"{family}.safetensors")
    if family not in T5_FAMILIES:
        expected["final_logits_bias"] = np.zeros((1, ours.tokenizer.size))  # It is never trained.
    assert expected.keys() == {"logits", *gradients}
    for name, value in (gradients | {"logits": logits}).items():
        np.testing.assert_allclose(value, expected[name], atol=1e-4, rtol=0, err_msg=name)


@pytest.mark.parametrize(
    ("family", "index"), [("pegasus", 0), ("pegasus", 2), ("bart", 0), ("bart", 1), ("bart", 3)]
)
def test_beam_output(family, index):
    ours, theirs = stored(family)
    settings = json.loads((CHECKPOINTS / family / "generation_config.json").read_text())
    settings |= theirs["searches"][index]["settings"]
    given = {key: value for key, value in settings.items() if value is not None}
    search, unfollowed = import_search(
        given, end_id=ours.tokenizer.end_id, unknown_id=None, positions=40
    )
    assert not unfollowed
    tokens, endings = ours.generate(theirs["texts"], **vars(search))
    assert tokens == theirs["searches"][index]["tokens"]
    longest = search.max_length - search.force_end
    assert endings == ["length_limit" if len(row) == longest else "stop" for row in tokens]


@pytest.mark.parametrize("family", T5_FAMILIES)
def test_beam_output_of_t5_with_its_own_settings_and_prefix(family):
    ours, theirs = stored(family)
    assert ours.generate(theirs["texts"])[0] == theirs["searches"][0]["tokens"]


def test_lengths_leave_out_the_start_token():
    assert stored("bart")[0].system.search == SearchConfig(
        beam_size=3,
        min_length=3,
        max_length=11,
        alpha=2,
        stopping="hugging_face_early",
        no_repeat_ngram=2,
        first_token=0,
        force_end=True,
        keep_source_end=True,
        batch_size=4,
    )


@EACH
def test_text_that_spells_a_special_token_stays_text(family):
    tokenizer = stored(family)[0].tokenizer
    ids = tokenizer.encode("a </s> <s><pad> <mask> <mask_1> <unk_2> <extra_id_0> 1 2")
    assert set(ids) - set(tokenizer.ordinary_ids.tolist()) <= {tokenizer.unknown_id}
    assert tokenizer.encode(" \n") == []


def test_byte_level_text_comes_back_whole():
    tokenizer, text = stored("bart")[0].tokenizer, "Café </s> <unk> 東京\u00ad\u00a0🙂\tso.\nNext."
    ids = tokenizer.encode(text)
    assert tokenizer.decode([0, *ids, 2, 1]) == text
    assert tokenizer.byte_lengths[[0, *ids, 2]].sum() == len(text.encode())


def test_pegasus_spells_its_line_break_and_its_unknown():
    tokenizer = stored("pegasus")[0].tokenizer
    assert tokenizer.decode(tokenizer.encode("the end<n>the 東 end")) == "the end\nthe [UNK] end"


@pytest.mark.parametrize(
    ("family", "masks"),
    [("pegasus", (2, 3)), ("bart", (340, 340)), ("t5", (153, 152)), ("mt5", (6, 5))],
)
def test_what_pretraining_needs(family, masks):
    tokenizer, sentences = stored(family)[0].tokenizer, ["The river rose.", "Crews came."]
    assert isinstance(tokenizer, Subwords)
    assert (tokenizer.sentence_mask_id, tokenizer.word_mask_id) == masks
    first, second = tokenizer.encode_sentences(sentences)
    assert first + second == tokenizer.encode(" ".join(sentences))
    assert tokenizer.starts_word[second].sum() == 2
    for twin in (PortedTokenizer.from_bytes(tokenizer.to_bytes()), copy.deepcopy(tokenizer)):
        assert twin.encode_sentences(sentences) == [first, second]
