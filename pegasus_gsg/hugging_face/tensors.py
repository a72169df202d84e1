"""Hugging Face's tensors, to and from the Transformer's weights."""

import dataclasses
import re
from collections.abc import Iterable, Mapping

import jax.numpy as jnp
import numpy as np

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.positions import sinusoids
from pegasus_gsg.transformer import Transformer
from sumlab.base.errors import InputError
from sumlab.nn.weights import Blueprint

_EMBEDDING = "embedding.embedding"
# Applied in order to one of our names, they give theirs, without its leading "model.".
_RENAMES = {
    r"^embedding\.embedding": "shared.weight",
    r"^logits_bias": "final_logits_bias",
    r"_input\.positions": ".embed_positions.weight",
    r"_input\.norm": ".layernorm_embedding",
    r"coder_norm": "coder.layer_norm",
    r"coder\.(\d+)": r"coder.layers.\1",
    r"self_norm": "self_attn_layer_norm",
    r"cross_norm": "encoder_attn_layer_norm",
    r"self_attention": "self_attn",
    r"cross_attention": "encoder_attn",
    r"\.(?:(q)uery|(k)ey|(v)alue|(out)put)\.": r".\1\2\3\4_proj.",
    r"feedforward\.norm": "final_layer_norm",
    r"feedforward\.expand": "fc1",
    r"feedforward\.shrink": "fc2",
    r"(kernel|scale)$": "weight",
}
_T5_RENAMES = {
    r"^embedding\.embedding": "shared.weight",
    r"^output_embedding": "lm_head.weight",
    r"_relative\.table": ".0.self_attention.relative_attention_bias.weight",
    r"coder_norm": "coder.final_layer_norm",
    r"^encoder\.(\d+)\.feedforward": r"encoder.\1.layer.1.DenseReluDense",
    r"^decoder\.(\d+)\.feedforward": r"decoder.\1.layer.2.DenseReluDense",
    r"coder\.(\d+)": r"coder.block.\1",
    r"self_norm": "layer.0.layer_norm",
    r"cross_norm": "layer.1.layer_norm",
    r"self_attention": "layer.0.SelfAttention",
    r"cross_attention": "layer.1.EncDecAttention",
    r"\.(?:(q)uery|(k)ey|(v)alue|(o)utput)\.": r".\1\2\3\4.",
    r"DenseReluDense\.norm": "layer_norm",
    r"expand": "wi",
    r"gated": "wi_1",
    r"shrink": "wo",
    r"(kernel|scale)$": "weight",
}
_TIED = ("shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head")
_STACKS = ("encoder", "decoder")
# Tensors to skip: fairseq's version numbers, and a table in early T5s that nothing ever read.
_UNREAD = (
    *("encoder.version", "decoder.version"),
    "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",
)


def import_weights(
    tensors: Iterable[tuple[str, np.ndarray]], model: TransformerConfig, vocab_size: int
) -> dict[str, np.ndarray]:
    """Every tensor is mapped, or shown to be redundant, or named in an error."""
    shapes = _blueprint(model, vocab_size).shapes
    ours = {f"{copy}.weight": _EMBEDDING for copy in _TIED}
    ours |= {_their_name(name, model): name for name in shapes}
    stacks = () if model.relative_buckets else _STACKS
    tables = {f"{stack}.embed_positions.weight": stack for stack in stacks}
    weights: dict[str, np.ndarray] = {}
    stored_tables = {}
    for key, tensor in tensors:
        short = key.removeprefix("model.")
        if name := ours.get(short):
            value = _convert(key, tensor, name, shapes[name])
            if weights.setdefault(name, value) is not value and (weights[name] != value).any():
                raise InputError(
                    f"{key} differs from its tied copies, but the model that config.json "
                    "describes has one table for them all."
                )
        elif short in tables:
            stored_tables[tables[short]] = key, tensor
        elif short not in _UNREAD:
            raise InputError(
                f"{key} has no place in the model that config.json describes. "
                "Give a checkpoint for conditional generation, with its own config.json."
            )
    if model.logits_bias:  # A checkpoint without a generation head has no such bias.
        weights.setdefault("logits_bias", np.zeros(vocab_size, np.float32))
    if not model.tied_output and _EMBEDDING in weights:  # As `transformers` does.
        weights.setdefault("output_embedding", weights[_EMBEDDING])
    if missing := [name for name in shapes if name not in weights]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        first = _their_name(missing[0], model)
        raise InputError(f"It lacks {first}{more}. Give a complete checkpoint.")
    for stack, (key, table) in stored_tables.items():
        expected = _position_table(stack, model, weights, len(table))
        # Many a float32 table has once passed through float16, which is off by up to 2.4e-4.
        tolerance = max(5e-4, 2 * float(jnp.finfo(table.dtype).eps)) * max(1, abs(expected).max())
        if table.shape != expected.shape or abs(np.float32(table) - expected).max() > tolerance:
            raise InputError(f"{key} is not the table of sinusoids that sumlab would use for it.")
    return weights


