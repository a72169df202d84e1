"""Reads predictions and references from files, whichever tool wrote them.

A file may be a table, lines of text, the log of fairseq, or a folder of texts or of tables. In a
table, the columns are found by their usual names unless the user names them.
"""

import contextlib
import dataclasses
import itertools
import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.base.example import digest_document
from sumlab.base.streams import format_suffix
from sumlab.data import layout, readers
from sumlab.data.fields import read_id, read_text
from sumlab.data.options import ReadOptions
from sumlab.data.questions import read_answer, read_facts
from sumlab.metrics import reading
from sumlab.metrics.predictions import ItemT, Listing, Prediction, system_figures
from sumlab.metrics.reading import read_marks

Row = Mapping[str, Any]
Rows = Iterator[tuple[str, Row]]  # Each row comes with its place in the file, for messages.

_ROLE = re.compile(r"_(decoded|reference)$")  # See et al.'s names, such as 000007_decoded.txt.
_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
# fairseq's lines: T is a reference, H a hypothesis and D its detokenized form. H and D have a score
# in front of the text.
_FAIRSEQ = re.compile(r"(?:T|[HD](?=-\d+\t-?(?:[\d.]|inf|nan)))-(\d+)(?:\t|$)")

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

_FLAGS = {"true": True, "false": False, "1": True, "0": False}
# The fields of `Prediction` that sumlab's own rows have. Each parser gives None for a value that
# sumlab would not write.
_OPTIONAL: dict[str, Callable[[str], Any]] = {
    "ending": lambda text: text if text in ("stop", "length_limit", "empty_input") else None,
    "source_truncated": _FLAGS.get,
    "p_gen": lambda text: _number(text, 0, 1),
    "oracle": _FLAGS.get,
    "trained_on": _FLAGS.get,
}
_USUAL_FIELDS = ("id", "document_digest", "answer", "supporting_facts", "include", "unmet")
_DOCUMENT_COLUMNS = ("document", "article", "dialogue")


class _PlainText(dict[str, str]):
    """A row made from plain text, which has no columns to choose among."""


def read_predictions(
    path: Path,
    column: str | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
    *,
    with_references: bool = False,
) -> Listing[Prediction]:
    """Reads the predictions in `column`, which may be a dotted path, or in the usual column.

    `with_references` also reads the references that stand in the same rows.
    """
    chosen: list[str] = []
    foreign: dict[str, str] = {}  # Where each field first has a value that sumlab would not write.

    def read(row: Row, where: str) -> Prediction:
        name = _prediction_column(row, column, where)
        if not chosen:
            chosen.append(name)
            if not (column or with_references) and _find(row, "summary") not in (None, name):
                reading.warn(
                    f"{path}: scoring `{name}`, not `summary`. --prediction_column chooses."
                )
        elif name != chosen[0]:
            raise InputError(
                f"{where}: the prediction is in `{name}`, but in the first row it is in "
                f"`{chosen[0]}`.\nGive every row the same fields, or give --prediction_column."
            )
        text = read_text(row[name] if name in row else _flatten(row)[name], name, where)
        others = {key: value for key, value in row.items() if key != name}
        fields = _optional_fields(others, where, foreign)
        if type(others.get("answer")) in (str, int):
            fields["answer"] = read_answer(others["answer"], where)
        if others.get("supporting_facts") not in (None, ""):
            fields["evidence"] = read_facts(others["supporting_facts"], where)
        if with_references:
            cure = "Give --data or --references, or name the column with --summary_column."
            fields["references"] = _row_references(others, options, where, cure)
        return Prediction(text=read_marks(text), **fields)

    # A table's reader looks for its header, and checks its cells, by the columns that have a role.
    options = dataclasses.replace(options, document_column=column or "prediction")
    listing = _read(path, options, "prediction", read, ())
    for field, where in foreign.items():
        reading.warn(f"{where}: `{field}` is not as sumlab writes it, so the field is ignored.")
    if not foreign:
        return listing
    return dataclasses.replace(listing, items=[_without(item, foreign) for item in listing.items])


