"""Finds a study by name: one of this folder's, or a function in a user's Python file.

The first line of a study function's docstring is its table's title.
"""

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

from sumlab.base.errors import InputError, unknown
from sumlab.base.files import user_path
from sumlab.base.own_code import is_sumlabs
from sumlab.runs.study import Cell, Setup, Study

from .compare import compare
from .constrained import constrained
from .corpus import corpus
from .coverage import coverage
from .cross_lingual import cross_lingual
from .downstream import downstream
from .evidence import evidence
from .extractive import extractive
from .gap_sentences import gap_sentences
from .gsr import gsr
from .low_resource import low_resource
from .multi_document import multi_document
from .objective import objective
from .pegasus_pointer import pegasus_pointer
from .pegasus_vocab import pegasus_vocab
from .pointer_generator import pointer_generator
from .pointer_vocab import pointer_vocab
from .pretraining import pretraining
from .summary_level_gap import summary_level_gap
from .templates import templates
from .truncation import truncation
from .unified import unified

_POINTER = (pointer_generator, coverage, truncation, pointer_vocab)
_PEGASUS = (pretraining, gsr, objective, gap_sentences, pegasus_vocab, corpus, low_resource)
STUDIES: dict[str, Study] = {
    study.__name__: study
    for study in (
        compare,
        *_POINTER,
        *_PEGASUS,
        downstream,
        extractive,
        summary_level_gap,
        multi_document,
        evidence,
        constrained,
        unified,
        templates,
        cross_lingual,
        pegasus_pointer,
    )
}
_WORKDIR_FOLDERS = ("cache", "jobs", "models", "stages")


def find_study(name_or_path: str) -> tuple[str, Study]:
    """A study and its name, given one of `STUDIES`, FILE.py or FILE.py:FUNCTION."""
    if name_or_path in STUDIES:
        return name_or_path, STUDIES[name_or_path]
    file, _, function = name_or_path.rpartition(":")
    if name_or_path.endswith(".py"):
        file, function = name_or_path, ""
    elif not file.endswith(".py"):
        raise unknown("study", name_or_path, STUDIES)
    name, study = _load_study(file, function)
    if name in STUDIES or name in _WORKDIR_FOLDERS:
        raise InputError(
            f"The tables of {file} would go to WORKDIR/{name}, which sumlab uses itself. "
            f"Rename the function {name}."
        )
    return name, study


def title(documented: object) -> str:
    """The first line of the docstring."""
    return (documented.__doc__ or "").strip().partition("\n")[0]


def _load_study(file: str, function: str) -> tuple[str, Study]:
    """With no `function`, takes the file's only public function, or the one named like the file."""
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
    """Makes Python import the user's other modules afresh.

    Stage keys are computed from those files as they are now, so older code must not run.
    """
    importlib.invalidate_caches()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        home = str(folder / name.partition(".")[0])
        if file.startswith((f"{home}.py", home + os.sep)) and not is_sumlabs(name):
            del sys.modules[name]


@contextlib.contextmanager
def _as_users_code(path: Path) -> Iterator[None]:
    """Reports an exception as the user's mistake, with its line in their file."""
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
