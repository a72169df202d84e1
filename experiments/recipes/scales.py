"""Builds a recipe's sizes from tables with a row for each setting and a column for each scale."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from sumlab.base.config import Config, override

COLUMNS = ("test", "demo", "cpu", "paper")

Table = Mapping[str, tuple[Any, ...]]
ScaleT = TypeVar("ScaleT")


def column(scale: str) -> str:
    """The column that a scale reads. `gpu` is `paper` but for PEGASUS's shape and steps."""
    return "paper" if scale == "gpu" else scale


def by_scale(record: type[ScaleT], **tables: Table) -> dict[str, ScaleT]:
    """A `record` for each scale, whose fields come from the tables of the same names.

    A field that is a config gets its defaults, overridden by the scale's column. Any other field
    gets the column itself, as a dictionary of settings. A cell with `...` sets nothing.
    """
    fields = [_columns(tables[name], kind) for name, kind in record.__annotations__.items()]
    scales = {scale: record(*values) for scale, *values in zip(COLUMNS, *fields, strict=True)}
    return scales | {"gpu": scales[column("gpu")]}


def _columns(table: Table, kind: Any) -> Iterator[Any]:
    is_config = isinstance(kind, type) and issubclass(kind, Config)
    for cells in zip(*table.values(), strict=True):
        settings = {path: cell for path, cell in zip(table, cells, strict=True) if cell is not ...}
        yield override(kind(), settings) if is_config else settings
