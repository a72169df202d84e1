"""Writing files whole or not at all, reading and writing JSON records, and hashing files."""

import contextlib
import hashlib
import json
import os
import platform
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from boltons.fileutils import atomic_save

from sumlab.base.errors import WRITE_FAULTS, InputError

# These lead to regular files when the shell redirects them, and even then must not be replaced.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")

# Temporary files begin with this. The dot hides them, so no dataset takes them for its own.
PARTIAL = ".partial-"
# After that prefix, a name tells which machine and which process is writing the file.
_OURS = f"{PARTIAL}{hashlib.sha256(platform.node().encode()).hexdigest()[:6]}_"


def refuse_url(flag: str, path: object) -> None:
    """Taken for a path, gs://bucket/runs would become a local folder called `gs:`."""
    if re.match(r"[a-z][a-z0-9+]+://", str(path), re.IGNORECASE):
        raise InputError(
            f"{flag}={path} is an address, and sumlab needs a path. For a bucket, mount it, as "
            "with `gcsfuse BUCKET /mnt/bucket`, and give the path under the mount."
        )


def split_label(text: str) -> tuple[str, str]:
    """The two sides of LABEL=PATH. The label is empty if there is none.

    Both may hold an equals sign, as in lr=0.1=runs/lr=0.1/out.txt, so the longest path that exists
    is taken. If none does, the label ends at the last sign.
    """
    cuts = [index for index, character in enumerate(text) if character == "="]
    readings = [("", text), *((text[:cut], text[cut + 1 :]) for cut in cuts)]
    existing = (pair for pair in readings if pair[1] and os.path.exists(user_path(pair[1])))  # noqa: PTH110
    return next(existing, readings[-1])


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expands a tilde, which the shell leaves alone in --flag=~/path."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on ~typo)


@contextlib.contextmanager
def atomic_write(path: Path | str) -> Iterator[Path]:
    """Gives a temporary sibling, with the same suffixes, that replaces `path` on success.

    A symbolic link is written through. A device or a pipe cannot be replaced, so it is given as is.
    """
    path = Path(path)
    with writing(path), contextlib.ExitStack() as stack:
        try:
            given = _start_writing(path, stack)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another path."
            ) from error
        yield given


def _start_writing(path: Path, stack: contextlib.ExitStack) -> Path:
    """Returns the path to write to. When `stack` closes, it takes the place of `path`."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if str(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file()):
        return path
    target, ending = path.resolve(), path.name[-50:]
    make_parents(target, stack)
    _remove_abandoned(target.parent, ending)
    temporary = target.with_name(f"{_OURS}{os.getpid()}_{secrets.token_hex(4)}-{ending}")
    stack.callback(_if_possible, temporary.unlink)  # boltons leaves it if fsync fails.
    stack.enter_context(atomic_save(str(target), part_file=temporary.name))
    temporary.open("ab").close()  # It has the target's mode, so a read-only target fails here.
    return temporary


def _remove_abandoned(folder: Path, ending: str) -> None:
    """Deletes what processes of this machine left when they were killed writing the same file."""
    pattern = re.compile(rf"{re.escape(_OURS)}(\d{{1,9}})_\w+-{re.escape(ending)}")
    with contextlib.suppress(OSError):
        for path in folder.glob(f"{_OURS}*"):
            import psutil  # Imported late, since it is slow to load and seldom needed.

            if (match := pattern.fullmatch(path.name)) and not psutil.pid_exists(int(match[1])):
                path.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the error for a full disk, which Python raises without a name."""
    try:
        yield
    except OSError as error:
        if error.errno in WRITE_FAULTS and error.filename is None:
            error.filename = str(path)
        raise


def make_parents(path: Path, undo: contextlib.ExitStack) -> None:
    """Makes the missing folders above `path`. `undo` removes those that are still empty."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            undo.callback(_if_possible, folder.rmdir)


def _if_possible(remove: Callable[[], None]) -> None:
    with contextlib.suppress(OSError):
        remove()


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
