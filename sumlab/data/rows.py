"""Between rows, whatever file format they come from, and examples.

`where` always names a row's place, such as "test.jsonl, line 3", for use in errors.
"""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sumlab.data.example import Example
from sumlab.errors import InputError

Row = Mapping[str, Any]

# In order of precedence. A null field counts as absent, as tabular exports write it.
_DOCUMENT_FIELDS = ("document", "article", "text")
_SUMMARY_FIELDS = ("summary", "highlights", "abstract")


def to_examples(rows: Iterable[tuple[str, Row]]) -> Iterator[Example]:
    """The examples of one split, from (where, row) pairs. A missing id is the row's position."""
    seen: set[str] = set()
    for position, (where, row) in enumerate(rows):
        example = Example(
            id=str(position) if row.get("id") is None else read_id(row["id"], where),
            documents=_read_documents(row, where),
            references=_read_texts(row, "references", _SUMMARY_FIELDS, where),
            query=None if row.get("query") is None else read_text(row["query"], "query", where),
        )
        if example.id in seen:
            raise InputError(
                f"{where}: the id {example.id!r} occurs twice in this split.\n"
                "Make the ids unique, or leave them all out to have the rows numbered."
            )
        seen.add(example.id)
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
    return row


def read_id(value: Any, where: str) -> str:
    """An id as text, so that 7 and "7" are the same id."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise _wrong_type(value, "id", "a string or an integer", where)
    return str(value)


def read_text(value: Any, field: str, where: str) -> str:
    """A field's value, checked to be text that a tokenizer will accept."""
    if isinstance(value, list):
        raise InputError(
            f"{where}: `{field}` must be a string, not a list. Join sentences with newlines;\n"
            "several documents or references go in the lists `documents` and `references`."
        )
    if not isinstance(value, str):
        raise _wrong_type(value, field, "a string", where)
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{where}: `{field}` holds {value[error.start]!a}, half of a character that was cut "
            "in two. Remove that escape."
        ) from error
    return value


def missing_field(row: Row, wanted: str, where: str) -> InputError:
    """The error for a row that lacks a field, showing the fields that it has."""
    fields = [f"{name} (null)" if value is None else name for name, value in row.items()]
    return InputError(
        f"{where}: the row has no {wanted}.\n"
        f"Add it, or rename one of the row's fields: {', '.join(fields[:12]) or 'it has none'}."
    )


def _read_documents(row: Row, where: str) -> tuple[str, ...]:
    documents = _read_texts(row, "documents", _DOCUMENT_FIELDS, where)
    if not documents and row.get("documents") is None:
        raise missing_field(row, "`document` (or `documents`, `article`, `text`)", where)
    return documents or ("",)


def _read_texts(row: Row, plural: str, singulars: Iterable[str], where: str) -> tuple[str, ...]:
    """The list under `plural` if it has anything, or else the first of `singulars` present."""
    values = row.get(plural)
    if values is not None and not isinstance(values, list):
        raise _wrong_type(values, plural, "a list of strings", where)
    if values:
        return tuple(read_text(value, f"{plural}[{i}]", where) for i, value in enumerate(values))
    for field in singulars:
        if row.get(field) is not None:
            return (read_text(row[field], field, where),)
    return ()


def _wrong_type(value: Any, field: str, expected: str, where: str) -> InputError:
    shown = "null" if value is None else reprlib.repr(value)
    return InputError(f"{where}: `{field}` is {shown}. Make it {expected}.")
