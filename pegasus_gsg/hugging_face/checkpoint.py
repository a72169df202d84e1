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
from pegasus_gsg.hugging_face.generation import KNOWN, as_ids, import_search
from pegasus_gsg.system import PegasusSystem
from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig
from sumlab.text.ported import PortedTokenizer
from sumlab.training.config import TrainingConfig

logger = logging.getLogger("sumlab.hugging_face")

GENERATION = "generation_config.json"
_FORCE_BOS = "force_bos_token_to_be_generated"  # How older BART configs force their first token.
_VERSION = 2  # Part of fingerprints. Raise it when the same files come to give another model.
_USUAL_SOURCE_LENGTH = 512  # T5's in pretraining, for a checkpoint that states no limit.
_NO_LIMIT = 10**6  # `transformers` writes 1e30 for a tokenizer that has none.
_HUB_NAME = re.compile(r"(hf:)?(\w[\w.-]*/\w[\w.-]*)", re.ASCII)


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
        older = {key: value for key, value in stored.items() if key in {*KNOWN, _FORCE_BOS}}
        settings = files.json(GENERATION) if files.has(GENERATION) else older
        with self._naming_errors():
            for_summaries, self._prefix = _summarization_settings(stored)
        settings |= for_summaries
        if settings.pop(_FORCE_BOS, False):
            settings["forced_bos_token_id"] = (self._config | settings).get("bos_token_id")
        self._settings = {key: value for key, value in settings.items() if value is not None}
        ids = self._config | self._settings
        self._start_id = ids["decoder_start_token_id"]
        if self._start_id is None:
            self._start_id = ids.get("bos_token_id")
        self._end_id = as_ids(ids["eos_token_id"])[0]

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
