import pytest

from sumlab.data.example import Example
from sumlab.data.jsonl import write_rows
from sumlab.errors import InputError
from sumlab.metrics.predictions import read_predictions, score_examples

EXAMPLES = [
    Example(id="1", documents=("",), references=("rain fell",)),
    Example(id="2", documents=("",), references=("snow came", "wind rose")),
]
PERFECT = {"2": "wind rose", "1": "rain fell"}


def test_rows_join_by_id_in_any_order(tmp_path):
    path = tmp_path / "p.jsonl"
    write_rows(path, [{"id": 2, "summary": "wind rose"}, {"id": "1", "summary": ""}])
    result = score_examples(read_predictions(path), iter(EXAMPLES))
    assert (result["rouge2"], result["count"]) == (50, 2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"id": 1, "summary": ""}, {"id": "1", "summary": ""}], "line 2: the id '1' occurs twice"),
        ([{"summary": "a"}], "no `id`"),
        ([{"id": 1, "prediction": "a"}], "no `summary`.\n.*id, prediction"),
        ([{"id": 1, "summary": None}], "`summary` is null"),
        ([], "no predictions"),
    ],
)
def test_bad_files(tmp_path, rows, message):
    write_rows(tmp_path / "p.jsonl", rows)
    with pytest.raises(InputError, match=message):
        read_predictions(tmp_path / "p.jsonl")


@pytest.mark.parametrize("allow_extra", [False, True])
def test_a_missing_prediction_is_always_an_error(allow_extra):
    with pytest.raises(InputError, match=r"no prediction for id '2'.\n.*--split and --limit"):
        score_examples({"1": "rain fell"}, EXAMPLES, allow_extra=allow_extra)


def test_extra_predictions_need_leave():
    with pytest.raises(InputError, match=r"predicted id '2'.\n.*--limit"):
        score_examples(PERFECT, EXAMPLES[:1])
    assert score_examples(PERFECT, EXAMPLES[:1], allow_extra=True)["count"] == 1


def test_examples_need_references_and_distinct_ids():
    with pytest.raises(InputError, match="no reference for id '2'"):
        score_examples(PERFECT, [EXAMPLES[0], Example(id="2", documents=("",))])
    with pytest.raises(InputError, match="Two examples have the id '1'"):
        score_examples(PERFECT, EXAMPLES * 2)
