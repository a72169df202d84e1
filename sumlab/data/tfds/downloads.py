"""Fetching and unpacking a builder's source files.

This takes the place of TFDS's download manager, which needs TensorFlow to unpack, holds each
unpacked file whole in memory, waits for ever on a silent server and keeps a web page that came in
place of an archive.
"""

import hashlib
import http.client
import logging
import shutil
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.base.files import atomic_write, hash_files
from sumlab.data.tfds import archives
from sumlab.runtime.progress import Progress

_log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 1 << 20


class Downloads:
    """The part of `tfds.download.DownloadManager` that text builders call."""

    def __init__(
        self, builder: Any, cache: Path, scratch: Path, manual_folders: Sequence[Path]
    ) -> None:
        self.manual_dir = manual_folders[0]
        self.downloaded_size = 0
        self.used: list[Path] = []
        self._builder = builder
        self._cache = cache
        self._scratch = scratch
        self._manual_folders = manual_folders

    def download(self, urls: Any) -> Any:
        if self._builder.name == "scientific_papers":  # It asks for both of its large archives.
            urls = {self._builder.builder_config.name: urls[self._builder.builder_config.name]}
        return _each(self._obtain, urls)

    def extract(self, paths: Any) -> Any:
        return _each(lambda path: self._unpack(Path(path)), paths)

    def download_and_extract(self, urls: Any) -> Any:
        return self.extract(self.download(urls))

    def iter_archive(self, path: Any) -> Iterator[tuple[str, IO[bytes]]]:
        return archives.members(Path(path))

    def _obtain(self, resource: Any) -> Path:
        url = getattr(resource, "url", resource)
        expected = (self._builder.url_infos or {}).get(url)
        checksum = expected.checksum if expected else None
        name = (expected and expected.filename) or Path(urllib.parse.urlsplit(url).path).name
        # The URL's hash keeps apart files of one name.
        path = self._cache / hashlib.sha256(url.encode()).hexdigest()[:12] / name
        if given := [folder / name for folder in self._manual_folders if (folder / name).is_file()]:
            path = given[0]
            streams.refuse_web_page(path)
            if checksum and hash_files([path]) != checksum:
                _log.warning("%s differs from the file that TFDS expects. Using it as it is.", path)
        elif not path.exists() or (checksum and hash_files([path]) != checksum):
            try:
                _fetch(url, path, checksum)
            except (OSError, http.client.HTTPException) as error:
                raise InputError(
                    f"Cannot download {name}: {getattr(error, 'reason', None) or error}.\n"
                    f"Fetch {url} in a browser and save it as {self.manual_dir / name}."
                ) from error
        self.used.append(path)
        self.downloaded_size += path.stat().st_size
        return path

    def _unpack(self, path: Path) -> Path:
        if not archives.is_archive(path):
            return path
        _log.info("Unpacking %s.", path)
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        with archives.naming_damage(path):
            for name, member in archives.members(path):
                target = folder / (name or path.stem)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(member, file)
                if not name:
                    return target
        return folder


def _each(function: Callable[[Any], Path], tree: Any) -> Any:
    from etils import epath

    if isinstance(tree, dict):
        return {key: _each(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_each(function, value) for value in tree]
    return epath.Path(function(tree))


def _fetch(url: str, path: Path, checksum: str | None) -> None:
    """Leaves the right file at `path`, or nothing."""
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:  # One switch for every download.
        raise OSError("$HF_HUB_OFFLINE is set")
    _log.info("Fetching %s from %s.", path.name, urllib.parse.urlsplit(url).hostname)
    with (
        atomic_write(path) as temporary,
        urllib.request.urlopen(_address(url), timeout=_TIMEOUT_SECONDS) as response,
    ):
        size = int(response.headers.get("Content-Length") or 0)
        with (
            temporary.open("wb") as file,
            Progress(f"{path.name}, MiB", -(-size // _BLOCK_BYTES) or None) as progress,
        ):
            while block := response.read(_BLOCK_BYTES):
                file.write(block)
                progress.advance()
        try:
            streams.refuse_web_page(temporary)
        except InputError:
            raise OSError("the server sent an HTML web page in its place") from None
        if temporary.stat().st_size < size:
            raise OSError("the connection closed before its end")
        if checksum and hash_files([temporary]) != checksum:
            raise OSError("what came does not have the checksum that TFDS expects")


def _address(url: str) -> str:
    """For a large file, a Google Drive link gives a page that asks to confirm. This does not."""
    parts = urllib.parse.urlsplit(url)
    if parts.hostname == "drive.google.com" and "id=" in parts.query:
        return f"https://drive.usercontent.google.com/download?{parts.query}&confirm=t"
    return url
