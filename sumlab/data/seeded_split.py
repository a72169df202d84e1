"""Validation and test splits for data that lacks them."""

import array
import collections
import functools
import hashlib
import logging
from collections.abc import Iterator

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.dataset import UNSPLIT, Dataset
from sumlab.data.duplicates import digest_words, is_among

_log = logging.getLogger(__name__)

PREFIX = "split:"  # In front of a SPEC.

# These define the split, and so are part of its fingerprints. Published scores depend on them.
_SEED = b"sumlab split 1\n"
_ONE_IN = 10
_MOST_DOCUMENTS = 5000


def can_split(dataset: Dataset) -> bool:
    """Whether it has training rows to draw from."""
    return "train" in dataset.splits or dataset.splits == (UNSPLIT,)


class SeededSplit(Dataset):
    """Draws whichever of validation and test the source lacks from its training rows.

    Documents are ranked by a seeded hash of their words, and each drawn split takes the next tenth,
    or 5,000 at most. So neither ids nor the order of rows play a part, and equal documents stay
    together. A document that is empty or has a row with no summary cannot be scored, and stays in
    train. Each split keeps the source's order and ids.
    """

    def __init__(self, source: Dataset) -> None:
        if not can_split(source):
            raise InputError(
                f"{source.name} has no training rows to split, only {', '.join(source.splits)}. "
                "To split it anyway, give it a name that tells no split."
            )
        self.source = source
        self.drawn = tuple(name for name in ("test", "validation") if name not in source.splits)
        if not self.drawn:
            raise InputError(f"{source.name} has all three splits already. Drop `{PREFIX}`.")
        splits = dict.fromkeys(("train", "validation", "test", *source.splits))
        splits.pop(UNSPLIT, None)
        super().__init__(source.name, splits, source)

    def alters(self, split: str) -> bool:
        """Whether a split is made here, and not passed on from the source."""
        return split == "train" or split in self.drawn

    def describe(self) -> str:
        """A sentence with the number of rows in each part."""
        _, description = self._draw
        return description

    def _read(self, split: str) -> Iterator[Example]:
        if not self.alters(split):
            yield from self.source.examples(split)
            return
        held_out, _ = self._draw
        for example in self.source.examples("train"):
            if held_out.get(_digest(example), "train") == split:
                yield example

    def _hash(self, split: str) -> str:
        if not self.alters(split):
            return self.source.fingerprint(split)
        rule = (_SEED, _ONE_IN, _MOST_DOCUMENTS, self.drawn, split)
        return hashlib.sha256(f"{rule}{self.source.fingerprint('train')}".encode()).hexdigest()

    @functools.cached_property
    def _draw(self) -> tuple[dict[int, str], str]:
        """The split of each held-out document, by its digest, and the sentence for `describe`."""
        digests, unscorable = array.array("Q"), array.array("Q")
        for example in self.source.examples("train"):
            digests.append(_digest(example))
            if not example.text.strip() or not any(map(str.strip, example.references)):
                unscorable.append(digests[-1])
        ranked = np.unique(digests)
        ranked = ranked[~is_among(ranked, np.asarray(unscorable))]
        if len(ranked) <= len(self.drawn):
            raise InputError(
                f"Splitting {self.name} takes at least {len(self.drawn) + 1} different documents "
                f"with summaries, and it has {len(ranked)}. Add rows, or check its columns."
            )
        size = min(_MOST_DOCUMENTS, max(1, len(ranked) // _ONE_IN))
        chosen = ranked[: size * len(self.drawn)].tolist()
        splits = {digest: self.drawn[rank // size] for rank, digest in enumerate(chosen)}
        found = collections.Counter(splits.get(digest, "train") for digest in digests)
        parts = ", ".join(f"{found[split]:,} {split}" for split in filter(self.alters, self.splits))
        description = (
            f"{self.name} has no {' or '.join(reversed(self.drawn))} split, so a fixed, seeded "
            f"split divides {len(digests):,} of its rows into {parts}."
        )
        _log.info("%s", description)
        return splits, description


def _digest(example: Example) -> int:
    return digest_words(example.text.split(), _SEED)
