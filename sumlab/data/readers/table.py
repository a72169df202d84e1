"""What the readers of tables share: finding the header, naming columns and making rows."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.data import columns
from sumlab.data.columns import Rows
from sumlab.data.options import ReadOptions

_log = logging.getLogger(__name__)

HEAD_ROWS = 30  # The header is among this many rows that are not empty.
_HEAD_CHARACTERS = 1 << 20


@dataclasses.dataclass(frozen=True)
class Doubtful:
    """A cell whose text may not be what its author meant, which matters if its column is used."""

    text: str | None  # None if it has no usable text at all.
    problem: str

    def __str__(self) -> str:
        return self.text or ""


Cells = Sequence[str | Doubtful]
Record = tuple[str, Cells]  # Where it is, and its cells.


@contextlib.contextmanager
def naming_damage(path: Path, kind: str) -> Iterator[None]:
    """Turns a library's failure to read a binary table into an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Those of pyarrow, zipfile, expat and openpyxl share no base.
        detail = " ".join(str(error).split())[:150]
        raise InputError(
            f"{path} is truncated, corrupt or not {kind} ({detail}).\n"
            "Download or copy it again, or correct its suffix."
        ) from error


def is_empty(cells: Cells) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def roles_in(cells: Cells, options: ReadOptions) -> set[columns.Role]:
    """The roles that these cells would name, were they the header."""
    return {role for cell in cells if (role := columns.role_of(str(cell), options))}


def names_columns(cells: Cells) -> bool:
    """Whether a row has known names and no prose, and so is a header even if flags give numbers."""
    return bool(roles_in(cells, ReadOptions())) and not any(_is_prose(str(cell)) for cell in cells)


def _is_header(cells: Cells, options: ReadOptions) -> bool:
    """Whether a row is surely the header. "Input" and "Output" may only label groups above it."""
    sure = {
        *itertools.chain(*columns.USUAL.values()),
        *map(columns.normal, [*options.given().values(), *options.summary_columns]),
    }
    known = [str(cell) for cell in cells if columns.role_of(str(cell), options)]
    return len(roles_in(known, options)) > 1 and not sure.isdisjoint(map(columns.normal, known))


def read_head(records: Iterator[Record], options: ReadOptions) -> list[Record]:
    """Takes rows that are not empty, until the header must be among them."""
    head, size = [], 0
    for where, cells in records:
        if not is_empty(cells):
            head.append((where, cells))
            size += sum(len(str(cell)) for cell in cells)
            if _is_header(cells, options) or len(head) == HEAD_ROWS or size > _HEAD_CHARACTERS:
                break
    return head


def find_header(head: Sequence[Cells], options: ReadOptions) -> int:
    """The header's index: the row with most known names, or else the first with several cells."""
    widths = [sum(bool(str(cell).strip()) for cell in cells) for cells in head]
    counts = [len(roles_in(cells, options)) for cells in head]
    if max(counts) > 1:
        best = len(head) - 1 if _is_header(head[-1], options) else counts.index(max(counts))
        rivals = (index for index in range(best) if widths[index] >= widths[best])
        return next((index for index in rivals if _heads(head[index], head[best], options)), best)
    # A single known name could be a title, such as "Summary", or a cell of data. It marks the
    # header in a row that is wider than those above it, in the first row, or in a lone column.
    named = [index for index, count in enumerate(counts) if count]
    for index in named:
        if widths[index] > max([1, *widths[:index]]):
            return index
    if named and (named[0] == 0 or max(widths) == 1):
        return named[0]
    return next((index for index, width in enumerate(widths) if width > 1), 0)


def _heads(upper: Cells, lower: Cells, options: ReadOptions) -> bool:
    """Whether `lower` is a row of data whose labels, such as "article", only look like names."""
    given = options.document_column
    names = [columns.normal(given)] if given else columns.USUAL["document"]
    return any(
        columns.normal(str(name)) in names and _is_prose(str(text))
        for name, text in zip(upper, lower, strict=False)
    )


def _is_prose(text: str) -> bool:
    """More than a column's name would be."""
    return len(text.split()) > 4 or (" " in text and text.rstrip().endswith((".", "!", "?")))


def name_columns(cells: Cells, where: str, options: ReadOptions) -> list[str]:
    """A distinct name for each column. A name that could be used may occur only once."""
    names: dict[str, str] = {}
    for number, cell in enumerate(cells, start=1):
        name = str(cell).strip()
        if columns.normal(name) in names and columns.role_of(name, options):
            raise InputError(f"{where}: two columns are named `{name}`. Rename or remove one.")
        while not name or columns.normal(name) in names:
            name = f"{name} (column {number})".lstrip()
        names[columns.normal(name)] = name
    return list(names.values())


