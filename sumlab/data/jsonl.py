"""Reads and writes JSON Lines files, plain or compressed, with no interpretation of the rows."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from sumlab.base.files import atomic_write
from sumlab.base.streams import refuse_web_page
from sumlab.data.readers.json_values import Cursor

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def read_rows(path: Path | str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Streams each object, as it is, with its line number, counted from 1."""
    refuse_web_page(Path(path))
    cursor = Cursor(Path(path))
    while cursor.peek():
        yield cursor.line, cursor.row()


def write_rows(path: Path | None, rows: Iterable[Mapping[str, Any]]) -> int:
    """Writes atomically, compressed as the suffix says, and returns the number of rows.

    With no path, rows go to standard output, each as soon as it is made.
    """
    if path is None:
        return _write(_write_to_standard_output, rows)
    with atomic_write(path) as temporary, _create(temporary) as file:
        return _write(file.write, rows)


def _create(path: Path) -> BinaryIO:
    if path.suffix.lower() == ".zst":  # xopen would write it without a checksum.
        file: Any = zstd.open(path, "wb", options={zstd.CompressionParameter.checksum_flag: 1})
        return file
    return xopen(path, "wb", threads=0)


def _write(write: Callable[[bytes], object], rows: Iterable[Mapping[str, Any]]) -> int:
    count = 0
    for row in rows:
        line = json.dumps(dict(row), ensure_ascii=False)
        for separator in "\x85\u2028\u2029":  # JSON allows these, but splitlines cuts there.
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
