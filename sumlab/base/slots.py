"""Config fields that can hold the user's own code, such as `gaps.strategy=mine.py:Rule`.

Such a field holds a function, or an instance of a config class, whose fields are further settings.
Read from a record it holds a `Stored`, which runs no file until the code is needed, and then only
one that the user has named. config.py gives these values their paths and their stored form.
"""

import dataclasses
import functools
import inspect
import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sumlab.base import plugins
from sumlab.base.errors import InputError
from sumlab.base.own_code import code_of

logger = logging.getLogger(__name__)

_given: dict[str, Any] = {}  # The classes and functions that configs have held, by their content.


@dataclasses.dataclass(frozen=True)
class Stored:
    """The user's code, as a record describes it."""

    spec: str  # FILE.py:NAME, with the path that the file had.
    content: str  # Its digest at that time.
    settings: dict[str, Any] = dataclasses.field(hash=False)
    # What `config.resolve` has made of it, once that has been called.
    found: list[Any] = dataclasses.field(default_factory=list, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Slot:
    """What a field accepts. It goes in the field's metadata, under "own"."""

    what: str  # For messages, such as "gap rule".
    base: type
    functions: bool = False  # Whether a plain function will do.
    training_only: bool = False  # Whether a trained model works without it.

    def take(self, value: Any) -> Any:
        """The instance or function that a FILE.py:NAME, a class or an instance stands for."""
        if isinstance(value, Stored):
            return value
        shown = value if isinstance(value, str) else getattr(value, "__name__", repr(value))
        if isinstance(value, str):
            _, value = plugins.load_own(value, self.what)
        if not self._accepts(definition := definition_of(value)):
            package = self.base.__module__.partition(".")[0]
            raise InputError(
                f"{shown} is not a {self.what}. Subclass {package}.{self.base.__name__}"
                + (", or write a plain function." if self.functions else ".")
            )
        if isinstance(definition, type):
            check_decorated(definition)
        _given[content_of(value)] = definition
        with plugins.as_users_code(file_of(definition)):
            return value() if isinstance(value, type) else value

    def find(self, stored: Stored, files: Sequence[Path] = ()) -> Any:
        """The class or function, from `files` or else from whatever the user has named."""
        if not files and stored.content in _given:
            return _given[stored.content]
        file, name = plugins.split_own(stored.spec)
        found = list(self._namesakes(Path(file), name, files or plugins.allowed()))
        if not found and files:
            raise InputError(
                f"{files[0]} has no {self.what} {name}. The model needs the one from {file}."
            )
        if not found:
            raise InputError(
                f"The model needs the {self.what} {name} from {file}, and sumlab runs no file "
                f"that you have not named. If you trust it, give --code={shlex.quote(file)}, or "
                "code= in Python."
            )
        same = [definition for definition in found if content_of(definition) == stored.content]
        if not same:
            _warn_of_change(found[0], stored.content)
        return (same or found)[0]

    def _accepts(self, definition: Any) -> bool:
        if inspect.isfunction(definition):
            return self.functions
        return issubclass(definition, self.base) and definition is not self.base

    def _namesakes(self, file: Path, name: str, named: Sequence[Path]) -> Iterator[Any]:
        """The file may have been moved or renamed, or may be imported by one that is named."""
        named = [path for path in named if path.is_file()]
        for path in [path for path in named if path.name == file.name] or named:
            for member in list(vars(plugins.run_file(path)).values()):
                definition = definition_of(member)
                if definition.__name__ == name and self._accepts(definition):
                    file_of(definition)  # Noted now, before a file of the same name is run.
                    content_of(definition)
                    yield definition


def definition_of(value: Any) -> Any:
    """A function or a class as it is, and the class of anything else."""
    return value if inspect.isfunction(value) or isinstance(value, type) else type(value)


@functools.cache  # A module's name may later stand for another file.
def file_of(definition: Any) -> Path:
    """Where a class or function is written. One that was typed at a prompt gets a made-up file."""
    file = getattr(sys.modules.get(definition.__module__), "__file__", None) or ""
    return Path(file).absolute() if file.endswith(".py") else Path(f"{definition.__module__}.py")


def spec_of(value: Any) -> str:
    if isinstance(value, Stored):
        return value.spec
    return f"{file_of(definition_of(value))}:{definition_of(value).__name__}"


def short_spec(value: Any) -> str:
    """FILE.py:NAME without the folder, so that it is the same however the path was spelt."""
    file, name = plugins.split_own(spec_of(value))
    return f"{Path(file).name}:{name}"


def content_of(value: Any) -> str:
    """A digest of the code, which is the same wherever its file lies."""
    if isinstance(value, Stored):
        return value.content
    return code.content if (code := code_of(definition_of(value))) else ""


def check_decorated(kind: type) -> None:
    """Without the decorator, a class's settings would silently be constants."""
    fields = {field.name for field in dataclasses.fields(kind)}
    hints = inspect.get_annotations(kind)
    if any(name not in fields and "ClassVar" not in str(hint) for name, hint in hints.items()):
        raise InputError(
            f"{file_of(kind)}: {kind.__name__} has settings, so put "
            "@dataclasses.dataclass(frozen=True, kw_only=True) above it."
        )


def wrong_result(function: Any, wanted: str, got: Any) -> InputError:
    """The error for a function or method of the user's that has returned something else."""
    code, shape = inspect.unwrap(function).__code__, getattr(got, "shape", None)
    if shape is not None:
        shown = f"an array of shape {tuple(shape)}" if shape else "a single number"
    elif isinstance(got, list | tuple):
        shown = f"a {type(got).__name__} of {len(got)}"
    else:
        shown = got if isinstance(got, Described) else repr(got)[:60]
    return InputError(
        f"{code.co_filename}, line {code.co_firstlineno}: {function.__qualname__} must return "
        f"{wanted}, and returned {shown}."
    )


class Described(str):
    """Words that `wrong_result` shows in place of a value."""


@functools.cache  # Planning reads a model many times.
def _warn_of_change(definition: Any, earlier: str) -> None:
    logger.warning(
        "%s differs from the code that the model was trained with, so its results may differ too.",
        spec_of(definition),
    )
