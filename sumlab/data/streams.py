"""Files as streams of bytes or text, whatever their compression and encoding."""

import contextlib
import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from sumlab.data import limits
from sumlab.data.encoding import decode
from sumlab.errors import InputError
from sumlab.files import unreadable

COMPRESSIONS = (".gz", ".xz", ".bz2", ".zst")

_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html|head|body|error)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def uncompressed(path: Path) -> Path:
    """The path less its compression suffix, so that `suffix` tells the format."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def format_suffix(path: Path) -> str:
    """The suffix that tells the format: .csv for a.CSV.gz."""
    return uncompressed(path).suffix.lower()


@contextlib.contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader]:
    """The decompressed bytes. A failure to read them is an InputError that names the cause."""
    with _naming_faults(path):
        if path.suffix.lower() in COMPRESSIONS and path.is_file() and not path.stat().st_size:
            raise EOFError("it has no bytes")  # gzip would take that for an empty text.
        file = xopen(path, "rb", threads=0)  # No threads means no subprocess.
    raw: Any = _Guarded(file, path)
    with file, io.BufferedReader(raw, 1 << 16) as guarded:
        yield guarded


@contextlib.contextmanager
def open_seekable(path: Path) -> Iterator[BinaryIO]:
    """For formats that are read from their end. A compressed file is unpacked to disk first."""
    with contextlib.ExitStack() as stack:
        if path.suffix.lower() in COMPRESSIONS:
            file: BinaryIO = stack.enter_context(tempfile.TemporaryFile())
            with open_binary(path) as packed:
                shutil.copyfileobj(packed, file)
            file.seek(0)
        else:
            with _naming_faults(path):
                file = stack.enter_context(path.open("rb"))
        yield file


def read_pieces(path: Path, encoding: str | None, size: int) -> Iterator[str]:
    """Streams decoded lines, cutting those of more than `size` characters into pieces."""
    with open_binary(path) as file:
        yield from decode(file, path, encoding, size)


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Streams decoded lines, each with its end, which is LF, CRLF or CR and nothing else."""
    # Room for one character too many, after a byte-order mark.
    for number, line in enumerate(read_pieces(path, encoding, limits.MAX_RECORD_BYTES + 2), 1):
        if len(line) > limits.MAX_RECORD_BYTES:
            raise limits.too_long(f"{path}, line {number}")
        yield line


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file that is one record, with LF line ends."""
    with open_binary(path) as file:
        return read_all(file, path, encoding)


def read_all(file: BinaryIO, name: object, encoding: str | None = None) -> str:
    """`read_text` for a stream that is open already. `name` stands for it in messages."""
    data = file.read(limits.MAX_RECORD_BYTES + 1)
    if len(data) > limits.MAX_RECORD_BYTES:
        raise limits.too_long(name)
    text = "".join(decode(io.BufferedReader(io.BytesIO(data)), name, encoding, len(data) + 1))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_web_page(path: Path) -> None:
    """Raises InputError if a file that should hold data is really an HTML page.

    So too for a Git LFS pointer, the other thing that a failed download leaves.
    """
    try:
        if not path.is_file():  # A pipe cannot be read twice.
            return
        with path.open("rb") as file:
            head = file.read(1024)
    except OSError as error:
        raise unreadable(path, error) from error
    if _WEB_PAGE.match(head):
        raise InputError(
            f"{path} is an HTML web page, not the data that its name says.\n"
            "A download probably gave an error or sign-in page. Download it again in a browser."
        )
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data. Fetch it with git lfs pull.")


@contextlib.contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # The errors of xopen's codecs share no narrower base class.
        if isinstance(error, OSError) and error.errno is not None:
            raise unreadable(path, error) from error
        refuse_web_page(path)
        raise InputError(
            f"{path} is truncated, corrupt or not the archive that its name says ({error}).\n"
            "Download or copy it again, or correct its suffix."
        ) from error


class _Guarded(io.RawIOBase):
    """Names faults as they are read, so that a caller's own errors are not taken for damage."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _naming_faults(self._path):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
