"""Writes and reads the features of a prepared corpus.

A shard is an ArrayRecord file with a record for each example, in the safetensors format. Its index,
a .npy file beside it, has a line for each record: the row's position among the shard's input rows,
and its source and target lengths.
"""

import functools
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.duplicates import digest_text
from sumlab.data.prepared import TEXTS_SUFFIX, PreparedCorpus, ShardEntry, damaged, load_array
from sumlab.data.tfds_folder import open_array_record
from sumlab.nn.batch import Features, length_of
from sumlab.systems.system import Trainable, name_of
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.features import ID, FeatureStore, with_id

_COLUMNS = {"position": 0, "source": 1, "target": 2}
_OPEN_SHARDS = 200  # This is within macOS's default limit of 256 open files.


def made_by(system: Trainable, tokenizer: Tokenizer) -> dict[str, Any]:
    """All that features depend on besides the text."""
    return {
        "system": f"{name_of(system)}@{system.version}",
        "tokenizer": hashlib.sha256(tokenizer.to_bytes()).hexdigest()[:16],
        **system.task(tokenizer).feature_settings(),
    }


def open_features(
    corpus: PreparedCorpus, system: Trainable, tokenizer: Tokenizer, split: str, limit: int | None
) -> FeatureStore:
    """The features of a split's first `limit` rows, or of all, less those that are left out."""
    stored, wanted = dict(corpus.record["made_by"]), made_by(system, tokenizer)
    earlier, code = stored.pop("code", {}), wanted.pop("code", {})
    corpus.check_settings(stored, wanted, vars(system))
    if earlier != code:
        raise InputError(
            f"The code of {', '.join(code)} has changed since {corpus.folder} was prepared. "
            "Prepare it again, or undo the edit."
        )
    store = _ShardStore(corpus.folder, corpus.shards(split), limit)
    if split not in corpus.left_out:
        return store
    gone = corpus.left_out[split]
    return store.subset(np.delete(np.arange(len(store)), gone[gone < len(store)]))


def write_shard(stem: Path, examples: Iterable[tuple[int, Example, Features]]) -> tuple[int, str]:
    """Writes (position, example, features); returns their number and a hash of their content."""
    from array_record.python.array_record_module import ArrayRecordWriter

    index, texts, digest = [], [], hashlib.sha256()
    writer = ArrayRecordWriter(f"{stem}.array_record", "group_size:1")  # For random access.
    for position, example, features in examples:
        texts.append(digest_text(example.text))
        record = safetensors.numpy.save(with_id(features, example.id))
        writer.write(record)
        digest.update(record)
        index.append((position, length_of(features, "source"), length_of(features, "target")))
    writer.close()
    lines = np.array(index, np.int32).reshape(-1, len(_COLUMNS))
    np.save(f"{stem}.npy", lines)
    np.save(f"{stem}{TEXTS_SUFFIX}", np.array(texts, np.uint64))
    digest.update(lines.tobytes())
    return len(index), digest.hexdigest()


class _ShardStore(FeatureStore):
    def __init__(self, folder: Path, shards: Sequence[ShardEntry], limit: int | None) -> None:
        self._paths: list[Path] = []
        self._indices: list[np.ndarray] = []
        rows = 0
        for shard in shards:
            wanted = shard.rows if limit is None else min(shard.rows, limit - rows)
            if wanted <= 0:
                break
            rows += wanted
            if not (path := folder / f"{shard.name}.array_record").is_file():
                raise damaged(path)
            index = load_array(path.with_suffix(".npy"), (shard.kept, len(_COLUMNS)))
            self._paths.append(path)
            self._indices.append(index[index[:, _COLUMNS["position"]] < wanted])
        self._starts = np.cumsum([0, *map(len, self._indices)])
        self._reader = functools.lru_cache(_OPEN_SHARDS)(open_array_record)
        super().__init__(int(self._starts[-1]), rows - int(self._starts[-1]))

    def _read(self, row: int) -> tuple[str, Features]:
        number = int(np.searchsorted(self._starts, row, "right")) - 1
        try:
            (record,) = self._reader(self._paths[number]).read([row - int(self._starts[number])])
            features = safetensors.numpy.load(record)
        except (RuntimeError, IndexError, safetensors.SafetensorError) as error:
            raise damaged(self._paths[number]) from error
        return bytes(features.pop(ID).tolist()).decode(), features

    def _lengths(self, name: str) -> np.ndarray:
        return np.concatenate([index[:, _COLUMNS[name]] for index in self._indices])
