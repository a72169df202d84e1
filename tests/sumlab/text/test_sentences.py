import json
import lzma
import os
import random
import sys
import textwrap
from itertools import islice
from pathlib import Path

import pytest
import sentencex
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.text.sentences import split_sentences

DATA_DIR = os.environ.get("SUMLAB_DATA_DIR")
PIECES = [*".!?\"'()。\n\r\u2028\ud800  ", " . ", " ' ", "Ab", "cd", "Dr.", "no", "1", "\n\n"]
PIECES += [*"雨다．３」[]»я", "SEC. 2", "Eq", "word. A", "2024. 3."]
LINES = Path(__file__).with_name("sentence_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = [line for line in LINES if not line.startswith("#")]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Roe paid $4.50 in the U.S. capital.", "Was it fair?", "Nobody knows."],
        ["dr. roe paid $4.50 for it.", '"was it fair?" he asked.', "nobody knows."],
        ["dr. roe is no . 1 in the u.s. .", "well ... maybe ! !", "or not"],
        ["he left .", "`` it rained .", "we got wet . ''", "-lrb- it was may . -rrb-", "the end ."],
        ["he left .", '" it rained .', 'we got wet . "', '" so did we , " ann said .'],
        ['" is it over ? " she asked .', "( it was . )", "( nobody cared . )"],
        ["he said : ' it rained .", "' we got wet . '", "the players ' bus left ."],
        ["the players ' bus left .", "' it was late , ' he said ."],
        ["the loss is in eq. 3 below.", "see fig. (2) too."],
        ["the loss is in eq . ( 3 ) below .", "we ate a fig .", "it was ripe ."],
        ["section 1. short title.", "sec. 2. findings.", "see section 2.", "it is void."],
        ["SECTION 1 . SHORT TITLE .", "SEC . 2 . FINDINGS .", "1 . Ports matter ."],
        ["He raised a hand, and left .", "You know, as we do, why ."],
        ["今天下雨。", "我们在家。"],
        ["Шёл дождь.", "Мы были дома."],
    ],
)
def test_recovers_the_sentences_of_one_line(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize("case", CASES)
def test_known_cases(case):
    assert split_sentences(case.replace("|", "")) == [part.strip() for part in case.split("|")]


def test_a_bill_begins_with_its_whole_heading():
    heading, body = "SECTION 1. SHORT TITLE.", "This Act may be cited as the ``Ferry Act''."
    wrapped = textwrap.fill(body, 34, initial_indent="    ")
    text = f"{heading}\n\n{wrapped}\n\nSEC. 2. FINDINGS."
    assert split_sentences(text) == [heading, body, "SEC. 2. FINDINGS."]


@pytest.mark.parametrize("case", [str, str.lower])
def test_stray_marks_move_no_boundary(case):
    draw = random.Random(0)
    for _ in range(200):
        sentences = []
        for _ in range(6):
            words = draw.choices(["ferry", "on", "the", "12", "boats"], k=4)
            words[draw.randrange(4)] += draw.choice("\"'()[]{}“”‘’«»「")
            sentences.append(case(f"Some {' '.join(words)} {draw.choice(['ran', 'sailed'])}."))
        assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    "unit", ['Al "ran. ', "(A. ", "1. ", "雨。", "A.", "' a . ", "no. 1 ", "Of the\n", "。”"]
)
def test_work_is_linear_in_a_line(unit, monkeypatch):
    """Counts the lines of Python that run, and the squares of what sentencex is shown."""

    def work(copies):
        steps, shown = [], []

        def trace(*_):
            steps.append(None)
            return trace

        monkeypatch.setattr(
            sentencex, "segment", lambda code, text: shown.append(text) or segment(code, text)
        )
        before = sys.gettrace()
        sys.settrace(trace)
        try:
            split_sentences(unit * copies)
        finally:
            sys.settrace(before)
        return len(steps) + sum(len(text) ** 2 for text in shown)

    segment = sentencex.segment
    split_sentences(unit * 3)  # Fills the caches.
    assert work(800) <= 4.4 * work(200)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", []), (" \n", []), ("...", ["..."]), (". . .", [". . ."]), (" no stop ", ["no stop"])],
)
def test_degenerate_text(text, expected):
    assert split_sentences(text) == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["Ferry service returns to the island", "Fares will rise by a tenth in June", "It sails."],
        ["the ferry service returns to the island", "fares will rise by a tenth in june"],
        ["ferry returns", "fares rise , again ."],
        ["Bring these:", "- a coat", "- a map"],
    ],
)
def test_a_line_break_ends_a_sentence(lines):
    assert split_sentences("\n".join(lines)) == lines


@pytest.mark.parametrize("case", [str, str.lower])
@pytest.mark.parametrize("width", [40, 55, 72, 80])
def test_hard_wrapping_changes_nothing(width, case):
    sentences = [
        case("The ferry that links North Haven with Port Ellen returned to service on Monday."),
        case("Dr. Mary Roe, who chairs the Island Transport Board, said that it was overdue."),
        case("Fares will rise in June."),
    ]
    text = "Ferry returns\n\n" + textwrap.fill(" ".join(sentences), width)
    assert split_sentences(case(text)) == [case("Ferry returns"), *sentences]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_sentences_are_stripped_lines_that_keep_all_text(text):
    sentences = split_sentences(text)
    assert all(sentence.strip().splitlines() == [sentence] for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())


@pytest.mark.skipif(not DATA_DIR, reason="SUMLAB_DATA_DIR is not set")
def test_recovers_the_highlights_of_cnn_dailymail():
    with lzma.open(Path(DATA_DIR, "cnn_dailymail", "validation-000.jsonl.xz")) as lines:
        summaries = [json.loads(line)["summary"].split("\n") for line in islice(lines, 1000)]
    assert sum(split_sentences(" ".join(lines)) == lines for lines in summaries) > 880


def test_tokenized_sentences_keep_their_own_spaces_and_capitals():
    sentences = ["İt  rose 1\u00a01/2 .", "NO . 1\tfell , too .", "Why ?"]
    assert split_sentences("  ".join(sentences)) == sentences
