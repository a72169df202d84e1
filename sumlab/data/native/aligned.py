"""Reads pairs of files with one example a line: test.source and test.target, and their like."""

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import layout
from sumlab.data.dataset import SPLIT_NAMES
from sumlab.data.native.files import (
    NEWLINE_MARK,
    ShardFiles,
    Texts,
    as_lines,
    group_shards,
    to_sentences,
)
from sumlab.data.options import ReadOptions

# The word in a source's name, and those that may stand in its place in the target's.
_TARGETS = {
    "source": ("target",),
    "src": ("tgt", "trg"),
    "article": ("title", "summary", "abstract"),
    "document": ("summary",),
}
_SOURCES = {
    target: tuple(source for source in _TARGETS if target in _TARGETS[source])
    for targets in _TARGETS.values()
    for target in targets
}
_ROLES = _TARGETS | _SOURCES
_ALWAYS_ALIGNED = ("source", "target", "src", "tgt", "trg")
_ENDINGS = ("txt", "tok", "tokenized", "tagged", "cleaned", "filter")
_DOCUMENT_END = re.compile(r"\|{5}|\bstory_separator_special_tag\b")  # As in Multi-News.


class AlignedLines(ShardFiles):
    kind = "line-aligned files"

    def __init__(self, name: str, files: Sequence[Path], root: Path, options: ReadOptions) -> None:
        super().__init__(name, files, root, options)
        self._counted: set[Path] = set()

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        return [file for file in files if _role(file)]

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        given, sources = set(files), set()
        for file in files:
            partner = _partner(file, given)
            if _role(file) in _TARGETS:
                sources.add(file)
                self.targets |= {file: partner} if partner else {}
            elif partner:
                sources.add(partner)
                self.targets[partner] = file
            else:
                raise InputError(
                    f"{file} holds summaries, but there is no file of their documents.\n"
                    "Put one beside it, named as test.source is to test.target."
                )
        return group_shards(sources, root)

    def read_shard(self, file: Path) -> Iterator[Texts]:
        if file not in self._counted:  # Count first, or a --limit would hide a misalignment.
            self._check(file)
            self._counted.add(file)
        targets = self._lines(self.targets[file]) if file in self.targets else None
        for line in self._lines(file):
            yield _to_documents(line), (to_sentences(next(targets)),) if targets else ()

    def _check(self, source: Path) -> None:
        streams.refuse_web_page(source)
        if target := self.targets.get(source):
            streams.refuse_web_page(target)
            counts = [sum(1 for _ in self._lines(file)) for file in (source, target)]
            if counts[0] != counts[1]:
                raise InputError(
                    f"The line counts differ: {counts[0]:,} in {source} and {counts[1]:,} in "
                    f"{target}.\nGive each example one line in both; blank lines count."
                )

    def _lines(self, file: Path) -> Iterator[str]:
        """Lines end at LF. A lone CR is text, as in scraped articles, unless the file has no LF."""
        pieces: list[str] = []
        size, count = 0, 0
        for piece in streams.read_lines(file, self.options.encoding):
            pieces.append(piece)
            size += len(piece)
            if size > streams.MAX_RECORD_BYTES:
                raise streams.too_long(f"{file}, line {count + 1}")
            if piece.endswith("\n"):
                yield "".join(pieces)
                pieces, size, count = [], 0, count + 1
        yield from ["".join(pieces)] if pieces and count else pieces


def _to_documents(line: str) -> tuple[str, ...]:
    documents = (as_lines(NEWLINE_MARK.split(text)) for text in _DOCUMENT_END.split(line))
    return tuple(filter(None, documents)) or ("",)


def _role(file: Path) -> str | None:
    """The word that marks a line-aligned file, such as `source`. open_source.txt has none."""
    name = layout.uncompressed(file).name.lower()
    words = re.split(r"[._-]", name)
    roles = [word for word in words if word in _ROLES]
    if not roles or words[-1] not in (*_ROLES, *_ENDINGS):
        return None
    role = roles[-1]
    is_suffix = role in name.split(".")[1:]
    others = [word for word in words if word not in (role, *_ENDINGS)]
    names_split = len(others) == 1 and others[0] in SPLIT_NAMES
    if is_suffix and (names_split or role in _ALWAYS_ALIGNED):
        return role
    # Alone, test_article.txt is more likely one article.
    likely = names_split or (not others and role in _ALWAYS_ALIGNED)
    return role if likely and _partners(file, role) else None


def _partner(file: Path, given: Container[Path]) -> Path | None:
    """The pair's other file. Of several, it is the one that the user gave."""
    found = _partners(file, _role(file) or "")
    found = [partner for partner in found if partner in given] or found
    if len(found) > 1:
        raise InputError(
            f"{file} pairs with each of {layout.abridge(found)}.\n"
            "Move all but one away, or give a glob that matches the two files that you mean."
        )
    return found[0] if found else None


def _partners(file: Path, role: str) -> list[Path]:
    """The files on disk that could pair with this one. A user need give only one of a pair."""
    name = re.sub(r"\.(tagged|cleaned)$", "", layout.uncompressed(file).name)
    *_, word = re.finditer(rf"(?<![^._-]){role}(?![^._-])", name, re.IGNORECASE)
    spell = str.upper if word[0].isupper() else str.title if word[0].istitle() else str.lower
    candidates = (
        file.with_name(name[: word.start()] + spell(other) + name[word.end() :] + ending + packing)
        for other in _ROLES[role]
        for ending in ("", ".tagged", ".cleaned")  # Often only one side's name says so.
        for packing in ("", *streams.COMPRESSIONS)
    )
    return [candidate for candidate in candidates if os.path.lexists(candidate)]