def read_reference_file(path: Path, options: ReadOptions) -> Listing[tuple[str, ...]]:
    def read(row: Row, where: str) -> tuple[str, ...]:
        return _row_references(row, options, where, "Name the column with --summary_column.")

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
    for where, row in _read_rows(path, options):
        name = _find(row, options.id_column or "id") or _find(row, "id")
        key = None if name is None or row[name] in (None, "") else read_id(row[name], where)
        if key in ids:
            raise InputError(f"{where}: the id {key!r} occurs twice. Keep one row for each id.")
        if items and (key is None) == bool(ids):
            raise InputError(f"{where}: only some rows have an id. Give one to all or to none.")
        if key is not None:
            ids[key] = None
        elif not items and not isinstance(row, _PlainText):
            reading.warn(
                f"{path} has no `id` column, so its rows are taken in order. --id_column names one."
            )
        items.append(read(row, where))
        digests.append(_digest(row, document_columns))
    if not items:
        raise InputError(f"{path} holds no {noun}s. Write or copy it again.")
    return Listing(source=str(path), noun=noun, items=items, ids=list(ids) or None, digests=digests)


def _optional_fields(row: Row, where: str, foreign: dict[str, str]) -> dict[str, Any]:
    """The row's fields of `_OPTIONAL` and its systems' figures. Adds bad ones to `foreign`."""
    fields: dict[str, Any] = {"figures": {}}
    for field, value in row.items():
        # Finding the entry points of figures takes time, which the usual rows are spared.
        if field in _USUAL_FIELDS or value in (None, ""):
            continue
        if field in _OPTIONAL:
            fields[field] = parsed = _OPTIONAL[field](str(value).strip().lower())
        elif figure := system_figures().get(field):
            fields["figures"][field] = parsed = _number(str(value), *figure.limits)
        else:
            continue
        if parsed is None:
            foreign.setdefault(field, where)
    return fields


def _without(prediction: Prediction, names: Collection[str]) -> Prediction:
    cleared: dict[str, Any] = {name: None for name in names if name in _OPTIONAL}
    figures = {name: value for name, value in prediction.figures.items() if name not in names}
    return dataclasses.replace(prediction, **cleared, figures=figures)


def _number(text: str, lowest: float, highest: float) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) and lowest <= value <= highest else None


def _digest(row: Row, document_columns: Sequence[str]) -> str | None:
    if digest := row.get("document_digest"):
        return str(digest)
    texts = (row[name] for name in document_columns if isinstance(row.get(name), str))
    return digest_document(next(texts, ""))


def _read_rows(path: Path, options: ReadOptions) -> Rows:
    """(where, row) pairs from a table, lines of text, or a folder of texts or of tables."""
    if path.is_dir():
        return _read_folder(path, options)
    options = _with_own_encoding(options, path)
    if format_suffix(path) in readers.FORMATS:
        return readers.read_table(path, options)
    return _read_lines(path, options.encoding)


def _read_lines(path: Path, encoding: str | None) -> Rows:
    """A summary for each line, unless it is fairseq's output or JSON Lines under another name."""
    streams.refuse_web_page(path)
    lines = [line.strip() for line in streams.read_lines(path, encoding)]
    if any(line.startswith(("H-", "D-")) and _FAIRSEQ.match(line) for line in lines):
        yield from _read_fairseq(path, lines)
        return
    objects = _OBJECT.match(next(filter(None, lines), ""))
    for number, line in enumerate(lines, start=1):
        where = f"{path}, line {number}"
        if not objects:
            yield where, _PlainText(summary=line)
        elif isinstance(row := _parse_json(line), dict):
            yield where, row
        elif line:
            raise InputError(
                f"{where}: not a JSON object, though the file begins with one. Repair it."
            )


def _read_fairseq(path: Path, lines: Sequence[str]) -> Rows:
    """Restores the data's order, which fairseq changes, and takes the best of an n-best list."""
    found: dict[int, dict[str, str]] = {}
    for line in lines:
        if match := _FAIRSEQ.match(line):
            rest = line[match.end() :]
            text = rest if line[0] == "T" else rest.partition("\t")[2]
            found.setdefault(int(match[1]), {}).setdefault(line[0], text)
    for number in range(len(found)):
        texts = found.get(number, {})
        if (summary := texts.get("D", texts.get("H"))) is None:
            raise InputError(
                f"{path} has no line H-{number} or D-{number}, so its rows cannot be aligned.\n"
                "Generate every example, or join the outputs of all shards."
            )
        reference = {"reference": texts["T"]} if "T" in texts else {}
        yield f"{path}, H-{number}", _PlainText(summary=summary, **reference)


