import pytest

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.metrics.predictions import Listing, read_references, shared_ids


def listing(items, ids=None):
    return Listing(source="out", noun="prediction", items=list(items), ids=ids and list(ids))


def test_rows_join_by_id_in_any_order_and_lines_by_position():
    assert list(listing("BA", "ba").join("ab", "news").items()) == [("a", "A"), ("b", "B")]
    assert listing("BA").join("ab", "news") == {"a": "B", "b": "A"}


@pytest.mark.parametrize("limit", [None, 2])
def test_a_missing_prediction_is_always_an_error(limit):
    with pytest.raises(InputError, match=r"no prediction for id 'b'.\n.*--split and --limit"):
        listing("A", "a").join("ab", "news", limit)
    with pytest.raises(InputError, match="out has 1 prediction and no ids, but news has 2"):
        listing("A").join("ab", "news", limit)


def test_extra_predictions_need_a_limit():
    with pytest.raises(InputError, match=r"for id 'b', which news lacks.\n.*--limit"):
        listing("AB", "ab").join("a", "news")
    assert listing("BA", "ba").join("a", "news", 1) == {"a": "A"}


@pytest.mark.parametrize("limit", [None, 5])
def test_extra_lines_are_an_error_if_the_data_was_not_cut(limit):
    with pytest.raises(InputError, match="has 3 predictions and no ids, but news has 2"):
        listing("ABC").join("ab", "news", limit)


def test_files_without_data_take_the_first_ids_that_there_are():
    assert shared_ids([listing("AB"), listing("AB", "yx"), listing("AB", "xy")])[0] == ["y", "x"]
    assert shared_ids([listing("A", "x"), listing("AB", "yx")])[0] == ["y", "x"]
    assert shared_ids([listing("AB"), listing("BA", "10")])[0] == ["0", "1"]


def test_examples_need_references_and_distinct_ids():
    labelled = Example(id="1", documents=("",), references=("rain fell",))
    with pytest.raises(InputError, match="no reference for id '2'"):
        read_references([labelled, Example(id="2", documents=("",))])
    with pytest.raises(InputError, match="Two examples have the id '1'"):
        read_references([labelled] * 2)
