"""The files of a model's folder. Under `parts` lie the other models that it works with."""

import shutil
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sumlab.errors import InputError
from sumlab.files import atomic_write
from sumlab.text.vocab import RECORD, tokenizer_files

CONFIG = "model.json"
WEIGHTS = "weights.safetensors"
_PARTS = "parts"
_CHECKSUM = "crc32"  # In the file's own header, so that the two are replaced together.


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
