"""What a process has computed from texts, kept since a study's stages read the same ones."""

import collections
import contextlib
from collections.abc import Iterator

import numpy as np

# The least recently used come first. Whoever adds to it keeps it within bounds.
remembered: collections.OrderedDict[bytes, np.ndarray] = collections.OrderedDict()


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """Work that is timed must not gain from what an earlier stage computed."""
    kept = remembered.copy()
    remembered.clear()
    try:
        yield
    finally:
        remembered.clear()
        remembered.update(kept)
