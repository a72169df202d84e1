"""Reading files as streams of bytes or text, whatever their compression and encoding.

A file that is damaged, or has a record past the limits, gives an InputError that names the cause.
"""

import codecs
import contextlib
import io
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from sumlab.base.errors import InputError
from sumlab.base.files import unreadable

_log = logging.getLogger(__name__)

COMPRESSIONS = (".gz", ".xz", ".bz2", ".zst")
# Limits on one record, so that a damaged file is refused before it fills memory. A long patent
# is under 5 MB. Text is counted in characters, which are never more than its bytes.
MAX_RECORD_BYTES = 64 << 20
MAX_NESTING = 32

_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html|head|body|error)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_MARKS = {  # UTF-32's little-endian mark begins with UTF-16's, so it comes first.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_UNDECODED = re.compile("[\udc80-\udcff]")  # How surrogateescape keeps bytes that are not UTF-8.
_DECODED = re.compile("[^\0-\x7f\udc80-\udcff]")
# What other code pages look like as Windows-1252: a run of accented letters (Cyrillic, Greek,
# Chinese), or a sign or a capital inside a word (Central European, Mac, DOS).
_NOT_WESTERN = re.compile("[À-ÿ]{5}|[¡-¿À-ÿ]{6}|[a-z][ŠŽŒŸƒ¡¢£¥¿¹³¼¾‚„†‡ˆ‰][a-z]|[a-z]{2}[ŽŸ]")
_CUT_UTF8 = (b"\xc2", b"\xc3", b"\xe2\x80")  # The first bytes of the commonest UTF-8 characters.
_CURE = "Name its encoding with --encoding, such as cp1251 or mac_roman, or save it as UTF-8."


def uncompressed(path: Path) -> Path:
    """The path without its compression suffix."""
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
        file = xopen(path, "rb", threads=0)  # With threads, xopen starts a subprocess.
    raw: Any = _Guarded(file, path)
    with file, io.BufferedReader(raw, 1 << 16) as guarded:
        yield guarded


@contextlib.contextmanager
def open_seekable(path: Path) -> Iterator[BinaryIO]:
    """Opens a file for a format that has to seek. A compressed one is unpacked to disk first."""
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
        yield from _decode(file, path, encoding, size)


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Streams decoded lines, each with its end, which is LF, CRLF or CR and nothing else."""
    # A piece has room for a byte-order mark and one character too many, which shows a long line.
    for number, line in enumerate(read_pieces(path, encoding, MAX_RECORD_BYTES + 2), 1):
        if len(line) > MAX_RECORD_BYTES:
            raise too_long(f"{path}, line {number}")
        yield line


def read_text(path: Path, encoding: str | None = None) -> str:
    """The whole text, with LF line ends. It counts as one record."""
    with open_binary(path) as file:
        return read_all(file, path, encoding)


def read_all(file: BinaryIO, name: object, encoding: str | None = None) -> str:
    """`read_text` for a stream that is open already. `name` stands for it in messages."""
    data = file.read(MAX_RECORD_BYTES + 1)
    if len(data) > MAX_RECORD_BYTES:
        raise too_long(name)
    text = "".join(_decode(io.BufferedReader(io.BytesIO(data)), name, encoding, len(data) + 1))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_web_page(path: Path) -> None:
    """Raises InputError if a file that should hold data is a web page or a Git LFS pointer."""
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


def too_long(where: object) -> InputError:
    """The error for a record past MAX_RECORD_BYTES."""
    return InputError(
        f"{where}: a record is longer than the limit of {MAX_RECORD_BYTES >> 20} MB.\n"
        "Look for a missing line end or closing quotation mark, or split the record."
    )


def too_deep(where: object) -> InputError:
    """The error for a record past MAX_NESTING."""
    return InputError(
        f"{where}: a record is nested deeper than the limit of {MAX_NESTING} levels. Flatten it."
    )


def check_nesting(value: Any, where: object) -> None:
    """Refuses lists and dicts nested past the limit. A flat row is one level."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [item for item in level if isinstance(item, (dict, list))]
        if not level:
            return
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    raise too_deep(where)


def _decode(
    file: io.BufferedReader, name: object, encoding: str | None, size: int
) -> Iterator[str]:
    """Streams lines with their ends, in pieces of at most `size` characters.

    A byte-order mark outranks `encoding`. With neither, the text is UTF-16 if its zero bytes say
    so, and otherwise UTF-8 or Windows-1252, as its first line that is not ASCII decides.
    """
    head = file.peek(64)[:64]
    marked = next((codec for mark, codec in _MARKS.items() if head.startswith(mark)), None)
    known = marked or encoding or _unmarked_utf16(head)
    try:
        text = io.TextIOWrapper(file, known or "utf-8", "surrogateescape", newline="")
    except LookupError as error:
        raise InputError(
            f"--encoding={encoding} is not a text encoding. Give one such as utf-8 or cp1251."
        ) from error

    number, first, settled = 1, True, known
    try:
        while piece := text.readline(size):
            if "\0" in piece and not encoding:
                raise InputError(
                    f"{name}, line {number}: a zero byte, so this is damaged or not text.\n"
                    "Check the file and its suffix. If it is sound, name its --encoding."
                )
            if not piece.isascii():
                where = f"{name}, line {number}"
                if known:
                    piece.encode()  # Fails on the bytes that decoding set aside.
                else:
                    piece, settled = _utf8_or_western(piece, settled, where)
            yield piece.removeprefix("\ufeff") if first else piece
            number, first = number + piece.endswith(("\n", "\r")), False
    except UnicodeError as error:
        raise InputError(f"{name}, line {number}: not valid {known} text.\n{_CURE}") from error


def _unmarked_utf16(head: bytes) -> str | None:
    """In UTF-16, every other byte of ASCII is zero, and which ones tells the byte order.

    charset-normalizer guesses from the letters instead, and gets some short texts wrong.
    """
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 8, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _utf8_or_western(piece: str, settled: str | None, where: str) -> tuple[str, str]:
    """The text and the encoding of a piece that was decoded as UTF-8 as far as it would go.

    `settled` is the encoding of the earlier pieces. charset-normalizer cannot make this choice: it
    takes some valid UTF-8 for Windows-1252, and nearly all Mac Roman too.
    """
    try:
        piece.encode()
    except UnicodeEncodeError:
        data = piece.encode("utf-8", "surrogateescape")
    else:
        if settled == "cp1252":
            raise _partly_utf8(where)
        return piece, "utf-8"

    # A few pairs in Windows-1252, such as ß“, are UTF-8 by chance.
    mostly_utf8 = _DECODED.subn("", piece)[1] > _UNDECODED.subn("", piece)[1]
    if settled == "utf-8" or mostly_utf8 or data.endswith(_CUT_UTF8):
        raise _partly_utf8(where)
    western = data.decode("cp1252", "replace")
    if "\ufffd" in western or _NOT_WESTERN.search(western):
        raise InputError(f"{where}: neither UTF-8 nor Windows-1252.\n{_CURE}")
    if not settled:
        at = next(i for i, character in enumerate(western) if not character.isascii())
        _log.warning(
            "%s: not UTF-8, so read as Windows-1252. If %r looks wrong, give --encoding.",
            where,
            western[max(at - 15, 0) : at + 15].strip(),
        )
    return western, "cp1252"


def _partly_utf8(where: str) -> InputError:
    return InputError(
        f"{where}: only part of the text is UTF-8, so it is cut, damaged or of mixed encodings.\n"
        "Repair that line or, if the file is all in another encoding, name it with --encoding."
    )


@contextlib.contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    """Turns a failure to read or decompress into an InputError."""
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
    """Applies `_naming_faults` to each read alone, so a caller's errors are not called damage."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _naming_faults(self._path):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
