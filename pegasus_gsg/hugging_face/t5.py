"""The config.json of T5, T5 v1.1, Flan-T5 and mT5, to and from a TransformerConfig."""

from typing import Any

from pegasus_gsg.config import TransformerConfig
from sumlab.errors import InputError

# The settings that every T5 has.
FORM: dict[str, Any] = {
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
}
_FIELDS = {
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
# What `transformers` assumes where config.json is silent.
_T5 = {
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
_MT5 = {"vocab_size": 250112, "num_layers": 8, "d_ff": 1024, "num_heads": 6}
DEFAULTS = {"t5": _T5, "mt5": _T5 | _MT5 | {"feed_forward_proj": "gated-gelu"}}
_GATED = "gated-"


def activation_name(config: dict[str, Any]) -> str:
    """As other models name it. "gated-gelu" alone means the approximation by tanh."""
    name = str(config["feed_forward_proj"])
    return "gelu_new" if name == "gated-gelu" else name.removeprefix(_GATED)


def import_settings(config: dict[str, Any]) -> dict[str, Any]:
    """All but the activation and the start token."""
    for key in ("d_kv", "relative_attention_num_buckets"):
        if config[key] is None:
            raise InputError(f"{key} must be a whole number, got None.")
    settings = FORM | {field: config[key] for key, field in _FIELDS.items()}
    if settings["decoder_layers"] is None:
        settings["decoder_layers"] = settings["encoder_layers"]
    # The first T5 ties and scales its output, and the later ones do neither. Since version 5,
    # `transformers` writes tie_word_embeddings=true for all, and only the scaling tells.
    tied = config.get("scale_decoder_outputs", config.get("tie_word_embeddings") is not False)
    tied = tied and config["model_type"] == "t5"
    return settings | {
        "head_dim": config["d_kv"],
        "gated_feedforward": config["feed_forward_proj"].startswith(_GATED),
        "tied_output": tied,
        "scale_output": tied,
        "final_dropout": True,
    }


def export_settings(model: TransformerConfig, activation: str) -> dict[str, Any]:
    """An mT5 is written as the T5 v1.1 that it is."""
    if model.gated_feedforward:
        if activation == "gelu":
            raise InputError(
                "transformers has no model like this one: the nearest, t5, gates with "
                "model.activation=gelu_tanh."
            )
        activation = _GATED + activation.removesuffix("_new")
    return {key: getattr(model, field) for key, field in _FIELDS.items()} | {
        "d_kv": model.head_size,
        "feed_forward_proj": activation,
        "tie_word_embeddings": model.tied_output,
    }
