"""The metrics on the 11,490 CNN/DailyMail test outputs that See et al. (2017) released."""

import os
from pathlib import Path

import pytest

from sumlab.data.jsonl import read_rows
from sumlab.metrics.repetition import duplicate_rate
from sumlab.metrics.rouge import METRICS, score

DATA_DIR = os.environ.get("SUMLAB_DATA_DIR")
pytestmark = pytest.mark.skipif(not DATA_DIR, reason="needs SUMLAB_DATA_DIR")


@pytest.fixture(scope="module")
def rows():
    path = Path(DATA_DIR, "outputs", "cnndm_see2017", "test-000.jsonl.xz")
    return [row for _, row in read_rows(path)]


def test_rouge_equals_what_rouge_score_gives(rows, caplog):
    summaries = [row["outputs"]["pointer-gen-cov"] for row in rows]
    result = score(summaries, [row["reference"] for row in rows])
    assert [round(result[name], 2) for name in METRICS] == [39.26, 17.23, 26.78, 36.17]
    assert result["count"] == 11_490
    assert not caplog.records


@pytest.mark.parametrize(
    ("system", "rates"), [("pointer-gen", [32.1, 14.9]), ("pointer-gen-cov", [23.6, 1.5])]
)
def test_duplicate_words_and_trigrams(rows, system, rates):
    summaries = [row["outputs"][system] for row in rows]
    assert [round(duplicate_rate(summaries, n), 1) for n in (1, 3)] == rates
