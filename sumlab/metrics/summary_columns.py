"""Which column of a row holds the prediction, and which the references."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sumlab.data import layout
from sumlab.data.fields import read_text
from sumlab.data.options import ReadOptions
from sumlab.errors import InputError
from sumlab.metrics.summary_rows import Bare

Row = Mapping[str, Any]

# Names are compared without case, spaces or punctuation. `summary` may be either side's, so it
# counts only where no other name does.
_PREDICTIONS = re.compile(
    "(prediction|pred|hypothesis|hyp|hypo|candidate|output|decoded|generation)s?|hypotheses"
    "|(predicted|pred|generated|system|model|candidate)(summary|text|output)|generated|predict(ed)?"
    "|summarytext"
)
_REFERENCES = re.compile(
    "(reference|ref|target|gold|label|groundtruth)s?(summary|text)?|highlights|abstract"
)
_NUMBERED = re.compile(r"(?:(?:reference|ref|target|gold)(?:summary)?|summary)\d+")
_LIST_AS_TEXT = re.compile(r"""\s*\[\s*["']""")


def prediction_column(row: Row, column: str | None, where: str) -> str:
    if isinstance(row, Bare):
        if column:
            raise InputError(f"{where}: plain text has no columns. Drop --prediction_column.")
        return "summary"
    if column:
        found = [name for name in _paths(row) if name == column] or [
            name for name in _paths(row) if _plain(name) == _plain(column)
        ]
    else:
        found = [name for name in _paths(row) if _PREDICTIONS.fullmatch(_plain(name.split(".")[0]))]
        found = found or [name for name in row if _plain(name) == "summary"]
    if len(found) == 1:
        return found[0]
    missing = f"the row has no `{column}`" if column else "no column is named like a prediction"
    raise InputError(
        f"{where}: {'several columns could be the prediction' if found else missing}.\n"
        f"Give --prediction_column as one of: {layout.abridge(found or _paths(row), 20)}."
    )


def references(row: Row, options: ReadOptions, where: str, cure: str) -> tuple[str, ...]:
    """Those of the columns that `options` name, or else of those with a usual name."""
    if isinstance(row, Bare) or not options.summary_columns:
        return _references(row, None, options, where, cure)
    groups = (_references(row, name, options, where, cure) for name in options.summary_columns)
    return tuple(text for group in groups for text in group)


def _references(
    row: Row, column: str | None, options: ReadOptions, where: str, cure: str
) -> tuple[str, ...]:
    filled = {name: value for name in _paths(row) if (value := lookup(row, name)) not in (None, [])}
    if column:
        found = [name for name in filled if _plain(name) == _plain(column)]
        if not found and len(options.summary_columns) > 1 and find(row, column):
            return ("",)  # Not every row has every one of several references.
    else:
        found = [name for name in filled if _REFERENCES.fullmatch(_plain(name))]
        found = [name for name in found if isinstance(filled[name], list)] or found
        # In a dataset's own file, `abstract` may be the document and `label` a class.
        summary = [name for name in filled if _plain(name) == "summary"]
        found = [name for name in found if _plain(name).startswith("ref")] or summary + found
        if texts := _numbered_references(filled, found, where):
            return texts
    if len(found) != 1:
        problem = f"the reference could be {' or '.join(found)}" if found else "no reference"
        fields = f" among {layout.abridge(_paths(row), 12)}" if row and not found else ""
        raise InputError(f"{where}: {problem}{fields}.\n{cure}")
    name, value = found[0], filled[found[0]]
    plural = _plain(name) in ("references", "refs", "targets", "summaries")
    plural |= column is not None and column == options.references_column
    if plural and isinstance(value, str) and _LIST_AS_TEXT.match(value):
        value = _parse_list(value, name, where)
    if not isinstance(value, list):
        return (read_text(value, name, where),)
    if len(value) > 1 and not plural:
        raise InputError(
            f"{where}: `{name}` is a list, which could be sentences or several references.\n"
            "Join sentences with newlines, or give a list of references as --references_column."
        )
    return tuple(read_text(text, name, where) for text in value)


def _numbered_references(filled: Row, unnumbered: Sequence[str], where: str) -> tuple[str, ...]:
    """Those of columns such as `ref1` and `ref2`, or `reference` and `reference_2`, if any."""
    names = [*unnumbered, *(name for name in filled if _NUMBERED.fullmatch(_plain(name)))]
    stems = {_plain(name).rstrip("0123456789") for name in names}
    if len(names) == len(unnumbered):
        return ()
    if len(stems) > 1:
        raise InputError(
            f"{where}: the reference could be {layout.abridge(names, 12)}.\n"
            "Name one column with --summary_column, or number them all alike."
        )
    texts = [read_text(filled[name], name, where) for name in names]
    return tuple(text for text in texts if text.strip()) or ("",)


def _parse_list(cell: str, name: str, where: str) -> Any:
    """A list that was saved into a CSV's cell as JSON."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{where}: `{name}` looks like a list but is not JSON. Save the table as JSON Lines."
        ) from error


def _paths(row: Row) -> Sequence[str]:
    """The row's fields, with dotted names for those inside others."""
    paths: list[str] = []
    for name, value in row.items():
        nested = isinstance(value, Mapping)
        paths += [f"{name}.{inner}" for inner in _paths(value)] if nested else [name]
    return paths


def lookup(row: Row, path: str) -> Any:
    """The value at one of `_paths`. A field's own name may hold dots, as in outputs.gpt-3.5."""
    if path in row:
        return row[path]
    return next(
        lookup(value, rest)
        for name, value in row.items()
        if isinstance(value, Mapping)
        and path.startswith(f"{name}.")
        and (rest := path[len(name) + 1 :]) in _paths(value)
    )


def find(row: Row, wanted: str) -> str | None:
    return wanted if wanted in row else next((n for n in row if _plain(n) == _plain(wanted)), None)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())
