import json

import pytest

from sumlab.base.errors import InputError
from sumlab.data.readers import json_values

ROWS = [{"id": "a", "text": "Café 😀", "n": -1.5e-30}, {"id": "b", "text": 'x"\n', "n": None}]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
LAYOUTS = {
    "array": json.dumps(ROWS),
    "lines": "".join(json.dumps(row) + "\r\n" for row in ROWS),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "trailing comma": json.dumps(ROWS)[:-1] + ",]",
    "wrapped": json.dumps({"v": 1234.5678, "source": "x", "authors": [{"a": 1}], "data": ROWS}),
    "wrapped in a known name": json.dumps({"documents": ROWS}, indent=1),
    "by id": json.dumps({row["id"]: {"text": row["text"], "n": row["n"]} for row in ROWS}),
    "columns": json.dumps({name: dict(enumerate(values)) for name, values in COLUMNS.items()}),
    "column lists": json.dumps(COLUMNS),
    "split": json.dumps({"columns": [*COLUMNS], "data": [[*row.values()] for row in ROWS]}),
}


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_wherever_the_buffer_ends(read, monkeypatch, suffix, layout):
    for size in (1, 2, 3, 5, 7, 11, 1000):
        monkeypatch.setattr(json_values, "_PIECE", size)
        assert read(suffix, LAYOUTS[layout]) == ROWS


@pytest.mark.parametrize(
    "row",
    [
        {"text": "d", "authors": [{"name": "n"}]},
        {"body": "d", "authors": [{"name": "n"}]},
        {"id": 1, "summary": "s", "beams": [{"text": "t"}]},
        {"id": "a", "text": ["a", "b"], "summary": ["s", "t"]},
    ],
)
def test_one_object_is_one_row(read, row):
    assert read("json", json.dumps(row, indent=2)) == [row]


def test_rows_inside_a_row_are_not_passed_over_silently(read, caplog):
    row = {"text": "About this set.", "data": ROWS}
    assert read("json", json.dumps(row)) == [row]
    assert "not as the rows in `data`" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps({"train": ROWS, "test": ROWS}), "several lists of rows: train, test"),
        ('{"text": ["a", "b"], "summary": ["s", "t"]}', "columns or one row's sentences"),
        ('{"id": [1, 2], "text": ["a"]}', "do not have the same rows"),
        ('{"data": [{"text": "a"}], "data": [{"text": "b"}]}', "'data' occurs twice"),
        ('[\n{"text": "a"},\n"b"]', "line 3: 'b' is not a JSON object"),
        ('[\n{"text": "a"}\n{"text": "b"}]', "line 3: not valid JSON"),
        ('[{"text": "a"}', "cut short"),
        ("// News\n[]", "a comment"),
        ("[" * 100_000, "nested deeper"),
        ('{"a":' * 100_000, "nested deeper"),
    ],
    ids=lambda value: value[:25],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read("json", content)
