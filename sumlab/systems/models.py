"""A trained model on disk: its config, tokenizer and weights. The folder loads alone.

Under `parts` lie the other models that it works with, each a folder of the same kind.
"""

import dataclasses
import os
import shutil
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import safetensors.numpy

from sumlab.base import plugins
from sumlab.base.config import from_dict, override, resolved, to_dict
from sumlab.base.errors import InputError
from sumlab.base.files import atomic_write, hash_files, user_path
from sumlab.base.formats import read_record, write_record
from sumlab.decoding.summarizer import Summarizer
from sumlab.systems.system import (
    Baseline,
    Trainable,
    check_search,
    find_named,
    find_system,
    name_of,
)
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import RECORD, load_tokenizer, save_tokenizer, tokenizer_files
from sumlab.training.seen import Seen

if TYPE_CHECKING:
    from sumlab.training.task import Task

CONFIG = "model.json"
WEIGHTS = "weights.safetensors"
_PARTS = "parts"
_CHECKSUM = "crc32"  # In the file's own header, so that the two are replaced together.


class StoredModel(Protocol):
    """A model on disk, in our own format or in another library's."""

    def system(self) -> Trainable:
        """Its settings. Planning calls this, so it must fetch no weights."""

    def fingerprint(self) -> str:
        """Changes whenever the tokenizer or the weights do."""

    def read(self) -> tuple[Tokenizer, Mapping[str, np.ndarray]]:
        """Its tokenizer and weights. Warns of all that is lost on the way."""


@dataclasses.dataclass(frozen=True)
class OwnModel:
    """The `StoredModel` that sumlab itself writes."""

    folder: Path

    def system(self) -> Trainable:
        return read_system(self.folder)

    def fingerprint(self) -> str:
        return fingerprint_model(self.folder)

    def read(self) -> tuple[Tokenizer, Mapping[str, np.ndarray]]:
        return load_tokenizer(self.folder), read_weights(self.folder)


def load(
    model: str | os.PathLike[str],
    settings: Mapping[str, Any] | None = None,
    *,
    code: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
) -> Summarizer:
    """Opens a trained model's folder, a Hugging Face name or folder, or a system that needs no
    training, such as `lead3` or your own FILE.py:NAME.

    `settings` change how it decodes, as in `{"search.beam_size": 8}`. `code` names the file, or
    files, of your own that the model was built with. A model cannot run a file by itself.
    """
    given = [code] if isinstance(code, str | os.PathLike) else code or ()
    files = [plugins.allow(path) for path in given]
    settings = settings or {}
    if (named := find_named(str(model))) and not (user_path(model) / CONFIG).exists():
        kind, implied = named
        if not issubclass(kind, Baseline):
            raise InputError(f"{model} needs training; give the path that `sumlab train` prints.")
        return override(kind(), {**implied, **settings}).summarizer()

    stored = open_model(path := model_path(model))
    summarizer = _summarizer(stored, with_search(resolved(stored.system(), files), settings))
    summarizer.path, summarizer.settings, summarizer.seen = path, settings, Seen(path)
    return summarizer


def model_path(model: str | os.PathLike[str]) -> Path:
    """Keeps a name such as owner/model as it is.

    A missing path such as ./owner/model is made absolute, so that no importer takes it for a name.
    """
    path = user_path(model)
    return path if path.as_posix() == model or path.exists() else path.absolute()


def open_model(model: Path) -> StoredModel:
    """Other formats come through the `sumlab.importers` entry points.

    Each is a function that takes a folder or a name, and gives a `StoredModel`, or None if the
    model is not of its kind. It must not import JAX.
    """
    if not (model / CONFIG).is_file():
        for name in plugins.names("importers"):
            if found := plugins.load("importers", name)(model):
                return found
    return OwnModel(model)


def vocab_size(model: Path) -> int | None:
    """Fetches no weights. None unless the model's importer offers a `vocab_size` method."""
    stored = open_model(model)
    if not isinstance(stored, OwnModel):
        return stored.vocab_size() if hasattr(stored, "vocab_size") else None
    try:
        return load_tokenizer(model).size
    except InputError:  # Whatever runs the model will say what is missing.
        return None


def with_search(system: Trainable, settings: Mapping[str, Any]) -> Trainable:
    system = override(system, settings)
    for path in settings:
        if not path.startswith("search."):
            raise InputError(f"{path} is fixed by training; only search settings can change now.")
    return system


def open_summarizer(folder: Path, system: Trainable) -> Summarizer:
    """The weights in `folder`, decoding as `system` says."""
    return _summarizer(OwnModel(folder), system)


def restore(folder: Path) -> tuple["Task", Any]:
    """A trained model's task and network, for a system that has it as a part."""
    return _restore(OwnModel(folder), read_system(folder))


