"""The Transformer's size and arithmetic by formula, so that planning needs no JAX.

FLOPs are those of matrix products, two for each multiply-add, on full-length examples.
"""

from typing import TYPE_CHECKING

from pegasus_gsg.config import TransformerConfig
from sumlab.systems import Cost

if TYPE_CHECKING:
    from pegasus_gsg.system import PegasusSystem


def estimate(system: "PegasusSystem", vocab_size: int, source: int, target: int) -> Cost:
    model, gaps = system.model, system.gaps
    dim, inner, heads = model.dim, model.feedforward_dim, model.heads
    width, expansions = heads * model.head_size, 1 + model.gated_feedforward
    decoders = 0 if gaps and gaps.strategy == "none" else model.decoder_layers
    outputs = (target if decoders else 0) + (gaps.mlm_ratio * source if gaps else 0)

    def attention(queries: int, keys: int) -> tuple[int, int]:
        """Multiply-adds and kept numbers: four projections, and the weights twice for dropout."""
        products = 2 * (queries + keys) * dim * width + 2 * queries * keys * width
        vectors = 2 * queries * dim + 2 * (queries + keys) * width
        return products, vectors + 2 * heads * queries * keys

    def feedforward(length: int) -> tuple[int, int]:
        return (expansions + 1) * length * dim * inner, 2 * length * (dim + expansions * inner)

    encoder = [attention(source, source), feedforward(source)]
    decoder = [attention(target, target), attention(target, source), feedforward(target)]
    encoder_products, encoder_kept = map(sum, zip(*encoder, strict=True))
    decoder_products, decoder_kept = map(sum, zip(*decoder, strict=True))

    products = model.encoder_layers * encoder_products + decoders * decoder_products
    if system.training.rematerialize:  # Each layer's input, and the inside of one layer at a time.
        inputs = (model.encoder_layers * source + decoders * target) * dim
        kept = inputs + max(encoder_kept, decoder_kept if decoders else 0)
    else:
        kept = model.encoder_layers * encoder_kept + decoders * decoder_kept
    beams = system.search.beam_size
    keys_and_values = 2 * model.decoder_layers * (source + beams * target) * width
    return Cost(
        parameters=_parameters(model, vocab_size),
        flops=2 * (products + outputs * dim * vocab_size),
        activations=kept + outputs * vocab_size,
        search_state=max(encoder_kept, keys_and_values + beams * vocab_size),
    )


def _parameters(model: TransformerConfig, vocab_size: int) -> int:
    dim, width = model.dim, model.heads * model.head_size
    norm = dim if model.norm_kind == "rms" else 2 * dim
    attention = norm + 4 * dim * width + model.attention_bias * (3 * width + dim)
    expanded = (1 + model.gated_feedforward) * model.feedforward_dim
    feedforward = norm + dim * (expanded + model.feedforward_dim)
    feedforward += model.feedforward_bias * (expanded + dim)
    positions = model.learned_positions + model.position_offset if model.learned_positions else 0
    stack = positions * dim + norm * (model.embedding_norm + (model.norm == "pre"))
    stack += (model.relative_buckets or 0) * model.heads
    tables = 1 if model.tied_output else 2
    return (
        vocab_size * (tables * dim + model.logits_bias)
        + 2 * stack
        + model.encoder_layers * (attention + feedforward)
        + model.decoder_layers * (2 * attention + feedforward)
    )
