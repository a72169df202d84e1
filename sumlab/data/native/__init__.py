"""Recognizes the native formats: those in which the papers' data was released, and plain text."""

from collections.abc import Sequence
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.base.streams import format_suffix
from sumlab.data import layout
from sumlab.data.dataset import Dataset
from sumlab.data.native.aligned import AlignedLines
from sumlab.data.native.files import NativeDataset, warn_of_unread
from sumlab.data.native.news import SeeBin, SeeOutput, Stories, XSum
from sumlab.data.native.plain import PlainText, is_not_notice
from sumlab.data.options import ReadOptions

# In order of precedence: test.summary is a line-aligned file before it is one of XSum's.
_FORMATS: list[type[NativeDataset]] = [Stories, AlignedLines, XSum, SeeBin, SeeOutput, PlainText]


def open_native(
    name: str, files: Sequence[Path], root: Path, options: ReadOptions | None = None
) -> Dataset | None:
    """The dataset in `files`, which lie under `root`, or None if they are in no native format."""
    options = options or ReadOptions()
    root = root.parent if list(files) == [root] else root
    visible = files if len(files) == 1 else _visible(files, root)
    native, selected = _recognize(visible)
    if native is None:
        return None
    if unusable := sorted(options.given().keys() - native.usable_options):
        raise InputError(
            f"--{unusable[0]} is for tables, and {name} is read as {native.kind}.\n"
            "Leave the flag out or, if the data is a table, give it a suffix such as .csv or .tsv."
        )
    if hidden := set(files).difference(visible):
        suffixes = set(map(format_suffix, selected)) - {""}
        warn_of_unread((file for file in hidden if format_suffix(file) in suffixes), "hidden")
    warn_of_unread(set(visible).difference(selected), f"the data is read as {native.kind}")
    return native(name, selected, root, options)


def claims(files: Sequence[Path], root: Path) -> bool:
    """Whether the files are clearly native, so that any tables among them are only metadata."""
    files = _visible(files, root)
    native, selected = _recognize(files)
    tables = [file for file in set(files).difference(selected) if layout.is_readable(file)]
    if native is PlainText or len(tables) >= len(selected):
        return False
    return not any(layout.split_of(Path(table.name)) for table in tables)


def warn_beside_tables(files: Sequence[Path], root: Path) -> None:
    """Names the files that could be native data, in a folder that is read for its tables."""
    others = [file for file in _visible(files, root) if not layout.is_readable(file)]
    unread = {file for native in _FORMATS for file in native.select(others)}
    warn_of_unread(filter(is_not_notice, unread), "the data is read from the tables beside them")


def _recognize(files: Sequence[Path]) -> tuple[type[NativeDataset] | None, list[Path]]:
    for native in _FORMATS:
        if selected := native.select(files):
            return native, selected
    return None, []


def _visible(files: Sequence[Path], root: Path) -> list[Path]:
    return [file for file in files if not layout.is_hidden(file.relative_to(root))]
