import datetime
import io
import re
import zipfile

import openpyxl
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.readers import xlsx

TABLE = [["id", "text"], ["a", "Rain."], ["b", "Sun."]]
ROWS = [{"id": "a", "text": "Rain."}, {"id": "b", "text": "Sun."}]
SHEET = "xl/worksheets/sheet1.xml"


def workbook(number_format=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if number_format:
        sheet["A2"].number_format = number_format
    book.save(data := io.BytesIO())
    return data.getvalue()


def with_xml(rows, strings=""):
    """A workbook as Excel writes it, with shared strings, and with a size that is wrong."""
    source = zipfile.ZipFile(io.BytesIO(workbook(news=[["x"]])))
    parts = {name: source.read(name).decode() for name in source.namelist()}
    parts[SHEET] = re.sub("<row.*</row>", lambda _: rows, parts[SHEET])
    strings = "<si><t>text</t></si>" + strings
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}">{strings}</sst>'
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", entry)
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return data.getvalue()


def shared(*indices):
    return "<row>" + "".join(f'<c t="s"><v>{index}</v></c>' for index in indices) + "</row>"


def test_a_title_empty_rows_and_a_margin(read):
    rows = [["Summary"], [], *([None, *row] for row in (*TABLE[:2], [], TABLE[2]))]
    assert [[row["id"], row["text"]] for row in read("xlsx", workbook(news=rows))] == TABLE[1:]


@pytest.mark.parametrize(
    ("value", "number_format", "text", "warning"),
    [
        (7, None, "7", ""),
        (7.0, None, "7", ""),
        (123456789012345, None, "123456789012345", ""),
        (7, "000", "007", ""),
        (3.1, "0.00", "3.10", ""),
        (0.07, "0%", "7%", ""),
        (True, None, "TRUE", ""),
        (1200.5, "#,##0.00 €", "1200.5", "without their format"),
        (datetime.date(2024, 1, 31), "d-mmm", "2024-01-31", "holds dates"),
        (datetime.datetime(2024, 1, 31, 13, 5), None, "2024-01-31 13:05:00", "holds dates"),
        ("a_x000D_\nb_x005F_x0041_", None, "a\nb_x0041_", ""),
        pytest.param("a" * 32_767, None, "a" * 32_767, "cut short", id="full"),
    ],
)
def test_cells_read_as_they_show(read, caplog, value, number_format, text, warning):
    content = workbook(number_format, news=[["id", "text"], [value, "d"]])
    assert read("xlsx", content) == [{"id": text, "text": "d"}]
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("value", "message"),
    [("=A1", "formula with no stored value"), ("#N/A", "error #N/A"), (10**17, "last digits")],
)
def test_a_cell_without_a_value_matters_only_where_it_is_used(read, value, message):
    with pytest.raises(InputError, match=f"sheet 'news', row 2: `id` .*{message}"):
        read("xlsx", workbook(news=[["id", "text"], [value, "d"]]))
    assert read("xlsx", workbook(news=[["note", "text"], [value, "d"]]))[0]["text"] == "d"


def test_shared_strings_rich_text_and_stored_results(read):
    rich = "<si><r><t>Ra</t></r><r><t>in.</t></r></si>"
    formula = '<row><c t="str"><f>A2</f><v>Sun.</v></c></row>'
    content = with_xml(shared(0) + shared(1) + formula, rich)
    assert read("xlsx", content) == [{"text": "Rain."}, {"text": "Sun."}]


def test_escapes_in_shared_strings(read):
    content = with_xml(shared(0) + shared(1), "<si><t>a_x000D_\nb_x005F_x1080_</t></si>")
    assert read("xlsx", content) == [{"text": "a\nb_x1080_"}]


def test_a_zero_is_doubted_only_if_a_formula_gives_it(read, caplog):
    zeros = '<row><c><v>0</v></c></row><row r="5"><c><f>A2</f><v>0</v></c></row>'
    assert read("xlsx", with_xml(shared(0) + zeros)) == [{"text": "0"}] * 2
    assert ["row 5: `text` is a formula that gives 0" in m for m in caplog.messages] == [True]


def test_choosing_a_sheet(read, caplog):
    assert read("xlsx", workbook(notes=[["Summary"], ["Made today"]], blank=[], news=TABLE)) == ROWS
    assert "the sheet 'news' of" in caplog.text
    both = workbook(train=TABLE, test=TABLE[:2])
    assert read("xlsx", both, sheet="Test") == ROWS[:1]
    for options in ({}, {"sheet": "dev"}):
        with pytest.raises(InputError, match="--sheet to one of: train, test"):
            read("xlsx", both, **options)


def test_cells_beyond_the_header_are_reported(read, caplog):
    assert read("xlsx", workbook(news=[*TABLE[:2], [*TABLE[2], "stray"]])) == ROWS
    assert "row 3: not reading cells to the right" in caplog.text


@pytest.mark.parametrize(
    ("rows", "strings", "message"),
    [
        ("", f"<si><t>{'a' * 5_000_000}</t></si>", "zip bomb"),
        (shared(1), f"<si><t>{list(range(50_000))}</t></si>", "longer than the limit"),
        (shared(*[1] * 200), f"<si><t>{'a' * 1000}</t></si>", "longer than the limit"),
        ('<row r="2000"/>', "", "more rows than Excel allows"),
    ],
    ids=["bomb", "long string", "repeated string", "far row"],
)
def test_limits(read, monkeypatch, rows, strings, message):
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 100_000)
    monkeypatch.setattr(xlsx, "MAX_ROW", 1000)
    with pytest.raises(InputError, match=message):
        read("xlsx", with_xml(shared(0) + rows, strings))


def test_an_old_or_encrypted_workbook_is_named(read):
    with pytest.raises(InputError, match=r"password, or is in the old \.xls format"):
        read("xlsx", b"\xd0\xcf\x11\xe0" + bytes(500))
