"""The files in an archive, streamed one after another."""

import contextlib
import gzip
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from sumlab.base import streams
from sumlab.base.errors import InputError

_TAR = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def is_archive(path: Path) -> bool:
    return path.name.endswith((*_TAR, ".zip", ".gz"))


@contextlib.contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Put this around `members` and the reading of them."""
    streams.refuse_web_page(path)
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{path} is truncated, corrupt or not the archive that its name says.\n"
            "Download or copy it again."
        ) from error


def members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Each regular file with its relative path. A plain .gz file has one, named ""."""
    for stored_name, member in _members(path):
        name = posixpath.normpath(stored_name) if stored_name else ""
        if name.startswith(("/", "../")):
            raise InputError(f"{path} holds {name}, which lies outside it. Get the original.")
        if not posixpath.basename(name).startswith("."):  # macOS adds a ._NAME for each file.
            yield name, member


def _members(path: Path) -> Iterator[tuple[str, Any]]:
    if path.name.endswith(_TAR):
        with tarfile.open(path) as tar:
            while entry := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
                if entry.isfile():
                    yield entry.name, tar.extractfile(entry)
            # tarfile takes a corrupt header for the end. The checksum at the real end tells.
            while tar.fileobj and tar.fileobj.read(1 << 20):
                pass
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if not name.endswith("/"):
                    with archive.open(name) as member:
                        yield name, member
    else:
        with gzip.open(path) as member:
            yield "", member
