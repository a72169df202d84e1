"""Reads Parquet, and the Arrow files of Hugging Face's `save_to_disk`, a few rows at a time."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from sumlab.base import streams
from sumlab.data.columns import Rows
from sumlab.data.options import ReadOptions
from sumlab.data.readers import table

_BATCH_ROWS = 8  # A batch is small, since a long text that is stored once may fill every row.
_BATCH_BYTES = 4 << 20
# An Arrow stream ends with this. Without a check, one that is cut between batches seems whole.
_END = b"\xff\xff\xff\xff\0\0\0\0"


def read(path: Path, options: ReadOptions, *, parquet: bool) -> Rows:
    kind = "Parquet" if parquet else "Arrow"
    with streams.open_seekable(path) as file, table.naming_damage(path, kind):
        batches = _parquet_batches(file, path) if parquet else _arrow_batches(file)
        yield from _to_rows(batches, path, options)


def _parquet_batches(file: BinaryIO, path: Path) -> Iterator[pa.RecordBatch]:
    # Without a buffer size, or with pre-buffering, a whole row group is read at once.
    parquet = pq.ParquetFile(
        file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )
    count = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        size = sum(group.column(i).total_uncompressed_size for i in range(group.num_columns))
        mean = size // max(group.num_rows, 1) + 1
        if mean > streams.MAX_RECORD_BYTES:
            raise streams.too_long(f"{path}, row group {index + 1}")
        rows = min(_BATCH_BYTES // mean + 1, _BATCH_ROWS)
        for batch in parquet.iter_batches(rows, row_groups=[index], use_threads=False):
            count += len(batch)
            yield batch
    if count != parquet.metadata.num_rows:
        raise ValueError(f"{count} of its {parquet.metadata.num_rows} rows can be read")


def _arrow_batches(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    if file.read(6) == b"ARROW1":
        indexed = pa.ipc.open_file(file)
        batches = map(indexed.get_batch, range(indexed.num_record_batches))
    else:
        file.seek(-len(_END), os.SEEK_END)
        if file.read() != _END:
            raise ValueError("its end mark is missing")
        file.seek(0)
        batches = pa.ipc.open_stream(file)
    for batch in batches:
        batch.validate(full=True)  # Arrow trusts the offsets in a file unless it is asked.
        for start in range(0, len(batch), _BATCH_ROWS):
            yield batch.slice(start, _BATCH_ROWS)


def _to_rows(batches: Iterable[pa.RecordBatch], path: Path, options: ReadOptions) -> Rows:
    number = 0
    for batch in batches:
        if not number:
            names = table.name_columns(batch.schema.names, str(path), options)
            nested = any(map(pa.types.is_nested, batch.schema.types))
        large = batch.nbytes > streams.MAX_RECORD_BYTES
        for index in range(len(batch) if large else 0):
            if batch.slice(index, 1).nbytes > streams.MAX_RECORD_BYTES:
                raise streams.too_long(f"{path}, row {number + index + 1}")
        # Dates become text, so that a date that serves as an id reads as it does in CSV.
        arrays = [x.cast(pa.string()) if _is_date(x.type) else x for x in batch.columns]
        for values in zip(*(array.to_pylist() for array in arrays), strict=True):
            number += 1
            where, row = f"{path}, row {number}", dict(zip(names, values, strict=True))
            if nested:
                streams.check_nesting(row, where)
            yield where, row


def _is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)
