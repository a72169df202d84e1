"""Features in ArrayRecord shards: a record for each example, in the safetensors format.

A shard's index, a .npy file beside it, has a line for each record: the row's position among the
shard's input rows, and its source and target lengths. NAME.texts.npy has the digest of each
record's document, by which training leaves out rows that it will be scored on.
"""

import functools
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.duplicates import digest_text
from sumlab.nn.batch import Features, length_of
from sumlab.training.features import ID, FeatureStore, with_id

SUFFIXES = (".array_record", ".npy")
_TEXTS = ".texts.npy"
_COLUMNS = {"position": 0, "source": 1, "target": 2}
_OPEN_SHARDS = 200  # Within macOS's default of 256 open files.


class Shard(NamedTuple):
    name: str
    rows: int  # Read from the corpus.
    kept: int
    excluded: int  # For overlapping an evaluation set. The others not kept were unusable.
    digest: str


def write_shard(stem: Path, examples: Iterable[tuple[int, Example, Features]]) -> tuple[int, str]:
    """Writes (position, example, features); returns their number and a hash of their content."""
    index, texts, digest = [], [], hashlib.sha256()
    writer = ArrayRecordWriter(f"{stem}{SUFFIXES[0]}", "group_size:1")  # For random access.
    for position, example, features in examples:
        texts.append(digest_text(example.text))
        record = safetensors.numpy.save(with_id(features, example.id))
        writer.write(record)
        digest.update(record)
        index.append((position, length_of(features, "source"), length_of(features, "target")))
    writer.close()
    lines = np.array(index, np.int32).reshape(-1, len(_COLUMNS))
    np.save(f"{stem}{SUFFIXES[1]}", lines)
    np.save(f"{stem}{_TEXTS}", np.array(texts, np.uint64))
    digest.update(lines.tobytes())
    return len(index), digest.hexdigest()


def read_texts(folder: Path, shard: Shard) -> np.ndarray:
    return _load(folder / f"{shard.name}{_TEXTS}", (shard.kept,))


class ShardStore(FeatureStore):
    """The features of the first `limit` rows of a corpus, or of all."""

    def __init__(self, folder: Path, shards: Sequence[Shard], limit: int | None = None) -> None:
        self._stems: list[Path] = []
        self._indices: list[np.ndarray] = []
        rows = 0
        for shard in shards:
            wanted = shard.rows if limit is None else min(shard.rows, limit - rows)
            if wanted <= 0:
                break
            rows += wanted
            index = _read_index(folder / shard.name, shard.kept)
            self._stems.append(folder / shard.name)
            self._indices.append(index[index[:, _COLUMNS["position"]] < wanted])
        self._starts = np.cumsum([0, *map(len, self._indices)])
        self._reader = functools.lru_cache(_OPEN_SHARDS)(self._open)
        super().__init__(int(self._starts[-1]), rows - int(self._starts[-1]))

    def _open(self, number: int) -> Any:
        path = f"{self._stems[number]}{SUFFIXES[0]}"
        return ArrayRecordReader(path, "readahead_buffer_size:0,max_parallelism:0")

    def _read(self, row: int) -> tuple[str, Features]:
        number = int(np.searchsorted(self._starts, row, "right")) - 1
        try:
            (record,) = self._reader(number).read([row - int(self._starts[number])])
            features = safetensors.numpy.load(record)
        except (RuntimeError, IndexError, safetensors.SafetensorError) as error:
            raise _damaged(f"{self._stems[number]}{SUFFIXES[0]}") from error
        return bytes(features.pop(ID).tolist()).decode(), features

    def _lengths(self, name: str) -> np.ndarray:
        return np.concatenate([index[:, _COLUMNS[name]] for index in self._indices])


def _read_index(stem: Path, kept: int) -> np.ndarray:
    records, path = (Path(f"{stem}{suffix}") for suffix in SUFFIXES)
    if not records.is_file():
        raise _damaged(records)
    return _load(path, (kept, len(_COLUMNS)))


def _load(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise _damaged(path) from error
    if array.shape != shape:
        raise _damaged(path)
    return array


def _damaged(path: Path | str) -> InputError:
    return InputError(f"{path} is missing or damaged. Copy it again, or prepare the corpus anew.")
