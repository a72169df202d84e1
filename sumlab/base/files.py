"""Writing files whole or not at all, and hashing them."""

import contextlib
import hashlib
import json
import os
import platform
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sumlab.base.errors import WRITE_FAULTS, InputError

# These lead to regular files when the shell redirects them, and even then must not be replaced.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_MACHINE = hashlib.sha256(platform.node().encode()).hexdigest()[:6]

PARTIAL = ".partial-"


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expands a tilde, which the shell leaves alone in --flag=~/path."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on ~typo)


@contextlib.contextmanager
def atomic_write(path: Path | str) -> Iterator[Path]:
    """Gives a temporary sibling, with the same suffixes, that replaces `path` on success.

    A symbolic link is written through. A device or a pipe is given as it is.
    """
    path = Path(path)
    with writing(path), contextlib.ExitStack() as undo:
        try:
            temporary = _reserve(path, undo)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another path."
            ) from error
        yield temporary or path
        if temporary:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())  # Or a power cut could leave the new name on no data.
            if path.exists():
                shutil.copymode(path, temporary)
            temporary.replace(path.resolve())
        undo.pop_all()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the error for a full disk, which Python raises without a name."""
    try:
        yield
    except OSError as error:
        if error.errno in WRITE_FAULTS and error.filename is None:
            error.filename = str(path)
        raise


def _reserve(path: Path, undo: contextlib.ExitStack) -> Path | None:
    """Makes the temporary file and its folders; None if `path` has to be written directly."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if str(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file()):
        return None
    target = path.resolve()
    make_parents(target, undo)
    ending = path.name[-50:]
    _remove_abandoned(target.parent, ending)
    writer = f"{_MACHINE}_{os.getpid()}_{secrets.token_hex(4)}"
    temporary = target.with_name(f"{PARTIAL}{writer}-{ending}")
    temporary.touch(exist_ok=False)
    undo.callback(temporary.unlink, missing_ok=True)
    return temporary


def _remove_abandoned(folder: Path, ending: str) -> None:
    """Deletes what processes of this machine left when they were killed writing the same file."""
    pattern = re.compile(rf"{re.escape(PARTIAL)}{_MACHINE}_(\d{{1,9}})_\w+-{re.escape(ending)}")
    with contextlib.suppress(OSError):
        for path in folder.glob(f"{PARTIAL}*"):
            if (match := pattern.fullmatch(path.name)) and _has_ended(int(match[1])):
                path.unlink(missing_ok=True)


def _has_ended(process: int) -> bool:
    if os.name == "posix":  # Elsewhere, signal 0 is more than a question.
        try:
            os.kill(process, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def make_parents(path: Path, undo: contextlib.ExitStack) -> None:
    """Makes the missing folders above `path`. `undo` removes those that are still empty."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def write_json(path: Path | str, value: Any) -> None:
    """Writes indented UTF-8 JSON, atomically."""
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_json(path: Path | str) -> Any:
    """The value in a JSON file."""
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise unreadable(path, error) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Repair or restore it."
        ) from error


def hash_files(paths: Iterable[Path | str]) -> str:
    """The SHA-256 of the files' bytes, one after another. Names and times play no part."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            with Path(path).open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        except OSError as error:
            raise unreadable(path, error) from error
    return digest.hexdigest()


def unreadable(path: Path | str, error: OSError) -> InputError:
    """The error for a file that the operating system will not hand over."""
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.")
