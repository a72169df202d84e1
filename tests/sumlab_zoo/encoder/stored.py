"""Our side of the comparison with `transformers`, here and in parity/."""

from pathlib import Path

import jax
import numpy as np

from sumlab.nn.batch import pad
from sumlab.systems.models import read_weights
from sumlab_zoo.encoder.encoder import Encoder, save_encoder
from sumlab_zoo.encoder.stage import Checkpoint
from tests.sumlab.nn.random_weights import loaded

CHECKPOINTS = Path(__file__).parent / "checkpoints"


def imported(name, folder, layers=None):
    save_encoder(folder, *Checkpoint(str(name)).read(layers))
    return Encoder(folder)


def largest_difference(name, folder, texts, values, limit):
    """From their last layer, with one segment and with two. The ids must be equal."""
    encoder = imported(name, folder)
    framed = [encoder.frame(encoder.encode(text), limit) for text in texts]
    assert framed == [theirs["ids"] for theirs in values]

    bert = loaded(encoder.module, read_weights(folder))
    ids_BS, length_B = pad(framed, len(framed), limit)
    segment_BS = np.broadcast_to(np.arange(limit) // 3 % 2, ids_BS.shape)
    segmented_BSD = jax.jit(type(bert).__call__)(bert, ids_BS, length_B, None, segment_BS)
    plain = encoder.token_vectors([ids[1:-1] for ids in framed])
    differences = []
    for row, theirs in enumerate(values):
        differences.append(segmented_BSD[row, : length_B[row]] - np.array(theirs["segmented"]))
        differences.append(plain[row] - np.array(theirs["plain"])[1:-1])
    return max(np.abs(difference).max(initial=0) for difference in differences)
