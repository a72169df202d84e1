"""The base classes of the native formats, and what those formats share.

A format has either a file for each example or files of many. The helpers find ids and splits in the
files' names, and restore the line breaks that one-line formats keep as marks.
"""

import abc
import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.base.streams import uncompressed
from sumlab.data import layout
from sumlab.data.dataset import UNSPLIT, Dataset
from sumlab.data.options import ReadOptions

_log = logging.getLogger(__name__)

NEWLINE_MARK = re.compile(r"<n>|\bNEWLINE_CHAR\b")  # As PEGASUS and Multi-News write a line break.
# Where sentence tags were deleted from a summary, three spaces are left.
_UNTAGGED_END = re.compile(r"(?<=[.!?'\"’”)]) {3,}")

Texts = tuple[tuple[str, ...], tuple[str, ...]]  # An example's documents and its references.


class NativeDataset(Dataset):
    """A dataset in one native format, made from the files that its `select` picks."""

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
        """The files that belong to this format, by their names. There may be none."""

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


def stem_of(path: Path) -> str:
    return uncompressed(path).stem


def by_id(files: Iterable[Path], id_of: Callable[[Path], str] = stem_of) -> dict[str, Path]:
    """The files by their ids, which must differ."""
    found: dict[str, Path] = {}
    for file in files:
        if found.setdefault(key := id_of(file), file) != file:
            raise InputError(
                f"{found[key]} and {file} both have the id {key!r}.\n"
                "Give a folder or a glob that holds only one of them."
            )
    return found


def group_by_folder(
    files: Iterable[Path], root: Path, id_of: Callable[[Path], str] = stem_of
) -> dict[str, dict[str, Path]]:
    """Groups one-example files by their folder's split, since blood_test.txt names no split."""
    ordered = sorted(files, key=layout.natural_order)
    folders = {file.parent for file in ordered}
    told = {folder: layout.split_of(folder.relative_to(root)) for folder in folders}
    groups = layout.group({file: told[file.parent] for file in ordered})
    return {split: by_id(members, id_of) for split, members in groups.items()}


def group_shards(files: Iterable[Path], root: Path) -> dict[str, dict[str, Path]]:
    """Groups files of many examples by split. The names in a split may differ in digits only."""
    ordered = sorted(files, key=layout.natural_order)
    by_id(ordered, lambda file: str(uncompressed(file)))  # Refuses a file beside its archive.
    told = {file: layout.split_of(file.relative_to(root)) for file in ordered}
    groups = layout.group(told)
    for split, members in groups.items():
        if split != UNSPLIT and len(set(map(layout.series_of, members))) > 1:
            raise InputError(
                f"The {split} split could be any of {layout.abridge(members)}.\n"
                "Give one file, or a folder or a glob that holds one version of each split."
            )
    layout.refuse_versions(groups, root)
    return {split: {str(i): file for i, file in enumerate(groups[split])} for split in groups}


def warn_of_unread(files: Iterable[Path], reason: str) -> None:
    if unread := sorted(files):
        count = "1 file" if len(unread) == 1 else f"{len(unread):,} files"
        _log.warning("Not reading %s (%s): %s.", count, reason, layout.abridge(unread, shown=3))


def to_sentences(line: str) -> str:
    """A summary with one sentence a line, as far as it marks them."""
    line = line.strip()
    # See et al. and OpenNMT tag every sentence. An <s> that comes only later may be HTML.
    if tag := re.match(r"<([stST])>", line):
        line = re.sub(f"</?{tag[1]}>", "\n", line)
    return as_lines(_UNTAGGED_END.sub("\n", NEWLINE_MARK.sub("\n", line)).split("\n"))


def as_lines(pieces: Iterable[str]) -> str:
    """The pieces that are not blank, stripped, one a line."""
    return "\n".join(filter(None, map(str.strip, pieces)))
