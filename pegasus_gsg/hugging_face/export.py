"""Writes a model as a folder that `transformers` loads."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy

from pegasus_gsg.hugging_face import architecture, tensors, vocabulary
from pegasus_gsg.hugging_face.checkpoint import GENERATION
from pegasus_gsg.hugging_face.files import CONFIG, SAFETENSORS
from pegasus_gsg.hugging_face.generation import export_search
from pegasus_gsg.system import PegasusSystem
from sumlab.base.errors import InputError
from sumlab.base.files import PARTIAL, atomic_write, make_parents, write_json
from sumlab.systems.models import open_model, with_search
from sumlab.systems.system import name_of, system_names
from sumlab.text.tokenizer import Subwords

logger = logging.getLogger("sumlab.hugging_face")

_LEAST_POSITIONS = 1024  # Sinusoids cost nothing, and leave room to raise the limits later.
_UNFINISHED = ".export-unfinished"  # Marks a folder that the same command may take up again.


def export(model: Path, output: Path, settings: Mapping[str, Any] | None = None) -> None:
    """`settings` change the search that is written with the model."""
    used = output.exists() and (not output.is_dir() or any(output.iterdir()))
    if used and not (output / _UNFINISHED).exists():
        raise InputError(f"{output} exists and is not an empty folder. Choose a new one.")
    only = "and only PEGASUS, BART and T5 models can be exported"
    if str(model) in system_names() and not model.exists():
        raise InputError(f"{model} is no trained model, {only}.")
    stored = open_model(model)
    system = with_search(stored.system(), settings or {})
    if type(system) is not PegasusSystem:  # A subclass has weights that transformers would drop.
        raise InputError(f"{model} is a {name_of(system)} model, {only}.")
    source_length = system.search.source_length or system.training.source_length
    system.model.check_length("search.source_length", source_length)
    system.model.check_length("search.max_length", system.search.max_length)
    lengths = (source_length, system.training.target_length, system.search.max_length)
    positions = max(_LEAST_POSITIONS, *lengths)
    config, departures = architecture.export_model(system.model, positions)

    tokenizer, weights = stored.read()
    assert isinstance(tokenizer, Subwords)
    ids = {
        "pad_token_id": tokenizer.pad_id,
        "bos_token_id": next(iter(tokenizer.prefix_ids), tokenizer.pad_id),
        "eos_token_id": tokenizer.end_id,
        "decoder_start_token_id": system.model.start_id,
    }
    search, search_departures = export_search(system.search, tokenizer)
    departures += search_departures
    records = vocabulary.export_tokenizer(tokenizer, source_length) | {
        GENERATION: ids | search,
        # This is written last, so that an unfinished folder does not load as a model.
        # `transformers` would force the end token if forced_eos_token_id were left out.
        CONFIG: config | ids | {"vocab_size": tokenizer.size, "forced_eos_token_id": None},
    }
    _write(
        output, tensors.export_weights(weights, system.model, tokenizer.size, positions), records
    )
    if departures:
        logger.warning(
            "transformers cannot follow every setting, so its summaries may differ: %s.",
            "; ".join(departures),
        )


def _write(output: Path, arrays: dict[str, Any], records: dict[str, Any]) -> None:
    """Writes all of the files or none. After a kill, the `_UNFINISHED` mark stays behind."""
    with contextlib.ExitStack() as undo:
        make_parents(output / _UNFINISHED, undo)
        (output / _UNFINISHED).touch()
        for name in (_UNFINISHED, SAFETENSORS, *records):
            undo.callback((output / name).unlink, missing_ok=True)
        (output / CONFIG).unlink(missing_ok=True)
        for partial in output.glob(f"{PARTIAL}*"):
            partial.unlink()
        with atomic_write(output / SAFETENSORS) as partial:
            partial.write_bytes(safetensors.numpy.save(arrays, {"format": "pt"}))
        for name, record in records.items():
            write_json(output / name, record)
        undo.pop_all()
    (output / _UNFINISHED).unlink()
