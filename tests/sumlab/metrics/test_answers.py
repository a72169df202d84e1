import json

import pytest

from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.metrics.answers import METRICS, match_answer, match_support


@pytest.mark.parametrize(
    ("predicted", "gold", "em", "f1"),
    [
        ("The  U.S. Army!", "us army", 1, 1),
        ("theatre", "atre", 0, 0),
        ("a-ha", "aha", 1, 1),  # Punctuation goes before articles do.
        ("new new york", "New York City, New Jersey", 0, 2 * 1 * 0.6 / 1.6),
        ("yes", "yes it is", 0, 0),
        ("no way", "No.", 0, 0),
        ("Yes", "yes", 1, 1),
        ("the", "a", 1, 0),  # As in the official script.
        ("1990–95", "199095", 0, 0),  # Only ASCII punctuation goes.
    ],
)
def test_answers_match_by_the_official_rules(predicted, gold, em, f1):
    match = match_answer(predicted, gold)
    assert (match.em, match.f1) == (em, pytest.approx(f1))


def test_support_is_a_set():
    assert match_support([("A", 1), ("B", 0), ("A", 1)], [("B", 0), ("A", 1)]) == (1, 1, 1)
    assert match_support([("A", 0)], [("A", 0), ("A", 1)]) == (0, 1, 0.5)
    assert match_support([], [("A", 0)]) == (0, 0, 0)


def test_a_system_is_not_shown_the_answer_or_the_facts():
    class Cheat(Summarizer):
        def generate(self, examples):
            return (
                Summary(id=e.id, text="", answer=e.answer, evidence=e.evidence) for e in examples
            )

    example = Example(id="0", documents=("A.",), titles=("A",), answer="A", evidence=(("A", 0),))
    assert list(Cheat().predict([example])) == [Summary(id="0", text="")]


@pytest.fixture
def score(cli, tmp_path):
    def run(outputs, *flags, gold=({}, {}, {}), check=True):
        question = {"question": "Where?", "context": [["A", ["One.", "Two.", "Three."]]]}
        question |= {"answer": "New York", "supporting_facts": [["A", 0], ["A", 1]]}
        files = {
            "data": [question | {"_id": str(i)} | own for i, own in enumerate(gold)],
            "predictions": [{"id": i, "summary": "One."} | own for i, own in enumerate(outputs)],
        }
        for name, rows in files.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(rows))
        paths = [f"--{name}={tmp_path / name}.json" for name in files]
        return cli("score", *paths, "--json", *flags, check=check)

    return run


OUTPUTS = [
    {"answer": "new york", "supporting_facts": [["A", 1], ["A", 0]]},
    {"answer": "York", "supporting_facts": [["A", 0], ["A", 1], ["A", 2], ["B", 0]]},
    {},
]


def test_the_joint_f1_comes_from_the_products_and_a_missing_output_scores_zero(score):
    (found,) = score(OUTPUTS, "--precision_recall").rows
    # The second has P, R = 1, 1/2 for its answer and 1/2, 1 for its facts: jointly 1/2, not 4/9.
    expected = [1, 1 + 2 / 3, 1, 1 + 2 / 3, 1, 1 + 1 / 2]
    assert [found[name] for name in METRICS] == pytest.approx([100 * x / 3 for x in expected])
    assert (found["answer_recall"], found["support_precision"]) == pytest.approx((50, 50))


def test_only_what_both_sides_have_is_scored(score):
    assert not set(METRICS) & set(score([{}] * 3).rows[0])
    (found,) = score(OUTPUTS, gold=[{"answer": None}] * 3).rows
    assert set(METRICS) & set(found) == {"support_em", "support_f1"}
    outcome = score(OUTPUTS, gold=[{}, {"answer": None}, {}], check=False)
    assert outcome.status == 2
    assert "no answer for id '1'" in outcome.err
