"""Reads JSON and JSON Lines. The content tells how the rows are laid out, whatever the suffix.

The standard library parses each row, and `Cursor` steps from one to the next, so that a file may be
larger than memory. ijson cannot take its place: it refuses the NaN that Python writes for a missing
value, turns half a surrogate pair into a question mark, and gives no line numbers.
"""

import json
import logging
import re
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import columns, fields
from sumlab.data.columns import Row, Rows
from sumlab.data.options import ReadOptions
from sumlab.data.readers.table import name_columns

_log = logging.getLogger(__name__)

_PIECE = 1 << 16  # How many characters are read at a time.
_OUTLINED = 1000  # How many members of an object are looked at to tell its layout.
_MARGIN = 16  # Longer than any word or escape that the end of the buffer could cut.
_SPACE = re.compile(r"[\s\ufeff]+")  # Joined files have byte-order marks between their rows.
_CURE = 'Give whole objects like {"id": "1", "summary": "..."}, one a line or in an array.'


def read(path: Path, options: ReadOptions) -> Rows:
    """Reads objects one after another, arrays of them, or one object that holds all the rows."""
    # Telling the layout takes a pass of its own, which a pipe does not allow.
    outline = _outline(Cursor(path, options.encoding)) if path.is_file() else None
    cursor = Cursor(path, options.encoding)
    return _read_object(cursor, outline, options) if outline else _sequence(cursor)


