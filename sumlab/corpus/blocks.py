"""The format of a prepared corpus's shards, made so that one read gives many examples.

A shard's file begins with where each of its blocks starts, and where the last ends. A block holds
64 examples, compressed by zlib, which adds a checksum. Inside is a safetensors file with each
feature's values end to end, and their offsets. Reading keeps no file open and no index in memory.
"""

import concurrent.futures
import functools
import hashlib
import itertools
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from more_itertools import chunked

from sumlab.data.prepared import ShardEntry, damaged
from sumlab.nn.batch import Features, length_of
from sumlab.training.features import ID, SIDES, FeatureStore

SUFFIX = ".blocks"
POSITION = "_position"  # A row's place among its shard's input rows, stored like a feature.

_BLOCK = 64
_OFFSETS = ".offsets"
_SPAN = struct.Struct("<QQ")
# These blocks take about 400 MB on C4. They hold two windows of training/pipeline.py, or else all
# of a store that has no more than `_SMALL` examples.
_CACHED, _SMALL = 3072, 100_000
_READERS = 32  # Threads, which spend their time waiting for the disk, or in zlib.

_Block = list[tuple[str, np.ndarray, list[int]]]  # Each feature's name, values and offsets.


def encode(examples: Iterable[dict[str, np.ndarray]]) -> tuple[bytes, str]:
    """A shard's file, and a hash of its content."""
    blocks, digest = [], hashlib.sha256()
    for rows in chunked(examples, _BLOCK):
        arrays = {}
        for name in rows[0]:
            arrays[name] = np.concatenate([row[name] for row in rows])
            arrays[name + _OFFSETS] = np.cumsum([0, *(len(row[name]) for row in rows)])
        digest.update(block := safetensors.numpy.save(arrays))
        blocks.append(zlib.compress(block, level=1))
    starts = itertools.accumulate(map(len, blocks), initial=8 * (len(blocks) + 1))
    return b"".join([np.fromiter(starts, "<u8").tobytes(), *blocks]), digest.hexdigest()


def _read_block(path: Path, number: int) -> _Block:
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(8 * number)
            start, end = _SPAN.unpack(file.read(_SPAN.size))
            if not start < end <= file.seek(0, 2):
                raise damaged(path)
            file.seek(start)
            arrays = safetensors.numpy.load(zlib.decompress(file.read(end - start)))
    except (FileNotFoundError, struct.error, zlib.error) as error:
        raise damaged(path) from error
    names = (name for name in arrays if not name.endswith(_OFFSETS))
    return [(name, arrays[name], arrays[name + _OFFSETS].tolist()) for name in names]


class BlockStore(FeatureStore):
    """The first `limit` rows of the shards, less the records `gone`. `finish` completes each."""

    def __init__(
        self,
        folder: Path,
        shards: Sequence[ShardEntry],
        limit: int | None,
        gone: np.ndarray,
        finish: Callable[[Features], Features],
    ) -> None:
        paths: list[Path] = []
        counts, rows = [], 0
        for shard in shards:
            if (wanted := shard.rows if limit is None else min(shard.rows, limit - rows)) <= 0:
                break
            rows += wanted
            paths.append(path := folder / f"{shard.name}{SUFFIX}")
            if not path.is_file() or path.stat().st_size != shard.size:
                raise damaged(path)
            counts.append(shard.kept if wanted == shard.rows else _kept(path, shard, wanted))
        self._starts = np.cumsum([0, *counts])
        gone = gone[gone < self._starts[-1]]
        self._before_gaps = gone - np.arange(len(gone))  # The rows that precede each of them.
        self._finish = finish
        readers = concurrent.futures.ThreadPoolExecutor(_READERS)
        self._block = functools.lru_cache(_CACHED)(
            lambda shard, number: readers.submit(_read_block, paths[shard], number)
        )
        super().__init__(sum(counts) - len(gone), rows - sum(counts))

    @property
    def in_runs(self) -> bool:
        return len(self) > _SMALL

    def many(self, indices: np.ndarray) -> list[Features]:
        return [features for _, features in self._records(self._rows_at(indices))]

    def _read(self, row: int) -> tuple[str, Features]:
        [(id_, features)] = self._records(np.array([row]))
        return id_.tobytes().decode(), features

    def _lengths(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        lengths = [[length_of(row, name) for name in SIDES] for _, row in self._records(rows)]
        return dict(zip(SIDES, np.array(lengths, int).reshape(-1, len(SIDES)).T, strict=True))

    def _records(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Features]]:
        """Asks for many blocks before it waits for any, since a network's disk answers slowly."""
        records = rows + self._before_gaps.searchsorted(rows, "right")
        shards = self._starts.searchsorted(records, "right") - 1
        numbers, places = np.divmod(records - self._starts[shards], _BLOCK)
        wanted = zip(shards.tolist(), numbers.tolist(), places.tolist(), strict=True)
        for some in chunked(wanted, 16 * _READERS):
            for block, at in [(self._block(shard, number), at) for shard, number, at in some]:
                row = {
                    name: values[ends[at] : ends[at + 1]] for name, values, ends in block.result()
                }
                del row[POSITION]
                yield row.pop(ID), self._finish(row)


def _kept(path: Path, shard: ShardEntry, rows: int) -> int:
    """How many of a shard's first rows it holds."""
    blocks = (_read_block(path, number) for number in range(-(-min(rows, shard.kept) // _BLOCK)))
    positions = (values for block in blocks for name, values, _ in block if name == POSITION)
    return sum(int(np.count_nonzero(values < rows)) for values in positions)
