"""The sentences on who won, on made-up results."""

import pytest

from sumlab.report import describe_result, findings
from sumlab.report.choice import Choice
from sumlab.report.paper import sheets

TRAINED = {"cost": {"flops": 1}, "model": "net"}


def row(system, score, dataset="news", seed=0, **fields):
    scores = dict.fromkeys(("rouge1", "rouge2", "rougeL", "rougeLsum"), score)
    return {"system": system, "dataset": dataset, "seed": seed, "count": 500} | scores | fields


def results(*rows, width=0.5, p=0.001, **fields):
    """Every pair's interval reaches `width` to each side."""
    scores = {}
    for one in rows:
        scores.setdefault((one["dataset"], one["system"]), []).append(one["rouge1"])
    means = {key: sum(values) / len(values) for key, values in scores.items()}
    pairs = [
        {"dataset": a[0], "system": a[1], "baseline": b[1], "p": {"rouge": p}}
        | {"rouge": [(lead := means[a] - means[b]), lead - width, lead + width]}
        for a in means
        for b in means
        if a[0] == b[0] and a < b
    ]
    return {"study": "s", "title": "S", "scale": "cpu", "rows": list(rows), "pairs": pairs} | fields


def found(*rows, **fields):
    (finding,) = findings.find(results(*rows, **fields))
    return finding


def test_a_clear_winner_and_its_margin_from_unrounded_figures():
    finding = found(row("b", 30.006), row("a", 31.004), row("c", 10))
    assert finding.sentence == (
        "“a” is best on news, 1.00 ahead of “b” in mean ROUGE. That is beyond noise."
    )
    assert finding.support == [
        "They score 31.00 and 30.01 in the mean of ROUGE-1, ROUGE-2 and ROUGE-Lsum; "
        "the lead is taken before rounding.",
        "Over the 500 examples, the lead's 95% interval is +0.50 to +1.50 (p = 0.001).",
    ]
    assert (finding.outcome, finding.ranking) == (findings.WON, ["a", "b", "c"])


@pytest.mark.parametrize("doubt", [{"width": 1.1}, {"p": 0.25}])
def test_both_the_interval_and_the_randomization_test_must_find_the_lead(doubt):
    assert found(row("a", 31), row("b", 30), **doubt).sentence == (
        "No clear winner on news: “a” is 1.00 ahead of “b” in mean ROUGE, which is within noise."
    )


@pytest.mark.parametrize(
    ("spread", "outcome", "margin"), [(1, findings.NOISE, "2.00"), (0.25, findings.WON, "0.50")]
)
def test_a_lead_must_exceed_what_seeds_alone_could_make(spread, outcome, margin):
    seeds = [row("a", 31 + sign * spread, seed=sign, **TRAINED) for sign in (-1, 1)]
    finding = found(*seeds, row("lead", 30))
    assert finding.outcome == outcome
    assert finding.support[-1] == f"Training seeds alone could make a lead of {margin}."


def test_one_seed_is_not_passed_off_as_beyond_noise_unless_another_row_lends_its_spread():
    alone = [row("a", 31, **TRAINED), row("lead", 30)]
    assert found(*alone).sentence.endswith("noise of the examples, but rests on one seed.")
    lender = [row("c", 5 + seed, seed=seed, **TRAINED) for seed in (0, 1)]
    finding = found(*alone, *lender)
    assert finding.outcome == findings.NOISE
    assert finding.support[-1].endswith("lead of 1.41, judging by the rows that have several.")


def test_a_third_row_with_wide_seeds_keeps_the_first_from_winning():
    wide = [row("c", score, seed=score, **TRAINED) for score in (24, 32)]
    assert found(row("a", 31), row("b", 30), *wide).sentence.endswith(
        "ahead of “b” in mean ROUGE, but its lead over “c” is within noise."
    )


def test_ties_and_leads_too_small_to_print():
    tied = found(row("a", 30), row("b", 30), row("c", 30), row("d", 29.9))
    assert tied.sentence == "“a”, “b” and “c” tie for first place on news."
    assert tied.support[-1] == "Also within noise of the best: “d”."
    assert "“b” is under 0.01 ahead of “a”" in found(row("a", 30), row("b", 30.001)).sentence


