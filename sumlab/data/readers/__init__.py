"""Rows from JSON, CSV, TSV, Parquet, Arrow and Excel files, one module a format."""

import importlib
from collections.abc import Iterator
from pathlib import Path

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import columns
from sumlab.data.columns import Row
from sumlab.data.options import ReadOptions

# Each suffix's module. Of two copies of the same data, the one listed first is read.
FORMATS = {
    ".jsonl": "json_values",
    ".ndjson": "json_values",
    ".jsonlines": "json_values",
    ".json": "json_values",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".csv": "delimited",
    ".tsv": "delimited",
    ".xlsx": "xlsx",
}
READABLE = ".jsonl, .json, .csv, .tsv, .parquet, .arrow or .xlsx (also with .gz, .xz, .bz2 or .zst)"


def read_table(path: Path | str, options: ReadOptions | None = None) -> Iterator[tuple[str, Row]]:
    """Streams (where, row) pairs. Known columns, such as " ID", come as `id` and the like."""
    path, options = Path(path), options or ReadOptions()
    module = FORMATS.get(streams.format_suffix(path))
    if module is None:
        raise InputError(f"Cannot read {path} as a table. Save it as {READABLE}.")
    streams.refuse_web_page(path)
    keys: tuple[str, ...] = ()
    names = None
    for where, row in importlib.import_module(f"{__name__}.{module}").read(path, options):
        if tuple(row) != keys:
            keys = tuple(row)
            names = _tidy(keys, options)
        yield where, row if names is None else dict(zip(names, row.values(), strict=True))


def _tidy(names: tuple[str, ...], options: ReadOptions) -> tuple[str, ...] | None:
    """None if the names are to stay as they are."""
    given = [*options.given().values(), *options.summary_columns]
    tidy = tuple(
        columns.normal(name) if name not in given and columns.role_of(name, options) else name
        for name in names
    )
    return tidy if tidy != names and len(set(tidy)) == len(tidy) else None
