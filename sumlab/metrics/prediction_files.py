"""Predictions and references from files, ours or anyone's."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sumlab.data.fields import read_id, read_text
from sumlab.data.options import ReadOptions
from sumlab.data.questions import read_answer, read_facts
from sumlab.errors import InputError
from sumlab.metrics import caveats, summary_columns
from sumlab.metrics.predictions import ItemT, Listing, Prediction
from sumlab.metrics.reading import read_marks
from sumlab.metrics.summary_columns import Row
from sumlab.metrics.summary_rows import Bare, read_rows
from sumlab.summarizer import digest_document

_FRACTION = re.compile(r"0?\.\d+|0|1(\.0+)?|\d(\.\d+)?e-0*[1-9]\d*")
_FLAGS = {"true": True, "false": False, "1": True, "0": False}
_OPTIONAL: dict[str, Callable[[str], Any]] = {  # Each gives None for a value that is not ours.
    "ending": lambda text: text if text in ("stop", "length_limit", "empty_input") else None,
    "source_truncated": _FLAGS.get,
    **dict.fromkeys(
        ("p_gen", "inconsistency"), lambda text: float(text) if _FRACTION.fullmatch(text) else None
    ),
    "oracle": _FLAGS.get,
    "trained_on": _FLAGS.get,
}
_DOCUMENT_COLUMNS = ("document", "article", "dialogue")


def read_predictions(
    path: Path,
    column: str | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
    *,
    with_references: bool = False,
) -> Listing[Prediction]:
    """`column` may be dotted. `with_references` also reads those in the predictions' own rows."""
    chosen: list[str] = []
    foreign: dict[str, str] = {}

    def read(row: Row, where: str) -> Prediction:
        name = summary_columns.prediction_column(row, column, where)
        if not chosen:
            chosen.append(name)
            if not (column or with_references) and summary_columns.find(row, "summary") not in (
                None,
                name,
            ):
                caveats.warn(
                    f"{path}: scoring `{name}`, not `summary`. --prediction_column chooses."
                )
        elif name != chosen[0]:
            raise InputError(
                f"{where}: the prediction is in `{name}`, but in the first row it is in "
                f"`{chosen[0]}`.\nGive every row the same fields, or give --prediction_column."
            )
        text = read_text(summary_columns.lookup(row, name), name, where)
        others = {key: value for key, value in row.items() if key != name}
        fields = {}
        for field, parse in _OPTIONAL.items():
            if others.get(field) not in (None, ""):
                fields[field] = parse(str(others[field]).strip().lower())
                if fields[field] is None:
                    foreign.setdefault(field, where)
        if type(others.get("answer")) in (str, int):
            fields["answer"] = read_answer(others["answer"], where)
        if others.get("supporting_facts") not in (None, ""):
            fields["evidence"] = read_facts(others["supporting_facts"], where)
        if with_references:
            cure = "Give --data or --references, or name the column with --summary_column."
            fields["references"] = summary_columns.references(others, options, where, cure)
        return Prediction(text=read_marks(text), **fields)

    # A table's reader looks for its header, and checks its cells, by the columns that have a role.
    options = dataclasses.replace(options, document_column=column or "prediction")
    listing = _read(path, options, "prediction", read, ())
    for field, where in foreign.items():
        caveats.warn(f"{where}: `{field}` is not as sumlab writes it, so the field is ignored.")
    if not foreign:
        return listing
    items = [dataclasses.replace(item, **dict.fromkeys(foreign)) for item in listing.items]  # type: ignore[arg-type]
    return dataclasses.replace(listing, items=items)


def read_reference_file(path: Path, options: ReadOptions) -> Listing[tuple[str, ...]]:
    def read(row: Row, where: str) -> tuple[str, ...]:
        cure = "Name the column with --summary_column."
        return summary_columns.references(row, options, where, cure)

    named = options.document_column
    return _read(path, options, "reference", read, (named,) if named else _DOCUMENT_COLUMNS)


def _read(
    path: Path,
    options: ReadOptions,
    noun: str,
    read: Callable[[Row, str], ItemT],
    document_columns: Sequence[str],
) -> Listing[ItemT]:
    items: list[ItemT] = []
    digests: list[str | None] = []
    ids: dict[str, None] = {}
    for where, row in read_rows(path, options):
        name = summary_columns.find(row, options.id_column or "id") or summary_columns.find(
            row, "id"
        )
        key = None if name is None or row[name] in (None, "") else read_id(row[name], where)
        if key in ids:
            raise InputError(f"{where}: the id {key!r} occurs twice. Keep one row for each id.")
        if items and (key is None) == bool(ids):
            raise InputError(f"{where}: only some rows have an id. Give one to all or to none.")
        if key is not None:
            ids[key] = None
        elif not items and not isinstance(row, Bare):
            caveats.warn(
                f"{path} has no `id` column, so its rows are taken in order. --id_column names one."
            )
        items.append(read(row, where))
        digests.append(_digest(row, document_columns))
    if not items:
        raise InputError(f"{path} holds no {noun}s. Write or copy it again.")
    return Listing(source=str(path), noun=noun, items=items, ids=list(ids) or None, digests=digests)


def _digest(row: Row, document_columns: Sequence[str]) -> str | None:
    if digest := row.get("document_digest"):
        return str(digest)
    texts = (row[name] for name in document_columns if isinstance(row.get(name), str))
    return digest_document(next(texts, ""))
