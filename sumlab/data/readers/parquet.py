"""Parquet, a few rows at a time."""

import contextlib
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.columns import Row
from sumlab.data.options import ReadOptions
from sumlab.data.readers.table import name_columns

BATCH_ROWS = 8  # Few, since a long text that is stored once may fill every row.
_BATCH_BYTES = 4 << 20


def read(path: Path, options: ReadOptions) -> Iterator[tuple[str, Row]]:
    with streams.open_seekable(path) as file, naming_damage(path, "Parquet"):
        # Without a buffer size, or with pre-buffering, a whole row group is read at once.
        parquet = pq.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        count = yield from to_rows(_batches(parquet, path), path, options)
        if count != parquet.metadata.num_rows:
            raise ValueError(f"{count} of its {parquet.metadata.num_rows} rows can be read")


@contextlib.contextmanager
def naming_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        detail = " ".join(str(error).split())[:150]
        raise InputError(
            f"{path} is truncated, corrupt or not {kind} ({detail}).\n"
            "Download or copy it again, or correct its suffix."
        ) from error


def to_rows(
    batches: Iterable[pa.RecordBatch], path: Path, options: ReadOptions
) -> Generator[tuple[str, Row], None, int]:
    """Returns the number of rows."""
    number = 0
    for batch in batches:
        if not number:
            names = name_columns(batch.schema.names, str(path), options)
            nested = any(map(pa.types.is_nested, batch.schema.types))
        large = batch.nbytes > streams.MAX_RECORD_BYTES
        for index in range(len(batch) if large else 0):
            if batch.slice(index, 1).nbytes > streams.MAX_RECORD_BYTES:
                raise streams.too_long(f"{path}, row {number + index + 1}")
        # Dates go as text, which is how a table would show one that serves as an id.
        arrays = [x.cast(pa.string()) if _is_date(x.type) else x for x in batch.columns]
        for values in zip(*(array.to_pylist() for array in arrays), strict=True):
            number += 1
            where, row = f"{path}, row {number}", dict(zip(names, values, strict=True))
            if nested:
                streams.check_nesting(row, where)
            yield where, row
    return number


def _batches(parquet: pq.ParquetFile, path: Path) -> Iterator[pa.RecordBatch]:
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        size = sum(group.column(i).total_uncompressed_size for i in range(group.num_columns))
        mean = size // max(group.num_rows, 1) + 1
        if mean > streams.MAX_RECORD_BYTES:
            raise streams.too_long(f"{path}, row group {index + 1}")
        rows = min(_BATCH_BYTES // mean + 1, BATCH_ROWS)
        yield from parquet.iter_batches(rows, row_groups=[index], use_threads=False)


def _is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)
