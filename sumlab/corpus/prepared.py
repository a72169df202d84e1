"""Opens the features of a prepared corpus, once it is clear that they suit the system."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sumlab.base.errors import InputError
from sumlab.corpus.blocks import BlockStore
from sumlab.data.prepared import PreparedCorpus, ShardEntry, damaged, load_array
from sumlab.data.tfds_folder import open_array_record
from sumlab.nn.batch import Features
from sumlab.systems.system import Trainable, name_of
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.features import ID, SIDES, FeatureStore
from sumlab.training.objective import Settings, objective_of

_OPEN_SHARDS = 200  # This is within macOS's default limit of 256 open files.


def made_by(system: Trainable, tokenizer: Tokenizer, *, shared: bool = True) -> Settings:
    """All that features depend on besides the text and, if they are `shared`, the extras."""
    objective = objective_of(system) if shared else None
    return {
        "system": f"{name_of(system)}@{system.version}",
        "tokenizer": hashlib.sha256(tokenizer.to_bytes()).hexdigest()[:16],
        **(
            objective.common(system.model)
            if objective
            else system.task(tokenizer).feature_settings()
        ),
    }


def open_features(
    corpus: PreparedCorpus, system: Trainable, tokenizer: Tokenizer, split: str, limit: int | None
) -> FeatureStore:
    """The features of a split's first `limit` rows, or of all, less those that are left out."""
    wanted, shards = made_by(system, tokenizer, shared=corpus.in_blocks), corpus.shards(split)
    gone = corpus.left_out.get(split, np.zeros(0, int))
    if not corpus.in_blocks:
        _check(corpus, corpus.record["made_by"], wanted, vars(system))
        store = _RecordStore(corpus.folder, shards, limit)
        return store.subset(np.delete(np.arange(len(store)), gone[gone < len(store)]))
    _check(corpus, corpus.record["made_by"], wanted, {})
    stored, objective = corpus.record["extras"], objective_of(system)
    for extra in objective.extras() if objective else ():
        if extra not in stored:  # The error names a difference from the nearest one.
            _check(corpus, min(stored, key=functools.partial(_distance, extra)), extra, {})
    return BlockStore(corpus.folder, shards, limit, gone, system.task(tokenizer).from_shared)


def _distance(one: Any, other: Any) -> int:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return one != other
    both = one.keys() & other.keys()
    return len(one.keys() ^ other.keys()) + sum(_distance(one[key], other[key]) for key in both)


def _check(
    corpus: PreparedCorpus, stored: Settings, wanted: Settings, configs: Mapping[str, Any]
) -> None:
    stored, wanted = dict(stored), dict(wanted)
    earlier, code = stored.pop("code", {}), wanted.pop("code", {})
    corpus.check_settings(stored, wanted, configs)
    if earlier != code:
        raise InputError(
            f"The code of {', '.join(code)} has changed since {corpus.folder} was prepared. "
            "Prepare it again, or undo the edit."
        )


class _RecordStore(FeatureStore):
    """The first layout: an ArrayRecord file with a safetensors record for each example.

    A .npy file beside it has each record's position among the shard's rows, and its two lengths.
    """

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
            index = load_array(path.with_suffix(".npy"), (shard.kept, 1 + len(SIDES)))
            self._paths.append(path)
            self._indices.append(index[index[:, 0] < wanted, 1:])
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

    def _lengths(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(SIDES, np.concatenate(self._indices)[rows].T, strict=True))
