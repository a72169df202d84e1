"""Chinese, Japanese and URLs, from a vocabulary to a summary that holds its phrases."""

import functools
import json
from pathlib import Path

import pytest

from pegasus_gsg.hugging_face.vocabulary import own_spec
from pgen_jax.config import PointerGeneratorSystem
from sumlab import load
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer, Found, Requester
from sumlab.decoding.config import SearchConfig
from sumlab.text.detokenize import detokenize
from sumlab.text.keywords import holds, keywords
from sumlab.text.ported import PortedTokenizer, Roles
from sumlab.text.subwords import SubwordTokenizer
from sumlab.text.vocab import RECORD, load_tokenizer, save_tokenizer
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import tokenize
from sumlab_zoo.baselines import Lead

DOCUMENT = (
    "南河市政府宣布，新车站已经建成。工程历时7年，居民们很高兴！市长说：明天（周一）举行仪式……"
)
SUMMARY = "南河新车站建成，历时7年。\n市长很高兴！"
STORED = Path(__file__).parents[2] / "stored" / "v1" / "pointer_coverage"


@functools.cache
def subwords(algorithm="bpe"):
    texts = [DOCUMENT, SUMMARY, "新车站", "A b c"] * 5
    return SubwordTokenizer.train(texts, 90, algorithm=algorithm, lowercase=True, flexible=True)


def example(text=DOCUMENT, *phrases):
    return Example(id="0", documents=(text,), include=phrases)


@pytest.mark.parametrize(
    ("summary", "source"),
    [
        (SUMMARY, DOCUMENT),
        ("市长说：“app涨了3.5%。”\n大家——都笑了……", DOCUMENT),
        ("市長は「式典を開く」と述べた。\n気温は３６．５度。", "市長は今日、式典を開く。"),
        ("https://a.org/X?q=1 is down.", "We saw that https://a.org/X?q=1, our site, is down."),
        ("www.a.org is down.", "It is down."),
    ],
)
def test_words_are_joined_again_as_they_were_written(summary, source):
    assert detokenize(tokenize(summary), source) == summary


def test_the_pointer_learns_characters_and_ends_a_line_in_their_manner():
    tokenizer = WordTokenizer.train([DOCUMENT], 100)
    task = PointerGeneratorSystem().task(tokenizer)
    features = task.featurize(
        Example(id="0", documents=("车站",), references=("建成\n高兴！\n7年",))
    )
    assert [tokenizer.words[id_] for id_ in features["target"][:-1]] == [*"建成。高兴！7年"]


def test_a_stored_vocabulary_keeps_its_tokens_even_when_it_is_saved_again(tmp_path):
    text = "新车站，http://a.org"
    old = ["新车站", "，", "http", ":", "/", "/", "a.org"]
    save_tokenizer(load_tokenizer(STORED), tmp_path)
    assert load_tokenizer(STORED).split(text) == load_tokenizer(tmp_path).split(text) == old
    task = PointerGeneratorSystem().task(load_tokenizer(STORED))
    features = task.featurize(Example(id="0", documents=(text,), references=(text,)))
    assert len(features["source"]) == len(features["target"]) - 1 == len(old)
    assert detokenize(old, text, 1) == text

    save_tokenizer(WordTokenizer.train([text], 20), tmp_path)
    assert load_tokenizer(tmp_path).split(text) == [*"新车站，", "http://a.org"]
    record = json.loads((tmp_path / RECORD).read_text(encoding="utf-8"))
    (tmp_path / RECORD).write_text(json.dumps(record | {"tokenization": 99}), encoding="utf-8")
    with pytest.raises(InputError, match="upgrade"):
        load_tokenizer(tmp_path)


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_subwords_keep_the_punctuation_of_their_training_text(algorithm):
    tokenizer = subwords(algorithm)
    for text in (DOCUMENT, SUMMARY):
        assert tokenizer.decode(tokenizer.encode(text)) == text
    assert tokenizer.decode(tokenizer.encode("Ａ  B\u00a0c")) == "a b c"
    exported = PortedTokenizer(
        own_spec(tokenizer.to_bytes()), Roles(tokenizer.size, 0, 0, 1, 105, 2, 3, ())
    )
    assert exported.encode(DOCUMENT) == tokenizer.encode(DOCUMENT)


@pytest.mark.parametrize(
    ("text", "phrase", "held"),
    [
        ("新车站已经建成。", "车站", True),
        ("该app已经上线。", "app", True),
        ("新车站已经建成。", "站车", False),
        ("市長は式典を開く。", "市長", True),
        ("시장은 행사를 연다.", "시장", True),
        ("임시장소", "시장", False),
        ("도시 장관", "시장", False),
        ("किताब", "कि", False),
    ],
)
def test_which_phrases_a_text_holds(text, phrase, held):
    assert holds(text, phrase) == held
    [summary] = load("lead3").predict([example(text, phrase)])
    assert bool(summary.unmet) != held


def test_keywords_and_word_limits_need_no_spaces():
    assert keywords("车站，新车站开，旧车站关。")[0] == "车站"
    assert keywords("このホテルは市長のものだ。") == ["ホテル", "市長"]
    [summary] = Lead(max_words=4).predict([example()])
    assert summary.text == "南河市政"


def test_a_phrase_of_subwords_needs_no_space_before_it_or_after():
    tokenizer = subwords()
    requester = Requester(tokenizer, SearchConfig(), 9, lambda _: [4], None)
    ids = requester(example(DOCUMENT, "车站")).forced["车站"]
    assert tokenizer.decode([*tokenizer.encode("新"), *ids]) == "新车站"
    assert not requester.continues_V[ids].any()


@pytest.mark.parametrize(("plain", "expected"), [("新车站建成", "新车站建成"), ("建成", None)])
def test_a_search_does_not_append_a_phrase_that_is_inside_a_longer_piece(plain, expected):
    tokenizer = subwords()

    class Scripted(BeamSummarizer):
        def _search(self, requests, rows):
            [request] = requests
            tokens = tokenizer.encode("新车站建成" if request.forced else plain)
            return [Found([*tokens, *request.forced.get("车站", ())], True, {}, False)]

    summarizer = Scripted(
        None,
        tokenizer,
        SearchConfig(),
        trained_source_length=9,
        encode=lambda row: tokenizer.encode(row.text),
        render=lambda _, ids: tokenizer.decode(ids),
    )
    [summary] = summarizer.predict([example(DOCUMENT, "车站")])
    # If the plain search loses the phrase, the forced text stands.
    assert (summary.text, summary.unmet) == (expected or "新车站建成车站", ())
