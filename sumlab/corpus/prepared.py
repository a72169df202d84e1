"""The folder that `sumlab prepare` writes, as a dataset to train on."""

import copy
import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record
from sumlab.data.dataset import Dataset
from sumlab.data.duplicates import is_among

if TYPE_CHECKING:
    from sumlab.systems.system import Trainable
    from sumlab.text.tokenizer import Tokenizer
    from sumlab.text.vocab import VocabConfig
    from sumlab.training.features import FeatureStore

MANIFEST = "prepared.json"  # Written last.


def made_by(system: "Trainable", tokenizer: "Tokenizer") -> dict[str, Any]:
    """All that features depend on besides the text."""
    from sumlab.systems.system import name_of

    return {
        "system": f"{name_of(system)}@{system.version}",
        "tokenizer": hashlib.sha256(tokenizer.to_bytes()).hexdigest()[:16],
        **system.task(tokenizer).feature_settings(),
    }


class PreparedCorpus(Dataset):
    """It holds one task's features and their tokenizer, and no text."""

    cheap_to_read = True

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record = read_record(folder / MANIFEST)
        name, splits = self.record["name"], self.record["splits"]
        super().__init__(name, splits, synthetic=self.record["synthetic"])
        self.left_out: dict[str, np.ndarray] = {}  # By split, the places of records.

    def without(self, texts: Collection[int], splits: Collection[str] | None = None) -> Self:
        """The corpus less the rows whose documents have these values of `digest_text`.

        They leave `splits`, or else every split.
        """
        from sumlab.corpus.shards import Shard, read_texts

        if not texts:
            return self
        if not self.record.get("texts"):
            raise InputError(
                f"{self.folder} does not record its documents, so held-out rows cannot be kept "
                "out of it. Prepare it again."
            )
        held = np.fromiter(texts, np.uint64, len(texts))
        other = copy.copy(self)
        other.left_out, other._fingerprints = dict(self.left_out), {}
        for split, shards in self.record["splits"].items():
            if splits is not None and split not in splits:
                continue
            start, places = 0, []
            for shard in (Shard(**fields) for fields in shards):
                places.append(
                    start + np.flatnonzero(is_among(read_texts(self.folder, shard), held))
                )
                start += shard.kept
            if any(map(len, places)):
                other.left_out[split] = np.concatenate(places)
        return other

    def files(self) -> list[Path]:
        return sorted(self.folder.iterdir())

    def check_vocab(self, config: "VocabConfig") -> None:
        if self.record["vocab"] is None:
            raise InputError(f"{self.folder} was prepared with --init. Give that --init here too.")
        self._check({"vocab": self.record["vocab"]}, {"vocab": keyed_values(config)})

    def features(self, wanted: Mapping[str, Any], split: str, limit: int | None) -> "FeatureStore":
        """`wanted` is the `made_by` of the run that asks, which has to match."""
        from sumlab.corpus.shards import Shard, ShardStore

        self._check(self.record["made_by"], wanted)
        store = ShardStore(self.folder, [Shard(**s) for s in self.record["splits"][split]], limit)
        if split not in self.left_out:
            return store
        gone = self.left_out[split]
        return store.subset(np.delete(np.arange(len(store)), gone[gone < len(store)]))

    def _check(self, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
        stored, wanted = _flatten(stored), _flatten(wanted)
        for path in {**stored, **wanted}:
            if stored.get(path) != wanted.get(path):
                theirs, ours = (side.get(path, "its default") for side in (stored, wanted))
                raise InputError(
                    f"{self.folder} was prepared with {path} at {theirs}, and this run has {ours}. "
                    "Use pegasus_pretrain with the same --scale, --set and --init."
                )

    def _read(self, split: str) -> Iterator[Example]:
        yield from ()  # Only asking for a row is a mistake.
        raise InputError(
            f"{self.folder} holds token ids for training, and no text. "
            "Give the data that it was prepared from."
        )

    def _hash(self, split: str) -> str:
        content = [self.record["made_by"], self.record["splits"][split]]
        content += [self.left_out[split].tolist()] if split in self.left_out else []
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{prefix}{name}": "on", **_flatten(value, f"{prefix}{name}.")}
        else:
            flat[f"{prefix}{name}"] = value
    return flat
