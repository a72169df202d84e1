"""The verdicts and the generated pages, on made-up results."""

import importlib
import re
from pathlib import Path

import pytest

from experiments import results_page
from experiments.studies import STUDIES
from experiments.studies.claims import CLAIMS
from sumlab.base.errors import InputError
from sumlab.report.verdicts import Claim, judge
from sumlab.runs import records
from sumlab.runs.study import Setup

A_BEATS_ALL = Claim("", "", "a", ".*")
FOLDER = Path(__file__).parents[2] / "docs/results"


def results(scores, pairs=(), known="xsum", model="pegasus", **fields):
    """`scores` has each system's score with each seed; a pair, two names and their interval."""
    rows = [
        {"system": system, "dataset": "news", "seed": seed, "model": model}
        | dict.fromkeys(("rouge1", "rouge2", "rougeL", "rougeLsum"), score)
        | {"cost": {"parameters": 1, "flops": None}}
        for system, by_seed in scores.items()
        for seed, score in enumerate(by_seed)
    ]
    pairs = [
        {"dataset": "news", "system": system, "baseline": baseline, "rouge": interval}
        | {"duplicate_trigrams": [0, 0, 0]}
        for system, baseline, *interval in pairs
    ]
    heading = {"study": "gsr", "title": "By ratio", "scale": "cpu"}
    return heading | {"rows": rows, "pairs": pairs, "data": {"news": {"known": known}}} | fields


@pytest.mark.parametrize(
    ("pairs", "outcome", "rival"),
    [
        ([("a", "b", 2, 1, 3), ("c", "a", -1, -1.5, -0.5)], "supported", "c"),
        ([("a", "b", 2, -1, 5), ("a", "c", 1, 0.5, 1.5)], "not resolved", "b"),
        ([("a", "b", 0, 0, 0), ("a", "c", 1, 0.5, 1.5)], "not resolved", "b"),
        ([("a", "b", -2, -5, 1), ("c", "a", 1, 0.5, 1.5)], "contradicted", "c"),
        ([("a", "b", 2, 1, 3)], "not tested", "c"),
    ],
)
def test_the_least_agreeable_pair_decides(pairs, outcome, rival):
    (verdict,) = judge(A_BEATS_ALL, results({"a": [9], "b": [9], "c": [9]}, pairs))
    assert (verdict.outcome, verdict.pair, verdict.margin) == (outcome, ("a", rival), None)


@pytest.mark.parametrize(("difference", "outcome"), [(2.3, "not resolved"), (2.4, "supported")])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_difference_must_exceed_the_seed_margin(difference, outcome, sign):
    interval = [sign * difference + offset for offset in (0, -0.1, 0.1)]
    (verdict,) = judge(A_BEATS_ALL, results({"a": [9, 10, 11], "b": [8]}, [("a", "b", *interval)]))
    assert verdict.margin == pytest.approx(2 * (1 / 3 + 1) ** 0.5)
    assert verdict.outcome == ("contradicted" if sign < 0 and outcome == "supported" else outcome)


def test_a_spread_is_borrowed_only_from_the_same_model_and_scale_on_real_data():
    own = results({"a": [9], "b": [8]}, [("a", "b", 1, 0.5, 1.5)])
    wide = {"x": [0, 50]}
    unlike = [results(wide, model="other"), results(wide, scale="paper"), results(wide, known=None)]
    lenders = [*unlike, results({"x": [9, 10, 11], "y": [9, 9, 9]})]
    assert next(judge(A_BEATS_ALL, own, lenders)).margin == pytest.approx(2 * 2**0.5)
    del own["rows"][1]["cost"]  # Now it trains nothing.
    assert next(judge(A_BEATS_ALL, own, lenders)).margin == pytest.approx(2)


def test_other_data_gets_no_verdict():
    assert list(judge(A_BEATS_ALL, results({"a": [9], "b": [1]}, known=None))) == []
    assert list(judge(Claim("", "", "a", "b", datasets=("aeslc",)), results({"a": [9]}))) == []


@pytest.mark.parametrize(
    ("spec", "options", "count"),
    [("split:own", {}, 1), ("split:other", {}, 0), ("split:own", {"summary_column": "title"}, 0)],
)
def test_a_claim_may_name_data_outside_the_catalog(spec, options, count):
    own = results({"a": [9], "b": [1]}, data={"news": {"spec": spec, "options": options}})
    assert len(list(judge(Claim("", "", "a", "b", also=("split:own",)), own))) == count


def test_every_recorded_study_with_claims_ran_on_data_that_one_is_about():
    recorded = [records.read_results(path) for path in FOLDER.glob("*.json")]
    judged = {
        found["study"]: any(any(judge(claim, found)) for claim in CLAIMS[found["study"]])
        for found in recorded
        if found["study"] in CLAIMS
    }
    assert judged and [study for study, some in judged.items() if not some] == []


@pytest.mark.parametrize("scale", ["cpu", "paper"])
def test_every_claim_finds_its_rows(scale):
    for name, claims in CLAIMS.items():
        datasets = ["xsum"] if name in ("low_resource", "downstream") else []
        labels = list(
            {cell.system for cell in STUDIES[name](Setup(scale=scale, datasets=datasets))}
        )
        assert [claim.text for claim in claims if not any(claim.pairs(labels))] == []


