"""Token ids on their way from one example to a padded batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# One example's untruncated integer sequences by name, `source` and `target` among them.
Features = dict[str, Any]
# Arrays [B, ...] by name. A row of length 0 only fills the batch, and must weigh nothing.
Batch = dict[str, Any]


class Shape(NamedTuple):
    rows: int
    source_length: int
    target_length: int


def pad(sequences: Sequence[Sequence[int]], rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts or fills to [rows, width], and gives the lengths. The filler is 0, and means nothing."""
    ids_BT, length_B = np.zeros((rows, width), np.int32), np.zeros(rows, np.int32)
    for row, sequence in enumerate(sequences):
        length_B[row] = min(len(sequence), width)
        ids_BT[row, : length_B[row]] = sequence[:width]
    return ids_BT, length_B
