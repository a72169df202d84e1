"""Several datasets pooled into one, as PEGASUS pools C4 and HugeNews."""

import dataclasses
import hashlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sumlab.data.dataset import UNSPLIT, Dataset
from sumlab.data.example import Example
from sumlab.errors import InputError

PREFIX = "mix:"  # As in mix:c4,news=3.

# A member with no validation split lends every twentieth of its first rows.
_LENT = range(0, 20_000, 20)


class Member(NamedTuple):
    dataset: Dataset
    repeats: int  # How often an epoch holds each of its training rows.


def open_mixture(members: str, open_member: Callable[[str], Dataset]) -> Dataset:
    parsed = []
    for part in map(str.strip, members.split(",")):
        match = re.fullmatch(r"(.+?)(?:=(-?[\d.]+))?", part)
        if not match or not re.fullmatch(r"[1-9]\d{0,3}", match[2] or "1"):
            raise InputError(
                f"Cannot read {PREFIX}{members} at {part!r}. Write {PREFIX}A,B to pool two "
                f"datasets, or {PREFIX}A,B=3 to repeat one a whole number of times."
            )
        parsed.append(Member(open_member(match[1]), int(match[2] or 1)))
    return Mixture(parsed)


class Mixture(Dataset):
    """The members' rows in turn, so that a limit on rows reaches them all.

    An id is the member's number, the repeat's number and the row's own id, as in `1/0/abc`.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        for dataset, _ in members:
            if not {"train", UNSPLIT} & set(dataset.splits):
                raise InputError(
                    f"{dataset.name} has no training rows to mix, only "
                    f"{', '.join(dataset.splits)}. Leave it out."
                )
        name = "+".join(f"{repeats}×" * (repeats > 1) + data.name for data, repeats in members)
        synthetic = any(dataset.synthetic for dataset, _ in members)
        super().__init__(name, ("train", "validation"), synthetic=synthetic)
        self._members = members
        self.reader_version = sum(dataset.reader_version for dataset, _ in members)

    def files(self) -> list[Path]:
        return [path for dataset, _ in self._members for path in dataset.files()]

    def at_random(self, split: str) -> Iterator[Example] | None:
        """With a member that cannot be read through, the first rows of each stand in."""
        small = all(dataset.at_random("train") is None for dataset, _ in self._members)
        return None if small else self.examples(split)

    def _read(self, split: str) -> Iterator[Example]:
        streams = [self._read_member(number, split) for number in range(len(self._members))]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))

    def _read_member(self, number: int, split: str) -> Iterator[Example]:
        dataset, repeats = self._members[number]
        for repeat in range(repeats if split == "train" else 1):
            for example in _own_rows(dataset, split):
                yield dataclasses.replace(example, id=f"{number}/{repeat}/{example.id}")

    def _hash(self, split: str) -> str:
        parts = [
            (dataset.fingerprint(split if _has_validation(dataset) else "train"), repeats)
            for dataset, repeats in self._members
        ]
        lent = [not _has_validation(dataset) for dataset, _ in self._members]
        return hashlib.sha256(repr((split, parts, lent, _LENT)).encode()).hexdigest()


def _has_validation(dataset: Dataset) -> bool:
    return "validation" in dataset.splits


def _own_rows(dataset: Dataset, split: str) -> Iterator[Example]:
    if _has_validation(dataset):
        return dataset.examples(split)
    lending = split == "validation"
    rows = enumerate(dataset.examples("train", _LENT.stop if lending else None))
    return (example for index, example in rows if (index in _LENT) == lending)
