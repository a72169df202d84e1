"""A Pegasus, BART or T5 checkpoint as a `StoredModel`, with the search that it asks for.

Only reading its weights loads JAX.
"""

import contextlib
import functools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pegasus_gsg.hugging_face import architecture, vocabulary
from pegasus_gsg.hugging_face.files import CONFIG, Files, hub_files, read_tensors, weight_files
from pegasus_gsg.system import PegasusSystem
from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig, StoppingName
from sumlab.text.ported import PortedTokenizer
from sumlab.training.config import TrainingConfig

logger = logging.getLogger("sumlab.hugging_face")

GENERATION = "generation_config.json"
_VERSION = 2  # Part of fingerprints. Raise it when the same files come to give another model.
_USUAL_SOURCE_LENGTH = 512  # T5's in pretraining, for a checkpoint that states no limit.
_NO_LIMIT = 10**6  # `transformers` writes 1e30 for a tokenizer that has none.
_HUB_NAME = re.compile(r"(hf:)?(\w[\w.-]*/\w[\w.-]*)", re.ASCII)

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
}
# Settings that the search lacks, each with the value at which it does nothing.
_LACKING = {
    "do_sample": False,
    "repetition_penalty": 1,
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
# Beginnings of the names that concern speed, extra outputs, or sampling, which `do_sample` reports.
_HARMLESS = (
    *("_", "transformers_version", "use_cache", "cache_", "max_cache_len", "low_memory"),
    *("compile_", "disable_compile", "output_", "return_", "remove_invalid_values"),
    *("assistant_", "num_assistant_", "is_assistant", "target_lookbehind"),
    *("temperature", "top_", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"),
)
# For a checkpoint with no limit of its own. The 20 of `transformers` would cut most summaries.
_DEFAULT_NEW_TOKENS = 128


def find(model: Path) -> "Checkpoint | None":
    """The `sumlab.importers` entry point."""
    if (model / CONFIG).is_file():
        return Checkpoint(Files(model))
    name = _HUB_NAME.fullmatch(model.as_posix())
    # If a folder `runs` exists, runs/typo is a mistyped path and must not be sent to the Hub.
    if name and (name[1] or not model.parent.exists()):
        return Checkpoint(hub_files(name[2]))
    return None


class Checkpoint:
    def __init__(self, files: Files) -> None:
        self._files = files
        stored = files.json(CONFIG)
        self._config = architecture.complete(stored, files.name)
        # Checkpoints from before generation_config.json keep its settings in config.json.
        older = {key: value for key, value in stored.items() if key in _MAPPED or key in _LACKING}
        settings = files.json(GENERATION) if files.has(GENERATION) else older
        with self._naming_errors():
            for_summaries, self._prefix = _summarization_settings(stored)
        settings |= for_summaries
        self._settings = {key: value for key, value in settings.items() if value is not None}
        ids = self._config | self._settings
        self._start_id = ids["decoder_start_token_id"]
        if self._start_id is None:
            self._start_id = ids.get("bos_token_id")
        self._end_id = _as_ids(ids["eos_token_id"])[0]

    def system(self) -> PegasusSystem:
        with self._naming_errors():
            search, _ = self._search()
            return PegasusSystem(
                model=architecture.import_model(self._config, self._start_id, self._prefix),
                training=TrainingConfig(
                    source_length=self._source_length(), target_length=search.max_length
                ),
                search=search,
                keep_source_end=True,
            )

    def vocab_size(self) -> int:
        return self._config["vocab_size"]

    def tokenizer(self) -> PortedTokenizer:
        """Fetches no weights."""
        return self._tokenizer

    def fingerprint(self) -> str:
        names = [CONFIG, GENERATION, *vocabulary.FILES, *weight_files(self._files)]
        return f"hugging_face@{_VERSION}:{self._files.fingerprint(names)}"

    def read(self) -> tuple[PortedTokenizer, dict[str, np.ndarray]]:
        from pegasus_gsg.hugging_face.tensors import import_weights

        model, (_, unfollowed) = self.system().model, self._search()
        layerdrop = ("encoder_layerdrop", "decoder_layerdrop")
        unfollowed += [f"{key}={self._config[key]}" for key in layerdrop if self._config.get(key)]
        if unfollowed:
            logger.warning(
                "%s asks for %s, which sumlab lacks, so results will differ from transformers'.",
                self._files.name,
                ", ".join(unfollowed),
            )
        with self._naming_errors():
            tokenizer = self._tokenizer
            return tokenizer, import_weights(read_tensors(self._files), model, tokenizer.size)

    @functools.cached_property
    def _tokenizer(self) -> PortedTokenizer:
        try:
            return vocabulary.import_tokenizer(
                self._files,
                architecture.family_of(self._config),
                size=self._config["vocab_size"],
                pad_id=self._config["pad_token_id"],
                start_id=self._start_id,
                end_id=self._end_id,
            )
        except InputError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise InputError(
                f"Its tokenizer's files are not as expected ({error!r}). Fetch them again."
            ) from error

    def _search(self) -> tuple[SearchConfig, list[str]]:
        suppresses = self._settings.get("suppress_tokens")
        return import_search(
            self._settings,
            end_id=self._end_id,
            unknown_id=self._tokenizer.unknown_id if suppresses else None,
            positions=architecture.position_limit(self._config),
        )

    def _source_length(self) -> int:
        stated = self._files.json(vocabulary.SETTINGS).get("model_max_length")
        limits = (stated, architecture.position_limit(self._config))
        return int(min((n for n in limits if n and n < _NO_LIMIT), default=_USUAL_SOURCE_LENGTH))

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if str(error).startswith(self._files.name):
                raise
            raise InputError(f"Cannot import {self._files.name}. {error}") from error


def import_search(
    settings: dict[str, Any], *, end_id: int, unknown_id: int | None, positions: int | None
) -> tuple[SearchConfig, list[str]]:
    """The search, and the settings that it does not follow. No value of `settings` may be None.

    Hugging Face's lengths count the start token, and ours do not.
    """
    unfollowed = [
        key
        for key, value in settings.items()
        if key not in _MAPPED and not key.startswith(_HARMLESS) and value != _LACKING.get(key)
    ]
    only = {"eos_token_id": end_id, "forced_eos_token_id": end_id, "suppress_tokens": unknown_id}
    ids = {key: _as_ids(settings.get(key, [])) for key in only}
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
        first_token=settings.get("forced_bos_token_id"),
        force_end=force_end,
        keep_source_end=True,
        batch_size=4,  # A row of 1,024 tokens takes a large model about 300 MB.
    )
    return search, [f"{key}={settings.get(key)!r}" for key in unfollowed]


def _summarization_settings(config: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """config.json's search settings for summaries, which override the others, and its prefix."""
    tasks = config.get("task_specific_params") or {}
    settings = (tasks.get("summarization") or {}) if isinstance(tasks, dict) else None
    if not isinstance(settings, dict) or not isinstance(settings.get("prefix") or "", str):
        raise InputError(
            "task_specific_params.summarization must be an object, and its prefix a string."
        )
    search = {key: value for key, value in settings.items() if key != "prefix"}
    return search, (settings.get("prefix") or "").strip()


def _as_ids(value: int | list[int]) -> list[int]:
    return value if isinstance(value, list) else [value]