def _parse_json(text: str) -> Any:
    """None if the text is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _read_folder(folder: Path, options: ReadOptions) -> Rows:
    entries = sorted((p for p in folder.iterdir() if p.name[0] != "."), key=layout.natural_order)
    texts = [path for path in entries if format_suffix(path) == ".txt" and path.is_file()]
    tables = [path for path in entries if format_suffix(path) in readers.FORMATS and path.is_file()]
    if bool(texts) == bool(tables) or len({re.sub(r"\d+", "0", p.name) for p in tables}) > 1:
        found = layout.abridge([path.name for path in entries]) or "nothing"
        raise InputError(
            f"{folder} holds {found}.\nGive one file, a folder with a .txt file for each "
            "summary, or a folder with the numbered shards of one table."
        )
    if unread := set(entries).difference(texts, tables):
        names = layout.abridge(sorted(path.name for path in unread), 2)
        reading.warn(f"Not reading {names} in {folder}.")
    for path in tables:
        yield from _read_rows(path, options)
    for path in texts:
        text = streams.read_text(path, _with_own_encoding(options, path).encoding)
        key = _ROLE.sub("", layout.uncompressed(path).stem)
        yield str(path), _PlainText(id=key, summary=text.strip())


def _with_own_encoding(options: ReadOptions, path: Path) -> ReadOptions:
    """Drops --encoding if the file is UTF-8, since the flag may be meant for the data alone."""
    if options.encoding and path.is_file():
        with contextlib.suppress(InputError):
            for _ in streams.read_lines(path, "utf-8"):
                pass
            return dataclasses.replace(options, encoding=None)
    return options


def _prediction_column(row: Row, column: str | None, where: str) -> str:
    if isinstance(row, _PlainText):
        if column:
            raise InputError(f"{where}: plain text has no columns. Drop --prediction_column.")
        return "summary"
    paths = list(_flatten(row))
    if column:
        found = [column] if column in paths else [p for p in paths if _plain(p) == _plain(column)]
    else:
        found = [name for name in paths if _PREDICTIONS.fullmatch(_plain(name.split(".")[0]))]
        if "summary" in row and isinstance(row.get("candidates"), list):  # From --candidates.
            found = [name for name in found if name != "candidates"]
        found = found or [name for name in row if _plain(name) == "summary"]
    if len(found) == 1:
        return found[0]
    missing = f"the row has no `{column}`" if column else "no column is named like a prediction"
    raise InputError(
        f"{where}: {'several columns could be the prediction' if found else missing}.\n"
        f"Give --prediction_column as one of: {layout.abridge(found or paths, 20)}."
    )


def _row_references(row: Row, options: ReadOptions, where: str, cure: str) -> tuple[str, ...]:
    """The texts in the columns that `options` name, or else in those with a usual name."""
    if isinstance(row, _PlainText) or not (named := options.summary_columns):
        return _column_references(row, None, options, where, cure)
    groups = (_column_references(row, name, options, where, cure) for name in named)
    return tuple(itertools.chain.from_iterable(groups))


def _column_references(
    row: Row, column: str | None, options: ReadOptions, where: str, cure: str
) -> tuple[str, ...]:
    flat = _flatten(row)
    filled = {name: value for name, value in flat.items() if value not in (None, [])}
    if column:
        found = [name for name in filled if _plain(name) == _plain(column)]
        if not found and len(options.summary_columns) > 1 and _find(row, column):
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
        fields = f" among {layout.abridge(list(flat), 12)}" if row and not found else ""
        raise InputError(f"{where}: {problem}{fields}.\n{cure}")
    name, value = found[0], filled[found[0]]
    plural = _plain(name) in ("references", "refs", "targets", "summaries")
    plural |= column is not None and column == options.references_column
    if plural and isinstance(value, str) and _LIST_AS_TEXT.match(value):
        value = _parse_json(value)  # A list that was saved into a CSV's cell.
        if value is None:
            raise InputError(
                f"{where}: `{name}` looks like a list but is not JSON. "
                "Save the table as JSON Lines."
            )
    if not isinstance(value, list):
        return (read_text(value, name, where),)
    if len(value) > 1 and not plural:
        raise InputError(
            f"{where}: `{name}` is a list, which could be sentences or several references.\n"
            "Join sentences with newlines, or give a list of references as --references_column."
        )
    return tuple(read_text(text, name, where) for text in value)


def _numbered_references(filled: Row, unnumbered: Sequence[str], where: str) -> tuple[str, ...]:
    """The texts in columns such as `ref1` and `ref2`, or `reference` and `reference_2`."""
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


def _flatten(row: Row) -> dict[str, Any]:
    """The row's values by name, with dotted names for those inside other fields."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, Mapping):
            for inner, item in _flatten(value).items():
                flat.setdefault(f"{name}.{inner}", item)
        else:
            flat[name] = value
    return flat


def _find(row: Row, wanted: str) -> str | None:
    return wanted if wanted in row else next((n for n in row if _plain(n) == _plain(wanted)), None)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())
