"""Finds a study by name: one of this folder's, or a function in a user's Python file.

The first line of a study function's docstring is its table's title.
"""

import collections
import functools
import importlib
from collections.abc import Iterator
from typing import Any

from sumlab.base import plugins, slots
from sumlab.base.errors import InputError, unknown
from sumlab.runs.study import Cell, Setup, Study

_NAMES = (
    *("compare", "pointer_generator", "coverage", "truncation", "pointer_vocab", "pretraining"),
    *("gsr", "objective", "gap_sentences", "pegasus_vocab", "corpus", "low_resource", "downstream"),
    *("extractive", "summary_level_gap", "multi_document", "evidence", "constrained", "unified"),
    *("templates", "cross_lingual", "pegasus_pointer", "metric_agreement"),
)


class _Studies(collections.UserDict[str, Any]):
    """Each is the function that is named like its module.

    A module is imported only when it is asked for, so that `python -m` can run it.
    """

    def __getitem__(self, name: str) -> Study:
        return self.data[name] or getattr(importlib.import_module(f"{__name__}.{name}"), name)


STUDIES = _Studies(dict.fromkeys(_NAMES))


def find_study(given: str | Study) -> tuple[str, Study]:
    """A study and its name, given one of `STUDIES`, FILE.py, FILE.py:FUNCTION or a function."""
    if isinstance(given, str) and not plugins.is_own(given):
        if given not in STUDIES:
            raise unknown("study", given, STUDIES)
        return given, STUDIES[given]
    name, study = plugins.load_own(given, "study") if isinstance(given, str) else ("", given)
    if not callable(study):
        raise InputError(
            f"{given} is no study. Give a function that takes a Setup and yields Cells."
        )
    name = name or getattr(study, "__name__", "study")
    file = given if isinstance(given, str) else slots.spec_of(getattr(study, "func", study))

    @functools.wraps(study)
    def checked(setup: Setup) -> Iterator[Cell]:
        with plugins.as_users_code(file):
            cells = list(study(setup))
        for cell in cells:
            if not isinstance(cell, Cell):
                raise InputError(f"{name} must yield sumlab.Cell, not {type(cell).__name__}.")
        return iter(cells)

    checked.__doc__ = study.__doc__ or name  # Its first line is the table's title.
    return name, checked


def title(documented: object) -> str:
    """The first line of the docstring."""
    return (documented.__doc__ or "").strip().partition("\n")[0]
