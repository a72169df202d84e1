"""The folder that `sumlab prepare` writes, as a dataset.

This module knows the folder's manifest, and which rows to leave out. The token ids in its shards
are written and read by sumlab/corpus/blocks.py.
"""

import copy
import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sumlab.base.config import Config, from_dict, keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import user_path
from sumlab.base.formats import read_record
from sumlab.data.dataset import Dataset
from sumlab.data.duplicates import Digests
from sumlab.data.options import data_folder

if TYPE_CHECKING:
    from sumlab.text.vocab import VocabConfig

MANIFEST = "prepared.json"  # It is written last, so it marks the folder as complete.
# Beside each shard lies the `digest_text` of each record's document, by which training leaves out
# the rows that the model will be scored on.
TEXTS_SUFFIX = ".texts.npy"
LAYOUT = 2  # How shards are stored. A manifest that names no layout has ArrayRecord files.
STORE = "sumlab-prepared"  # The folder in which training looks for prepared corpora by itself.


def store_folder(data_dir: str | None) -> Path:
    """It is under --data_dir or, without one, in the user's cache."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return user_path(data_folder(data_dir) or cache).absolute() / STORE


def prepared_from(spec: str) -> str:
    """For a folder that training has found by itself, the corpus as it was named. Else `spec`."""
    path = Path(spec, MANIFEST)
    return read_record(path).get("spec", spec) if STORE in path.parts and path.is_file() else spec


class ShardEntry(NamedTuple):
    """What the manifest says of one shard."""

    name: str
    rows: int  # How many rows were read from the corpus.
    kept: int
    excluded: int  # These overlap an evaluation set. Other rows that were not kept were unusable.
    digest: str
    size: int = 0  # Of its file of blocks, in bytes.


class PreparedCorpus(Dataset):
    """It holds features and their tokenizer, and no text."""

    cheap_to_read = True

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record = read_record(folder / MANIFEST)
        if self.record.get("layout", 1) > LAYOUT:
            raise InputError(f"{folder} was prepared by a later sumlab. Upgrade this one.")
        self.in_blocks = "layout" in self.record
        name, splits = self.record["name"], self.record["splits"]
        super().__init__(name, splits, synthetic=self.record["synthetic"])
        self.left_out: dict[str, np.ndarray] = {}  # For each split, the numbers of records.

    def shards(self, split: str) -> list[ShardEntry]:
        return [ShardEntry(**fields) for fields in self.record["splits"][split]]

    def count_examples(self, split: str, limit: int | None = None) -> int:
        """The rows that it was made from."""
        rows = sum(shard.rows for shard in self.shards(split))
        return min(rows, limit or rows)

    def serves(self, examples: int) -> bool:
        """Whether it has so many training examples, or else all that its source has."""
        kept = sum(shard.kept for shard in self.shards("train"))
        return kept >= examples or self.record.get("whole", True)

    def without(self, texts: Collection[int], splits: Collection[str] | None = None) -> Self:
        """The corpus less the rows whose documents have these values of `digest_text`.

        The rows are taken out of `splits` or, if that is None, out of every split.
        """
        if not texts:
            return self
        if not self.record.get("texts"):
            raise InputError(
                f"{self.folder} does not record its documents, so held-out rows cannot be kept "
                "out of it. Prepare it again."
            )
        held = Digests(np.fromiter(texts, np.uint64, len(texts)))
        other = copy.copy(self)
        other.left_out, other._fingerprints = dict(self.left_out), {}
        for split in self.splits:
            if splits is not None and split not in splits:
                continue
            start, places = 0, []
            for shard in self.shards(split):
                digests = load_array(self.folder / f"{shard.name}{TEXTS_SUFFIX}", (shard.kept,))
                places.append(start + held.places_in(digests))
                start += shard.kept
            if any(map(len, places)):
                other.left_out[split] = np.concatenate(places)
        return other

    def files(self) -> list[Path]:
        return sorted(self.folder.iterdir())

    def check_vocab(self, config: "VocabConfig") -> None:
        if self.record["vocab"] is None:
            raise InputError(f"{self.folder} was prepared with --init. Give that --init here too.")
        self.check_settings(
            {"vocab": self.record["vocab"]}, {"vocab": keyed_values(config)}, {"vocab": config}
        )

    def check_settings(
        self, stored: Mapping[str, Any], wanted: Mapping[str, Any], configs: Mapping[str, Any]
    ) -> None:
        """Refuses a run whose settings differ from those that the folder was prepared with.

        A stored section may lack fields. Its namesake among `configs` tells what they were.
        """
        stored = dict(stored)
        for name, values in stored.items():
            if isinstance(config := configs.get(name), Config) and values != wanted.get(name):
                stored[name] = keyed_values(from_dict(type(config), values))
        stored, wanted = _flatten(stored), _flatten(wanted)
        for path in {**stored, **wanted}:
            if stored.get(path) != wanted.get(path):
                theirs, ours = (side.get(path, "nothing") for side in (stored, wanted))
                raise InputError(
                    f"{self.folder} was prepared with {path} at {theirs}, and this run has {ours}. "
                    "Use the recipe that it was prepared for, with the same --scale, --set and "
                    "--init."
                )

    def _read(self, split: str) -> Iterator[Example]:
        yield from ()  # As a generator, this fails only when a row is asked for.
        raise InputError(
            f"{self.folder} holds token ids for training, and no text. "
            "Give the data that it was prepared from."
        )

    def _hash(self, split: str) -> str:
        content = [self.record["made_by"], self.record["splits"][split]]
        content += [self.left_out[split].tolist()] if split in self.left_out else []
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def load_array(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """One of the .npy files beside a shard, which must have this shape."""
    try:
        array = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise damaged(path) from error
    if array.shape != shape:
        raise damaged(path)
    return array


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Copy it again, or prepare the corpus anew.")


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{prefix}{name}": "on", **_flatten(value, f"{prefix}{name}.")}
        else:
            flat[f"{prefix}{name}"] = value
    return flat
