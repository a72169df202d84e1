"""Reads CSV and TSV, and finds their separator and whether they quote their cells.

The separator is the one that makes a header of known names. Sniffers such as clevercsv go by the
shape of the rows, and so take the commas of prose for the separator of a file that has another.
"""

import csv
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.columns import Rows
from sumlab.data.options import ReadOptions
from sumlab.data.readers import table

_log = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # Excel's line for the separator.
_HEAD_CHARACTERS = 1 << 18


@dataclasses.dataclass(frozen=True)
class _Dialect:
    delimiter: str
    encoding: str | None
    skipped: int  # 1 if a sep= line comes before the table.
    width: int = 0  # The number of cells in the header.
    padded: bool = False  # Whether a space follows each delimiter.
    quoted: bool | None = True  # Whether quotation marks wrap cells; None if not yet known.

    def parse(self, lines: Iterator[str], *, strict: bool = True) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoted is False else csv.QUOTE_MINIMAL,
            skipinitialspace=self.padded,
            strict=strict,
        )


class _BadQuoteError(InputError):
    pass


def read(path: Path, options: ReadOptions) -> Rows:
    # The csv module refuses cells over 128 kB by default. Its limit holds for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), streams.MAX_RECORD_BYTES))
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the table to one, or use JSON Lines.")
    dialect = _find_dialect(path, options)
    if dialect.quoted is None:
        dialect = dataclasses.replace(dialect, quoted=_is_quoted(path, dialect))
    return table.to_rows(_cells(path, dialect), options, sparse=False)


def _find_dialect(path: Path, options: ReadOptions) -> _Dialect:
    """Tries each separator on the first lines, and takes the one that makes the best header."""
    head, room = [], _HEAD_CHARACTERS
    for line in streams.read_lines(path, options.encoding):
        head.append(line[:room])
        if (room := room - len(line)) <= 0 or len(head) > 10 * table.HEAD_ROWS:
            break
    if head and head[0].startswith("```"):
        raise InputError(f"{path}, line 1: a code fence is no part of a table. Remove it.")
    declared = _SEP_LINE.fullmatch(head[0]) if head else None
    usual = "\t" if streams.format_suffix(path) == ".tsv" else ","
    candidates = _given_delimiter(options) or (declared[1] if declared else usual + _DELIMITERS)
    skipped = int(bool(declared))
    dialects = (_Dialect(each, options.encoding, skipped) for each in candidates)
    rated = (_rate(head[skipped:], dialect, options) for dialect in dialects)
    return max(rated, key=lambda pair: pair[0])[1]


def _given_delimiter(options: ReadOptions) -> str | None:
    given = "\t" if options.delimiter in ("\\t", "tab") else options.delimiter
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise InputError(f"--delimiter={given} cannot separate cells. Give one character, or tab.")
    return given


def _rate(
    head: Sequence[str], dialect: _Dialect, options: ReadOptions
) -> tuple[tuple[int, bool], _Dialect]:
    """A score for the header that this separator makes, and the dialect that the header shows."""
    lenient = dataclasses.replace(dialect, padded=dialect.delimiter != " ")
    rows = lenient.parse(iter(head), strict=False)
    ends = ((head[rows.line_num - 1], cells) for cells in rows)  # type: ignore[attr-defined]
    found = table.read_head(ends, options)
    if not found:
        return (0, False), dialect
    line, header = found[table.find_header([cells for _, cells in found], options)]
    roles = len(table.roles_in(header, options))
    if options.numbered and not table.names_columns(header):
        # There is no header. A true separator makes rows of one width and has no space after it.
        grid = [c for c in dialect.parse(iter(head), strict=False) if not table.is_empty(c)]
        even = len(set(map(len, grid[: max(2, len(grid) - 1)]))) == 1 and len(header) > 1
        bare = not any(cell.startswith(" ") for cells in grid for cell in cells[1:])
        quoted = None if dialect.delimiter == "\t" else True
        bare = bare or dialect.delimiter == "\t"
        return (even, even and bare), dataclasses.replace(dialect, width=len(header), quoted=quoted)
    return (roles + options.numbered, len(header) > 1), dataclasses.replace(
        dialect,
        width=len(header),
        padded=lenient.padded and 0 < line.count(f"{dialect.delimiter} ") == len(header) - 1,
        quoted=None if dialect.delimiter == "\t" and '"' not in line else True,
    )


def _records(path: Path, dialect: _Dialect) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each record's place, its cells, and the lines that they came from."""
    taken: list[str] = []
    number, size = dialect.skipped + 1, 0

    def feed() -> Iterator[str]:
        nonlocal size
        for line in itertools.islice(
            streams.read_lines(path, dialect.encoding), dialect.skipped, None
        ):
            taken.append(line)
            if (size := size + len(line)) > streams.MAX_RECORD_BYTES:
                raise streams.too_long(f"{path}, line {number}")
            yield line

    try:
        for cells in dialect.parse(feed()):
            yield f"{path}, line {number}", cells, taken
            number, size, taken = number + len(taken), 0, []
    except csv.Error as error:
        problem = "is never closed" if "end of data" in str(error) else "has a stray quotation mark"
        raise _BadQuoteError(
            f"{path}, line {number}: a quoted cell {problem}.\n"
            'Check that the file is whole, and that each " inside a quoted cell is written "".'
        ) from error


def _cells(path: Path, dialect: _Dialect) -> Iterator[table.Record]:
    """Streams the records, with a warning if two stray quotation marks may have joined rows."""
    warned = False
    for where, cells, raw in _records(path, dialect):
        if not warned and _could_be_rows(raw, dialect):
            warned = True
            _log.warning(
                "%s: a quoted cell joins %d lines that each look like a row. If they are rows, "
                "repair the quotation marks.",
                where,
                len(raw),
            )
        yield where, cells


def _could_be_rows(raw: Sequence[str], dialect: _Dialect) -> bool:
    """Whether one record's lines would each be a row, were its quotation marks mere text."""
    delimiter = dialect.delimiter
    if len(raw) < 2 or (dialect.width < 2 and delimiter != "\t"):
        return False
    if not dialect.padded and delimiter != "\t":  # A comma with a space after it is prose.
        raw = [line.replace(f"{delimiter} ", " ") for line in raw]
    return all(line.count(delimiter) == dialect.width - 1 for line in raw if line.strip())


def _is_quoted(path: Path, dialect: _Dialect) -> bool:
    """Whether quotation marks wrap cells or are text. Tab-separated files come both ways."""
    bare = False  # Whether a cell that is not wrapped holds a quotation mark.
    wrapped = None  # The place of the first row with quotation marks that decide nothing.
    try:
        for where, cells, raw in _records(path, dialect):
            text = "".join(raw).rstrip("\r\n")
            if '"' not in text:
                continue
            if dialect.width > 1 and _could_be_rows(raw, dialect):
                return False
            if len(raw) > 1 or any("\t" in cell for cell in cells):
                return len(cells) >= dialect.width
            escaped = [cell.replace('"', '""') for cell in cells if '"' in cell]
            bare = bare or any(f'"{cell}"' not in text for cell in escaped)
            if escaped and not bare:
                return True
            wrapped = wrapped or where
    except _BadQuoteError:
        return False
    if wrapped and not bare:
        _log.warning("%s: quotation marks around a whole cell are not read as its text.", wrapped)
    return not bare
