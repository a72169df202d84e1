"""Featurized examples on disk, read by index."""

import array
import contextlib
import copy
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from sumlab.data.example import Example
from sumlab.formats import read_record, write_record
from sumlab.training.batch import Features

_ID = "_id"  # An example's id is stored like a feature, as its UTF-8 bytes.


def write_features(
    folder: Path, examples: Iterable[Example], featurize: Callable[[Example], Features | None]
) -> None:
    """Streams each feature into one flat int32 file, with the examples' offsets beside it."""
    files: dict[str, BinaryIO] = {}
    offsets: dict[str, array.array[int]] = {}
    kept = dropped = 0
    with contextlib.ExitStack() as stack:
        for example in examples:
            if (features := featurize(example)) is None:
                dropped += 1
                continue
            kept += 1
            for name, ids in {**features, _ID: list(example.id.encode())}.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{name}.bin").open("wb"))
                    offsets[name] = array.array("q", [0])
                files[name].write(array.array("i", ids).tobytes())
                offsets[name].append(offsets[name][-1] + len(ids))
    for name, values in offsets.items():
        np.save(folder / f"{name}.offsets.npy", np.asarray(values))
    write_record(folder / "features.json", {"names": list(files), "kept": kept, "dropped": dropped})


class FeatureStore:
    """Memory-maps what `write_features` wrote."""

    def __init__(self, folder: Path) -> None:
        record = read_record(folder / "features.json")
        self.dropped: int = record["dropped"]
        self._rows = np.arange(record["kept"])
        self._offsets = {name: np.load(folder / f"{name}.offsets.npy") for name in record["names"]}
        self._values = {
            name: np.memmap(folder / f"{name}.bin", np.intc, "r")
            if ends[-1]
            else np.zeros(0, np.intc)
            for name, ends in self._offsets.items()
        }

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Features:
        return {name: self._read(name, index) for name in self._values if name != _ID}

    def id(self, index: int) -> str:
        return bytes(self._read(_ID, index).tolist()).decode()

    def lengths(self, name: str) -> np.ndarray:
        return np.diff(self._offsets[name])[self._rows]

    def subset(self, indices: np.ndarray) -> Self:
        view = copy.copy(self)
        view._rows = self._rows[indices]
        return view

    def _read(self, name: str, index: int) -> np.ndarray:
        row = self._rows[index]
        return self._values[name][self._offsets[name][row] : self._offsets[name][row + 1]]
