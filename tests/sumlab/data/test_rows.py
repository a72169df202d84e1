import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.data.example import Example
from sumlab.data.rows import to_examples, to_row
from sumlab.errors import InputError


def read(*rows):
    return list(to_examples((f"line {i}", row) for i, row in enumerate(rows, start=1)))


@pytest.mark.parametrize(
    ("row", "documents", "references"),
    [
        ({"document": "d", "summary": "s"}, ("d",), ("s",)),
        ({"article": "d", "highlights": "s"}, ("d",), ("s",)),
        ({"text": "d", "abstract": "s"}, ("d",), ("s",)),
        ({"document": "", "text": "other", "summary": None}, ("",), ()),
        ({"document": "a b", "documents": ["a", "b"]}, ("a", "b"), ()),
        ({"documents": [], "summary": "s", "references": ["r", "t"]}, ("",), ("r", "t")),
        ({"document": "d", "documents": None, "summary": "s", "references": []}, ("d",), ("s",)),
    ],
)
def test_fields_and_their_precedence(row, documents, references):
    assert read(row) == [Example(id="0", documents=documents, references=references)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"body": "d"}, r"no `document`.*\n.*fields: body"),
        ({"document": None}, r"document \(null\)"),
        ({"document": 3}, "`document` is 3"),
        ({"document": ["a", "b"]}, "not a list"),
        ({"documents": "a"}, "Make it a list of strings"),
        ({"document": "d", "references": ["a", None]}, r"`references\[1\]` is null"),
        ({"document": "d", "summary": float("nan")}, "`summary` is nan"),
        ({"document": "d", "query": 1}, "`query` is 1"),
        ({"document": "d", "id": True}, "`id` is True"),
        ({"document": "d", "id": 1.5}, "`id` is 1.5"),
        ({"document": "d", "id": "7"}, "id '7' occurs twice"),
        ({"document": "cut \ud83d"}, "half of a character"),
    ],
)
def test_bad_rows_are_named(row, message):
    with pytest.raises(InputError, match=f"(?s)line 2: .*{message}"):
        read({"id": 7, "document": "d"}, row)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.builds(
        Example,
        id=st.text(),
        documents=st.lists(st.text(), min_size=1, max_size=3).map(tuple),
        references=st.lists(st.text(), max_size=3).map(tuple),
        query=st.none() | st.text(),
    )
)
def test_rows_round_trip(example):
    assert read(to_row(example)) == [example]


def test_a_plain_example_has_three_fields():
    example = Example(id="a", documents=("d",), references=("s",))
    assert to_row(example) == {"id": "a", "document": "d", "summary": "s"}
