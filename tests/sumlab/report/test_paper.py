"""Which figures are bold or marked, the choice of columns and rows, and the table as HTML."""

import itertools
import re

import pytest

from sumlab.base.errors import InputError
from sumlab.report import html_table, render_text
from sumlab.report.choice import Choice
from sumlab.report.paper import sheets
from tests.sumlab.report.hostile import HOSTILE
from tests.sumlab.report.test_formats import results, row

SCORES = ("rouge1", "rouge2", "rougeL", "rougeLsum")


def pair(system, baseline, dataset="news", **p):
    names = {"dataset": dataset, "system": system, "baseline": baseline}
    return names | {"p": dict.fromkeys(SCORES, 1.0) | p}


def main(data, **choice):
    """The main table's lines, with ! after a bold figure, and its caption."""
    sheet = sheets(data, Choice(**choice))[0]
    lines = (line for section in sheet.sections for line in section.lines)
    return [[e.text + "!" * e.bold + e.mark for e in line] for line in lines], sheet.caption


def test_the_best_is_bold_with_its_ties_and_oracles_and_failures_stand_apart():
    rows = [
        row("a", rouge1=41.004, duplicate_trigrams=3.0, mean_words=10),
        row("b", rouge1=40.996, duplicate_trigrams=2.0, mean_words=20),
        row("c", rouge1=40.99, duplicate_trigrams=9.0, mean_words=30),
        row("cheat", rouge1=60, duplicate_trigrams=0.0, mean_words=40, oracle=True),
        row("d", rouge1=70),
    ]
    unfinished = {"system": "d", "dataset": "news", "seed": 1, "position": 5}
    assert main(results(*rows, missing=[unfinished]), columns=["dup", "rouge1", "Words"])[0] == [
        ["a", "3.0", "41.00!", "10.0"],
        ["b", "2.0!", "41.00!", "20.0"],
        ["c", "9.0", "40.99", "30.0"],
        ["cheat (oracle)", "0.0", "60.00", "40.0"],
        ["d", "–", "missing", "–"],
    ]


@pytest.mark.parametrize(
    "other", [{"dataset": "law"}, {"count": 9}, {"split": "validation"}, {"signature": "stem:no"}]
)
def test_rows_on_other_data_are_not_ranked_together(other):
    data = results(row("a"), row("far", rouge1=90, **other), row("b", rouge1=41))
    assert main(data, columns=["R-1"])[0] == [["a", "40.00"], ["b", "41.00!"], ["far", "90.00"]]
    assert len({section.heading for section in sheets(data)[0].sections}) == 2


THREE = results(
    row("a", duplicate_trigrams=5.0),
    row("b", rouge1=42, rouge2=19.0, duplicate_trigrams=1.0),
    row("c", rouge1=41, duplicate_trigrams=9.0),
    pairs=[
        pair("b", "a", rouge1=0.001, rouge2=0.007, duplicate_trigrams=0.001),
        pair("c", "a", rouge1=0.02, duplicate_trigrams=0.001),
        pair("c", "b", rouge1=0.001),
    ],
)


def test_each_column_has_its_own_test_and_holm_counts_those_shown():
    lines, caption = main(THREE)
    assert lines[1:] == [
        ["b", "42.00!*", "19.00†", "30.00!", "35.00!"],
        ["c", "41.00", "20.00!", "30.00!", "35.00!"],  # 6 × 0.02 is too much.
    ]
    assert "than “a” (paired randomization test, p < 0.05 after Holm's" in caption
    assert "the 8 tests" in caption
    assert main(THREE, columns=["R-1", "Dup"])[0][1:] == [
        ["b", "42.00!*", "1.0!*"],
        ["c", "41.00*", "9.0†"],
    ]


def test_the_baseline_is_the_first_row_shown_or_any_that_is_named():
    assert main(THREE, columns=["R-1"], rows=["c,b"])[0] == [["c", "41.00"], ["b", "42.00!*"]]
    lines, caption = main(THREE, columns=["R-1"], rows=["c", "a"], baseline="b")
    assert lines == [["c", "41.00!†"], ["a", "40.00†"]]
    assert "than “b”" in caption
    lines, caption = main(THREE, columns=["R-1"], marks=False)
    assert (lines[1], "than" in caption) == (["b", "42.00!"], False)


