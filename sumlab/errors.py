"""Errors that the command line prints as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a user's flags, settings or files. Its text names the cause and the cure."""


class TrainingError(RuntimeError):
    """Training cannot go on, as when an update is not finite."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = sorted(set(known))
    if len(names) <= 8:
        return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names)}.")
    same_ending = [other for other in names if other.endswith(f".{name.rpartition('.')[2]}")]
    nearest = difflib.get_close_matches(name, same_ending or names, n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} {name!r}. The nearest valid one is {nearest!r}.")
