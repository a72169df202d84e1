"""The metrics on outputs that their authors released, against the scores that they published."""

import itertools
import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest

from sumlab.data.jsonl import read_rows
from sumlab.metrics import meteor
from sumlab.metrics.meteor import FUNCTION_WORDS, tokenize
from sumlab.metrics.outputs import duplicate_rate
from sumlab.metrics.rouge import METRICS, score

DATA_DIR = os.environ.get("SUMLAB_DATA_DIR")
pytestmark = pytest.mark.skipif(not DATA_DIR, reason="needs SUMLAB_DATA_DIR")


PAPER_METRICS = ("rouge1", "rouge2", "rougeLsum")


def read(*parts, limit=None):
    return [row for _, row in itertools.islice(read_rows(Path(DATA_DIR, *parts)), limit)]


def texts(rows, system):
    return [row["outputs"][system] for row in rows], [row["reference"] for row in rows]


@pytest.fixture(scope="module")
def rows():
    return read("outputs", "cnndm_see2017", "test-000.jsonl.xz")


@pytest.fixture(scope="module")
def xsum_rows():
    return read("outputs", "xsum_narayan2018", "test-000.jsonl.xz")


def test_rouge_equals_what_rouge_score_gives(rows, caplog):
    summaries = [row["outputs"]["pointer-gen-cov"] for row in rows]
    result = score(summaries, [row["reference"] for row in rows], split_sentences=False)
    assert [round(result[name], 2) for name in METRICS] == [39.26, 17.23, 26.78, 36.17]
    assert result["count"] == 11_490
    assert not caplog.records


@pytest.mark.parametrize(
    ("system", "rates"), [("pointer-gen", [32.1, 14.9]), ("pointer-gen-cov", [23.6, 1.5])]
)
def test_duplicate_words_and_trigrams(rows, system, rates):
    summaries = [row["outputs"][system] for row in rows]
    assert [round(duplicate_rate(summaries, n), 1) for n in (1, 3)] == rates


@pytest.mark.parametrize(
    ("system", "published"),
    [
        ("baseline", [31.33, 11.81, 28.83]),
        ("pointer-gen", [36.44, 15.66, 33.42]),
        ("pointer-gen-cov", [39.53, 17.28, 36.38]),
    ],
)
def test_table_1_of_see_et_al(rows, system, published):
    result = score(*texts(rows, system), rouge="perl")
    assert [result[name] for name in PAPER_METRICS] == pytest.approx(published, abs=0.02)


@pytest.mark.parametrize("system", ["lead", "ext-oracle", "ptgen", "convs2s", "topic-convs2s"])
def test_the_scores_of_narayan_et_al(xsum_rows, system):
    report = Path(DATA_DIR, "outputs", "xsum_narayan2018", f"{system}-test-output.rouge")
    figures = re.search(r"f-score >> ROUGE\(1/2/3/L/SU4\): (\S+)", report.read_text())[1]
    rouge1, rouge2, _, rouge_l, _ = map(float, figures.split("/"))
    result = score(*texts(xsum_rows, system), rouge="perl")
    assert [result[name] for name in PAPER_METRICS] == pytest.approx(
        [rouge1, rouge2, rouge_l], abs=0.02
    )


def test_the_sentences_of_barts_one_line_outputs_are_found():
    rows = read("outputs", "cnndm_summeval", "test-000.jsonl.xz")
    assert score(*texts(rows, "M22"))["rougeLsum"] == pytest.approx(42.85, abs=0.02)


def test_duc_equals_what_the_perl_script_gives():
    rows = read("outputs", "duc2004_dpp_capsnet", "test-000.jsonl.xz")
    summaries = [row["outputs"]["dpp-capsnet"] for row in rows]
    references = [row["references"] for row in rows]
    result = score(summaries, references, rouge="perl", max_words=100, su4=True)
    scores = [round(result[name], 2) for name in (*PAPER_METRICS, "rougeSU4")]
    assert scores == [38.61, 9.83, 33.79, 13.77]


def test_exact_meteor_on_the_sample_where_meteor_1_5_gives_17_58(rows):
    sample = random.Random(0).sample(rows, 1_000)
    assert round(meteor.score(*texts(sample, "pointer-gen-cov"), "exact")["meteor"], 2) == 17.84


@pytest.mark.slow
def test_the_function_words_follow_from_the_rule():
    articles = (
        row["document"]
        for name in ("cnn_dailymail", "xsum")
        for row in read(name, "train-000.jsonl.xz", limit=2_000)
    )
    counts = Counter(token for text in articles for token in tokenize(text))
    total = counts.total()
    assert {token for token, count in counts.items() if 1000 * count > total} == FUNCTION_WORDS
