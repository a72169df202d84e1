"""`itertools.batched`, which Python 3.11 lacks."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def windows(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Consecutive lists of `size` items, read when asked for. The last may be shorter."""
    rest = iter(items)
    while window := list(itertools.islice(rest, size)):
        yield window
