"""Which files hold data, and which split each belongs to."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sumlab.data.dataset import SPLIT_NAMES, UNSPLIT
from sumlab.data.jsonl import COMPRESSIONS

_log = logging.getLogger(__name__)

SUFFIXES = (".jsonl", ".ndjson", ".jsonlines", ".json")


def uncompressed(path: Path) -> Path:
    """The path less its compression suffix, so that `suffix` tells the format."""
    return path.with_suffix("") if path.suffix in COMPRESSIONS else path


def is_readable(path: Path) -> bool:
    """Whether the name is that of a format that can be read."""
    return uncompressed(path).suffix.lower() in SUFFIXES


def walk(folder: Path) -> Iterator[Path]:
    """Every file under a folder. Links are followed, since splits are often linked into place."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_warn_of_closed):
        seen.add(Path(parent).resolve())
        above = {path.resolve() for path in (Path(parent), *Path(parent).parents)} & seen
        folders[:] = [name for name in folders if Path(parent, name).resolve() not in above]
        yield from (Path(parent, name) for name in names)


def _warn_of_closed(error: OSError) -> None:
    _log.warning("Not reading %s: %s.", error.filename, error.strerror)


def group_by_split(paths: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    """The data files among `paths` by split, with a warning about any that are left out."""
    files = sorted(filter(is_readable, paths), key=_natural_order)
    hidden = {f for f in files if any(part[0] == "." for part in f.relative_to(root).parts)}
    _warn_of_unread(sorted(hidden), "hidden")
    told = {file: split_of(file.relative_to(root)) for file in files if file not in hidden}

    # Beside files that are JSON Lines by name, .json files are mostly metadata.
    plain_json = {file for file in told if uncompressed(file).suffix.lower() == ".json"}
    if len(plain_json) < len(told):
        metadata = [file for file in told if file in plain_json and not told[file]]
        _warn_of_unread(metadata, "taken for metadata")
        for file in metadata:
            del told[file]

    groups = {
        split: members
        for split in dict.fromkeys(SPLIT_NAMES.values())
        if (members := [file for file in told if told[file] == split])
    }
    unsplit = [file for file in told if told[file] is None]
    if not groups:
        return {UNSPLIT: unsplit} if unsplit else {}
    _warn_of_unread(unsplit, "the name tells no split: train, validation or test")
    for split, members in groups.items():
        names = [str(file.relative_to(root)) for file in members]
        # Shards differ in their numbers only. test.jsonl and test_small.jsonl are not shards.
        if len({re.sub(r"\d+", "0", name) for name in names}) > 1:
            _log.warning(
                "The %s split joins %s. If they do not belong together, give one file or a glob.",
                split,
                abridge(names),
            )
    return groups


def split_of(relative: Path) -> str | None:
    """The split that a word of the path names. A folder's word outranks the file's."""
    for part in relative.parts:
        words = re.findall(r"[^\W\d_]+", part.lower())
        splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        if len(splits) == 1:
            return splits.pop()
    return None


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """Puts shard 2 before shard 10."""
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], str(path)


def _warn_of_unread(files: Sequence[Path], reason: str) -> None:
    if files:
        _log.warning("Not reading %s (%s). To read one, give its path.", abridge(files), reason)


def abridge(items: Sequence[object], shown: int = 5) -> str:
    """The first few items and a count of the rest, for a message."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + rest
