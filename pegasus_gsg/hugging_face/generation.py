"""Hugging Face's generation settings as a `SearchConfig`, and the way back."""

from typing import Any

from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig, StoppingName
from sumlab.text.tokenizer import Subwords

# Our stopping rule for each value of `early_stopping`.
STOPPING: dict[bool | str, StoppingName] = {
    True: "hugging_face_early",
    False: "hugging_face",
    "never": "hugging_face_never",
}
# The generation settings that the search follows.
_MAPPED = {
    *("num_beams", "length_penalty", "early_stopping", "no_repeat_ngram_size", "suppress_tokens"),
    *("min_length", "max_length", "min_new_tokens", "max_new_tokens"),
    *("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id"),
    *("forced_bos_token_id", "forced_eos_token_id"),
    *("do_sample", "temperature", "top_k", "top_p", "repetition_penalty"),
}
# Settings that the search lacks, each with the value at which it does nothing.
_LACKING = {
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "num_beam_groups": 1,
    "diversity_penalty": 0,
    "num_return_sequences": 1,
    "guidance_scale": 1,
    "penalty_alpha": 0,
    "renormalize_logits": False,
    "token_healing": False,
    "bad_words_ids": [],
    "force_words_ids": [],
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "stop_strings": [],
    "constraints": [],
    "forced_decoder_ids": [],
    "exponential_decay_length_penalty": None,
    "watermarking_config": None,
    "dola_layers": None,
    "max_time": None,
}
# The same for those that count only when sampling. Ours keeps no beam.
_LACKING_IF_SAMPLING = {
    "num_beams": 1,
    "min_p": 0,
    "top_h": None,
    "typical_p": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
}
KNOWN = {*_MAPPED, *_LACKING, *_LACKING_IF_SAMPLING}
# Beginnings of the names that concern speed or extra outputs.
_HARMLESS = (
    *("_", "transformers_version", "use_cache", "cache_", "max_cache_len", "low_memory"),
    *("compile_", "disable_compile", "output_", "return_", "remove_invalid_values"),
    *("assistant_", "num_assistant_", "is_assistant", "target_lookbehind"),
)
# For a checkpoint with no limit of its own. The 20 of `transformers` would cut most summaries.
_DEFAULT_NEW_TOKENS = 128
_DEFAULT_TOP_K = 50  # `transformers` applies it to a checkpoint that samples and names none.


def import_search(
    settings: dict[str, Any], *, end_id: int, unknown_id: int | None, positions: int | None
) -> tuple[SearchConfig, list[str]]:
    """The search, and the settings that it does not follow. No value of `settings` may be None.

    Hugging Face's lengths count the start token, and ours do not.
    """
    unfollowed = [
        key
        for key, value in settings.items()
        if key not in _MAPPED | _LACKING_IF_SAMPLING.keys()
        and not key.startswith(_HARMLESS)
        and value != _LACKING.get(key)
    ]
    sampling: dict[str, Any] = {}
    if settings.get("do_sample"):
        sampling = {key: settings.get(key) for key in ("temperature", "top_p")}
        sampling |= {"sample": True, "top_k": settings.get("top_k", _DEFAULT_TOP_K)}
        unfollowed += [
            k for k, idle in _LACKING_IF_SAMPLING.items() if settings.get(k, idle) != idle
        ]
    only = {"eos_token_id": end_id, "forced_eos_token_id": end_id, "suppress_tokens": unknown_id}
    ids = {key: as_ids(settings.get(key, [])) for key in only}
    unfollowed += [key for key, id_ in only.items() if ids[key] not in ([], [id_])]

    for key in ("min_length", "max_length", "min_new_tokens", "max_new_tokens"):
        if not isinstance(settings.get(key, 0), int):
            raise InputError(f"{key} must be a whole number, got {settings[key]!r}.")
    usual = 1 + _DEFAULT_NEW_TOKENS
    total = settings.get("max_length", min(usual, positions or usual))
    longest = settings.get("max_new_tokens", total - 1)
    shortest = settings.get("min_new_tokens", max(settings.get("min_length", 0) - 1, 0))
    force_end = ids["forced_eos_token_id"] == [end_id]
    if shortest >= longest and not force_end:  # A forced end overrides the minimum anyway.
        unfollowed.append("min_new_tokens" if "min_new_tokens" in settings else "min_length")
    if (early := settings.get("early_stopping", False)) not in tuple(STOPPING):
        raise InputError(f'early_stopping must be true, false or "never", got {early!r}.')
    search = SearchConfig(
        beam_size=settings.get("num_beams", 1),
        min_length=min(shortest, longest - 1),
        max_length=longest,
        length_penalty="power",
        alpha=settings.get("length_penalty", 1.0),
        stopping=STOPPING[early],
        ban_unknown=unknown_id in ids["suppress_tokens"],
        no_repeat_ngram=settings.get("no_repeat_ngram_size", 0),
        repetition_penalty=settings.get("repetition_penalty", 1.0),
        **sampling,
        first_token=settings.get("forced_bos_token_id"),
        force_end=force_end,
        keep_source_end=True,
        batch_size=4,  # A row of 1,024 tokens takes a large model about 300 MB.
    )
    return search, [f"{key}={settings.get(key)!r}" for key in unfollowed]


def export_search(search: SearchConfig, tokenizer: Subwords) -> tuple[dict[str, Any], list[str]]:
    """The settings, and where `transformers` will depart from the search."""
    early = {name: value for value, name in STOPPING.items()}
    nearest: dict[StoppingName, bool | str] = {"bound": "never", "first_finished": True}
    settings: dict[str, Any] = {  # Its lengths count the start token.
        "num_beams": 1 if search.sampling else search.beam_size,
        "min_length": search.min_length and search.min_length + 1,
        "max_length": search.max_length + 1,
        "no_repeat_ngram_size": search.no_repeat_ngram,
        "forced_bos_token_id": search.first_token,
        "forced_eos_token_id": tokenizer.end_id if search.force_end else None,
        "suppress_tokens": [tokenizer.unknown_id] if search.ban_unknown else None,
    }
    if search.repetition_penalty != 1:
        settings["repetition_penalty"] = search.repetition_penalty
    if search.sampling:
        settings |= {"do_sample": True, "top_k": search.top_k or 0}
        settings |= {"temperature": search.temperature, "top_p": search.top_p}
    if settings["num_beams"] > 1:  # Else `transformers` objects to them.
        settings["length_penalty"] = search.alpha
        settings["early_stopping"] = (early | nearest)[search.stopping]
    departures = []
    if search.length_penalty != "power" and search.alpha and not search.sampling:
        departures.append(f"search.length_penalty={search.length_penalty} becomes power")
    if search.stopping in nearest and not search.sampling:
        becomes = STOPPING[nearest[search.stopping]]
        departures.append(f"search.stopping={search.stopping} becomes {becomes}")
    if not search.keep_source_end:
        departures.append("search.keep_source_end=false becomes true")
    return {key: value for key, value in settings.items() if value is not None}, departures


def as_ids(value: int | list[int]) -> list[int]:
    return value if isinstance(value, list) else [value]
