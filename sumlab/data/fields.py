"""Reads one field of a row as an id, a text, a list or a chat.

Chats come in files made for fine-tuning language models. `where` names the row's place, for errors.
"""

import ast
import contextlib
import json
import re
import reprlib
import warnings
from typing import Any

from sumlab.base.errors import InputError

_LIST_AS_TEXT = re.compile(r"""\[[\s\[]*(["'].*["'][\s\]]*)?\]""", re.DOTALL)
_LISTS_AS_TEXT = re.compile(r"\[.*\]", re.DOTALL)
_MARK = re.compile(r"[^\w\s]+")

Turn = tuple[str, str]  # Who speaks, and the text.

CHAT_COLUMNS = ("messages", "conversations", "conversation")
_KEYS = (("role", "content"), ("from", "value"))  # A turn's keys at OpenAI and in ShareGPT.
_SIDES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


def read_id(value: Any, where: str) -> str:
    """An id as text, so that 7, "7" and the 7.0 that pandas makes of it are the same id."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | bytes | int):
        raise _wrong_type(value, "id", "a string or an integer", where)
    return read_text(str(value) if isinstance(value, int) else value, "id", where)


def read_text(value: Any, field: str, where: str) -> str:
    """A field's value as text that a tokenizer will accept."""
    if isinstance(value, list):
        raise InputError(
            f"{where}: `{field}` must be a string, not a list. Join sentences with newlines."
        )
    if isinstance(value, bytes):  # Some Parquet writers do not mark text as such.
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    if not isinstance(value, str):
        raise _wrong_type(value, field, "a string", where)
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{where}: `{field}` holds {value[error.start]!a}, half of a character that was cut "
            "in two. Remove that escape."
        ) from error
    return value


def read_joined(value: Any, field: str, where: str, *, tokens: bool = False) -> str:
    """A text, or a list of its sentences, each of which may be a list of its tokens."""
    if not isinstance(value, list):
        return read_text(value, field, where)
    if value and all(isinstance(item, list) for item in value):
        lines = (
            (" " if are_words(item) else "\n").join(read_each(item, f"{field}[{i}]", where))
            for i, item in enumerate(value)
        )
        return "\n".join(lines)
    return (" " if are_tokens(value, tokens) else "\n").join(read_each(value, field, where))


def read_each(values: list[Any], field: str, where: str) -> tuple[str, ...]:
    return tuple(read_text(value, f"{field}[{i}]", where) for i, value in enumerate(values))


def are_words(value: Any) -> bool:
    """Whether the value is a list of strings with one word each."""
    return isinstance(value, list) and all(
        isinstance(item, str) and len(item.split(maxsplit=1)) < 2 for item in value
    )


def are_tokens(value: Any, expected: bool = False) -> bool:
    """Whether the value is a list of tokens, rather than of sentences.

    Chinese sentences have no spaces either. So unless tokens are `expected`, one of the items has
    to be a punctuation mark.
    """
    return are_words(value) and (expected or any(_MARK.fullmatch(item) for item in value))


def unpack(value: Any, field: str, where: str, *, nested: bool = False) -> Any:
    """Parses a list that a table holds as text, either in JSON or as Python prints it.

    Any other value stays as it is, and so does prose that merely lies between brackets.
    """
    pattern = _LISTS_AS_TEXT if nested else _LIST_AS_TEXT
    if not (isinstance(value, str) and pattern.fullmatch(value)):
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value)
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of unknown escapes.
            parsed = ast.literal_eval(value)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if not nested:
            return value
    else:
        # NumPy prints ['a' 'b'], which Python would take for one string.
        if "".join(repr(parsed).split()) == "".join(value.split()):
            return parsed
    raise InputError(
        f"{where}: `{field}` looks like a list, but is not JSON.\n"
        "Write it with json.dumps, or save the data as JSON Lines or Parquet."
    )


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and any(who in value and said in value for who, said in _KEYS)


def read_turns(value: Any, field: str, where: str) -> list[Turn] | None:
    """The turns of a chat, or None if the value is not one."""
    if isinstance(value, str) and value.startswith("[{"):
        value = unpack(value, field, where, nested=True)
    if not (isinstance(value, list) and value and is_turn(value[0])):
        return None
    return [_read_turn(turn, f"{field}[{i}]", where) for i, turn in enumerate(value)]


def as_pair(turns: list[Turn], where: str) -> tuple[str, tuple[str, ...]]:
    """The user's turn as the document and the assistant's as its reference. Prompts are dropped."""
    sided = [(_SIDES.get(name := who.strip().lower(), name), text) for who, text in turns]
    spoken = [(who, text) for who, text in sided if who != "system"]
    sides = [who for who, _ in spoken]
    if sides not in (["user"], ["user", "assistant"]):
        raise InputError(
            f"{where}: the chat's turns are {reprlib.repr(sides)}, so its document is unclear.\n"
            "Keep one turn of the user and one of the assistant, or add a `summary` of it all."
        )
    prompt = sum(len(text) for who, text in sided if who == "system")
    if len(spoken[0][1]) < min(prompt / 2, max((len(text) for _, text in spoken[1:]), default=40)):
        raise InputError(
            f"{where}: the user's turn is too short for a document, which may be the system's.\n"
            "Put the text to summarize in the user's turn."
        )
    return spoken[0][1], tuple(text for _, text in spoken[1:])


def as_dialogue(turns: list[Turn]) -> str:
    """The document of a row that has a summary beside its chat."""
    return "\n".join(f"{who}: {text}" for who, text in turns)


def _read_turn(turn: Any, field: str, where: str) -> Turn:
    if not is_turn(turn):
        raise InputError(f"{where}: `{field}` is no turn. Give it a `role` and a `content`.")
    who, said = next((turn[who], turn[said]) for who, said in _KEYS if {who, said} <= turn.keys())
    parts = said if isinstance(said, list) else [said]  # [{"type": "text", "text": ...}, ...]
    texts = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
    return read_text(who, field, where), "\n".join(read_text(t, field, where) for t in texts)


def _wrong_type(value: Any, field: str, expected: str, where: str) -> InputError:
    shown = "null" if value is None else reprlib.repr(value)
    return InputError(f"{where}: `{field}` is {shown}. Make it {expected}.")
