"""Excel workbooks."""

import array
import datetime
import logging
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, WorkSheetParser
from openpyxl.xml.constants import MAX_ROW, SHARED_STRINGS, SHEET_MAIN_NS

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import columns
from sumlab.data.columns import Row
from sumlab.data.options import ReadOptions
from sumlab.data.readers import table
from sumlab.data.readers.table import Doubtful, Record

# § The sheets and cells of an .xlsx file, in bounded memory.
# §
# § openpyxl interprets each cell, but the XML is fed to it from here. Its own read-only mode keeps
# § every shared string in memory, trusts a sheet's stated size, which drops rows when it is wrong,
# § and shows a formula that was never calculated as an empty cell.

_MAX_ELEMENTS = 200_000  # In one row, which has at most 16,384 cells.
_MAX_RATIO = 400  # Real text shrinks to a quarter or so.
_FULL_CELL = 32_767
_RETYPE = "If that is wrong, format the column as text and enter it again"


class Workbook:
    """`name` stands for the file in messages, and `scratch` takes the shared strings."""

    def __init__(self, file: IO[bytes], name: object, scratch: IO[bytes]) -> None:
        self._name = name
        reader = ExcelReader(file, read_only=True, keep_links=False)
        self._archive = reader.archive = _Archive(file, name)
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions.
            reader.read_manifest()
            reader.read_workbook()
            apply_stylesheet(self._archive, reader.wb)
        self._book = reader.wb
        self.sheets = {
            sheet.name: link.target
            for sheet, link in reader.parser.find_sheets()
            if link.Type.endswith("/worksheet")
        }
        self._strings = _Strings(scratch)
        if part := reader.package.find(SHARED_STRINGS):
            for element in self._elements(part.PartName[1:], f"{{{SHEET_MAIN_NS}}}si"):
                self._strings.append(Text.from_tree(element).content)

    def records(self, sheet: str) -> Iterator[Record]:
        """Streams a sheet's rows, each up to its last cell."""
        book = self._book
        parser = WorkSheetParser(
            None, self._strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        for count, element in enumerate(self._elements(self.sheets[sheet], ROW_TAG)):
            if count > MAX_ROW:
                raise InputError(f"{self._name} has more rows than Excel allows. Save it as CSV.")
            self._strings.room = streams.MAX_RECORD_BYTES
            number, parsed = parser.parse_row(element)
            parser.row_dimensions.clear()
            where = f"{self._name}, sheet {sheet!r}, row {number}"
            if self._strings.room < 0:
                raise streams.too_long(where)
            cells = {
                cell["column"]: self._text(cell, node)
                for cell, node in zip(parsed, element, strict=True)
            }
            yield where, [cells.get(column, "") for column in range(1, max(cells, default=0) + 1)]

    def _text(self, cell: dict[str, Any], node: ElementTree.Element) -> str | Doubtful:
        value = cell["value"]
        if node.find(FORMULA_TAG) is not None and not value and node.get("t", "n") == "n":
            if value is None:
                return Doubtful(None, "is a formula with no stored value. Open and save the file")
            return Doubtful("0", "is a formula that gives 0, or that was never calculated")
        if value is None:
            return ""
        if cell["data_type"] == "e":
            return Doubtful(None, f"holds the error {value}. Correct the cell")
        if isinstance(value, str):
            text = unescape(value)
            if len(text) == _FULL_CELL:
                return Doubtful(text, "is as long as Excel allows, so it was probably cut short")
            return text
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, int | float):
            return _number(value, self._number_format(cell["style_id"]))
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            value = value.date()
        return Doubtful(
            str(value), f"holds dates or times, read as in 2024-01-31 13:00:00. {_RETYPE}"
        )

    def _number_format(self, style: int) -> str:
        index = self._book._cell_styles[style].numFmtId
        if index < BUILTIN_FORMATS_MAX_SIZE:
            return BUILTIN_FORMATS.get(index, "General")
        return self._book._number_formats[index - BUILTIN_FORMATS_MAX_SIZE]

    def _elements(self, part: str, tag: str) -> Iterator[ElementTree.Element]:
        """Streams a part's elements of one kind, each of which is a record under the limits."""
        info = self._archive.getinfo(part)
        if info.file_size > max(streams.MAX_RECORD_BYTES, _MAX_RATIO * info.compress_size):
            raise InputError(
                f"{self._name} unpacks to over {_MAX_RATIO} times its size, which is past the "
                "limit and the mark of a zip bomb.\nIf it is sound, save it as CSV."
            )
        parser: Any = ElementTree.XMLPullParser(("start", "end"))
        parents: list[ElementTree.Element] = []
        size = count = 0
        with self._archive.open(part) as file:
            while block := file.read(1 << 16):
                parser.feed(block)
                size += len(block)
                for event, element in parser.read_events():
                    if event == "start":
                        parents.append(element)
                        count += 1
                        if len(parents) > streams.MAX_NESTING:
                            raise streams.too_deep(self._name)
                    elif parents.pop().tag == tag:
                        yield element
                        parents[-1].remove(element)
                        size = count = 0
                    elif element.tag.endswith(("}hyperlink", "}mergeCell")):  # One to a row, often.
                        parents[-1].remove(element)
                        count = 0
                if size > streams.MAX_RECORD_BYTES or count > _MAX_ELEMENTS:
                    raise streams.too_long(self._name)
        parser.close()


