"""What every source of examples offers, and which of its splits serves which purpose."""

import abc
import dataclasses
import functools
import hashlib
import heapq
import itertools
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.rows import to_row

_log = logging.getLogger(__name__)

SYNTHETIC, SYNTHETIC_QUESTIONS = "synthetic", "synthetic_questions"
UNSPLIT = "all"  # The one split of data that names none. It serves any requested split.
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
}

# Streams some of a split's examples. It can be sent to another process.
Part = Callable[[], Iterator[Example]]

# A split is too large to read through if it has this many shards. If the shards are local files,
# they must also hold this many bytes.
_VAST_SHARDS, VAST_BYTES = 64, 4e9


def draw(examples: Iterable[Example], count: int, seed: int = 0) -> Iterator[Example]:
    """A seeded sample, in the data's order.

    The choice depends on the ids alone, so a larger sample includes every smaller one.
    """
    drawn = dict(heapq.nsmallest(count, enumerate(examples), key=lambda p: _lot(p[1].id, seed)))
    return (drawn[position] for position in sorted(drawn))


def numbered(prefix: str, part: Part) -> Iterator[Example]:
    """The part's rows, with the prefix in front of each id."""
    return (dataclasses.replace(example, id=prefix + example.id) for example in part())


def _lot(name: str, seed: int = 0) -> bytes:
    return hashlib.sha256(f"{seed}\n{name}".encode(errors="surrogatepass")).digest()


class Dataset(abc.ABC):
    """Named splits of examples. A source implements `_read`, and `_hash` if it has a fast way."""

    # True if the source is as quick to read as a workdir's cache, which then keeps no copy of it.
    cheap_to_read = False
    # Part of that cache's key. Raise it when a change makes the same files give other examples.
    reader_version: int = 1

    def __init__(
        self, name: str, splits: Iterable[str], *sources: "Dataset", synthetic: bool = False
    ) -> None:
        """`sources` are the datasets that this one is made of, if any."""
        self.name = name
        self.splits = tuple(splits)
        self._sources = sources
        # Scores on generated text must not pass for real ones.
        self.synthetic: bool = synthetic or any(source.synthetic for source in sources)
        if sources:
            self.reader_version = sum(source.reader_version for source in sources)
        self._fingerprints: dict[str, str] = {}

    def examples(self, split: str, limit: int | None = None) -> Iterator[Example]:
        """Streams a split, or its first `limit` examples, always in the same order."""
        if limit is not None and limit < 0:
            raise InputError(f"The limit is {limit}. Give a positive one, or none to read all.")
        return itertools.islice(self._read(self.find_split(split)), limit)

    def sample(self, split: str, count: int | None) -> Iterator[Example]:
        """A seeded sample, the same in every command, since a split may be sorted by source."""
        if count is None or count < 0:
            return self.examples(split, count)
        if (rows := self.at_random(split)) is not None:
            return itertools.islice(rows, count)
        return draw(self.examples(split), count)

    def at_random(self, split: str) -> Iterator[Example] | None:
        """The rows in a seeded order, if the split is generated or too large to read through.

        A large split is read a shard at a time, and each id gets the shard's number in front.
        Any other split gives None.
        """
        if self.synthetic:
            return self.examples(split)
        if parts := self.vast_parts(split):
            return (example for part in parts.values() for example in part())
        return None

    def vast_parts(self, split: str) -> dict[int, Part]:
        """The parts by number, as `at_random` reads them, or none if the split is not so large."""
        if len(parts := self.parts(split)) < _VAST_SHARDS or 0 < self.local_bytes() < VAST_BYTES:
            return {}
        order = sorted(range(len(parts)), key=lambda number: _lot(str(number)))
        return {n: functools.partial(numbered, f"{n}/", parts[n]) for n in order}

    def candidates(
        self, split: str, count: int | None, keep: Callable[[Example], bool] | None = None
    ) -> Iterator[Example]:
        """The rows from which to sample `count`: all of them or, of a vast split, just so many."""
        rows = None if self.synthetic or count is None else self.at_random(split)
        if rows is None:
            return filter(keep, self.examples(split))
        return itertools.islice(filter(keep, rows), count)

    def parts(self, split: str) -> list[Part]:
        """Consecutive pieces of a split, to read in parallel. Each numbers its own rows from 0."""
        return [functools.partial(self.examples, split)]

    def count_examples(self, split: str, limit: int | None = None) -> int:
        """How many `examples` gives."""
        return sum(1 for _ in self.examples(split, limit))

    def fingerprint(self, split: str) -> str:
        """A hash of a split's content, which moving or touching the files does not change."""
        split = self.find_split(split)
        if split not in self._fingerprints:
            self._fingerprints[split] = self._hash(split)
        return self._fingerprints[split]

    def files(self) -> list[Path]:
        """The local files that it reads."""
        return [path for source in self._sources for path in source.files()]

    def local_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files())

    def choose_split(self, requested: str | None, default: str) -> str:
        """The member of `splits` to use: the requested one, the only one, or `default`."""
        if requested:
            split = self.find_split(requested)
            if split == UNSPLIT != requested.lower():
                _log.warning(
                    "%s has no splits, so --split=%s reads every row. For a study's seeded split, "
                    "put split: in front of --data.",
                    self.name,
                    requested,
                )
            return split
        if len(self.splits) == 1:
            return self.splits[0]
        if default not in self.splits:
            raise InputError(
                f"{self.name} has no {default} split to use by default. "
                f"Give --split as one of: {', '.join(self.splits)}."
            )
        _log.info("Using the %s split of %s; --split chooses another.", default, self.name)
        return default

    def find_split(self, split: str) -> str:
        """The member of `splits` that this name stands for."""
        if self.splits == (UNSPLIT,) and split.lower() in (UNSPLIT, *SPLIT_NAMES):
            return UNSPLIT
        for name in (split, SPLIT_NAMES.get(split.lower())):
            if name in self.splits:
                return name
        raise InputError(
            f"{self.name} has no split {split!r}. Choose from: {', '.join(self.splits)}."
        )

    @abc.abstractmethod
    def _read(self, split: str) -> Iterator[Example]:
        """All the examples of one of `splits`."""

    def _hash(self, split: str) -> str:
        digest = hashlib.sha256()
        for example in self._read(split):
            digest.update(json.dumps(to_row(example)).encode())
        return digest.hexdigest()


def training_split(dataset: Dataset) -> str:
    if "train" in dataset.splits:
        return "train"
    if len(dataset.splits) == 1 and not _is_test(dataset.splits[0]):
        return dataset.splits[0]
    raise InputError(
        f"{dataset.name} has no train split, only {', '.join(dataset.splits)}. "
        "Add one, or give a single file whose name tells no split."
    )


def validation_split(dataset: Dataset) -> str | None:
    """None if validation examples have to be held out from the training split."""
    return "validation" if {"train", "validation"} <= set(dataset.splits) else None


def held_out_splits(dataset: Dataset) -> list[str]:
    """The splits that a model which trains on the dataset must not see, the test ones first."""
    return [*filter(_is_test, dataset.splits), *filter(None, [validation_split(dataset)])]


def _is_test(split: str) -> bool:
    return "test" in re.split("[^a-z]+", split.lower())


def check_unseen(dataset: Dataset, split: str) -> None:
    """Refuses to pass off a model's training examples as another split."""
    if split != "train" and dataset.splits in ((UNSPLIT,), (split,)):
        raise InputError(
            f"{dataset.name} has one split only, so a model would be scored on its training data. "
            f"Give a folder with train and {split} files, or a file whose name tells no split."
        )
