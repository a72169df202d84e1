"""Errors that the command line prints as a message, without a traceback."""

import contextlib
import difflib
import errno
import signal
from collections.abc import Iterable, Iterator

# What a write can meet however sound its path is.
WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class InputError(ValueError):
    """A mistake in a user's flags, settings or files. Its text names the cause and the cure."""


class TrainingError(RuntimeError):
    """Training cannot go on, as when an update is not finite. All hosts raise it together."""


class OutOfMemoryError(RuntimeError):
    """A device or the host had too little memory. Its text names the cure."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds as Ctrl-C does."""


def outcome(error: BaseException) -> tuple[int, str] | None:
    """The exit status and the message for an error, or None for a bug, which needs a traceback."""
    if isinstance(error, Terminated):
        return 128 + signal.SIGTERM, f"Terminated. {error}".strip()
    if isinstance(error, KeyboardInterrupt):
        return 128 + signal.SIGINT, f"Interrupted. {error}".strip()
    if isinstance(error, OSError) and error.errno in WRITE_FAULTS:
        return 1, (
            f"Cannot write {error.filename or 'a file'}: {error.strerror}. "
            "Make room or allow writing there, and run the command again."
        )
    if isinstance(error, InputError | TrainingError | OutOfMemoryError | OSError):
        return 2 if isinstance(error, InputError) else 1, str(error)
    return None


@contextlib.contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Goes round the import of a package that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the package {error.name}. "
            f"In sumlab's folder, run: pip install '.[{extra}]'"
        ) from error


def lacks_memory(error: BaseException) -> bool:
    """XLA raises one type for all its faults, and tells this one by its status."""
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | ValueError)
        and not isinstance(error, InputError)
        and str(error).startswith("RESOURCE_EXHAUSTED")
    )


@contextlib.contextmanager
def curing_memory(work: str, cure: str) -> Iterator[None]:
    """Goes round work that may run out of memory."""
    try:
        yield
    except Exception as error:
        if not lacks_memory(error):
            raise
        cause = str(error).removeprefix("RESOURCE_EXHAUSTED: ").partition("\n")[0][:200]
        raise OutOfMemoryError(f"{work} ran out of memory. {cause}".strip() + f"\n{cure}") from None


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = sorted(set(known))
    if len(names) <= 8:
        return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names)}.")
    same_ending = [other for other in names if other.endswith(f".{name.rpartition('.')[2]}")]
    nearest = difflib.get_close_matches(name, same_ending or names, n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} {name!r}. The nearest valid one is {nearest!r}.")
