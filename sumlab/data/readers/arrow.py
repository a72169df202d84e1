"""Arrow files, which `save_to_disk` of Hugging Face's datasets writes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from sumlab.base import streams
from sumlab.data.columns import Row
from sumlab.data.options import ReadOptions
from sumlab.data.readers import parquet

_END = b"\xff\xff\xff\xff\0\0\0\0"  # Without it, a stream cut between batches would seem whole.


def read(path: Path, options: ReadOptions) -> Iterator[tuple[str, Row]]:
    with streams.open_seekable(path) as file, parquet.naming_damage(path, "Arrow"):
        yield from parquet.to_rows(_slices(file), path, options)


def _slices(file: BinaryIO) -> Iterator[pa.RecordBatch]:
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
        for start in range(0, len(batch), parquet.BATCH_ROWS):
            yield batch.slice(start, parquet.BATCH_ROWS)