class Cursor:
    """A place in a JSON file. It keeps little more in memory than the value that it is reading."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.line = 1
        self._name = str(path)
        self._pieces = streams.read_pieces(path, encoding, _PIECE)
        self._text, self._at = "", 0
        self._decoder = json.JSONDecoder(object_pairs_hook=self._without_repeats)

    @property
    def where(self) -> str:
        return f"{self._name}, line {self.line}"

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._advance(space.end())
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        """Reads a whole value."""
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos + _MARGIN > len(self._text)
                if cut and self._fill():
                    continue
                raise self._invalid(error, cut) from error
            except RecursionError as error:
                raise streams.too_deep(self.where) from error
            except InputError:
                raise
            except ValueError as error:
                raise InputError(f"{self.where}: a number is too long. Quote it.") from error
            if end - self._at > streams.MAX_RECORD_BYTES:
                raise streams.too_long(self.where)
            if isinstance(value, int | float) and end + _MARGIN > len(self._text) and self._fill():
                continue  # The number may go on in the text that was just added.
            streams.check_nesting(value, self.where)
            self._advance(end)
            return value

    def row(self) -> dict[str, Any]:
        """Reads a value that has to be an object."""
        where, value = self.where, self.value()
        if not isinstance(value, dict):
            raise InputError(f"{where}: {reprlib.repr(value)} is not a JSON object.\n{_CURE}")
        return value

    def items(self) -> Iterator[int]:
        """Stops before each item of an array, for the caller to read it."""
        return self._entries("[", "]")

    def members(self) -> Iterator[str]:
        """Gives each key of an object, stopping before its value for the caller to read it."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self._expected("a key in double quotes")
            key = self.value()
            self._take(":")
            self.peek()
            yield key

    def _entries(self, opening: str, closing: str) -> Iterator[int]:
        self._take(opening)
        count = 0
        while self.peek() != closing:
            yield count
            count += 1
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self._expected(repr(character))
        self._at += 1

    def _expected(self, wanted: str) -> InputError:
        problem = f"expecting {wanted}" if self.peek() else "the file is cut short"
        return InputError(f"{self.where}: not valid JSON ({problem}).\n{_CURE}")

    def _invalid(self, error: json.JSONDecodeError, at_end: bool) -> InputError:
        start = self._text[self._at : self._at + 3]
        if start.startswith(("//", "/*", "#", "```")):
            return InputError(f"{self.where}: a comment or code fence is not JSON. Remove it.")
        line = self.line + self._text.count("\n", self._at, error.pos)
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        problem += f" in line {line}" * (line != self.line)
        problem += f", near {self._text[max(error.pos - 15, self._at) : error.pos + 15]!r}"
        problem += "; the file may be cut short" * at_end
        return InputError(f"{self.where}: not valid JSON ({problem}).\n{_CURE}")

    def _without_repeats(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        row = dict(pairs)
        for key, value in pairs if len(row) < len(pairs) else ():
            if row[key] is not value and row[key] != value:
                raise InputError(f"{self.where}: the key {key!r} occurs twice. Keep one.")
        return row

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def _fill(self) -> bool:
        """Reads on, if there is more. Doubling the buffer keeps a long value's parsing linear."""
        unread = len(self._text) - self._at
        if unread > streams.MAX_RECORD_BYTES:
            raise streams.too_long(self.where)
        wanted = max(_PIECE, min(unread, streams.MAX_RECORD_BYTES - unread))
        pieces = []
        for piece in self._pieces:
            pieces.append(piece)
            wanted -= len(piece)
            if wanted <= 0 and (len(piece) < _PIECE or piece[-1] != "\r"):
                break
        if pieces:  # CR may not stand inside a string, so replacing it changes no value.
            more = "".join(pieces).replace("\r\n", "\n").replace("\r", "\n")
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(pieces)


def _outline(cursor: Cursor) -> dict[str, Any] | None:
    """If the file is one object, a copy with arrays cut short and inner objects left as keys."""
    if cursor.peek() != "{":
        return None
    where = cursor.where
    outline: dict[str, Any] = {}
    try:
        for key in cursor.members():
            value = _skim(cursor)
            if key in outline and isinstance(value, list | dict):
                raise InputError(f"{where}: the key {key!r} occurs twice. Keep one.")
            if len(outline) < _OUTLINED:
                outline[key] = value
    except InputError:
        if streams.format_suffix(cursor.path) == ".json":
            raise
        return None  # Reading it as a row gives a better error, with the row's first line.
    return None if cursor.peek() else outline


def _skim(cursor: Cursor) -> Any:
    """Reads a value of any size and returns its outline. Of an array, two items are kept."""
    if cursor.peek() != "[":
        return _shrink(cursor.value())
    items = (_shrink(cursor.value()) for _ in cursor.items())
    return [item for index, item in enumerate(items) if index < 2]


def _shrink(value: Any) -> Any:
    if isinstance(value, dict):
        return dict.fromkeys(list(value)[:_OUTLINED])
    if isinstance(value, list):
        return []
    return value[:200] if isinstance(value, str) else value


def _read_object(cursor: Cursor, outline: dict[str, Any], options: ReadOptions) -> Rows:
    """Reads a file that is one object, in the layout that its outline shows."""
    path = cursor.path

    def has_text(row: Row) -> bool:
        return any(columns.role_of(name, options) in columns.PLURALS for name in row)

    lists = [key for key, value in outline.items() if _holds(value, dict)]
    if any(
        columns.normal(key) in fields.CHAT_COLUMNS and fields.is_turn(outline[key][0])
        for key in lists
    ):
        return _sequence(cursor)
    tables = [key for key in lists if has_text(outline[key][0])]
    own = {
        key: outline[key] for key in outline if columns.role_of(key, options) and key not in lists
    }
    if _is_row(own, options):
        if tables and tables != ["candidates"]:  # `summarize` writes those in a row.
            _log.warning("%s is read as one row, and not as the rows in `%s`.", path, tables[0])
        return _sequence(cursor)
    if not tables and not has_text(own):
        tables = lists
    if len(tables) > 1:
        raise InputError(
            f"{path} holds several lists of rows: {', '.join(tables[:5])}.\n"
            f"Save each as a file of its own, for instance with jq '.[\"{tables[0]}\"]'."
        )
    if tables:
        return _wrapped(cursor, tables[0])
    if _holds(outline.get("columns"), str) and _holds(outline.get("data"), list):
        return _split(cursor, options)
    if all(isinstance(value, dict) for value in outline.values()):
        return _by_column(cursor) if own else _by_id(cursor)
    if own and all(isinstance(value, list) for value in outline.values()):
        if any(columns.role_of(key, options) == "id" for key in own):
            return _by_column(cursor)
        if streams.format_suffix(path) == ".json" and all(len(x) > 1 for x in own.values()):
            raise InputError(
                f"{path} is an object of lists, which could be columns or one row's sentences.\n"
                "Add an `id`: a list of them for columns, or a single one for one row."
            )
    return _sequence(cursor)


def _is_row(own: Row, options: ReadOptions) -> bool:
    """Whether an object with these known fields is a row, rather than a wrapper around rows.

    A wrapper may have a `source` or a `summary` of its own, but not both, and no document.
    """
    texts = {columns.normal(key) for key, value in own.items() if isinstance(value, str)}
    documents = {*columns.USUAL["document"], columns.normal(options.document_column or "document")}
    return bool(texts & documents) or (len(own) > 1 and "summary" in texts)


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _sequence(cursor: Cursor) -> Rows:
    while start := cursor.peek():
        if start == "[":
            yield from _array(cursor)
        else:
            yield cursor.where, cursor.row()


def _array(cursor: Cursor) -> Rows:
    for index in cursor.items():  # Items are numbered, as the whole array may be on one line.
        yield f"{cursor.where}, item {index + 1}", cursor.row()


def _wrapped(cursor: Cursor, wanted: str) -> Rows:
    """Reads the array under one key, as in {"version": 1, "data": [ROW, ...]}."""
    for key in cursor.members():
        if key == wanted:
            yield from _array(cursor)
        else:
            _skim(cursor)


def _by_id(cursor: Cursor) -> Rows:
    """Reads {ID: ROW, ...}."""
    for key in cursor.members():
        where, row = f"{cursor.where}, key {key!r}", cursor.row()
        yield where, row if "id" in map(columns.normal, row) else {"id": key, **row}


def _by_column(cursor: Cursor) -> Rows:
    """Reads {COLUMN: {INDEX: VALUE}}, which pandas writes by default, or {COLUMN: [VALUE]}."""
    table = {
        name: values if isinstance(values, dict) else dict(enumerate(values))
        for name, values in cursor.row().items()
    }
    first, *others = table
    for name in others:
        if table[name].keys() != table[first].keys():
            raise InputError(
                f"{cursor.path}: the columns `{first}` and `{name}` do not have the same rows.\n"
                "Give each row a value in every column, null if need be."
            )
    for index in table[first]:
        yield f"{cursor.path}, index {index}", {name: table[name][index] for name in table}


def _split(cursor: Cursor, options: ReadOptions) -> Rows:
    """Reads pandas' "split" layout: {"columns": [COLUMN, ...], "data": [[VALUE, ...], ...]}."""
    table = cursor.row()
    names = name_columns(list(map(str, table["columns"])), str(cursor.path), options)
    for number, values in enumerate(table["data"], start=1):
        where = f"{cursor.path}, item {number}"
        if not isinstance(values, list) or len(values) != len(names):
            raise InputError(f"{where}: not a list of {len(names)} values. Give one a column.")
        yield where, dict(zip(names, values, strict=True))
