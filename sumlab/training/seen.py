"""Digests of the documents that a model was trained on, so that scoring on them can be noticed.

Generated data, prepared corpora and datasets too large to read through are not listed.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import atomic_write
from sumlab.data.duplicates import digest_text

SEEN = "trained_on.npy"


class Seen:
    def __init__(self, model: Path) -> None:
        self.digests = np.zeros(0, np.uint64)  # Ascending.
        if (path := model / SEEN).is_file():
            try:
                self.digests = np.load(path)
            except (ValueError, EOFError) as error:
                raise InputError(f"{path} is damaged. Copy the model again.") from error

    def __contains__(self, example: object) -> bool:
        if not (self.digests.size and isinstance(example, Example)):
            return False
        key = np.uint64(digest_text(example.text))
        return bool(self.digests.take(self.digests.searchsorted(key), mode="clip") == key)


def write_seen(model: Path, examples: Iterable[Example], earlier: Iterable[Path]) -> None:
    """Lists `examples`, and the documents of the `earlier` models that it starts from or uses."""
    own = np.fromiter(filter(None, (digest_text(row.text) for row in examples)), np.uint64)
    digests = np.unique(np.concatenate([own, *(Seen(folder).digests for folder in earlier)]))
    with atomic_write(model / SEEN) as partial, partial.open("wb") as file:
        np.save(file, digests)
