"""Turns rows into examples and back, whatever file format the rows come from.

`where` always names a row's place, such as "test.jsonl, line 3", for use in errors.
"""

import contextlib
import itertools
import logging
import re
import reprlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import fields, questions
from sumlab.data.columns import PLURALS, Columns, Role, Row, Rows, is_plain, list_fields, normal
from sumlab.data.fields import read_each, read_id, read_joined, read_text, unpack
from sumlab.data.options import ReadOptions

_log = logging.getLogger(__name__)

_HEAD_ROWS, _HEAD_CHARACTERS = 20, 1 << 20  # What is read ahead, to tell what columns hold.
# A list under one of these names holds several texts.
_SEVERAL = ("documents", "articles", "references", "summaries")
# A list under one of these holds the sentences of one summary, and never alternatives.
_SENTENCES = ("highlights", "highlight", "abstract", "abstract_text")
_TAGS = re.compile(r"^<S> *| *</S>$", re.MULTILINE)  # Around the sentences of PubMed and arXiv.
_SWITCHES = ("true", "false", "yes", "no", "y", "n", "x", "1", "0")


def to_examples(
    rows: Iterable[tuple[str, Row]], options: ReadOptions | None = None
) -> Iterator[Example]:
    """The examples of one split, from (where, row) pairs. A missing id is the row's position."""
    head, rows = _read_ahead(iter(rows))
    if not head:
        return
    reader = _ExampleReader(options or ReadOptions(), head)
    # The ids are kept in bounded memory: a database with no name keeps 2 MB there, and the rest in
    # a file that deletes itself. A stream may be begun on one thread and continued on another.
    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE ids (id BLOB PRIMARY KEY) WITHOUT ROWID")
        for position, (where, row) in enumerate(rows):
            example = reader.read(row, position, where)
            _record_id(seen, example.id, where)
            yield example


def to_row(example: Example) -> dict[str, Any]:
    """A row that reads back as the same example. `summary` is null if there is no reference."""
    row: dict[str, Any] = {
        "id": example.id,
        "document": example.text,
        "summary": example.references[0] if example.references else None,
    }
    if len(example.documents) > 1:
        row["documents"] = list(example.documents)
    if len(example.references) > 1:
        row["references"] = list(example.references)
    if example.query is not None:
        row["query"] = example.query
    if example.include:
        row["include"] = list(example.include)
    return row | questions.question_fields(example) if example.titles else row


def _record_id(seen: sqlite3.Connection, id_: str, where: str) -> None:
    try:
        seen.execute("INSERT INTO ids VALUES (?)", (id_.encode(),))
    except sqlite3.IntegrityError:
        raise InputError(
            f"{where}: the id {id_!r} occurs twice in this split.\n"
            "Make the ids unique, name another --id_column, or leave them all out to have the rows "
            "numbered."
        ) from None
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Cannot keep the ids in a temporary file: {error}.\nSet $TMPDIR to a folder with room."
        ) from error


def _read_ahead(rows: Rows) -> tuple[list[Row], Rows]:
    """The first rows, and then all of them. A fault in a row is raised when its turn comes."""
    taken: list[tuple[str, Row]] = []
    size = 0
    try:
        for pair in itertools.islice(rows, _HEAD_ROWS):
            taken.append(pair)
            if is_plain(taken[0][1]) or (size := size + len(str(pair))) > _HEAD_CHARACTERS:
                break
    except InputError as error:
        if not taken:
            raise
        rows = _failing(error)
    return [row for _, row in taken], itertools.chain(taken, rows)


def _failing(error: InputError) -> Rows:
    yield from ()
    raise error


