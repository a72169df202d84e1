import csv
import gzip
import json

import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from sumlab.base.errors import InputError
from sumlab.data.jsonl import write_rows
from sumlab.data.options import ReadOptions
from sumlab.decoding.summarizer import Summary
from sumlab.metrics.prediction_files import read_predictions, read_reference_file
from sumlab.metrics.predictions import Prediction


@pytest.fixture
def table(tmp_path):
    def write(*rows, name="out.jsonl"):
        path = tmp_path / name
        cells = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
        if path.suffix == ".json":
            path.write_text(json.dumps(rows))
        elif path.suffix in (".csv", ".tsv"):
            with path.open("w", newline="") as file:
                csv.writer(file, "excel" if path.suffix == ".csv" else "excel-tab").writerows(cells)
        elif path.suffix == ".parquet":
            parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        elif path.suffix == ".xlsx":
            book = openpyxl.Workbook()
            for line in cells:
                book.active.append(line)
            book.save(path)
        else:
            write_rows(path, rows)
        return path

    return write


def texts(listing):
    return [item.text for item in listing.items]


@pytest.mark.parametrize(
    "suffix", ["jsonl", "jsonl.gz", "json", "csv", "tsv", "parquet", "xlsx", "txt"]
)
def test_every_kind_of_table_reads_alike(table, suffix):
    path = table(
        {"ID": "007", "Summary": "R.", "Prediction": "A, b.\nC.", "p_gen": 0.25, "oracle": True},
        {"ID": "8", "Summary": "S.", "Prediction": "", "p_gen": 1e-7, "oracle": False},
        name=f"out.{suffix}",
    )
    listing = read_predictions(path, with_references=True)
    assert listing.ids == ["007", "8"]
    assert listing.items == [
        Prediction(text="A, b.\nC.", p_gen=0.25, oracle=True, references=("R.",)),
        Prediction(text="", p_gen=1e-7, oracle=False, references=("S.",)),
    ]


def test_our_own_rows_keep_their_fields(table):
    row = Summary(id="a", text="A.", ending="length_limit", source_truncated=True).to_row()
    (item,) = read_predictions(table(row)).items
    assert (item.text, item.ending, item.source_truncated) == ("A.", "length_limit", True)


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"summary": "P", "reference": "R"}, None),
        (
            {"summary": "P", "candidates": [{"summary": "Q", "log_prob": -1}], "reference": "R"},
            None,
        ),
        ({"summary": "R", "HYPOTHESIS": "P"}, None),
        ({"Generated Summary": "P", "Gold Summary": "R"}, None),
        ({"output": "P", "reference": "other", "references": ["R"]}, None),
        ({"outputs": {"only": "P"}, "target": "R"}, None),
        ({"outputs": {"gpt-3": "no", "gpt-3.5": "P"}, "reference": "R"}, "outputs.gpt-3.5"),
        ({"Bart": "P", "prediction": "no", "summary": "R"}, "bart"),
        ({"oracle": "P", "highlights": "R"}, "oracle"),
    ],
)
def test_which_column_is_which(table, row, column, caplog):
    listing = read_predictions(table({"id": 1} | row), column, with_references=True)
    assert listing.items == [Prediction(text="P", references=("R",))]
    assert not caplog.records


@pytest.mark.parametrize(
    ("rows", "column", "message"),
    [
        ([{"id": 1, "summary": ""}, {"id": "1", "summary": ""}], None, "line 2: the id '1' occurs"),
        ([{"id": 1, "summary": ""}, {"summary": ""}], None, "line 2: only some rows have an id"),
        ([{"summary": ""}, {"id": 1, "summary": ""}], None, "line 2: only some rows have an id"),
        ([{"id": 1, "bart": "a"}], None, "like a prediction.\n.*one of: id, bart"),
        ([{"id": 1, "output": "a", "prediction": "b"}], None, "one of: output, prediction"),
        ([{"id": 1, "outputs": {"a": "", "b": ""}}], None, "one of: outputs.a, outputs.b"),
        ([{"id": 1, "outputs": {"a": ""}}], "outputs.c", "no `outputs.c`.\n.*outputs.a"),
        ([{"id": 1, "output": ""}, {"id": 2, "summary": ""}], None, "line 2.*first row"),
        ([{"id": 1, "summary": "R", "prediction": None}], None, "`prediction` is null"),
        ([], None, "no predictions"),
    ],
)
def test_bad_tables(table, rows, column, message):
    with pytest.raises(InputError, match=message):
        read_predictions(table(*rows), column)


