"""Excel workbooks."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sumlab.data import columns, streams
from sumlab.data.columns import Row
from sumlab.data.options import ReadOptions
from sumlab.data.readers import table
from sumlab.data.readers.workbook import Workbook
from sumlab.errors import InputError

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
