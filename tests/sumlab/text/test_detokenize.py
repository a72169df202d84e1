import json
import lzma
import os
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.text.detokenize import detokenize
from sumlab.text.words import tokenize

DATA_DIR = os.environ.get("SUMLAB_DATA_DIR")
UNRELATED = "Nothing here, sadly."


def test_a_tokenized_source_keeps_tokens_apart():
    tokens = ['"', "it", "is", "n't", "[UNK]", ".", '"', "dr.", "roe", "left", "."]
    assert detokenize(tokens, "He left , sadly .") == '" it is n\'t [UNK] . "\ndr. roe left .'


@pytest.mark.parametrize(
    "text",
    [
        "I can't pay $1,500 (or 4.5%) for my team-mates' car.\nWe cannot!",
        'She said: "It\'s a £2.5m deal."\nThey called it "fair" and left.',
        "'We won,' he said.\nThe U.S. side didn't.",
    ],
)
def test_english_conventions_need_no_source(text):
    assert detokenize(tokenize(text), UNRELATED) == text


@pytest.mark.parametrize(
    "text",
    [
        "The US told us that McKay's iPhone was lost.\niPhone sales at NASA rose.",
        "“It isn’t ‘cheap’,” said O’Hara—twice.",
        "Costs - not the 3-2 defeat - came to 40 € or 5 % in all.",
        "She sold rock'n'roll hits of the '90s at shop.de for US$5.",
    ],
)
def test_copied_text_comes_back_as_written(text):
    assert detokenize(tokenize(text), text) == text


def test_a_first_word_keeps_its_capital_only_if_it_may_be_a_name():
    source = "The mayor left. Roe stayed. Police came, and more police followed."
    tokens = tokenize("then roe met the police .")
    assert detokenize(tokens, source) == "Then Roe met the police."


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([], ""),
        (["[UNK]", "met", "[UNK]", "'s", "son", "."], "[UNK] met [UNK]'s son."),
        (["in", "the", "u.s.", ".", "then", "home"], "In the U.S.\nThen home"),
    ],
)
def test_known_text(tokens, expected):
    assert detokenize(tokens, UNRELATED) == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"\"'.,-()$?:", "ab", "n't", "7", "[UNK]"])), st.text())
def test_any_tokens_keep_their_words_and_leave_no_empty_line(tokens, source):
    text = detokenize(tokens, source)
    assert all(line and line == line.strip() for line in text.splitlines())
    assert text.count("[UNK]") == tokens.count("[UNK]")
    assert text.lower().count("ab") == tokens.count("ab")


@pytest.mark.skipif(not DATA_DIR, reason="SUMLAB_DATA_DIR is not set")
def test_paragraphs_copied_from_xsum_come_back_as_written():
    with lzma.open(Path(DATA_DIR, "xsum", "validation-000.jsonl.xz")) as lines:
        documents = [json.loads(line)["document"] for line in islice(lines, 60)]
    same = [
        detokenize(tokenize(paragraph), document).split() == paragraph.split()
        for document in documents
        for paragraph in document.splitlines()[:8]
    ]
    assert sum(same) / len(same) > 0.95