def test_references_must_be_there_and_unambiguous(table):
    with pytest.raises(InputError, match=r"no reference.*\nGive --data or --references"):
        read_predictions(table({"id": 1, "summary": "P"}), with_references=True)
    with pytest.raises(InputError, match="could be sentences or several references"):
        read_reference_file(table({"id": 1, "highlights": ["A.", "B."]}), ReadOptions())
    path = table({"key": 1, "summary": "R", "abstract": "D"})
    with pytest.raises(InputError, match="could be summary or abstract"):
        read_reference_file(path, ReadOptions())
    listing = read_reference_file(path, ReadOptions(summary_column="summary", id_column="key"))
    assert (listing.ids, listing.items) == (["1"], [("R",)])


def test_a_list_in_a_cell_is_not_taken_for_one_reference(table):
    path = table({"id": 1, "references": '["A.", "B."]'}, name="gold.csv")
    assert read_reference_file(path, ReadOptions()).items == [("A.", "B.")]
    with pytest.raises(InputError, match="looks like a list"):
        read_reference_file(table({"id": 1, "refs": "['A.' 'B.']"}, name="gold.csv"), ReadOptions())


def test_a_table_without_ids_is_taken_in_order_with_a_warning(table, caplog):
    assert read_predictions(table({"summary": "a"})).ids is None
    assert "no `id` column" in caplog.text


def test_a_field_that_only_shares_its_name_with_ours_is_ignored_aloud(table, caplog):
    rows = [{"id": 1, "summary": "a", "p_gen": 0.5}, {"id": 2, "summary": "b", "p_gen": 7}]
    assert [item.p_gen for item in read_predictions(table(*rows)).items] == [None, None]
    assert "line 2: `p_gen` is not as sumlab writes it" in caplog.text


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    lines=st.lists(st.text('ab é,"\t\x0c\x85\u2028'), min_size=1, max_size=5),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_line_is_one_summary(tmp_path_factory, lines, end, encoding):
    path = tmp_path_factory.getbasetemp() / "lines.hypo.gz"
    path.write_bytes(gzip.compress("".join(line + end for line in lines).encode(encoding)))
    listing = read_predictions(path)
    assert (listing.ids, texts(listing)) == (None, [line.strip() for line in lines])


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_the_encoding_flag_leaves_utf8_alone(tmp_path, encoding):
    (tmp_path / "out.txt").write_text("дождь\n", encoding)
    listing = read_predictions(tmp_path / "out.txt", None, ReadOptions(encoding="cp1251"))
    assert texts(listing) == ["дождь"]


def test_a_folder_of_texts_is_named_by_its_files(tmp_path):
    for name, text in {
        "10_decoded.txt": "",
        "02_decoded.txt": "a .\nb .\n",
        ".hidden": "x",
    }.items():
        (tmp_path / name).write_text(text)
    listing = read_predictions(tmp_path)
    assert (listing.ids, texts(listing)) == (["02", "10"], ["a .\nb .", ""])


def test_a_folder_of_tables_must_be_shards(table, tmp_path):
    for number in (10, 9):
        table({"id": number, "summary": ""}, name=f"test-{number}.jsonl")
    assert read_predictions(tmp_path).ids == ["9", "10"]
    table({"id": 1, "summary": ""}, name="train-1.jsonl")
    with pytest.raises(InputError, match="Give one file"):
        read_predictions(tmp_path)
