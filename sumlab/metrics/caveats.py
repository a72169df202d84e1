"""The scorer's warnings, which are logged and also stay with the scores that they qualify."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator

_log = logging.getLogger(__name__)

_collecting: contextvars.ContextVar[tuple[list[str], ...]] = contextvars.ContextVar(
    "caveats", default=()
)


def warn(message: str) -> None:
    _log.warning("%s", message)
    for collected in _collecting.get():
        if message not in collected:
            collected.append(message)


@contextlib.contextmanager
def collect() -> Iterator[list[str]]:
    """A list that gets each warning given within, whatever the logger lets through."""
    collected: list[str] = []
    token = _collecting.set((*_collecting.get(), collected))
    try:
        yield collected
    finally:
        _collecting.reset(token)


def field(warnings: list[str]) -> dict[str, list[str]]:
    """What to add to a record of scores."""
    return {"warnings": warnings} if warnings else {}
