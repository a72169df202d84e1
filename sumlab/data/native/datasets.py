"""The two shapes of native data: files of one example each, and files of many."""

import abc
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from sumlab.data import layout
from sumlab.data.dataset import Dataset
from sumlab.data.example import Example
from sumlab.data.options import ReadOptions
from sumlab.errors import InputError
from sumlab.files import hash_files

Texts = tuple[tuple[str, ...], tuple[str, ...]]  # An example's documents and its references.


class NativeDataset(Dataset):
    """A format. It is made from the files that its `select` picks."""

    kind: ClassVar[str]  # What messages call it. Part of the fingerprint.
    usable_options: ClassVar[tuple[str, ...]] = ("encoding",)

    def __init__(self, name: str, files: Sequence[Path], root: Path, options: ReadOptions) -> None:
        self.options = options
        self.lists: list[Path] = []  # Files that say which examples a split holds.
        self.targets: dict[Path, Path] = {}  # Where a file's references are, if not in it.
        self._members = layout.place(self.arrange(files, root), root)
        super().__init__(name, self._members)

    @staticmethod
    @abc.abstractmethod
    def select(files: Sequence[Path]) -> list[Path]:
        """The files that belong to this format, by their names. None if it is not present."""

    @abc.abstractmethod
    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        """Each split's files in order, by id. It also fills in `lists` and `targets`."""

    def files(self) -> list[Path]:
        members = (file for split in self._members.values() for file in split.values())
        return [*(file for member in members for file in self._with_target(member)), *self.lists]

    def _with_target(self, file: Path) -> list[Path]:
        return [file, self.targets[file]] if file in self.targets else [file]

    def _hash(self, split: str) -> str:
        digest = hashlib.sha256(json.dumps([self.kind, self.options.given()]).encode())
        for key, member in self._members[split].items():
            hashes = [hash_files([file]) for file in self._with_target(member)]
            digest.update(json.dumps([key, hashes]).encode())
        return digest.hexdigest()


class ExampleFiles(NativeDataset):
    """A file for each example."""

    @abc.abstractmethod
    def read_example(self, file: Path) -> Texts: ...

    def _read(self, split: str) -> Iterator[Example]:
        for key, file in self._members[split].items():
            documents, references = self.read_example(file)
            yield Example(id=key, documents=documents, references=references)


class ShardFiles(NativeDataset):
    """Files of many examples, whose ids are their positions in the split."""

    @abc.abstractmethod
    def read_shard(self, file: Path) -> Iterator[Texts]: ...

    def _read(self, split: str) -> Iterator[Example]:
        position = 0
        for file in self._members[split].values():
            start = position
            for documents, references in self.read_shard(file):
                yield Example(id=str(position), documents=documents, references=references)
                position += 1
            if position == start:
                raise InputError(f"{file} is empty. Write or copy it again.")


def as_lines(pieces: Iterable[str]) -> str:
    """The pieces that are not blank, stripped, one a line."""
    return "\n".join(filter(None, map(str.strip, pieces)))