def _summarizer(stored: StoredModel, system: Trainable) -> Summarizer:
    task, model = _restore(stored, system)
    summarizer = task.summarizer(model)
    # It is read again on request, since a summarizer may hold its weights in another form.
    summarizer.open_module = lambda: _restore(stored, system)[1]
    return summarizer


def _restore(stored: StoredModel, system: Trainable) -> tuple["Task", Any]:
    from sumlab.decoding.beam_summarizer import placed
    from sumlab.nn.weights import Blueprint

    system = resolved(system)  # The user's file must not run later, while JAX is tracing.
    tokenizer, weights = stored.read()
    check_search(system, tokenizer.size)
    weights = dict(weights)  # The importer's own mapping may be read-only, or kept.
    parts = part_folders(stored.folder, system.parts) if isinstance(stored, OwnModel) else {}
    task = system.task(tokenizer, **parts)
    blueprint = Blueprint(task.init)
    blueprint.check(weights)
    # One at a time, so that the host never holds two copies of a large model.
    weights = {name: placed(weights.pop(name), system.search) for name in list(weights)}
    return task, blueprint.build(weights)


def save_model(
    folder: Path, system: Trainable, tokenizer: Tokenizer, weights: Mapping[str, Any]
) -> None:
    save_tokenizer(tokenizer, folder)
    write_weights(folder, weights)
    write_system(folder, system)


def write_system(folder: Path, system: Trainable) -> None:
    write_record(folder / CONFIG, {"system": name_of(system), "config": to_dict(system)})


def read_system(folder: Path) -> Trainable:
    if not (folder / CONFIG).is_file():
        problem = f"it has no {CONFIG}" if folder.is_dir() else "there is no such folder"
        raise InputError(
            f"{folder} is not a trained model: {problem}. "
            "Give the path that `sumlab train` prints last, a Hugging Face folder or OWNER/NAME, "
            "or a system from `sumlab list`."
        )
    record = read_record(folder / CONFIG)
    kind = find_system(record["system"]) if {"system", "config"} <= record.keys() else None
    if kind is None or not issubclass(kind, Trainable):
        raise InputError(f"{folder / CONFIG} does not describe a trained model; restore it.")
    return from_dict(kind, record["config"])


def fingerprint_model(folder: Path) -> str:
    return hash_files([folder / WEIGHTS, *tokenizer_files(folder), *files_of_parts(folder)])


def write_weights(folder: Path, weights: Mapping[str, Any]) -> None:
    with atomic_write(folder / WEIGHTS) as partial:
        arrays = {name: np.asarray(value, order="C") for name, value in weights.items()}
        # As bytes, since `save_file` makes a file that only its owner can read.
        partial.write_bytes(safetensors.numpy.save(arrays, {_CHECKSUM: _checksum(arrays)}))


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            stored = (file.metadata() or {}).get(_CHECKSUM)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder / WEIGHTS} is missing or damaged: {error}") from error
    if stored is not None and stored != _checksum(arrays):
        raise InputError(
            f"{folder / WEIGHTS} is damaged: its checksum does not match. "
            "Copy it again, or delete its stage and train anew."
        )
    return arrays


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    value = 0
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(array.reshape(-1).view(np.uint8).data, zlib.crc32(name.encode(), value))
    return f"{value:08x}"


def part_folders(model: Path, names: Iterable[str]) -> dict[str, Path]:
    folders = {name: model / _PARTS / name for name in names}
    for name, folder in folders.items():
        if not (folder / CONFIG).is_file():
            raise InputError(f"{model} lacks its {name}, {folder}. Copy the whole folder.")
    return folders


def copy_parts(parts: Mapping[str, Path], model: Path, tuned: Collection[str]) -> None:
    """The `tuned` ones go without their weights, which the model's own replace."""
    for name, source in parts.items():
        for path in model_files(source):
            if name not in tuned or path != source / WEIGHTS:
                with atomic_write(model / _PARTS / name / path.relative_to(source)) as partial:
                    shutil.copyfile(path, partial)


def model_files(folder: Path) -> list[Path]:
    """All that loading reads, and none of the logs and records that a stage leaves beside it."""
    own = [folder / CONFIG, folder / WEIGHTS]
    if (folder / RECORD).exists():  # A part that is no network may have no tokenizer.
        own += [folder / RECORD, *tokenizer_files(folder)]
    return [*filter(Path.exists, own), *files_of_parts(folder)]


def files_of_parts(model: Path) -> list[Path]:
    parts = sorted(model.glob(f"{_PARTS}/*/{CONFIG}"))
    return [path for config in parts for path in model_files(config.parent)]
