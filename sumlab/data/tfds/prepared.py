"""A folder that TFDS has prepared: its metadata and its shards."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.files import hash_files, read_json, unreadable
from sumlab.data import known
from sumlab.data.options import ReadOptions
from sumlab.data.rows import Row
from sumlab.data.sharded import Shard, ShardedDataset
from sumlab.data.tfds import records

_log = logging.getLogger(__name__)

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_HASH_WHOLE_BYTES = 256 << 20  # A larger split is known by the size and both ends of each shard.
_END_BYTES = 16 << 10


def read_info(folder: Path) -> dict[str, Any] | None:
    """The folder's dataset_info.json, if it is TFDS's."""
    path = folder / "dataset_info.json"
    try:
        info = json.loads(path.read_bytes())
    except OSError:
        return None
    except (ValueError, RecursionError):
        if any(folder.glob("*.tfrecord-*")) or any(folder.glob("*.array_record-*")):
            raise InputError(f"{path} is not valid JSON. {records.CURE}") from None
        return None
    # Hugging Face writes a file of the same name, whose splits are a mapping.
    ours = isinstance(info, dict) and "name" in info and isinstance(info.get("splits"), list)
    return info if ours else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class PreparedShard(Shard):
    path: Path
    file_format: str
    length: int  # According to the metadata.
    lists: frozenset[str]  # Features that are lists even when they hold one value.

    def rows(self) -> Iterator[tuple[str, Row]]:
        found = 0
        for found, record in enumerate(records.READERS[self.file_format](self.path), start=1):
            if found <= self.length:
                where = f"{self.path}, record {found}"
                yield where, records.parse_example(record, self.lists, where)
        if found != self.length:
            raise InputError(
                f"{self.path} holds {found:,} records, but dataset_info.json says "
                f"{self.length:,}.\n{records.CURE}"
            )

    def count(self) -> int:
        return self.length


class PreparedDataset(ShardedDataset):
    """One version of one config."""

    cheap_to_read = True

    def __init__(self, folder: Path, options: ReadOptions | None = None) -> None:
        if not (info := read_info(folder)):
            raise InputError(f"{folder} has no dataset_info.json from TFDS. Check the path.")
        name, config = info["name"], info.get("configName")
        try:
            self._files = {split["name"]: _shards(folder, info, split) for split in info["splits"]}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"The metadata in {folder} does not describe its shards. {records.CURE}"
            ) from error
        if not self._files:
            raise InputError(f"The metadata in {folder} lists no splits. {records.CURE}")
        full_name = f"{name}/{config}" if config else name
        super().__init__(full_name, self._files, known.in_tfds(name, config), options)
        self._checked: set[str] = set()

    def files(self) -> list[Path]:
        return [shard.path for shards in self._files.values() for shard in shards]

    def count_examples(self, split: str, limit: int | None = None) -> int:
        if limit is not None:
            return super().count_examples(split, limit)
        return sum(shard.count() for shard in self.shards(split))

    def shards(self, split: str) -> list[Shard]:
        split = self.find_split(split)
        shards = super().shards(split)
        if split not in self._checked:
            self._present(self._cuts[split][0])  # Now, and not hours into reading.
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
        paths = [shard.path for shard in self._files[stored_split]]
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(
                f"The {stored_split} split of {self.name} lacks {len(missing):,} of its "
                f"{len(paths):,} shards, such as {missing[0]}.\n{records.CURE}"
            )
        return paths

    def _identity(self, stored_split: str) -> Any:
        paths = self._present(stored_split)
        sizes = [path.stat().st_size for path in paths]
        lengths = [shard.length for shard in self._files[stored_split]]
        if sum(sizes) <= _HASH_WHOLE_BYTES:
            return [lengths, hash_files(paths)]
        return [lengths, sizes, list(map(_hash_ends, paths, sizes))]


def _hash_ends(path: Path, size: int) -> str:
    try:
        with path.open("rb") as file:
            head = file.read(_END_BYTES)
            file.seek(max(size - _END_BYTES, 0))
            return hashlib.sha256(head + file.read()).hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def _shards(folder: Path, info: dict[str, Any], split: dict[str, Any]) -> list[PreparedShard]:
    offered = [info.get("fileFormat") or "tfrecord", *info.get("alternativeFileFormats", ())]
    if not (file_format := next((name for name in offered if name in records.READERS), None)):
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
            PreparedShard(path=folder / name, file_format=file_format, length=length, lists=lists)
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
