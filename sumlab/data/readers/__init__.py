"""Streams the rows of a JSON, CSV, TSV, Parquet, Arrow or Excel file, chosen by its suffix."""

from pathlib import Path
from typing import Literal

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import columns
from sumlab.data.columns import Rows
from sumlab.data.options import ReadOptions
from sumlab.data.readers import delimited, json_values

Format = Literal["json_values", "parquet", "arrow", "delimited", "xlsx"]

# Each suffix's format. Of two copies of the same data, the one listed first is read.
FORMATS: dict[str, Format] = {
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


def read_table(path: Path | str, options: ReadOptions | None = None) -> Rows:
    """Streams (where, row) pairs. Known columns are respelled, so that " ID" comes as `id`."""
    path, options = Path(path), options or ReadOptions()
    kind = FORMATS.get(streams.format_suffix(path))
    if kind is None:
        raise InputError(f"Cannot read {path} as a table. Save it as {READABLE}.")
    streams.refuse_web_page(path)
    keys: tuple[str, ...] = ()
    names = None
    for where, row in _read(kind, path, options):
        if tuple(row) != keys:
            keys = tuple(row)
            names = _tidy(keys, options)
        yield where, row if names is None else dict(zip(names, row.values(), strict=True))


def _read(kind: Format, path: Path, options: ReadOptions) -> Rows:
    """pyarrow and openpyxl are slow to load, so only a file that needs one imports it."""
    if kind == "xlsx":
        from sumlab.data.readers import xlsx

        return xlsx.read(path, options)
    if kind in ("parquet", "arrow"):
        from sumlab.data.readers import columnar

        return columnar.read(path, options, parquet=kind == "parquet")
    return delimited.read(path, options) if kind == "delimited" else json_values.read(path, options)


def _tidy(names: tuple[str, ...], options: ReadOptions) -> tuple[str, ...] | None:
    """The respelled names, or None if that would change nothing or make two of them alike."""
    given = [*options.given().values(), *options.summary_columns]
    tidy = tuple(
        columns.normal(name) if name not in given and columns.role_of(name, options) else name
        for name in names
    )
    return tidy if tidy != names and len(set(tidy)) == len(tidy) else None
