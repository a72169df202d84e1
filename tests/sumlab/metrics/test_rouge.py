import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from sumlab.base.errors import InputError
from sumlab.metrics.rouge import METRICS, RougeConfig, per_example, score

WORDS = ["the", "Skies", "sky", "dying", "die", "runs", "running", "U.S.", "3.5", "café", "İz"]
WORDS += ["\u212aelvins", "sky\u00a0runs", "the\u2028die", "re-runs"]
TEXTS = st.lists(st.sampled_from([*WORDS, "\n", "\r\n", "-"]), max_size=14).map(" ".join)
AS_GIVEN = {"tokenizer": "ascii", "split_sentences": False}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(TEXTS, st.lists(TEXTS, min_size=1, max_size=3)), min_size=1, max_size=3))
def test_parity_with_rouge_score(pairs):
    scorer = RougeScorer(METRICS, use_stemmer=True)
    expected = [scorer.score_multi(references, summary) for summary, references in pairs]
    result = score(*zip(*pairs, strict=True), **AS_GIVEN)
    each = per_example(*zip(*pairs, strict=True), RougeConfig(**AS_GIVEN), details=True)
    for name in METRICS:
        for suffix, field in {
            "": "fmeasure",
            "_recall": "recall",
            "_precision": "precision",
        }.items():
            assert list(each[name + suffix]) == [100 * getattr(s[name], field) for s in expected]
        mean = sum(scores[name].fmeasure for scores in expected) / len(pairs)
        assert result[name] == pytest.approx(100 * mean, abs=1e-9)


def test_only_lsum_forgives_sentence_order():
    lines = score(["Owls hunt.\nMice hide."], ["Mice hide.\nOwls hunt."])
    assert (lines["rougeL"], lines["rougeLsum"]) == (50, 100)
    flat = (["Owls hunt. Mice hide."], ["Mice hide. Owls hunt."])
    assert score(*flat) == lines
    assert score(*flat, split_sentences=False)["rougeLsum"] == 50
    resplit = score(*flat, split_sentences=True)
    assert resplit["rougeLsum"] == 100
    assert resplit["signature"] != lines["signature"]


def test_each_metric_takes_its_own_best_reference():
    result = score(["a b c d"], [["d c b a", "a b x y"]])
    assert (result["rouge1"], result["rouge2"]) == (100, pytest.approx(100 / 3))


def test_empty_texts_stay_in_the_denominator(caplog):
    result = score(["a b", "", "a", "a b"], ["a b", "a", "", "a b"])
    assert (result["rouge1"], result["count"]) == (50, 4)
    assert "1 of 4 examples have an empty reference" in caplog.text


@pytest.mark.parametrize(
    ("texts", "warning"),
    [
        (["Поезд 7 ушёл"], "discards 100.0%"),
        (["Die Brücke über den Fluss"], "discards 9.5%"),
        (["The ferry left on time."] * 50 + ["渡轮"], "in 1 of 51 texts"),
        (["٣٤ ٥"], "--tokenizer=unicode"),
        (["🙂 !"], "hold no letter or digit"),
    ],
)
def test_misleading_text_is_flagged_on_either_side(caplog, texts, warning):
    plain = ["7"] * len(texts)
    for side, arguments in {"predictions": (texts, plain), "references": (plain, texts)}.items():
        caplog.clear()
        assert warning in score(*arguments, tokenizer="ascii")["warnings"][0]
        assert warning in caplog.text
        assert side in caplog.text


def test_english_with_an_odd_accent_is_not_flagged(caplog):
    texts = ["The ferry left on time."] * 9 + ["The café’s owner paid £5 — twice."]
    score(texts, texts)
    assert not caplog.records


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ("ab", ["a", "b"], "predictions is one string"),
        (["a", "b"], "ab", "references is one string"),
        ({"id": "a"}, ["a"], "not dict"),
        (["a"], ["a", "b"], "1 predictions and 2 references"),
        ([], [], "nothing to score"),
        ([None], ["a"], r"predictions\[0\]"),
        (["a"], [None], r"references\[0\]"),
        (["a"], [[]], r"references\[0\]"),
    ],
)
def test_mistaken_arguments(predictions, references, message):
    with pytest.raises(InputError, match=message):
        score(predictions, references)


def test_signatures():
    plain = "rouge:python|stem:porter|tok:ascii|sent:auto|refs:best|agg:mean-f1"
    assert score(["a"], ["b"])["signature"] == score(["a"], ["b"], su4=True)["signature"] == plain
    settings = {"rouge": "perl", "tokenizer": "unicode", "split_sentences": True, "max_words": 100}
    assert score(["a"], ["b"], **settings)["signature"] == (
        "rouge:perl|stem:wordnet+porter|tok:unicode|sent:resplit|refs:pooled|agg:mean-f1|words:100"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rouge": "java"}, "Choose from: perl, python"),
        ({"tokenizer": "utf8"}, "Choose from: ascii, auto, unicode"),
        ({"max_words": 0}, "at least 1"),
    ],
)
def test_mistaken_settings(settings, message):
    with pytest.raises(InputError, match=message):
        score(["a"], ["a"], **settings)


def test_su4_and_word_limits_take_the_best_reference_too():
    # "a b c" has a, b, ab, ac and bc. "a c b" shares a, ab and ac.
    result = score(["a b c d"], [["x y z a", "a c b d"]], su4=True, max_words=3)
    assert (result["rouge1"], result["rougeSU4"]) == (100, pytest.approx(60))
    assert list(score(["a"], ["a"])) == [*METRICS, "count", "signature"]


@pytest.mark.parametrize("rouge", ["python", "perl"])
@settings(derandomize=True, deadline=None, max_examples=40)
@given(texts=st.lists(st.text(st.characters(max_codepoint=127)) | TEXTS.filter(str.isascii)))
def test_the_tokenizers_agree_on_ascii(rouge, texts):
    texts = ["The geese were running.", *texts]
    references = [f"{text} A goose runs." for text in texts]
    scores = [
        per_example(texts, references, RougeConfig(rouge=rouge, tokenizer=tokenizer, su4=True))
        for tokenizer in ("ascii", "unicode")
    ]
    for name, values in scores[0].items():
        assert list(values) == list(scores[1][name])


@pytest.mark.parametrize("rouge", ["python", "perl"])
@pytest.mark.parametrize(
    ("summary", "reference", "rouge1"),
    [
        ("Поезд 7 ушёл", "ПОЕЗД 7 УШЁЛ", 100),
        ("Поезд 7 ушёл утром", "Паром 7 пришёл вечером", 25),
        ("渡轮出发", "火车出发", 50),
        ("दिन भर", "दान भर", 50),
        ("Zoë runs cafés", "Zoe\u0308 running cafés", 100),
    ],
)
def test_any_script_is_scored(caplog, rouge, summary, reference, rouge1):
    assert score([summary], [reference], rouge=rouge)["rouge1"] == rouge1
    assert not caplog.records


def test_long_texts_are_scored_or_refused_at_once():
    book = "the mill stands by the river\n" * 20_000
    assert score([book], ["The mill."], rouge="perl")["rougeLsum"] == pytest.approx(0.004)
    assert score(["y" * 200_000 + "ed"], ["y" * 200_000], rouge="perl")["rouge1"] == 100
    with pytest.raises(InputError, match=r"number 2 has 120,000 tokens(.|\n)*--max_words"):
        score(["a", book], ["a", book])
    assert score([book], [book], max_words=100)["rougeLsum"] == 100