def test_oracles_leaked_models_and_rows_that_lack_a_seed_cannot_win():
    def seen(count):
        return {"warnings": [f"The model was trained on {count} of these 500 examples."]}

    rows = [row("cheat", 90, oracle=True), row("leak", 80, **seen(6)), row("half", 70)]
    rows += [row("a", 31, **seen(5)), row("b", 30)]
    missing = [{"system": "half", "dataset": "news", "seed": 1, "position": 5}]
    finding = found(*rows, missing=missing)
    assert finding.ranking == ["a", "b"]
    assert finding.support[2:] == [
        "Not ranked, for having seen the references: “cheat”.",
        "Not ranked, for having seen these examples in training: “leak”.",
        "Not ranked, for lack of a score: “half”.",
        "See the scorer's warning about “a” in the notes.",
    ]
    (section,) = sheets(results(*rows, missing=missing))[0].sections
    assert [line[0].text for line in section.lines if line[1].bold] == ["a"]
    assert section.lines[1][0].text == "leak (trained on these examples)"


def test_a_row_for_scale_cannot_win_but_may_be_the_baseline():
    rows = [row("lead", 40, yardstick=True), row("a", 31), row("b", 30)]
    finding = found(*rows)
    assert finding.ranking == ["a", "b"]
    assert finding.support[-1] == "Not ranked, but shown for scale: “lead” scores 40.00."
    assert found(*rows[:2]).support == finding.support[-1:]
    choice = Choice(columns=["Mean"], baseline="lead")
    (section,) = sheets(results(*rows), choice)[0].sections
    assert [line[1][1:] for line in section.lines] == [(False, ""), (True, "†"), (False, "†")]


@pytest.mark.parametrize(
    ("scores", "course"),
    [
        ((20, 22, 25), "rises by 5.00"),
        ((25, 22, 20), "falls by 5.00"),
        ((22, 25, 20), "is highest at 100 and 5.00 lower at 1,000"),
        ((20, 20.1, 20.2), "varies by 0.20, which is within noise"),
        ((20, 20, 20), "does not change"),
    ],
)
def test_a_sweep_says_what_the_score_does(scores, course):
    rows = [row(f"n {x}", y, x=["Size", x]) for x, y in zip((10, 100, 1000), scores, strict=True)]
    assert found(*rows).trends == [f"As “Size” goes from 10 to 1,000, the score {course}."]


def test_rows_are_only_set_against_those_on_the_same_examples():
    rows = [row("a", 31), row("b", 30), row("a", 5, "law"), row("b", 9, "law", count=7)]
    assert describe_result(results(*rows, pairs=[])).split(". ")[:3] == [
        "“a” is best on news, 1.00 ahead of “b” in mean ROUGE",
        "Whether that is beyond noise was not tested",
        "“a” has no rival",
    ]


def test_studies_without_a_contest():
    assert describe_result(results(row("a", 31), row("a", 5, "law"))) == (
        "“a” has no rival. It scores 31.00 on news, 5.00 on law, "
        "in the mean of ROUGE-1, ROUGE-2 and ROUGE-Lsum."
    )
    assert describe_result(results(row("a", 31, oracle=True))) == "No row can win on news."
    assert describe_result(results()) == ""


def test_questions_are_judged_on_their_evidence_and_a_score_that_disagrees_is_named():
    rows = [row("a", 10, support_em=20, answer_f1=30), row("b", 60, support_em=9, answer_f1=31)]
    finding = found(*rows)
    assert finding.sentence.startswith("“a” is best on news, 11.00 ahead of “b” in Sup EM.")
    assert finding.support[-1] == "“b” is ahead in Ans F1."


def test_a_study_of_metrics_names_the_best_metric_and_no_system():
    correlations = {"x": {"truth": [0.4, 0, 1], "style": [0.1, 0, 1]}, "y": {"style": [0.2, 0, 1]}}
    agreement = [{"dataset": "news", "correlations": correlations}]
    assert describe_result(results(row("a", 31), row("b", 30), agreement=agreement)) == (
        "The metric that agrees best with the ratings of news is "
        "“x” on truth (0.40), “y” on style (0.20)."
    )
