"""What the names of files tell: their format, id, order and split."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from sumlab.data import layout
from sumlab.data.dataset import UNSPLIT
from sumlab.data.versions import series_of
from sumlab.errors import InputError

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
