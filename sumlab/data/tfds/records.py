"""The two containers that TFDS writes, and the tf.Example records in them."""

import functools
import itertools
import struct
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.base.files import unreadable
from sumlab.base.streams import MAX_RECORD_BYTES

CURE = "Copy the dataset again, or delete its folder to have it rebuilt."

_HEADER = struct.Struct("<QI")  # The length of the record, and the checksum of that length.
_CHECKSUM_BYTES = 4


def checksum_of(data: bytes) -> int:
    """TFRecord's masked CRC."""
    import google_crc32c

    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_tfrecord(path: Path) -> Iterator[bytes]:
    """Streams records, having checked both checksums of each."""
    try:
        with path.open("rb") as file:
            for number in itertools.count(1):
                if not (header := file.read(_HEADER.size)):
                    return
                if len(header) < _HEADER.size:
                    raise _damaged(path, f"truncated in record {number}")
                length, checksum = _HEADER.unpack(header)
                if checksum_of(header[:8]) != checksum:
                    raise _damaged(path, f"corrupt: record {number} fails its length's checksum")
                _check_size(length, path, number)
                record, footer = file.read(length), file.read(_CHECKSUM_BYTES)
                if len(footer) < _CHECKSUM_BYTES:
                    raise _damaged(path, f"truncated in record {number}")
                if checksum_of(record) != int.from_bytes(footer, "little"):
                    raise _damaged(path, f"corrupt: record {number} fails its checksum")
                yield record
    except OSError as error:
        raise unreadable(path, error) from error


def read_array_record(path: Path) -> Iterator[bytes]:
    """Streams records. The library checks the hash of each chunk."""
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs the array-record package. Install it, or use TFRecord files."
        ) from error

    # No reading ahead: it would start threads, which a forked worker does not inherit.
    reader = ArrayRecordReader(str(path), "readahead_buffer_size:0,max_parallelism:0")
    try:
        if not reader.ok():
            raise _damaged(path, "truncated, corrupt or unreadable")
        for number in range(1, reader.num_records() + 1):
            record = reader.read()
            _check_size(len(record), path, number)
            yield record
        reader.close()
    except (RuntimeError, IndexError) as error:
        raise _damaged(path, "truncated or corrupt") from error


READERS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    "tfrecord": read_tfrecord,
    "array_record": read_array_record,
}


def parse_example(record: bytes, lists: Container[str], where: str) -> dict[str, Any]:
    """A tf.Example as a row. A feature with one value is that value, unless it is in `lists`."""
    example_class, decode_error = _protocol()
    try:
        features = example_class.FromString(record).features.feature
    except decode_error as error:
        raise InputError(f"{where}: not a tf.Example. {CURE}") from error
    row = {}
    for name in sorted(features):
        kind = features[name].WhichOneof("kind")
        values = list(getattr(features[name], kind).value) if kind else []
        if kind == "bytes_list":
            values = list(map(_text, values))
        row[name] = values[0] if len(values) == 1 and name not in lists else values
    return row


@functools.cache
def _protocol() -> tuple[Any, type[Exception]]:
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    return tf_example_pb2.Example, DecodeError


def _text(value: bytes) -> str | bytes:
    """Bytes that are not text stay bytes, which is an error only if that column is used."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def _check_size(length: int, path: Path, number: int) -> None:
    if length > MAX_RECORD_BYTES:
        raise InputError(
            f"{path}, record {number}: {length:,} bytes is over the limit of "
            f"{MAX_RECORD_BYTES >> 20} MiB for one record. Split or remove it."
        )


def _damaged(path: Path, problem: str) -> InputError:
    streams.refuse_web_page(path)
    return InputError(f"{path} is {problem}.\n{CURE}")