def test_a_dataset_without_the_baseline_is_said_to_be_untested():
    data = THREE | {"rows": [*THREE["rows"], row("b", "law"), row("c", "law")]}
    assert main(data, baseline="a")[1].endswith("Not tested: law.")


def test_older_results_are_marked_only_on_what_they_tested():
    stored = {"dataset": "news", "system": "b", "baseline": "a", "rouge": [1, 0.5, 1.5]}
    data = results(row("a"), row("b", rouge1=43), pairs=[stored])
    lines, caption = main(data)
    assert lines[1] == ["b", "43.00!", "20.00!", "30.00!", "35.00!", "32.67!*"]
    assert "not corrected for multiple comparisons" in caption
    assert caption.endswith("Tested: only Mean.")
    assert main(data, baseline="b")[0][0][-1] == "31.67†"
    lines, caption = main(data, columns=["R-1"])
    assert (lines[1], caption.endswith("No differences were tested.")) == (["b", "43.00!"], True)


def test_24_rows_can_be_marked_and_more_are_said_to_be_untested():
    rows = [row(f"r{n}", rouge1=n) for n in range(25)]
    names = [each["system"] for each in rows[:24]]
    pairs = [pair(b, a, rouge1=1 / 10_001) for a, b in itertools.combinations(names, 2)]
    lines, _ = main(results(*rows[:24], pairs=pairs))
    assert [line[1].endswith("*") for line in lines] == [False] + [True] * 23
    assert "at most 24 rows" in main(results(*rows, pairs=[]))[1]


SWEEP = results(*(row(name, data) for data in ("news", "law") for name in ("a", "a, big", "b")))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["b,a, big,a on law"], ["b news", "a, big news", "b law", "a, big law", "a law"]),
        (["a on law", "news", "a"], ["a law", "a news", "a, big news", "b news"]),
    ],
)
def test_rows_come_in_the_given_order(rows, expected):
    printed = render_text(SWEEP, Choice(rows=rows, columns=["R-2"]))
    found = re.findall(r"(?m)^(.*?) +(news|law) +20.00$", printed)
    assert list(map(" ".join, found)) == expected


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"rows": ["b,a, bog"]}, "no row 'bog'. The nearest is"),
        ({"rows": ["a big"]}, "no row 'a big'. The nearest is 'a, big'."),
        (
            {"columns": ["rougeSum"]},
            "nearest is 'rougeLsum'.\nIt has: R-1, R-2, R-L, R-Lsum, Mean.",
        ),
        ({"baseline": "B"}, "no row 'B'. The nearest is 'b'."),
        ({"baseline": "cheat"}, "Choose a baseline that is no oracle."),
    ],
)
def test_a_wrong_choice_is_explained(choice, message):
    data = SWEEP | {"rows": [*SWEEP["rows"], row("cheat", oracle=True)]}
    with pytest.raises(InputError, match=re.escape(message)):
        sheets(data, Choice(**choice))


def test_html_keeps_text_as_text_and_has_the_marks_and_notes():
    rows = [row(HOSTILE, HOSTILE), row("b", HOSTILE, rouge1=42), row("a")]
    pairs = [pair("b", HOSTILE, HOSTILE, rouge1=0.001)]
    page = html_table(results(*rows, pairs=pairs, title=HOSTILE, notes=[HOSTILE, "Toy data."]))
    assert set(re.findall(r"<([^/ >]+)", page)) == {
        *("div", "table", "caption", "thead", "tbody", "tr", "th", "td"),
        *("b", "i", "sup", "p", "small", "br"),
    }
    assert "<b>42.00</b><sup>*</sup>" in page
    assert "Note: Toy data." in page


def test_the_note_on_departures_names_some():
    departures = {f"train.{name}": [1, 2] for name in "abcde"}
    assert " ".join(render_text(results(row(departures=departures))).split()).endswith(
        ": train.a=1 (2), train.b=1 (2), train.c=1 (2), and 2 more that table.md lists."
    )
