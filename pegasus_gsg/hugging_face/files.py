"""A checkpoint's files and tensors, in a folder or on the Hub.

A file on the Hub is fetched when it is first read. Tensors may be safetensors or PyTorch's pickles,
whole or in shards.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # Teaches NumPy bfloat16.
import numpy as np
import safetensors

from sumlab.base.errors import InputError, needing_extra
from sumlab.base.files import hash_files, read_json

CONFIG = "config.json"
SAFETENSORS = "model.safetensors"
_PYTORCH = "pytorch_model.bin"


class Files:
    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self._folder = folder

    def has(self, name: str) -> bool:
        return (self._folder / name).is_file()

    def path(self, name: str) -> Path:
        if not self.has(name):
            raise InputError(f"{self.name} has no {name}. Give a complete checkpoint.")
        return self._folder / name

    def json(self, name: str, *, required: bool = False) -> dict[str, Any]:
        """Empty if there is no such file, unless it is `required`."""
        content = read_json(self.path(name)) if required or self.has(name) else {}
        if not isinstance(content, dict):
            raise InputError(f"{name} of {self.name} is not a JSON object. Restore it.")
        return content

    def fingerprint(self, names: list[str]) -> str:
        paths = [self.path(name) for name in names if self.has(name)]
        return _hash(tuple((path, path.stat().st_ctime_ns) for path in paths))


class HubFiles(Files):
    """The files of one commit of a repository. Offline, only those in the cache are listed."""

    def __init__(self, repository: str) -> None:
        import huggingface_hub
        from huggingface_hub import errors

        try:
            super().__init__(Path(huggingface_hub.hf_hub_download(repository, CONFIG)).parent)
        except errors.GatedRepoError as error:
            raise InputError(
                f"{repository} is gated. Accept its terms on the Hub, and set HF_TOKEN."
            ) from error
        except (OSError, errors.EntryNotFoundError, errors.HFValidationError) as error:
            unreached = isinstance(error, errors.LocalEntryNotFoundError)
            hub = "could not be asked for it" if unreached else "shows no model of that name"
            raise InputError(
                f"{repository} is not a trained model: there is no such folder, and the Hugging "
                f"Face Hub {hub}. Check the spelling, the connection and HF_TOKEN."
            ) from error
        self.name, self._commit = repository, self._folder.name
        try:
            listed = huggingface_hub.HfApi().model_info(repository, revision=self._commit).siblings
            self._names = {file.rfilename for file in listed or ()}
        except Exception:  # Each version's HTTP library has errors of its own.
            self._names = {path.name for path in self._folder.iterdir()}
            self.name += " (as cached, since the Hub is out of reach)"
        self._repository = repository

    def has(self, name: str) -> bool:
        return name in self._names

    def path(self, name: str) -> Path:
        import huggingface_hub

        if (path := super().path(name)).is_file():
            return path
        try:
            return Path(
                huggingface_hub.hf_hub_download(self._repository, name, revision=self._commit)
            )
        except Exception as error:
            raise InputError(
                f"Cannot download {name} of {self.name} ({type(error).__name__}). "
                "Check the connection and the free space, and run this again."
            ) from error

    def fingerprint(self, names: list[str]) -> str:
        return self._commit


@functools.cache
def hub_files(repository: str) -> HubFiles:
    """One commit serves the whole process, even if the repository moves on meanwhile."""
    return HubFiles(repository)


@functools.cache
def _hash(stamped: tuple[tuple[Path, int], ...]) -> str:
    """Cached by each file's time of change, since stages ask often and weights are large."""
    return hash_files(path for path, _ in stamped)


def weight_files(files: Files) -> list[str]:
    for name in (SAFETENSORS, _PYTORCH):
        if files.has(name):
            return [name]
        if shards := files.json(f"{name}.index.json").get("weight_map"):
            return sorted(set(shards.values()))
    raise InputError(
        f"{files.name} has no {SAFETENSORS} or {_PYTORCH}. Give a complete checkpoint."
    )


def read_tensors(files: Files) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the tensors one at a time, each in its stored type."""
    for name in weight_files(files):
        if name.endswith(".safetensors"):
            yield from _read_safetensors(files.path(name))
        else:
            yield from _read_pytorch(files, name)


def _read_safetensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            for name in file.keys():  # noqa: SIM118 (it is no dictionary)
                yield name, file.get_tensor(name)
    except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged or quantized: {error}. Fetch it again.") from error


def _read_pytorch(files: Files, name: str) -> Iterator[tuple[str, np.ndarray]]:
    with needing_extra("torch", f"Reading {name}"):
        import torch
    if torch.__version__ < "2.10":  # It compares as a version.
        raise InputError(f"Before version 2.10, PyTorch cannot read {name} safely. Upgrade torch.")
    path = files.path(name)
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling can raise nearly anything.
        raise InputError(
            f"{path} is damaged, or holds more than tensors, which is not safe to load. "
            "Fetch it again, or use a safetensors copy."
        ) from error
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path} is not a plain set of tensors. Write it with save_pretrained.")
    for key, tensor in state.items():
        if tensor.dtype == torch.bfloat16:
            yield key, tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        else:
            yield key, tensor.detach().numpy()
