"""Reads a folder that TensorFlow Datasets has prepared, in either of its two containers.

`tfds.builder_from_directory` cannot do this job. Its data source refuses TFRecord, which is TFDS's
default container and needs TensorFlow otherwise, and it refuses the older folders that have no
features.json. Here each shard is streamed alone, and every record's checksum is checked.
"""

import dataclasses
import functools
import hashlib
import json
import logging
import struct
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.base.files import hash_files, read_json, unreadable
from sumlab.data import known
from sumlab.data.options import ReadOptions
from sumlab.data.rows import Row
from sumlab.data.sharded import Shard, ShardedDataset

_log = logging.getLogger(__name__)

_CURE = "Copy the dataset again, or delete its folder to have it rebuilt."
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
# A split of more bytes is fingerprinted by the size and the two ends of each shard.
_HASH_WHOLE_BYTES = 256 << 20
_END_BYTES = 16 << 10
_HEADER = struct.Struct("<QI")  # A TFRecord's length, and the checksum of that length.
_CHECKSUM_BYTES = 4


def read_info(folder: Path) -> dict[str, Any] | None:
    """The folder's dataset_info.json, if it is TFDS's."""
    path = folder / "dataset_info.json"
    try:
        info = json.loads(path.read_bytes())
    except OSError:
        return None
    except (ValueError, RecursionError):
        if any(folder.glob("*.tfrecord-*")) or any(folder.glob("*.array_record-*")):
            raise InputError(f"{path} is not valid JSON. {_CURE}") from None
        return None
    # Hugging Face writes a file of the same name, whose splits are a mapping.
    ours = isinstance(info, dict) and "name" in info and isinstance(info.get("splits"), list)
    return info if ours else None


def open_array_record(path: Path) -> Any:
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError as error:  # It has no build for Windows.
        raise InputError(f"Reading {path} needs the array-record package. Install it.") from error
    # Reading ahead would start threads, which a forked worker does not inherit.
    return ArrayRecordReader(str(path), "readahead_buffer_size:0,max_parallelism:0")


class TfdsFolder(ShardedDataset["_Shard"]):
    """One version of one config of a dataset."""

    def __init__(self, folder: Path, options: ReadOptions | None = None) -> None:
        if not (info := read_info(folder)):
            raise InputError(f"{folder} has no dataset_info.json from TFDS. Check the path.")
        name, config = info["name"], info.get("configName")
        try:
            stored = {split["name"]: _shards(folder, info, split) for split in info["splits"]}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"The metadata in {folder} does not describe its shards. {_CURE}"
            ) from error
        if not stored:
            raise InputError(f"The metadata in {folder} lists no splits. {_CURE}")
        full_name = f"{name}/{config}" if config else name
        super().__init__(full_name, stored, known.in_tfds(name, config), options)
        self._checked: set[str] = set()

    def files(self) -> list[Path]:
        return [shard.path for shards in self._stored.values() for shard in shards]

    def count_examples(self, split: str, limit: int | None = None) -> int:
        if limit is not None:
            return super().count_examples(split, limit)
        return sum(shard.count() for shard in self.shards(split))

    def shards(self, split: str) -> list[Shard]:
        split = self.find_split(split)
        shards = super().shards(split)
        if split not in self._checked:
            self._present(self._cuts[split][0])  # A shard is missed now, not hours later.
            self._checked.add(split)
            count = sum(shard.count() for shard in shards)
            official = (self._known and self._known.counts) or {}
            if count != official.get(split, count):
                _log.warning(
                    "The %s split of this copy of %s has %s examples; the official one has %s.",
                    *(split, self.name, f"{count:,}", f"{official[split]:,}"),
                )
        return shards

    def _present(self, stored_split: str) -> list[Path]:
        paths = [shard.path for shard in self._stored[stored_split]]
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(
                f"The {stored_split} split of {self.name} lacks {len(missing):,} of its "
                f"{len(paths):,} shards, such as {missing[0]}.\n{_CURE}"
            )
        return paths

    def _identity(self, stored_split: str) -> Any:
        paths = self._present(stored_split)
        sizes = [path.stat().st_size for path in paths]
        lengths = [shard.length for shard in self._stored[stored_split]]
        if sum(sizes) <= _HASH_WHOLE_BYTES:
            return [lengths, hash_files(paths)]
        return [lengths, sizes, list(map(_hash_ends, paths, sizes))]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Shard(Shard):
    path: Path
    file_format: str
    length: int  # According to the metadata.
    lists: frozenset[str]  # Features that are lists even when they hold one value.

    def rows(self) -> Iterator[tuple[str, Row]]:
        found = 0
        for found, record in enumerate(_READERS[self.file_format](self.path), start=1):
            if found <= self.length:
                where = f"{self.path}, record {found}"
                yield where, _parse_example(record, self.lists, where)
        if found != self.length:
            raise InputError(
                f"{self.path} holds {found:,} records, but dataset_info.json says "
                f"{self.length:,}.\n{_CURE}"
            )

    def count(self) -> int:
        return self.length


