import re

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import synthetic
from sumlab.text.vocab import VocabConfig, build_tokenizer, load_tokenizer, save_tokenizer
from sumlab.text.word_vocab import WordTokenizer

EXAMPLES = [synthetic.generate("train", index) for index in range(24)]
KINDS = ["word", "unigram", "bpe"]


def build(kind, examples=EXAMPLES, size=200, **settings):
    return build_tokenizer(VocabConfig(kind=kind, size=size, **settings), examples)


@pytest.fixture(scope="module", params=["unigram", "bpe"])
def subwords(request):
    return build(request.param, lowercase=False)


def test_words_follow_sees_four_ids_by_frequency_and_then_spelling():
    example = Example(id="0", documents=("Pear fig pear plum",), references=("plum apple pear",))
    words = build("word", [example], size=7)
    assert words.words == ("[UNK]", "[PAD]", "[START]", "[STOP]", "pear", "plum", "apple")
    assert (words.unknown_id, words.pad_id, words.start_id, words.end_id) == (0, 1, 2, 3)


def test_a_word_vocabulary_shrinks_to_its_corpus():
    assert build("word", [Example(id="0", documents=("a b a",))], size=1000).size == 6


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text())
def test_any_words_keep_their_ids_when_stored(text):
    words = WordTokenizer.train([text, "[UNK] [STOP] a\u00a0b c\x1fd"], 100)
    assert WordTokenizer.from_bytes(words.to_bytes()).words == words.words
    assert len(words.ids) == words.size


def test_subwords_have_the_ids_of_pegasus(subwords):
    assert (subwords.pad_id, subwords.end_id, subwords.sentence_mask_id) == (0, 1, 2)
    assert subwords.size == 200 + 103
    pieces = sentencepiece.SentencePieceProcessor(model_proto=subwords.to_bytes())
    text = "The crews worked."
    assert subwords.encode(text) == [piece + 103 for piece in pieces.encode(text)]


def test_newlines_survive_and_blank_lines_do_not(subwords):
    for example in EXAMPLES:
        assert subwords.decode(subwords.encode(example.references[0])) == example.references[0]
    assert subwords.decode(subwords.encode(" The end. \r\n\n It is.\n")) == "The end.\nIt is."
    assert subwords.encode(" \n") == []


def test_reserved_ids_are_not_spelled_and_unknown_ones_are(subwords):
    assert subwords.decode([0, 2, 104, *subwords.encode("The end"), 1]) == "The end"
    assert subwords.encode("The Ж")[-1] == subwords.unknown_id == 105
    assert subwords.decode(subwords.encode("The Ж")) == "The [UNK]"


def test_lowercasing_is_part_of_the_tokenizer():
    tokenizer = build("unigram", lowercase=True)
    assert tokenizer.decode(tokenizer.encode("The END.\nIt is.")) == "the end.\nit is."


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_a_size_too_large_gets_the_largest_that_works(kind):
    with pytest.raises(InputError, match=r"at most \d+. Lower vocab\.size") as caught:
        build(kind, size=50_000)
    most = int(re.search(r"at most (\d+)", str(caught.value))[1])
    assert build(kind, size=most).size == most + 103


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_a_size_too_small_gets_the_smallest_that_works(kind):
    with pytest.raises(InputError, match=r"need \d+. Raise vocab\.size") as caught:
        build(kind, size=10)
    least = int(re.search(r"need (\d+)", str(caught.value))[1])
    assert build(kind, size=least).size == least + 103


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_sample_gives_the_same_bytes_in_any_order(kind):
    sampled = build(kind, max_examples=16).to_bytes()
    assert build(kind, EXAMPLES[::-1], max_examples=16).to_bytes() == sampled
    assert build(kind).to_bytes() != sampled


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_tokenizer_loads_until_its_file_changes(kind, tmp_path):
    tokenizer = build(kind)
    save_tokenizer(tokenizer, tmp_path)
    assert load_tokenizer(tmp_path).to_bytes() == tokenizer.to_bytes()
    (tmp_path / tokenizer.filename).write_bytes(build(kind, size=150).to_bytes())
    with pytest.raises(InputError, match="has changed since it was saved"):
        load_tokenizer(tmp_path)