def to_rows(records: Iterable[Record], options: ReadOptions, *, sparse: bool) -> Rows:
    """The rows under the header. In a `sparse` grid, a row ends at its last filled cell."""
    records, ahead = itertools.tee(records)
    head = read_head(ahead, options)
    del ahead  # Otherwise `tee` would keep every later row for it.
    if not head:
        return
    index = find_header([cells for _, cells in head], options)
    where, header = head[index]
    numbers = _column_numbers([cells for _, cells in head], header, where, options)
    if numbers and not names_columns(header):
        header = [str(number + 1) for number in range(max(len(cells) for _, cells in head))]
    else:
        if index:
            _log.warning("%s is the header; not reading the %d row(s) above it.", where, index)
        next(cells for _, cells in records if cells is header)
    yield from _read_grid(records, (where, header), numbers, options, sparse)


def _column_numbers(
    head: Sequence[Cells], header: Cells, where: str, options: ReadOptions
) -> list[int]:
    """The column numbers that flags give, from 1. Numbers in the header itself count as names."""
    given = [name for name in columns.flagged(options) if name.isdecimal()]
    cells = [_clean(cell) for cell in header]
    if not options.numbered or (set(given) <= set(cells) and not any(map(_is_prose, cells))):
        return []
    width = max(map(len, head))
    if outside := [name for name in given if not 0 < int(name[:9]) <= width]:
        raise InputError(f"{where}: there is no column {outside[0]}. Count them from 1 to {width}.")
    at = int(options.document_column or 1) - 1
    first, *rest = (str(row[at]).strip() if at < len(row) else "" for row in head)
    name_like = first.isascii() and first.replace(" ", "_").isidentifier()
    titled = header is not head[0]
    doubtful = titled or (name_like and rest and all(map(_is_prose, rest)))
    if doubtful and not _is_prose(first) and not names_columns(header):
        raise InputError(
            f"{where}: the table begins with `{str(head[0][0])[:30]}`, which could be a title, "
            "a header or a row.\nRemove a title, give a header's names, or move a row down."
        )
    return list(map(int, given))


def _read_grid(
    records: Iterable[Record], top: Record, numbers: list[int], options: ReadOptions, sparse: bool
) -> Rows:
    """Checks the records under the header, which is `top`, and makes a row of each."""
    where, header = top
    titles = [_clean(cell) for cell in header]
    names = name_columns(header, where, options)
    width = max((i + 1 for i, title in enumerate(titles) if title), default=0)
    used = [i for i, name in enumerate(names) if columns.role_of(name, options)]
    used += [number - 1 for number in numbers if number <= len(header)]
    warned = set()

    def warn_once(where: str, problem: str) -> None:
        if problem not in warned:
            warned.add(problem)
            _log.warning("%s: %s.", where, problem)

    for where, cells in records:
        # With one column, "" is how a writer tells an empty cell from an empty line.
        written = not sparse and len(header) == 1 and list(cells) == [""]
        if not written and is_empty(cells):
            continue
        texts = [_clean(cell) for cell in cells]
        if texts == titles and len(used) > 1:
            warn_once(where, "the header occurs again, and is not read as a row")
            continue
        if sparse:
            if any(texts[width:]):
                warn_once(where, "not reading cells to the right of the last named column")
        elif any(texts[width:]) or len(texts) <= max(used, default=-1):
            raise InputError(
                f"{where}: the row has {len(texts)} cell(s), but the header names {width}.\n"
                "Look for a cut file, a note among the rows, or a cell with a separator or line "
                "break that lacks its double quotes."
            )
        elif len(texts) < width and used:
            warn_once(where, "the row is shorter than the header, so its last cells count as empty")
        for index in used:
            if index < len(cells) and isinstance(cell := cells[index], Doubtful):
                if cell.text is None:
                    raise InputError(f"{where}: `{names[index]}` {cell.problem}.")
                warn_once(where, f"`{names[index]}` {cell.problem}")
        texts += [""] * (max([width, *numbers]) - len(texts))
        row = dict(zip(names[:width], texts, strict=False))
        yield where, row | {str(number): texts[number - 1] for number in numbers}


def _clean(cell: str | Doubtful) -> str:
    """The cell's text without padding and with LF line ends, whichever program saved it."""
    return str(cell).strip(" ").replace("\r\n", "\n").replace("\r", "\n")
