import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from sumlab.errors import InputError
from sumlab.metrics.rouge import METRICS, score

WORDS = ["the", "Skies", "sky", "dying", "die", "runs", "running", "U.S.", "3.5", "café", "İz"]
TEXTS = st.lists(st.sampled_from([*WORDS, "\n", "\r\n", "-"]), max_size=14).map(" ".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(TEXTS, st.lists(TEXTS, min_size=1, max_size=3)), min_size=1, max_size=3))
def test_parity_with_rouge_score(pairs):
    scorer = RougeScorer(METRICS, use_stemmer=True)
    expected = [scorer.score_multi(references, summary) for summary, references in pairs]
    result = score(*zip(*pairs, strict=True))
    for name in METRICS:
        mean = sum(scores[name].fmeasure for scores in expected) / len(pairs)
        assert result[name] == pytest.approx(100 * mean, abs=1e-9)


def test_only_lsum_forgives_sentence_order_and_it_needs_the_breaks():
    lines = score(["Owls hunt.\nMice hide."], ["Mice hide.\nOwls hunt."])
    assert (lines["rougeL"], lines["rougeLsum"]) == (50, 100)
    flat = (["Owls hunt. Mice hide."], ["Mice hide. Owls hunt."])
    assert score(*flat)["rougeLsum"] == 50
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
        (["Owls hunt.<n>Mice hide."], "hold <n>"),
    ],
)
def test_misleading_text_is_flagged_on_either_side(caplog, texts, warning):
    plain = ["7"] * len(texts)
    for side, arguments in {"predictions": (texts, plain), "references": (plain, texts)}.items():
        caplog.clear()
        score(*arguments)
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