class _ExampleReader:
    """Reads one split's rows. It remembers which columns it chose and what it has warned of."""

    def __init__(self, options: ReadOptions, head: Sequence[Row]) -> None:
        self._options = options
        self._columns = Columns(options, head)
        self._told: set[tuple[str, str]] = set()
        self._doubted = False  # Whether references were unclear, and so are left out.

    def read(self, row: Row, position: int, where: str) -> Example:
        if questions.is_question(row) and "document" not in self._columns.named:
            given = self._references(row, where) or ()
            return questions.read_question(row, self._id(row, position, where), given, where)
        turns = self._columns.find_chat(row, where)
        documents = ("",) if turns else self._texts(row, "document", where)
        if documents is None:
            raise _no_document(row, where)
        references = self._references(row, where)
        if turns and references:
            documents = (fields.as_dialogue(turns),)
        elif turns:
            document, references = fields.as_pair(turns, where)
            documents = (document,)
        if references is None and position == 0:
            self._columns.suggest_title(row, where)
        query = self._value(row, "query", where)
        return Example(
            id=self._id(row, position, where),
            documents=documents or ("",),
            references=references or (),
            query=None if query is None else read_text(query, "query", where),
            include=self._phrases(row, where),
        )

    def _phrases(self, row: Row, where: str) -> tuple[str, ...]:
        """The phrases in `include`. A yes or a no there marks rows to keep, and is no phrase."""
        key = self._columns.find_plain(row, "include", where)
        value = None if key is None else unpack(row[key], key, where)
        if key is None or value is None or str(value).strip().lower() in _SWITCHES:
            return ()
        if isinstance(value, list):
            return tuple(filter(str.strip, read_each(value, key, where)))
        phrase = read_text(value, key, where)
        if not phrase.strip():
            return ()
        self._tell(where, key, "is not a list, so it is read as one phrase that must appear.")
        return (phrase,)

    def _id(self, row: Row, position: int, where: str) -> str:
        given = self._value(row, "id", where)
        return str(position) if given is None else read_id(given, where)

    def _value(self, row: Row, role: Role, where: str) -> Any:
        key = self._columns.find(row, role, where)
        return None if key is None else row[key]

    def _references(self, row: Row, where: str) -> tuple[str, ...] | None:
        if self._doubted:
            return ()
        try:
            if keys := self._columns.find_several(row, where):
                texts = (self._cell(row, key, "summary", where) for key in keys)
                return tuple(filter(str.strip, itertools.chain.from_iterable(texts)))
            return self._texts(row, "summary", where)
        except InputError as error:
            if self._options.needs_references or self._options.summary_columns:
                raise
            self._doubted = True
            _log.info("Reading no references. %s", error)
            return ()

    def _texts(self, row: Row, role: Role, where: str) -> tuple[str, ...] | None:
        """The role's list of texts if filled, or else its one text. None if it has neither."""
        flagged = role in self._columns.named
        plural = None if flagged else self._columns.find_plain(row, PLURALS[role], where)
        several = None if plural is None else unpack(row[plural], plural, where)
        if plural and several and isinstance(several, list):
            return _read_several(several, plural, where)
        key = self._columns.find(row, role, where)
        if plural and several and key != plural:
            raise InputError(
                f"{where}: `{plural}` is {reprlib.repr(several)}. Make it a list of strings,\n"
                f"or choose between it and `{key}` with --{role}_column."
            )
        if key is None or (key == plural and several == []):
            return () if several == [] else None
        if row[key] is None and role == "document":
            read_text(None, key, where)  # Raises.
        return self._cell(row, key, role, where)

    def _cell(self, row: Row, key: str, role: Role, where: str) -> tuple[str, ...]:
        value = unpack(row[key], key, where)
        if value is None or value == []:
            return ()
        if role == "summary" and type(value) is int:  # Such as 1984. Floats lose their spelling.
            value = str(value)
        if not isinstance(value, list):
            return (read_text(value, key, where),)
        if normal(key) in (*_SEVERAL, normal(self._options.references_column or "references")):
            return _read_several(value, key, where)
        if role == "document":
            return (read_joined(value, key, where),)
        source = self._columns.find(row, "document", where)
        document = None if source is None else unpack(row[source], source, where)
        tokens = fields.are_tokens(value, fields.are_tokens(document))
        if len(value) > 1 and not tokens and not all(map(fields.are_words, value)):
            self._check_sentences(key, isinstance(document, list), where)
        return (_TAGS.sub("", read_joined(value, key, where, tokens=tokens)),)

    def _check_sentences(self, key: str, beside_sentences: bool, where: str) -> None:
        """Refuses a list that could be sentences or rival summaries, as they score differently."""
        if "summary" in self._columns.named or normal(key) in _SENTENCES:
            return
        # MatchSum's `summary` is in sentences, as its `text` is. SciTLDR's `target` is not.
        if not (beside_sentences and normal(key) == "summary"):
            raise InputError(
                f"{where}: `{key}` is a list. If it holds alternative summaries, give "
                f"--references_column={key}.\n"
                f"If it holds one summary's sentences, give --summary_column={key}."
            )
        self._tell(where, key, "is read as one summary's sentences, as the document is.")

    def _tell(self, where: str, key: str, reading: str) -> None:
        if (key, reading) not in self._told:
            self._told.add((key, reading))
            _log.warning("%s: `%s` %s", where, key, reading)


def _read_several(values: list[Any], field: str, where: str) -> tuple[str, ...]:
    return tuple(read_joined(value, f"{field}[{i}]", where) for i, value in enumerate(values))


def _no_document(row: Row, where: str) -> InputError:
    if "supporting_facts" in row and "question" in row:
        return InputError(
            f"{where}: this HotpotQA question has no paragraphs.\n"
            "Give it a `context`: a list of [title, sentences] pairs."
        )
    return InputError(
        f"{where}: the row has no `document` (or `documents`, `article`, `text`).\n"
        "Add it, or set --document_column to its number in a table with no header, or to one of "
        f"the row's fields: {list_fields(row)}."
    )
