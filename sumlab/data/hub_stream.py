"""Reads gzipped JSON Lines from the Hub as they arrive, and stores none of it."""

import gzip
import io
import json
import time
import zlib
from collections.abc import Generator, Iterator
from typing import Any

from huggingface_hub import utils

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.rows import Row

_TIMEOUT_SECONDS = 60
_WAITS = (0, 1, 5, 20, 60)  # Seconds before each new try, while none brings a byte.


def stream_rows(url: str, size: int, name: str) -> Iterator[tuple[str, Row]]:
    """(where, row) pairs. The Hub has listed the file under `name`, with `size` bytes."""
    with _Download(url, size) as download, gzip.GzipFile(fileobj=download) as lines:
        number = 0
        try:
            while line := lines.readline(streams.MAX_RECORD_BYTES):
                number += 1
                if not isinstance(row := json.loads(line), dict):
                    raise ValueError("a row is no object")
                yield f"{name}, line {number}", row
        except (gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            raise InputError(
                f"What the Hub sent for {name} is damaged, or is a proxy's web page ({error}).\n"
                "Check the connection, and run the command again."
            ) from error


class _Download(io.RawIOBase):
    """A slow reader holds a connection for minutes. If that drops, another takes up the rest."""

    def __init__(self, url: str, size: int) -> None:
        self._chunks, self._rest = _chunks(url, size), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def close(self) -> None:
        self._chunks.close()
        super().close()


def _chunks(url: str, size: int) -> Generator[bytes]:
    received, waits = 0, iter(_WAITS)
    while received < size:
        headers = utils.build_hf_headers() | {"Accept-Encoding": "identity"}
        headers |= {"Range": f"bytes={received}-"} if received else {}
        try:
            with utils.http_stream_backoff(
                "GET", url, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True
            ) as response:
                utils.hf_raise_for_status(response)
                position = received if response.status_code == 206 else 0  # A mirror may restart.
                for chunk in response.iter_raw():
                    position += len(chunk)
                    if position > received:
                        new, received, waits = position - received, position, iter(_WAITS)
                        yield chunk[-new:]
                return
        except utils.httpx.TransportError:
            if not received or (wait := next(waits, None)) is None:
                raise
            time.sleep(wait)
