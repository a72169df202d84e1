"""The config.json of Pegasus, BART and T5, to and from a TransformerConfig.

The family "t5" covers T5 v1.1, Flan-T5 and mT5 too. A family's form is the settings that all of its
models share. Its fields are the keys of config.json that map straight to a setting.
"""

import dataclasses
from typing import Any, Literal

from pegasus_gsg.config import Activation, TransformerConfig
from sumlab.base.errors import InputError
from sumlab.base.slots import short_spec

Family = Literal["pegasus", "bart", "t5"]

_FAMILIES: dict[str, Family] = {"pegasus": "pegasus", "bart": "bart", "t5": "t5", "mt5": "t5"}
_CLASSES = {"pegasus": "Pegasus", "bart": "Bart", "t5": "T5"}
# Where Pegasus and BART agree, and T5 does not.
_NOT_T5 = {
    "norm_kind": "layer",
    "scale_attention": True,
    "gated_feedforward": False,
    "tied_output": True,
    "scale_output": False,
}
FORMS: dict[Family, dict[str, Any]] = {
    "pegasus": {"norm": "pre", "embedding_norm": False, "position_offset": 0, **_NOT_T5},
    "bart": {"norm": "post", "embedding_norm": True, "position_offset": 2, **_NOT_T5},
    "t5": {
        "norm": "pre",
        "norm_kind": "rms",
        "embedding_norm": False,
        "scale_embedding": False,
        "learned_positions": None,
        "start_vector": "token_embedding",
        "attention_bias": False,
        "scale_attention": False,
        "feedforward_bias": False,
        "logits_bias": False,
    },
}
_FIELDS = {
    "encoder_layers": "encoder_layers",
    "decoder_layers": "decoder_layers",
    "d_model": "dim",
    "encoder_ffn_dim": "feedforward_dim",
    "encoder_attention_heads": "heads",
    "dropout": "dropout",
    "attention_dropout": "attention_dropout",
    "activation_dropout": "activation_dropout",
    "scale_embedding": "scale_embedding",
}
_T5_FIELDS = {
    "num_layers": "encoder_layers",
    "num_decoder_layers": "decoder_layers",
    "d_model": "dim",
    "d_ff": "feedforward_dim",
    "num_heads": "heads",
    "relative_attention_num_buckets": "relative_buckets",
    "relative_attention_max_distance": "relative_max_distance",
    "dropout_rate": "dropout",
    "layer_norm_epsilon": "layer_norm_epsilon",
}
# Our decoder has the sizes of the encoder, so each of these keys must equal its twin.
_TWINS = {
    "decoder_ffn_dim": "encoder_ffn_dim",
    "decoder_attention_heads": "encoder_attention_heads",
}
_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}
# What `transformers` assumes where config.json is silent.
_SHARED_DEFAULTS = {
    "vocab_size": 50265,
    "max_position_embeddings": 1024,
    "encoder_layers": 12,
    "decoder_layers": 12,
    "d_model": 1024,
    "encoder_ffn_dim": 4096,
    "decoder_ffn_dim": 4096,
    "encoder_attention_heads": 16,
    "decoder_attention_heads": 16,
    "activation_function": "gelu",
    "dropout": 0.1,
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
    "scale_embedding": False,
}
_T5_DEFAULTS = {
    "vocab_size": 32128,
    "num_layers": 6,
    "num_decoder_layers": None,
    "d_model": 512,
    "d_ff": 2048,
    "d_kv": 64,
    "num_heads": 8,
    "relative_attention_num_buckets": 32,
    "relative_attention_max_distance": 128,
    "dropout_rate": 0.1,
    "layer_norm_epsilon": 1e-6,
    "feed_forward_proj": "relu",
    "pad_token_id": 0,
    "eos_token_id": 1,
    "decoder_start_token_id": 0,
}
_MT5_SIZES = {"vocab_size": 250112, "num_layers": 8, "d_ff": 1024, "num_heads": 6}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "pegasus": {
        **_SHARED_DEFAULTS,
        "pad_token_id": 0,
        "eos_token_id": 1,
        "decoder_start_token_id": 0,
    },
    "bart": {**_SHARED_DEFAULTS, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2},
    "t5": _T5_DEFAULTS,
    "mt5": {**_T5_DEFAULTS, **_MT5_SIZES, "feed_forward_proj": "gated-gelu"},
}
_GATED = "gated-"
# An export builds `sinusoids` and `start_vector` into its position tables, and records them under
# this key of config.json. `transformers` carries the key along unread.
_IN_TABLES = "sumlab_position_tables"
_LAYER_NORM_EPSILON = 1e-5  # PyTorch's, which only T5's config.json can change.


def complete(stored: dict[str, Any], name: str) -> dict[str, Any]:
    """config.json with its defaults filled in."""
    if (family := stored.get("model_type")) not in tuple(_DEFAULTS):
        raise InputError(
            f"{name} has model_type {family!r}, and sumlab imports only {', '.join(_DEFAULTS)}."
        )
    config = _DEFAULTS[family] | stored
    for key in ("vocab_size", "max_position_embeddings", "pad_token_id"):
        if key in _DEFAULTS[family] and not isinstance(config[key], int):
            raise InputError(f"{name} has {key}={config[key]!r}, which must be a whole number.")
    return config


def family_of(config: dict[str, Any]) -> Family:
    return _FAMILIES[config["model_type"]]


def position_limit(config: dict[str, Any]) -> int | None:
    """The most tokens that the model can read. T5's relative positions have no limit."""
    return None if family_of(config) == "t5" else config["max_position_embeddings"]