def _number(value: float, number_format: str) -> str | Doubtful:
    """As the sheet shows it, where that is plain to tell."""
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


class _Archive(zipfile.ZipFile):
    """Bounds the parts that openpyxl reads whole."""

    def __init__(self, file: IO[bytes], name: object) -> None:
        super().__init__(file)
        self._name = name

    def read(self, name: str | zipfile.ZipInfo, pwd: bytes | None = None) -> bytes:
        with self.open(name) as part:
            data = part.read(streams.MAX_RECORD_BYTES + 1)
        if len(data) > streams.MAX_RECORD_BYTES:
            raise streams.too_long(self._name)
        return data


class _Strings:
    """A list on disk. It gives nothing past `room`, for one string may fill many cells."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ends = file, array.array("Q", [0])
        self.room = 0

    def append(self, text: str) -> None:
        self._ends.append(self._ends[-1] + self._file.write(text.encode()))

    def __getitem__(self, index: int) -> str:
        start, end = self._ends[index], self._ends[index + 1]
        self.room -= end - start
        self._file.seek(start)
        return self._file.read(end - start).decode() if self.room >= 0 else ""


_log = logging.getLogger(__name__)


def read(path: Path, options: ReadOptions) -> Iterator[tuple[str, Row]]:
    with streams.open_seekable(path) as file, tempfile.TemporaryFile() as scratch:
        try:
            if file.read(4) == b"\xd0\xcf\x11\xe0":
                raise InputError(
                    f"{path} has a password, or is in the old .xls format.\n"
                    "Save it as .xlsx with no password."
                )
            book = Workbook(file, path, scratch)
            if sheet := _choose_sheet(book, path, options):
                yield from table.to_rows(book.records(sheet), options, sparse=True)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Those of zipfile, zlib, expat and openpyxl share no base.
            raise InputError(
                f"{path} is truncated, corrupt or not an Excel workbook "
                f"({' '.join(str(error).split())[:150]}).\n"
                "Download or copy it again, or correct its suffix."
            ) from error


def _choose_sheet(book: Workbook, path: Path, options: ReadOptions) -> str | None:
    """The one that is asked for, or else the only one that looks like data."""
    if (wanted := options.sheet) is not None:
        alike = [name for name in book.sheets if columns.normal(name) == columns.normal(wanted)]
        if wanted in book.sheets or len(alike) == 1:
            return wanted if wanted in book.sheets else alike[0]
        raise InputError(
            f"{path} has no sheet {wanted!r}. Set --sheet to one of: {', '.join(book.sheets)}."
        )
    roles = {}
    for name in book.sheets:
        if head := [cells for _, cells in table.read_head(book.records(name), options)]:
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