def words(page):
    return {" ".join(line.split()) for line in page.read_text().splitlines()}


def test_the_pages_are_rewritten_between_their_marks(tmp_path, monkeypatch):
    page = tmp_path / "gsr.md"
    page.write_text("Top\n\n<!-- generated -->\nold\n<!-- end generated -->\n\nRemarks\n")
    pairs = [("ratio 0.3", "ratio 0.15", 3, 2, 4)]
    notes = ["Synthetic data.", "Incomplete train split of news.", "Incomplete test split."]
    made_up = results({"ratio 0.15": [20], "ratio 0.3": [22, 23, 24]}, pairs, notes=notes)
    records.write(tmp_path / "gsr-cpu.json", made_up)
    (stale := tmp_path / "plots/gone.png").parent.mkdir()
    stale.touch()
    monkeypatch.setattr("sys.argv", ["results_page", str(tmp_path)])
    results_page.main()

    assert {
        "Top",
        "Remarks",
        "> Synthetic data. Only [part of the data](README.md#the-data) was used.",
        "- Dataset: news",
        "| A ratio of 15% is best (Zhang et al.) | not tested | – | – | – |",
        "| A ratio of 30% is best (Zhang et al.) | supported on news | ratio 0.3 minus ratio 0.15 "
        r"| ROUGE +3.00 \[+2.00, +4.00\] | 2.31 |",
        "![rouge1 on news](plots/gsr-cpu-rouge1-on-news.png)",
    } <= words(page)
    assert "old" not in words(page)
    plot, _, verdict = page.read_text().split("\n\n")[3:6]
    assert plot.startswith("![rouge1 on news]")
    assert verdict == "- “A ratio of 30% is best” (Zhang et al.) is **supported** on news."
    waiting = "| 400 source tokens beat 800 | See et al. | not yet run |"
    assert waiting in words(tmp_path / "truncation.md")
    assert {
        "| [`gsr`](gsr.md) | PEGASUS by gap-sentence ratio | cpu | 1 supported, 2 not tested |",
        "| [`objective`](objective.md) | PEGASUS by pretraining objective | not yet run | |",
    } <= words(tmp_path / "README.md")
    assert [path.name for path in stale.parent.iterdir()] == ["gsr-cpu-rouge1-on-news.png"]
    assert results_page.pages(tmp_path) == {p: p.read_text() for p in tmp_path.glob("*.md")}

    page.write_text("No marks.")
    with pytest.raises(InputError, match="needs a line <!-- generated -->"):
        results_page.pages(tmp_path)
    with pytest.raises(InputError, match="There is no folder"):
        results_page.pages(tmp_path / "absent")


def test_a_variant_follows_its_study_with_one_plot_and_is_not_counted_again(tmp_path):
    pairs = [("ratio 0.3", "ratio 0.15", 3, 2, 4)]
    made_up = results({"ratio 0.15": [20], "ratio 0.3": [22, 23, 24]}, pairs)
    made_up["rows"] += [row | {"dataset": "mail"} for row in made_up["rows"]]
    records.write(tmp_path / "gsr-cpu.json", made_up)
    records.write(tmp_path / "gsr-cpu-few.json", made_up | {"name": "few_articles"})
    pages = results_page.pages(tmp_path)
    own, variant = pages[tmp_path / "gsr.md"].split("## few articles")
    assert (own.count("!["), variant.count("![")) == (2, 1)
    assert "| cpu | 1 supported, 2 not tested |" in pages[tmp_path / "README.md"]


@pytest.mark.parametrize(
    ("scores", "spread", "counted"),
    [
        ([22, 23, 24], "seeds and over examples:", "1 supported, 2"),
        ([23], "examples alone, since no seed margin is known:", "1 supported (examples only), 2"),
    ],
)
def test_a_page_and_the_index_say_whether_seeds_had_a_say(tmp_path, scores, spread, counted):
    pairs = [("ratio 0.3", "ratio 0.15", 3, 2, 4)]
    made_up = results({"ratio 0.15": [20], "ratio 0.3": scores}, pairs)
    records.write(tmp_path / "gsr-cpu.json", made_up)
    pages = results_page.pages(tmp_path)
    assert f"against the spread over {spread}" in pages[tmp_path / "gsr.md"]
    assert f"| cpu | {counted} not tested |" in pages[tmp_path / "README.md"]


def test_the_committed_pages_are_up_to_date():
    pages = results_page.pages(FOLDER)
    stale = [path.name for path, text in pages.items() if path.read_text() != text]
    assert stale == [], "Run python -m experiments.results_page"
    shown = re.findall(r"\]\(plots/(.*)\)", "".join(pages.values()))
    assert sorted(shown) == sorted(path.name for path in FOLDER.glob("plots/*.png"))


@pytest.mark.parametrize("name", STUDIES)
def test_a_studys_docstring_gives_its_command_and_its_page(name):
    docstring = importlib.import_module(STUDIES[name].__module__).__doc__
    assert f"sumlab run --study={name} " in docstring
    assert f"docs/results/{name}.md" in docstring
