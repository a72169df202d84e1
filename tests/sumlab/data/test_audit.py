from sumlab.data.audit import audit
from sumlab.data.jsonl import write_rows
from sumlab.data.sources import open_dataset


def audit_rows(tmp_path, rows, limit=None):
    write_rows(tmp_path / "test.jsonl", rows)
    return audit(open_dataset(str(tmp_path)), "test", limit)


def test_counts_and_lengths(tmp_path):
    rows = [
        {"document": "a b c", "references": ["a", "a b c"]},
        {"documents": ["a b", "c"], "summary": "a\nb"},
        {"document": " \n", "summary": " "},
        {"document": ""},
    ]
    assert audit_rows(tmp_path, rows) == {
        "count": 4,
        "empty_documents": 2,
        "without_summary": 2,
        "duplicate_documents": 1,
        "document_words": {"mean": 1.5, "median": 1.5, "p95": 3, "max": 3},
        "summary_words": {"mean": 2, "median": 2, "p95": 3, "max": 3},
    }


def test_the_percentile_the_limit_and_data_without_summaries(tmp_path):
    report = audit_rows(tmp_path, [{"document": "w " * n} for n in range(1, 151)], limit=100)
    assert report["document_words"] == {"mean": 50.5, "median": 50.5, "p95": 95, "max": 100}
    assert report["summary_words"] is None
