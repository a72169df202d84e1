"""Reads the rows of an Excel workbook, with each cell as the text that the sheet shows."""

import datetime
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from sumlab.base import streams
from sumlab.base.errors import InputError, needing_extra
from sumlab.data import columns
from sumlab.data.columns import Rows
from sumlab.data.options import ReadOptions
from sumlab.data.readers import table
from sumlab.data.readers.table import Doubtful, Record

with needing_extra("excel", "Reading .xlsx"):
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL
    from openpyxl.xml.constants import MAX_ROW

_log = logging.getLogger(__name__)

_MAX_RATIO = 400  # Of a part's size to its compressed size. For real text it is about 4.
_FULL_CELL = 32_767  # The most characters that Excel keeps in a cell.
# Excel writes the characters that XML forbids, and an underscore before such a code, as _x000D_.
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)
_RETYPE = "If that is wrong, format the column as text and enter it again"


def read(path: Path, options: ReadOptions) -> Rows:
    # openpyxl warns of styles and extensions that it would lose on saving, which we never do.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    with streams.open_seekable(path) as file, table.naming_damage(path, "an Excel workbook"):
        _check_archive(file, path)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if name := _choose_sheet(sheets, file, path, options):
            yield from table.to_rows(_records(sheets[name], file, path), options, sparse=True)


def _check_archive(file: BinaryIO, path: Path) -> None:
    if file.read(4) == b"\xd0\xcf\x11\xe0":
        raise InputError(
            f"{path} has a password, or is in the old .xls format.\n"
            "Save it as .xlsx with no password."
        )
    with zipfile.ZipFile(file) as archive:
        for part in archive.infolist():
            if part.file_size > max(streams.MAX_RECORD_BYTES, _MAX_RATIO * part.compress_size):
                raise InputError(
                    f"{path} unpacks to over {_MAX_RATIO} times its size, which is past the "
                    "limit and the mark of a zip bomb.\nIf it is sound, save it as CSV."
                )
        if damaged := archive.testzip():  # openpyxl passes over a sheet that it cannot find.
            raise ValueError(f"{damaged} is damaged")


def _choose_sheet(
    sheets: dict[str, Any], file: BinaryIO, path: Path, options: ReadOptions
) -> str | None:
    """The name of the sheet that is asked for, or else of the only one that looks like data."""
    if (wanted := options.sheet) is not None:
        alike = [name for name in sheets if columns.normal(name) == columns.normal(wanted)]
        if wanted in sheets or len(alike) == 1:
            return wanted if wanted in sheets else alike[0]
        raise InputError(
            f"{path} has no sheet {wanted!r}. Set --sheet to one of: {', '.join(sheets)}."
        )
    roles = {}
    for name, sheet in sheets.items():
        if head := [cells for _, cells in table.read_head(_records(sheet, file, path), options)]:
            roles[name] = table.roles_in(head[table.find_header(head, options)], options)
    likely = [name for name in roles if len(roles[name]) > 1 or "document" in roles[name]]
    likely = likely or list(roles)
    if len(likely) > 1:
        raise InputError(
            f"{path} has data in several sheets. Set --sheet to one of: {', '.join(likely)}."
        )
    if others := [name for name in roles if name not in likely]:
        _log.warning(
            "Reading the sheet %r of %s, and not %s; --sheet chooses another.",
            likely[0],
            path,
            ", ".join(others),
        )
    return likely[0] if likely else None


def _records(sheet: Any, file: BinaryIO, path: Path) -> Iterator[Record]:
    """Streams a sheet's rows, each up to its last cell."""
    sheet.reset_dimensions()  # Some writers state too small a size, which would drop rows.
    formulas = _formula_rows(file, sheet.title)
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if number > MAX_ROW:
            raise InputError(f"{path} has more rows than Excel allows. Save it as CSV.")
        where = f"{path}, sheet {sheet.title!r}, row {number}"
        if sum(len(c.value) for c in row if isinstance(c.value, str)) > streams.MAX_RECORD_BYTES:
            raise streams.too_long(where)
        cells = [_text(cell) for cell in row]
        # A formula that was never calculated has no value or 0, and looks like a plain cell.
        if suspects := [
            c for c in row if c is not EMPTY_CELL and c.data_type == "n" and not c.value
        ]:
            written = next(written for at, written in formulas if at == number)
            for cell in suspects:
                if written[cell.column - 1].data_type == "f":
                    cells[cell.column - 1] = _uncalculated(cell.value)
        yield where, cells


def _formula_rows(file: BinaryIO, name: str) -> Iterator[tuple[int, Any]]:
    """A sheet's numbered rows with formulas in place of values, read only as far as is asked."""
    sheet = openpyxl.load_workbook(file, read_only=True, keep_links=False)[name]
    sheet.reset_dimensions()
    yield from enumerate(sheet.iter_rows(), start=1)


def _uncalculated(value: float | None) -> Doubtful:
    if value is None:
        return Doubtful(None, "is a formula with no stored value. Open and save the file")
    return Doubtful("0", "is a formula that gives 0, or that was never calculated")


def _text(cell: Any) -> str | Doubtful:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return Doubtful(None, f"holds the error {value}. Correct the cell")
    if isinstance(value, str):
        text = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value)
        if len(text) == _FULL_CELL:
            return Doubtful(text, "is as long as Excel allows, so it was probably cut short")
        return text
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return Doubtful(str(value), f"holds dates or times, read as in 2024-01-31 13:00:00. {_RETYPE}")


def _number(value: float, number_format: str) -> str | Doubtful:
    """A number as the sheet shows it under a plain format, such as 000, 0.00 or 0%."""
    if abs(value) >= 1e15:
        return Doubtful(
            None, f"is the number {value:.15g}, whose last digits Excel has lost. Enter it as text"
        )
    if shape := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format):
        whole, decimals, percent = len(shape[1]), len(shape[2] or ""), shape[3]
        scaled = float(f"{value * (100 if percent else 1):.15g}")
        if round(scaled, decimals) == scaled:
            return f"{scaled:0{whole + decimals + bool(decimals)}.{decimals}f}{percent}"
    if number_format in ("General", "@"):
        return f"{value:.15g}"
    return Doubtful(f"{value:.15g}", f"holds numbers, read without their format. {_RETYPE}")