def export_weights(
    weights: Mapping[str, np.ndarray], model: TransformerConfig, vocab_size: int, positions: int
) -> dict[str, np.ndarray]:
    """Biases that the model lacks are zero. `positions` sizes the tables of sinusoids."""
    _blueprint(model, vocab_size).check(weights)
    if model.relative_buckets:
        return {
            _their_name(name, model): np.ascontiguousarray(x.T if name.endswith("kernel") else x)
            for name, x in weights.items()
        }
    with_biases = dataclasses.replace(
        model, attention_bias=True, feedforward_bias=True, logits_bias=True
    )
    tensors = {}
    for name, shape in _blueprint(with_biases, vocab_size).shapes.items():
        value = weights[name] if name in weights else np.zeros(shape, np.float32)
        tensors[f"model.{_their_name(name, model)}"] = value.T if name.endswith("kernel") else value
    tensors["final_logits_bias"] = tensors.pop("model.final_logits_bias")[None]
    for stack in _STACKS:  # Sinusoids too, or `transformers` reports them as missing.
        table = _position_table(stack, model, weights, positions)
        tensors[f"model.{stack}.embed_positions.weight"] = table
    return {key: np.ascontiguousarray(value) for key, value in tensors.items()}


def _convert(key: str, tensor: np.ndarray, name: str, shape: tuple[int, ...]) -> np.ndarray:
    expected = shape[::-1] if name.endswith("kernel") else shape
    expected = (1, *shape) if name == "logits_bias" else expected
    if tensor.shape != expected:
        raise InputError(f"{key} has shape {tensor.shape}, but config.json implies {expected}.")
    if not jnp.issubdtype(tensor.dtype, jnp.floating):
        raise InputError(f"{key} holds {tensor.dtype}. Give a checkpoint that is not quantized.")
    value = tensor.astype(np.float32, copy=False)
    return value.T if name.endswith("kernel") else value.reshape(shape)


def _position_table(
    stack: str, model: TransformerConfig, weights: Mapping[str, np.ndarray], length: int
) -> np.ndarray:
    learned = weights.get(f"{stack}_input.positions")
    table = sinusoids(length, model) if learned is None else learned.copy()
    if stack == "decoder" and model.start_vector == "zero":
        # Position 0 only ever holds the start token, so its row can cancel that token's.
        table[model.position_offset] -= model.embedding_scale * weights[_EMBEDDING][model.start_id]
    return table


def _their_name(name: str, model: TransformerConfig) -> str:
    for pattern, replacement in (_T5_RENAMES if model.relative_buckets else _RENAMES).items():
        name = re.sub(pattern, replacement, name)
    return name.replace(".wi.", ".wi_0.") if model.gated_feedforward else name


def _blueprint(model: TransformerConfig, vocab_size: int) -> Blueprint:
    return Blueprint(lambda rngs: Transformer(model, vocab_size, rngs=rngs))
