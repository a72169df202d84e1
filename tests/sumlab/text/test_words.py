import json
import lzma
import os
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.text.words import is_tokenized, token_spans, tokenize

DATA_DIR = os.environ.get("SUMLAB_DATA_DIR")
PIECES = [*"ans'’.,-—…&#*1:/\"`İΣ\u0301 \n", "n't", "'s", "cannot", "Dr", "U.S", "-LRB-", ".com"]
PIECES += [*"雨ก\u0e31．@()", "http://", "www."]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES)).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("Don't, can't, won’t, CANNOT.", "do n't , ca n't , wo n't , can not ."),
        ("She shouldn't've; O'Hara's gonna", "she should n't 've ; o'hara 's gon na"),
        ("Dr. J. Roe left the U.S. at 5p.m.", "dr. j. roe left the u.s. at 5 p.m."),
        ("41.1% of 1,500, or .5, at 9:30.", "41.1 % of 1,500 , or .5 , at 9:30 ."),
        ("It cost £1.5m. Or US$3.", "it cost £ 1.5 m . or us $ 3 ."),
        ("He said no. Wait… well...so—yes", "he said no . wait ... well ... so -- yes"),
        ("See example.com, or R&D.Next", "see example.com , or r&d . next"),
        ("At https://a.org/X_(y)?q=1&r=2#z.", "at https://a.org/x_(y)?q=1&r=2#z ."),
        ("(www.a-b.de/c), 'bbc.co.uk/n-1'", "( www.a-b.de/c ) , ' bbc.co.uk/n-1 '"),
        ("Mail a.b@c.org; or http://c.org/!", "mail a.b@c.org ; or http://c.org/ !"),
        ("该app涨了3.5%，见http://a.cn/b了。", "该 app 涨 了 3.5 % ， 见 http://a.cn/b 了 。"),
        ("３６．５度だ。ฉันมา 시장은", "３６．５ 度 だ 。 ฉั น ม า 시장은"),
        ("up #.# to #,### at 9 km/h.", "up #.# to #,### at 9 km / h ."),
        ("Cafe\u0301 हिन्दी Москва İzmir", "cafe\u0301 हिन्दी москва izmir"),
    ],
)
def test_known_tokens(text, expected):
    assert tokenize(text) == expected.split()


@pytest.mark.parametrize(
    "text",
    [
        "“My team-mates (all ‘pros’) don’t mind” – Ann’s view",
        "\"My team-mates (all 'pros') don't mind\" -- Ann's view",
        "`` My team-mates -LRB- all ` pros ' -RRB- do n't mind '' -- Ann 's view",
        '" my team - mates ( all ‘ pros ’ ) do n’t mind " — ann ’s view',
    ],
)
def test_every_style_of_a_text_gives_the_same_tokens(text):
    expected = "\" my team - mates ( all ' pros ' ) do n't mind \" -- ann 's view"
    assert tokenize(text) == expected.split()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS)
def test_tokenizing_twice_changes_nothing(text):
    tokens = tokenize(text)
    assert " ".join(tokens).split() == tokens
    assert tokenize(" ".join(tokens)) == tokens


@settings(derandomize=True, max_examples=200, deadline=None)
@given(TEXTS)
def test_spans_give_the_same_tokens_and_cover_all_text(text):
    spans = token_spans(text)
    assert [token for token, _, _ in spans] == tokenize(text)
    assert "".join(text[start:end] for _, start, end in spans) == "".join(text.split())


@pytest.mark.parametrize("unit", ["a", "a.", "1", "1,", "'", "a'", "#,", "-", "a-", "www.("])
def test_a_long_run_takes_linear_time(unit):
    start = time.process_time()
    tokenize(unit * 50_000 + "x")
    is_tokenized(unit * 50_000 + "x")
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dr. roe and mr. poe left .", True),
        ("It is n't here , Ann .", True),
        ("plain lowercase words", True),
        ("It isn't here, Ann.", False),
        ("it is here . . . or not, ann. who knows, really? not me.", False),
        ("A Headline", False),
        ("", False),
    ],
)
def test_is_tokenized(text, expected):
    assert is_tokenized(text) is expected


@pytest.mark.skipif(not DATA_DIR, reason="SUMLAB_DATA_DIR is not set")
def test_cnn_dailymail_splits_share_a_vocabulary():
    def counts(split):
        with lzma.open(Path(DATA_DIR, "cnn_dailymail", f"{split}-000.jsonl.xz")) as lines:
            rows = map(json.loads, islice(lines, 1000))
            return Counter(token for row in rows for token in tokenize(row["document"]))

    known, test = counts("train") + counts("validation"), counts("test")
    unseen = [token for token in test.elements() if token not in known and not token.isalnum()]
    assert len(unseen) / test.total() < 0.002
