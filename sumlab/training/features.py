"""Featurized examples on disk, read by index."""

import abc
import array
import contextlib
import copy
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from sumlab.base.formats import read_record, write_record
from sumlab.nn.batch import Features

ID = "_id"  # An example's id is stored like a feature, as its UTF-8 bytes.
SIDES = ("source", "target")


class FeatureStore(abc.ABC):
    """What the trainer reads. A subclass gives access by row; subsets renumber the rows."""

    def __init__(self, kept: int, dropped: int) -> None:
        self.dropped = dropped  # Examples that the task could not use.
        self._rows: range | np.ndarray = range(kept)
        self._measured: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Features:
        return self._read(int(self._rows[index]))[1]

    @property
    def in_runs(self) -> bool:
        """Whether it is too large to measure or to read at random, and wants runs of neighbours."""
        return False

    def id(self, index: int) -> str:
        return self._read(int(self._rows[index]))[0]

    def many(self, indices: np.ndarray) -> list[Features]:
        return [self[index] for index in indices]

    def lengths(self, name: str) -> np.ndarray:
        """The length of each `source` or `target`, or an upper bound if epochs draw them anew."""
        if not self._measured:
            self._measured = self._lengths(self._rows_at(np.arange(len(self))))
        return self._measured[name]

    def subset(self, indices: np.ndarray) -> Self:
        view = copy.copy(self)
        view._rows, view._measured = self._rows_at(indices), {}
        return view

    def _rows_at(self, indices: np.ndarray) -> np.ndarray:
        return indices if isinstance(self._rows, range) else self._rows[indices]

    @abc.abstractmethod
    def _read(self, row: int) -> tuple[str, Features]: ...

    @abc.abstractmethod
    def _lengths(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each of `SIDES`."""


def with_id(features: Features, id_: str) -> dict[str, np.ndarray]:
    """An example as it is stored. An array keeps its type, and a list becomes int32."""
    return {
        name: values if isinstance(values, np.ndarray) else np.array(values, np.int32)
        for name, values in {**features, ID: np.frombuffer(id_.encode(), np.uint8)}.items()
    }


def store_features(folder: Path, rows: Iterable[tuple[str, Features | None]]) -> None:
    """Streams each feature into one flat file, with the examples' offsets beside it."""
    files: dict[str, BinaryIO] = {}
    offsets: dict[str, array.array[int]] = {}
    types: dict[str, str] = {}
    kept = dropped = 0
    with contextlib.ExitStack() as stack:
        for id_, features in rows:
            if features is None:
                dropped += 1
                continue
            kept += 1
            for name, values in with_id(features, id_).items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{name}.bin").open("wb"))
                    offsets[name], types[name] = array.array("q", [0]), values.dtype.str
                files[name].write(values.astype(types[name], casting="safe").tobytes())
                offsets[name].append(offsets[name][-1] + len(values))
    for name, ends in offsets.items():
        np.save(folder / f"{name}.offsets.npy", np.asarray(ends))
    record = {"names": list(files), "types": types, "kept": kept, "dropped": dropped}
    write_record(folder / "features.json", record)


class FeatureFiles(FeatureStore):
    """Memory-maps what `store_features` wrote."""

    def __init__(self, folder: Path) -> None:
        record = read_record(folder / "features.json")
        super().__init__(record["kept"], record["dropped"])
        self._offsets: dict[str, np.ndarray] = {}
        self._values: dict[str, np.ndarray] = {}
        for name in record["names"]:
            kind = record.get("types", {}).get(name, np.int32)
            self._offsets[name] = ends = np.load(folder / f"{name}.offsets.npy", mmap_mode="r")
            path = folder / f"{name}.bin"
            self._values[name] = np.memmap(path, kind, "r") if ends[-1] else np.zeros(0, kind)

    def _read(self, row: int) -> tuple[str, Features]:
        features = {
            name: self._values[name][ends[row] : ends[row + 1]]
            for name, ends in self._offsets.items()
        }
        return bytes(features.pop(ID).tolist()).decode(), features

    def _lengths(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        def of_all(name: str) -> np.ndarray:
            bounds = self._values.get(f"{name}_length")
            return np.diff(self._offsets[name]) if bounds is None else bounds

        return {name: of_all(name)[rows] for name in SIDES}