def import_model(config: dict[str, Any], start_id: int, prefix: str) -> TransformerConfig:
    family = family_of(config)
    settings = _import_t5(config) if family == "t5" else _import_pegasus_or_bart(config, start_id)
    return TransformerConfig(
        **FORMS[family] | settings,
        start_id=start_id,
        share_dropout_masks=False,
        source_prefix=prefix,
    )


def export_model(model: TransformerConfig, positions: int) -> tuple[dict[str, Any], list[str]]:
    """The config, and where it departs from the model. `positions` sizes the table of sinusoids."""
    if model.positions:
        raise InputError(
            f"transformers cannot run your own position encoding, {short_spec(model.positions)}, "
            "so this model cannot be exported. Train one without model.positions."
        )
    if model.rotary or model.shifted_heads:
        raise InputError(
            "transformers has no model with rotary positions or shifted keys (model.rotary, "
            "model.shifted_heads), which is how the demo and cpu recipes learn to copy. For a "
            "model that exports, fine-tune a checkpoint with --init, or train at --scale=paper."
        )
    activation = "gelu_new" if model.activation == "gelu_tanh" else model.activation
    departures = []
    family: Family
    if model.relative_buckets:
        family = "t5"
        _require_form(model, family, FORMS[family] | {"scale_output": model.tied_output})
        config = _export_t5(model, activation)
    else:
        family = "bart" if model.learned_positions else "pegasus"
        _require_form(model, family, FORMS[family])
        if model.heads * model.head_size != model.dim:
            _require_form(model, family, {"head_dim": None})
        config = _export_pegasus_or_bart(model, positions) | {"activation_function": activation}
        if (epsilon := model.layer_norm_epsilon) != _LAYER_NORM_EPSILON:
            departures.append(f"model.layer_norm_epsilon={epsilon} becomes {_LAYER_NORM_EPSILON}")
    if model.source_prefix:
        config["task_specific_params"] = {"summarization": {"prefix": f"{model.source_prefix} "}}
    config["architectures"] = [f"{_CLASSES[family]}ForConditionalGeneration"]
    return {"model_type": family, "is_encoder_decoder": True} | config, departures


def _activation(key: str, name: Any) -> Activation:
    if name not in tuple(_ACTIVATIONS):
        raise InputError(f"{key} is {name!r}, and sumlab has only {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def _require_form(model: TransformerConfig, family: Family, form: dict[str, Any]) -> None:
    for field, needed in form.items():
        if getattr(model, field) != needed:
            raise InputError(
                f"transformers has no model like this one: the nearest, {family}, needs "
                f"model.{field}={needed}."
            )


def _import_pegasus_or_bart(config: dict[str, Any], start_id: int) -> dict[str, Any]:
    for key, twin in _TWINS.items():
        if config[key] != config[twin]:
            raise InputError(
                f"{key} is {config[key]} and {twin} is {config[twin]}, but sumlab's Transformer "
                "needs them equal."
            )
    learned = family_of(config) == "bart"
    starts_with_pad = start_id == config["pad_token_id"]
    settings = {field: config[key] for key, field in _FIELDS.items()} | {
        "activation": _activation("activation_function", config["activation_function"]),
        "learned_positions": config["max_position_embeddings"] if learned else None,
        "start_vector": "pad_embedding" if starts_with_pad else "token_embedding",
        "attention_bias": True,
        "logits_bias": True,
    }
    in_tables = config.get(_IN_TABLES, {})
    return settings | {k: in_tables[k] for k in ("sinusoids", "start_vector") if k in in_tables}


def _export_pegasus_or_bart(model: TransformerConfig, positions: int) -> dict[str, Any]:
    settings = dataclasses.asdict(model)
    for field in ("attention_dropout", "activation_dropout"):
        settings[field] = model.dropout if settings[field] is None else settings[field]
    config = {key: settings[field] for key, field in _FIELDS.items()}
    config |= {key: config[twin] for key, twin in _TWINS.items()}
    config["max_position_embeddings"] = model.learned_positions or positions
    folded = model.sinusoids == "original" or model.start_vector == "zero"
    if folded and not model.learned_positions:
        config[_IN_TABLES] = {"sinusoids": model.sinusoids, "start_vector": model.start_vector}
    return config


def _import_t5(config: dict[str, Any]) -> dict[str, Any]:
    projection = str(config["feed_forward_proj"])
    # In this one name, "gelu" means the approximation by tanh.
    activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix(_GATED)
    for key in ("d_kv", "relative_attention_num_buckets"):
        if config[key] is None:
            raise InputError(f"{key} must be a whole number, got None.")
    settings = {field: config[key] for key, field in _T5_FIELDS.items()}
    if settings["decoder_layers"] is None:
        settings["decoder_layers"] = settings["encoder_layers"]
    # The first T5 ties and scales its output, and the later ones do neither. Since version 5,
    # `transformers` writes tie_word_embeddings=true for all, and only the scaling tells.
    tied = config.get("scale_decoder_outputs", config.get("tie_word_embeddings") is not False)
    tied = tied and config["model_type"] == "t5"
    return settings | {
        "activation": _activation("feed_forward_proj", activation),
        "head_dim": config["d_kv"],
        "gated_feedforward": projection.startswith(_GATED),
        "tied_output": tied,
        "scale_output": tied,
        "final_dropout": True,
    }


def _export_t5(model: TransformerConfig, activation: str) -> dict[str, Any]:
    """An mT5 is written as a T5 v1.1, which has the same architecture."""
    if model.gated_feedforward:
        if activation == "gelu":
            raise InputError(
                "transformers has no model like this one: the nearest, t5, gates with "
                "model.activation=gelu_tanh."
            )
        activation = _GATED + activation.removesuffix("_new")
    return {key: getattr(model, field) for key, field in _T5_FIELDS.items()} | {
        "d_kv": model.head_size,
        "feed_forward_proj": activation,
        "tie_word_embeddings": model.tied_output,
    }
