"""The two shapes of native data: files of one example each, and files of many."""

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
from sumlab.data import layout
from sumlab.data.dataset import UNSPLIT, Dataset
from sumlab.data.layout import series_of
from sumlab.data.options import ReadOptions

# § What the names of files tell: their format, id, order and split.

_log = logging.getLogger(__name__)


def stem_of(path: Path) -> str:
    return layout.uncompressed(path).stem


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
    """Files of one example each, by split. Their own names tell none: blood_test.txt is no test."""
    ordered = sorted(files, key=layout.natural_order)
    folders = {file.parent for file in ordered}
    told = {folder: layout.split_of(folder.relative_to(root)) for folder in folders}
    groups = layout.group({file: told[file.parent] for file in ordered})
    return {split: by_id(members, id_of) for split, members in groups.items()}


def group_shards(files: Iterable[Path], root: Path) -> dict[str, dict[str, Path]]:
    """Files of many examples each, by split and number. A split's names differ in digits only."""
    ordered = sorted(files, key=layout.natural_order)
    by_id(ordered, lambda file: str(layout.uncompressed(file)))  # Not a file and its archive too.
    told = {file: layout.split_of(file.relative_to(root)) for file in ordered}
    groups = layout.group(told)
    for split, members in groups.items():
        if split != UNSPLIT and len(set(map(series_of, members))) > 1:
            raise InputError(
                f"The {split} split could be any of {layout.abridge(members)}.\n"
                "Give one file, or a folder or a glob that holds one version of each split."
            )
    layout.refuse_versions(groups, root)
    return {split: {str(i): file for i, file in enumerate(groups[split])} for split in groups}


def group_by_lists(
    files: Mapping[str, Path], lists: Mapping[str, Sequence[str]], source: str
) -> dict[str, dict[str, Path]]:
    """The files that each split's list of ids names, in its order. `source` names the lists."""
    groups = {
        split: {key: files[key] for key in ids if key in files} for split, ids in lists.items()
    }
    if not any(groups.values()):
        raise InputError(
            f"None of the {len(files):,} files, such as {min(files.values())}, is in {source}.\n"
            "Use the lists that belong to them, or move the lists away to read all the files."
        )
    for split, ids in lists.items():
        distinct = dict.fromkeys(ids)
        if repeats := len(ids) - len(distinct):
            _log.warning(
                "The %s list repeats %d of its entries; each is read once.", split, repeats
            )
        if absent := [key for key in distinct if key not in files]:
            _log.warning(
                "The %s split is incomplete: %s of the %s files in %s are absent (%s).",
                split,
                f"{len(absent):,}",
                f"{len(distinct):,}",
                source,
                layout.abridge(absent, shown=3),
            )
    unlisted = [files[key] for key in set(files).difference(*groups.values())]
    warn_of_unread(unlisted, f"not in {source}")
    return {split: members for split, members in groups.items() if members}


def warn_of_unread(files: Iterable[Path], reason: str) -> None:
    if unread := sorted(files):
        count = "1 file" if len(unread) == 1 else f"{len(unread):,} files"
        _log.warning("Not reading %s (%s): %s.", count, reason, layout.abridge(unread, shown=3))


# § The marks with which one-line formats keep the breaks of a text.

_NEWLINE = re.compile(r"<n>|\bNEWLINE_CHAR\b")  # PEGASUS's and Multi-News's.
_DOCUMENT_END = re.compile(r"\|{5}|\bstory_separator_special_tag\b")  # Multi-News's.
# Three spaces are what is left where such tags were deleted.
_UNTAGGED_END = re.compile(r"(?<=[.!?'\"’”)]) {3,}")


def to_documents(line: str) -> tuple[str, ...]:
    documents = (as_lines(_NEWLINE.split(text)) for text in _DOCUMENT_END.split(line))
    return tuple(filter(None, documents)) or ("",)


def to_sentences(line: str) -> str:
    """A summary with one sentence a line, as far as it marks them."""
    line = line.strip()
    # Only where the whole is tagged, as by See et al. or OpenNMT: elsewhere <s> may be HTML.
    if tag := re.match(r"<([stST])>", line):
        line = re.sub(f"</?{tag[1]}>", "\n", line)
    return as_lines(_UNTAGGED_END.sub("\n", _NEWLINE.sub("\n", line)).split("\n"))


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
