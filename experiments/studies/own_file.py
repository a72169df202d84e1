"""Loads a study from a user's Python file."""

import contextlib
import functools
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from sumlab.base.errors import InputError
from sumlab.base.files import user_path
from sumlab.base.own_code import is_sumlabs
from sumlab.runs.study import Cell, Setup, Study


def load_study(file: str, function: str) -> tuple[str, Study]:
    """With no `function`, the one named like the file, or else its only public one."""
    path = user_path(file).absolute()
    if not path.is_file():
        raise InputError(f"There is no file {file}. Check the path in --study.")
    with _as_users_code(path):
        module = _import(path)
    public = [
        name
        for name, member in vars(module).items()
        if inspect.isfunction(member) and member.__module__ == module.__name__ and name[0] != "_"
    ]
    name = function or (public[0] if len(public) == 1 else path.stem)
    if not callable(study := getattr(module, name, None)):
        cure = f"Give --study={file}:FUNCTION, with one of: {', '.join(public)}."
        raise InputError(
            f"{file} has no function {name}. "
            + (cure if public else "Write one that takes a Setup and yields Cells.")
        )

    @functools.wraps(study)
    def checked(setup: Setup) -> Iterator[Cell]:
        with _as_users_code(path):
            cells = list(study(setup))
        for cell in cells:
            if not isinstance(cell, Cell):
                raise InputError(f"{name} must yield sumlab.Cell, not {type(cell).__name__}.")
        return iter(cells)

    checked.__doc__ = study.__doc__ or name  # Its first line is the table's title.
    return name, checked


def _import(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"sumlab_study_{path.stem}", path)
    assert spec is not None
    if spec.name in sys.modules:
        _forget_neighbours(path.parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:  # Last, so that its neighbours shadow no package.
        sys.path.append(str(path.parent))
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _forget_neighbours(folder: Path) -> None:
    """Keys come from the files as they are now, so the code that runs must too."""
    importlib.invalidate_caches()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        home = str(folder / name.partition(".")[0])
        if file.startswith((f"{home}.py", home + os.sep)) and not is_sumlabs(name):
            del sys.modules[name]


@contextlib.contextmanager
def _as_users_code(path: Path) -> Iterator[None]:
    # Python's bytecode cache can miss an edit, and would litter the folder.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = before
