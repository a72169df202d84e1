"""JSON Lines files, plain or compressed."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from xopen import xopen

from sumlab.errors import InputError
from sumlab.files import atomic_write, unreadable

COMPRESSIONS = (".gz", ".xz", ".bz2", ".zst")


def read_rows(path: Path | str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Streams each object with its line number, counted from 1. Blank lines are skipped."""
    for number, line in enumerate(_read_lines(Path(path)), start=1):
        where = f"{path}, line {number}"
        text = decode_utf8(line, where).strip()
        if text:
            yield number, _parse(text, where)


def decode_utf8(data: bytes, where: str) -> str:
    """The text without its byte-order mark. `where` names the source in an error."""
    problem = f"{where}: not UTF-8 text. Convert it to UTF-8, for instance with iconv."
    if b"\0" in data:  # UTF-16 without a byte-order mark passes for UTF-8 but for these.
        raise InputError(problem)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(problem) from error


def _read_lines(path: Path) -> Iterator[bytes]:
    try:
        with xopen(path, "rb", threads=0) as file:  # No threads means no subprocess.
            yield from file
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # The errors of xopen's codecs share no narrower base class.
        if isinstance(error, OSError) and error.errno is not None:
            raise unreadable(path, error) from error
        raise InputError(
            f"{path} is truncated, corrupt or not the archive that its name says ({error}).\n"
            "Download or copy it again, or correct its suffix."
        ) from error


def _parse(text: str, where: str) -> dict[str, Any]:
    cure = 'JSON Lines has one whole object a line, like {"id": "1", "summary": "..."}.'
    if text.startswith("["):
        raise InputError(f"{where}: a JSON array, not an object. Convert it with jq -c '.[]'.")
    try:
        row = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{where}: not valid JSON ({error.msg}: column {error.colno}).\n{cure}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: a number too long or nesting too deep.\n{cure}") from error
    if not isinstance(row, dict):
        raise InputError(f"{where}: {text[:40]} is not a JSON object.\n{cure}")
    return row


def write_rows(path: Path | None, rows: Iterable[Mapping[str, Any]]) -> int:
    """Writes atomically, compressed as the suffix says, and returns the number of rows.

    With no path, rows go to standard output, each as soon as it is made.
    """
    if path is None:
        return _write(_write_to_standard_output, rows)
    with atomic_write(path) as temporary, xopen(temporary, "wb", threads=0) as file:
        return _write(file.write, rows)


def _write(write: Callable[[bytes], object], rows: Iterable[Mapping[str, Any]]) -> int:
    count = 0
    for row in rows:
        line = json.dumps(dict(row), ensure_ascii=False)
        for separator in "\x85\u2028\u2029":  # Valid JSON, but str.splitlines breaks at them.
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        write(line.encode("utf-8", "backslashreplace") + b"\n")
        count += 1
    return count


def _write_to_standard_output(line: bytes) -> None:
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):  # Bytes, so that the locale cannot change the encoding.
        sys.stdout.buffer.write(line)
    else:  # Notebooks take text only.
        sys.stdout.write(line.decode())
    sys.stdout.flush()
