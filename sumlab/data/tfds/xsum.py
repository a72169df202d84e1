"""XSum's two layouts, and its ids.

TFDS's builder reads only the `.data` files of the authors' crawler, and passes over any id that
it cannot find. The archive that the authors distribute has `.summary` files instead.
"""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.streams import MAX_RECORD_BYTES
from sumlab.data.layout import abridge, walk
from sumlab.data.tfds import archives
from sumlab.data.tfds.downloads import Downloads

_log = logging.getLogger(__name__)

_FOLDER = "xsum-extracts-from-downloads"
_SUFFIXES = (".data", ".summary")
# Either archive, or the folder in it.
SOURCES = (
    f"{_FOLDER}.tar.gz",
    "XSUM-EMNLP18-Summary-Data-Original.tar.gz",
    _FOLDER,
    "bbc-summary-data",
)


class XsumDownloads(Downloads):
    """The builder downloads the ids of the splits, and then asks for the articles."""

    def extract(self, paths: Any) -> Path:
        [ids_file] = self.used
        source = next(path for name in SOURCES if (path := self.manual_dir / name).exists())
        self.used.append(source)
        _log.info("Unpacking %s.", source)
        folder = self._scratch / _FOLDER
        folder.mkdir()
        with archives.naming_damage(source):
            for name, content in _articles(source):
                data = _as_data(content, f"{source}: {name}")
                (folder / name).with_suffix(".data").write_bytes(data)
        _check_ids(json.loads(ids_file.read_bytes()), folder, source, self._builder.data_path)
        return self._scratch


def _articles(source: Path) -> Iterator[tuple[str, bytes]]:
    if source.is_dir():
        for path in walk(source):
            if path.suffix in _SUFFIXES and not path.name.startswith("."):
                with path.open("rb") as file:
                    yield path.name, file.read(MAX_RECORD_BYTES + 1)
    else:
        for name, member in archives.members(source):
            if name.endswith(_SUFFIXES):
                yield PurePosixPath(name).name, member.read(MAX_RECORD_BYTES + 1)


def _as_data(content: bytes, where: str) -> bytes:
    """An article of either layout, with just the three sections that the builder counts on."""
    if len(content) > MAX_RECORD_BYTES:
        raise InputError(f"{where} is over {MAX_RECORD_BYTES >> 20} MiB, so no article. Remove it.")
    pieces = re.split(rb"\[(?:XSUM|SN)\]([A-Z-]+)\[(?:XSUM|SN)\]", content)
    sections = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    summary = sections.get(b"INTRODUCTION", sections.get(b"FIRST-SENTENCE"))
    if summary is None or b"RESTBODY" not in sections:
        raise InputError(
            f"{where} lacks its first sentence or its RESTBODY section. Restore or remove it."
        )
    layout = b"[XSUM]URL[XSUM]\n[XSUM]INTRODUCTION[XSUM]%b[XSUM]RESTBODY[XSUM]%b"
    return layout % (summary, sections[b"RESTBODY"])


def _check_ids(splits: dict[str, list[str]], folder: Path, source: Path, built: Path) -> None:
    """Crawls lose some articles, TFDS's own too, so only the loss of a whole split is an error."""
    for split, ids in splits.items():
        missing = [name for name in ids if not (folder / f"{name}.data").exists()]
        if len(missing) == len(ids):
            raise InputError(
                f"{source} has none of the {len(ids):,} articles of XSum's {split} split.\n"
                "It should hold files named ID.data or ID.summary. Get the complete archive."
            )
        if missing:
            _log.warning(
                "%s lacks %s of the %s articles of XSum's %s split (%s), so scores will not "
                "compare with published ones. To build it again from more, delete %s.",
                *(source, f"{len(missing):,}", f"{len(ids):,}", split, abridge(missing), built),
            )