def _hash_ends(path: Path, size: int) -> str:
    try:
        with path.open("rb") as file:
            head = file.read(_END_BYTES)
            file.seek(max(size - _END_BYTES, 0))
            return hashlib.sha256(head + file.read()).hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def _shards(folder: Path, info: dict[str, Any], split: dict[str, Any]) -> list[_Shard]:
    offered = [info.get("fileFormat") or "tfrecord", *info.get("alternativeFileFormats", ())]
    if not (file_format := next((name for name in offered if name in _READERS), None)):
        # TFDS's Parquet writer skips rows and still counts them.
        raise InputError(
            f"{folder} is in TFDS's {offered[0]} format, which is not supported. "
            "Prepare it again with --file_format=array_record."
        )
    features = folder / "features.json"
    lists = frozenset(_list_features(read_json(features)) if features.exists() else ())
    lengths = [int(length) for length in split["shardLengths"]]
    digits = max(5, len(str(len(lengths))))
    total = f"{len(lengths):0{digits}}"
    shards = []
    for index, length in enumerate(lengths):
        name = (split.get("filepathTemplate") or _TEMPLATE).format(
            DATASET=info["name"],
            SPLIT=split["name"],
            FILEFORMAT=file_format,
            SHARD_INDEX=f"{index:0{digits}}",
            NUM_SHARDS=total,
            SHARD_X_OF_Y=f"{index:0{digits}}-of-{total}",
        )
        shards.append(
            _Shard(path=folder / name, file_format=file_format, length=length, lists=lists)
        )
    return shards


def _list_features(
    feature: dict[str, Any], name: str = "", repeated: bool = False
) -> Iterator[str]:
    """The sequences in features.json, named as records name them: outer/inner."""
    if "sequence" in feature:
        yield from _list_features(feature["sequence"]["feature"], name, True)
    elif "featuresDict" in feature:
        for key, member in feature["featuresDict"]["features"].items():
            yield from _list_features(member, f"{name}/{key}" if name else key, repeated)
    elif repeated:
        yield name


def _read_tfrecord(path: Path) -> Iterator[bytes]:
    """Streams records, having checked both checksums of each."""
    try:
        with path.open("rb") as file:
            for number, header in enumerate(iter(lambda: file.read(_HEADER.size), b""), start=1):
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


def _read_array_record(path: Path) -> Iterator[bytes]:
    """Streams records. The library checks the hash of each chunk."""
    reader = open_array_record(path)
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


_READERS = {"tfrecord": _read_tfrecord, "array_record": _read_array_record}


def _parse_example(record: bytes, lists: Container[str], where: str) -> dict[str, Any]:
    """A tf.Example as a row. A feature with one value is that value, unless it is in `lists`."""
    if (features := parse_features(record)) is None:
        raise InputError(f"{where}: not a tf.Example. {_CURE}")
    row = {}
    for name in sorted(features):
        kind = features[name].WhichOneof("kind")
        values = list(getattr(features[name], kind).value) if kind else []
        if kind == "bytes_list":
            values = list(map(_text, values))
        row[name] = values[0] if len(values) == 1 and name not in lists else values
    return row


def parse_features(record: bytes) -> Mapping[str, Any] | None:
    """The features of a tf.Example, or None if the record is not one."""
    example_class, decode_error = _protocol()
    try:
        return example_class.FromString(record).features.feature
    except decode_error:
        return None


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


def checksum_of(data: bytes) -> int:
    """TFRecord's masked CRC."""
    import google_crc32c

    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _check_size(length: int, path: Path, number: int) -> None:
    if length > streams.MAX_RECORD_BYTES:
        raise streams.too_long(f"{path}, record {number}")


def _damaged(path: Path, problem: str) -> InputError:
    streams.refuse_web_page(path)
    return InputError(f"{path} is {problem}.\n{_CURE}")
