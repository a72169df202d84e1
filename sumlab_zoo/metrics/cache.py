"""Remembers on disk what a model made of each input, so that nothing is computed twice.

The file holds only hashes and numbers, and is safe to delete.
"""

import contextlib
import functools
import hashlib
import json
import logging
import os
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import more_itertools

from sumlab.runtime.progress import Progress

logger = logging.getLogger(__name__)

InputT = TypeVar("InputT", bound=Hashable)

_FILE = "metrics-v1.sqlite"
_CHUNK = 256  # Inputs between two writes, which is the most that an interruption loses.


def cached(
    label: str,
    model: object,
    inputs: Iterable[InputT],
    compute: Callable[[Sequence[InputT]], Sequence[list[float]]],
) -> dict[InputT, list[float]]:
    """The result for each input. `model` is all else that decides it. Both must suit JSON."""
    keys = {x: hashlib.sha256(json.dumps([label, model, x]).encode()).digest() for x in inputs}
    stored = _query("SELECT value FROM results WHERE key = ?", ([key] for key in keys.values()))
    found = {x: json.loads(row[0]) for x, row in zip(keys, stored, strict=False) if row}
    new = [x for x in keys if x not in found]
    with Progress(label, len(new)) as progress:
        for chunk in more_itertools.chunked(new, _CHUNK):
            found.update(zip(chunk, compute(chunk), strict=True))
            rows = ([keys[x], json.dumps(found[x])] for x in chunk)
            _query("INSERT OR REPLACE INTO results VALUES (?, ?)", rows)
            for _ in chunk:
                progress.advance()
    return found


def _query(statement: str, rows: Iterable[Sequence[object]]) -> list[tuple[str] | None]:
    """The first result for each row, or no results if the file cannot be used."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "sumlab")
    path = Path(os.environ.get("SUMLAB_CACHE_DIR") or usual) / _FILE
    try:
        path = path.expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value TEXT)"
            )
            return [database.execute(statement, row).fetchone() for row in rows]
    except (OSError, RuntimeError, sqlite3.Error) as error:
        _warn_once(f"Cannot use {path} ({error}), so scores are not cached.")
        return []


@functools.cache
def _warn_once(problem: str) -> None:
    logger.warning("%s Delete it, or set SUMLAB_CACHE_DIR to another folder.", problem)
