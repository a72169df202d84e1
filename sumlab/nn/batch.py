"""Token ids on their way from one example to a padded batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# One example's untruncated sequences by name, `source` and `target` among them: lists of int32, or
# flat arrays of any type. Where each epoch draws those two anew, what is stored has instead
# `source_length` and `target_length`, each a list of one number: the most that a draw can give.
Features = dict[str, Any]
# Arrays [B, ...] by name. A row of length 0 only fills the batch, and must weigh nothing.
Batch = dict[str, Any]

MIN_WIDTH = 128  # The narrowest batch to summarize, since each new width has to be compiled.
_MOST_POSITIONS = 2048  # Positions whose logits an accelerator holds at once.


class Shape(NamedTuple):
    rows: int
    source_length: int
    target_length: int


def length_of(features: Features, name: str) -> int:
    """The length of `source` or `target`, or its upper bound if each epoch draws it anew."""
    bound = features.get(f"{name}_length")
    return len(features[name]) if bound is None else int(bound[0])


def pad(sequences: Sequence[Sequence[int]], rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts or fills to [rows, width], and gives the lengths. The filler is 0, and means nothing."""
    ids_BT, length_B = np.zeros((rows, width), np.int32), np.zeros(rows, np.int32)
    for row, sequence in enumerate(sequences):
        length_B[row] = min(len(sequence), width)
        ids_BT[row, : length_B[row]] = sequence[:width]
    return ids_BT, length_B


def positions_at_once(count: int) -> int:
    """The size of the equal chunks in which an accelerator takes so many positions' logits."""
    return -(-count // max(1, -(-count // _MOST_POSITIONS)))


def power_of_two(minimum: int) -> int:
    return 1 << max(minimum - 1, 0).bit_length()
