"""How the core reaches what lies above it, such as systems and commands, without importing it.

A package offers these as entry points in the groups `sumlab.systems`, `sumlab.commands` and so on.
A user offers a class or a function as FILE.py:NAME.
"""

import atexit
import contextlib
import functools
import importlib.util
import inspect
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from sumlab.base.errors import InputError, unknown
from sumlab.base.files import user_path
from sumlab.base.own_code import files_behind, is_sumlabs

_OWN = re.compile(r"(.+\.py)(?::([^:/]*))?", re.DOTALL)
_MODULE_PREFIX = "sumlab_study_"  # A module's name is part of the keys of stored stages.

# Objects that the Python API is passing to a command, under names of the form FILE.py:NAME.
offered: dict[str, Any] = {}
_allowed: dict[Path, None] = {}  # The files that the user has named, the latest last.
# Each file that has run, with what it and the files that it imports held at that time.
_loaded: dict[Path, tuple[ModuleType, dict[Path, bytes | None]]] = {}


@functools.cache  # Listing entry points reads the metadata of every installed package.
def entries(group: str) -> dict[str, metadata.EntryPoint]:
    found = metadata.entry_points(group=f"sumlab.{group}")
    return {entry.name: entry for entry in sorted(found, key=lambda entry: entry.name)}


def names(group: str) -> list[str]:
    return list(entries(group))


def load(group: str, name: str) -> Any:
    if name not in entries(group):
        raise unknown(group.removesuffix("s"), name, names(group))
    return entries(group)[name].load()


def is_own(spec: object) -> bool:
    """Whether it has the form FILE.py or FILE.py:NAME."""
    return isinstance(spec, str) and bool(_OWN.fullmatch(spec))


def split_own(spec: str) -> tuple[str, str]:
    """The file, and the name or an empty string."""
    found = _OWN.fullmatch(spec)
    return (found[1], found[2] or "") if found else (spec, "")


def allow(path: str | os.PathLike[str]) -> Path:
    """Notes that the user has named this file, so that a stored model may run it."""
    file = user_path(split_own(os.fspath(path))[0])
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on too long a name)
        raise InputError(f"There is no file {file}. Check the path.")
    if file.suffix != ".py":
        raise InputError(f"{file} is not a Python file. Give FILE.py.")
    file = file.parent.resolve() / file.name
    _allowed.pop(file, None)
    _allowed[file] = None
    return file


def allowed() -> list[Path]:
    """The files that the user has named, the latest first."""
    return list(reversed(_allowed))


def load_own(spec: str, what: str) -> tuple[str, Any]:
    """The name and the class or function that FILE.py:NAME stands for. `what` is for messages.

    With no NAME, it is the file's only public class or function, or the one named like the file.
    """
    file, name = split_own(spec)
    if spec in offered:
        return name, offered[spec]
    if not os.path.isfile(user_path(file)):  # noqa: PTH113
        raise InputError(f"There is no file {file}. Check the path of the {what}.")
    path = allow(file)
    module = run_file(path)
    public = {
        key: member
        for key, member in vars(module).items()
        if inspect.isfunction(member) or inspect.isclass(member)
        if member.__module__ == module.__name__ and key[0] != "_"
    }
    if what in ("study", "recipe"):  # These are functions, and the classes are what they use.
        public = {key: member for key, member in public.items() if inspect.isfunction(member)}
    if not name:
        alike = [key for key in public if _letters(key) == _letters(path.stem)]
        name = next(iter(public)) if len(public) == 1 else path.stem
        name = alike[0] if alike and not hasattr(module, name) else name
    if not hasattr(module, name) or inspect.ismodule(getattr(module, name)):
        cure = f"Give {file}:NAME, with one of: {', '.join(public)}."
        raise InputError(f"{file} has no {what} {name}. " + (cure if public else "Write one."))
    return name, getattr(module, name)


def run_file(path: Path) -> ModuleType:
    """Runs a file that `allow` has returned: once, and again after each edit."""
    script = sys.modules["__main__"]
    if Path(getattr(script, "__file__", None) or "").resolve() == path:
        return script  # It is running already, and would name itself again.
    stale = [other for other in _loaded if other.parent == path.parent and _has_changed(other)]
    for other in stale:
        del _loaded[other]
    name = _MODULE_PREFIX + path.stem
    if path in _loaded:
        module = sys.modules[name] = _loaded[path][0]  # A file elsewhere may have the same name.
        return module
    if stale or name in sys.modules:
        _forget_neighbours(path.parent)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:  # Last, so that its neighbours shadow no package.
        sys.path.append(str(path.parent))
    source = path.read_bytes()
    with as_users_code(path):
        exec(compile(source, path, "exec"), vars(module))
    files = {file: _content(file) for file in files_behind(name)}
    _check_neighbours(path, files)
    _loaded[path] = module, files | {path: source}
    return module


def _check_neighbours(path: Path, files: Mapping[Path, bytes | None]) -> None:
    """Python has one module of each name, so a helper of another folder may stand in for ours."""
    for folder in {other.parent for other in _loaded} - {path.parent}:
        for file in (f for f in files if f.is_relative_to(folder)):
            twin = path.parent / file.relative_to(folder)
            if twin.is_file() and twin not in files and _content(twin) != files[file]:
                raise InputError(
                    f"{path} would import {file} in place of {twin}, since Python holds one "
                    "module of each name. Rename one of them."
                )


def pack() -> dict[Path, dict[Path, bytes | None]]:
    """The files that have run and those that they import, for a worker on another machine."""
    return {path: files for path, (_, files) in _loaded.items()}


def unpack(packed: Mapping[Path, Mapping[Path, bytes | None]]) -> None:
    """Allows each file where it is or, if it is not there as it was packed, a copy of it."""
    for path, files in packed.items():
        if all(_content(file) == content for file, content in files.items()):
            allow(path)
            continue
        folder = Path(tempfile.mkdtemp(prefix="sumlab-code-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for file, content in files.items():
            if content is not None and file.is_relative_to(path.parent):
                copy = folder / file.relative_to(path.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
        allow(folder / path.name)


@contextlib.contextmanager
def as_users_code(path: str | os.PathLike[str]) -> Iterator[None]:
    """Reports an exception as the user's mistake, with its line in their file.

    `path` may also be FILE.py:NAME.
    """
    # Python's bytecode cache can miss an edit, and would litter the folder.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        file = user_path(split_own(os.fspath(path))[0])
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f.lineno for f in frames if os.path.realpath(f.filename) == os.path.realpath(file)]
        where = f"{file}, line {lines[-1]}" if lines else file
        text = str(error).strip().partition("\n")[0]
        raise InputError(f"{where}: {type(error).__name__}: {text}") from error
    finally:
        sys.dont_write_bytecode = before


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def _has_changed(path: Path) -> bool:
    return any(_content(file) != content for file, content in _loaded[path][1].items())


def _forget_neighbours(folder: Path) -> None:
    """Makes Python import the user's other modules afresh.

    Stage keys are computed from those files as they are now, so older code must not run.
    """
    importlib.invalidate_caches()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        home = str(folder / name.partition(".")[0])
        if file.startswith((f"{home}.py", home + os.sep)) and not is_sumlabs(name):
            del sys.modules[name]
