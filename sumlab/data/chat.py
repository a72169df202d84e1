"""Rows that hold a chat, as files for fine-tuning language models do."""

import reprlib
from typing import Any

from sumlab.data.fields import read_text, unpack
from sumlab.errors import InputError

Turn = tuple[str, str]  # Who speaks, and the text.

NAMES = ("messages", "conversations", "conversation")
_KEYS = (("role", "content"), ("from", "value"))  # OpenAI's and ShareGPT's.
_SIDES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and any(who in value and said in value for who, said in _KEYS)


def read_turns(value: Any, field: str, where: str) -> list[Turn] | None:
    """None if the value is no chat."""
    if isinstance(value, str) and value.startswith("[{"):
        value = unpack(value, field, where, nested=True)
    if not (isinstance(value, list) and value and is_turn(value[0])):
        return None
    return [_read_turn(turn, f"{field}[{i}]", where) for i, turn in enumerate(value)]


def as_pair(turns: list[Turn], where: str) -> tuple[str, tuple[str, ...]]:
    """The user's turn, and the assistant's if there is one. A system prompt is neither."""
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
