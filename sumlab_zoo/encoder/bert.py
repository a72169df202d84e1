"""The network of BERT (Devlin et al. 2019), which is RoBERTa's too."""

import jax
from flax import nnx
from jax import Array

from pegasus_gsg.layers import EncoderLayer, Norm
from sumlab.nn.dropout import Dropout
from sumlab_zoo.encoder.config import Architecture


class Bert(nnx.Module):
    def __init__(self, shape: Architecture, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        def table(rows: int, deviation: float) -> nnx.Param:
            return nnx.Param(deviation * rngs.normal((rows, shape.dim)))

        self.dropout_rate = shape.dropout
        # Words outweigh the rest, so that even a random encoder tells texts apart by their words.
        self.words = table(vocab_size, 0.1)
        self.positions = table(shape.positions, 0.02)
        self.segments = table(shape.segments, 0.02)
        self.norm = Norm(shape.layer(), rngs=rngs)
        self.layers = nnx.List(EncoderLayer(shape.layer(), rngs=rngs) for _ in range(shape.layers))

    def __call__(
        self,
        ids_BS: Array,
        length_B: Array,
        key: Array | None = None,
        segment_BS: Array | None = None,
        *,
        rematerialize: bool = False,
    ) -> Array:
        """The last layer, [B, S, D]. `key` is for dropout. RoBERTa has one segment for all."""
        dropout = Dropout(self.dropout_rate, key, share=False)
        segments = self.segments[...]
        x_BSD = self.words[...][ids_BS] + self.positions[: ids_BS.shape[1]]
        x_BSD += segments[0 if segment_BS is None else segment_BS % len(segments)]
        x_BSD = dropout(self.norm(x_BSD))
        for layer in self.layers:
            if rematerialize:
                x_BSD = dropout.rematerialized(layer, x_BSD, length_B)
            else:
                x_BSD = layer(x_BSD, length_B, dropout)
        return x_BSD


@jax.jit
def last_layer(bert: Bert, ids_BS: Array, length_B: Array) -> Array:
    return bert(ids_BS, length_B)
