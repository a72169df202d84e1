"""CSV and TSV."""

import csv
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.columns import Row
from sumlab.data.options import ReadOptions
from sumlab.data.readers import table

_log = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # Excel's way of naming it.
_HEAD_CHARACTERS = 1 << 18


@dataclasses.dataclass(frozen=True)
class _Dialect:
    delimiter: str
    width: int = 0  # Of the header.
    skipped: int = 0  # Lines before the table: a sep= line.
    padded: bool = False  # Whether a space follows each delimiter.
    quoted: bool | None = True  # None until the rows have told.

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


def read(path: Path, options: ReadOptions) -> Iterator[tuple[str, Row]]:
    # The module's own limit is 128 kB, and holds for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), streams.MAX_RECORD_BYTES))
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the table to one, or use JSON Lines.")
    lines = _Lines(path, options.encoding)
    dialect = _find_dialect(lines, options)
    if dialect.quoted is None:
        dialect = dataclasses.replace(dialect, quoted=_is_quoted(lines, dialect))
    return table.to_rows(_cells(lines, dialect), options, sparse=False)


@dataclasses.dataclass(frozen=True)
class _Lines:
    path: Path
    encoding: str | None

    def __iter__(self) -> Iterator[str]:
        return streams.read_lines(self.path, self.encoding)


def _find_dialect(lines: _Lines, options: ReadOptions) -> _Dialect:
    """The delimiter is the one that makes the best header."""
    head, room = [], _HEAD_CHARACTERS
    for line in lines:
        head.append(line[:room])
        if (room := room - len(line)) <= 0 or len(head) > 10 * table.HEAD_ROWS:
            break
    if head and head[0].startswith("```"):
        raise InputError(f"{lines.path}, line 1: a code fence is no part of a table. Remove it.")
    declared = _SEP_LINE.fullmatch(head[0]) if head else None
    usual = "\t" if streams.format_suffix(lines.path) == ".tsv" else ","
    candidates = _given_delimiter(options) or (declared[1] if declared else usual + _DELIMITERS)
    skipped = int(bool(declared))
    rated = [_rate(head[skipped:], _Dialect(each, skipped=skipped), options) for each in candidates]
    return max(rated, key=lambda pair: pair[0])[1]


def _given_delimiter(options: ReadOptions) -> str | None:
    given = "\t" if options.delimiter in ("\\t", "tab") else options.delimiter
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise InputError(f"--delimiter={given} cannot separate cells. Give one character, or tab.")
    return given


def _rate(
    head: Sequence[str], dialect: _Dialect, options: ReadOptions
) -> tuple[tuple[int, bool], _Dialect]:
    """How good a header the delimiter makes, and the dialect as that header shows it."""
    lenient = dataclasses.replace(dialect, padded=dialect.delimiter != " ")
    rows = lenient.parse(iter(head), strict=False)
    ends = ((head[rows.line_num - 1], cells) for cells in rows)  # type: ignore[attr-defined]
    found = table.read_head(ends, options)
    if not found:
        return (0, False), dialect
    line, header = found[table.find_header([cells for _, cells in found], options)]
    roles = len(table.roles_in(header, options))
    if options.numbered and not table.names_columns(header):
        # No header can tell. Separators make rows of one width, and have no space after them.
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


def _records(lines: _Lines, dialect: _Dialect) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each record's place, its cells, and the lines that they came from."""
    taken: list[str] = []
    number, size = dialect.skipped + 1, 0

    def feed() -> Iterator[str]:
        nonlocal size
        for line in itertools.islice(lines, dialect.skipped, None):
            taken.append(line)
            if (size := size + len(line)) > streams.MAX_RECORD_BYTES:
                raise streams.too_long(f"{lines.path}, line {number}")
            yield line

    try:
        for cells in dialect.parse(feed()):
            yield f"{lines.path}, line {number}", cells, taken
            number, size, taken = number + len(taken), 0, []
    except csv.Error as error:
        problem = "is never closed" if "end of data" in str(error) else "has a stray quotation mark"
        raise _BadQuoteError(
            f"{lines.path}, line {number}: a quoted cell {problem}.\n"
            'Check that the file is whole, and that each " inside a quoted cell is written "".'
        ) from error


def _cells(lines: _Lines, dialect: _Dialect) -> Iterator[table.Record]:
    warned = False
    for where, cells, raw in _records(lines, dialect):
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
    if len(raw) < 2 or (dialect.width < 2 and dialect.delimiter != "\t"):
        return False

    def count(line: str) -> int:  # A comma in prose has a space after it.
        prose = (
            0
            if dialect.padded or dialect.delimiter == "\t"
            else line.count(f"{dialect.delimiter} ")
        )
        return line.count(dialect.delimiter) - prose

    return all(count(line) == dialect.width - 1 for line in raw if line.strip())


def _is_quoted(lines: _Lines, dialect: _Dialect) -> bool:
    """Whether quotation marks wrap cells or are text. Tab-separated files come both ways."""
    bare, wrapped = False, None  # A mark in an unwrapped cell; a cell wrapped for no reason.
    try:
        for where, cells, raw in _records(lines, dialect):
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
