"""What the page asks about a text without a model: its file, its keywords and its gaps."""

import io
import re
from collections.abc import Sequence
from typing import Any

from pegasus_gsg.gaps import STRATEGIES, GapConfig, choose_gaps, read_sentences
from pegasus_gsg.importance import independent_scores
from sumlab.base.errors import InputError
from sumlab.base.streams import read_all
from sumlab.data.fields import read_text
from sumlab.text.keywords import keywords

MOST_CHARACTERS = 100_000
MOST_BYTES = 4 * MOST_CHARACTERS + 4  # In the widest encoding, with its byte-order mark.
MOST_PHRASES = 16
LONGEST_PHRASE = 200  # Characters.
_SUGGESTIONS = 10

_BINARY = re.compile(r"\A(?:%PDF-|\{\\rtf)|[\x00-\x08\x0e-\x19\x1c-\x1f]")
_TOO_LONG = f"is longer than the limit of {MOST_CHARACTERS:,} characters. Give a part of it."


def checked(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"The text {_TOO_LONG}")
    if not text.strip():
        raise InputError("There is no text. Paste one, or drop a file.")
    return read_text(text, "text", "The page")


def checked_phrases(phrases: Sequence[str]) -> tuple[str, ...]:
    if len(phrases) > MOST_PHRASES or any(len(phrase) > LONGEST_PHRASE for phrase in phrases):
        raise InputError(
            f"At most {MOST_PHRASES} phrases can be required, each of up to {LONGEST_PHRASE} "
            "characters. Remove or shorten some."
        )
    return tuple(read_text(phrase, "required", "The page") for phrase in phrases)


def read_file(name: str, content: bytes) -> str:
    """Reads it as a .txt file is read for --data, whose cures name flags that a page lacks."""
    if len(content) > MOST_BYTES:
        raise InputError(f"{name} is too large: the limit is {MOST_CHARACTERS:,} characters.")
    cure = "Save it as plain text in UTF-8, or paste its text."
    try:
        text = read_all(io.BytesIO(content), name).strip()
    except InputError as error:
        raise InputError(f"{str(error).splitlines()[0]} {cure}") from error
    if _BINARY.search(text):
        raise InputError(f"{name} is not plain text. {cure}")
    if not text:
        raise InputError(f"{name} is empty. Choose another file.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{name} {_TOO_LONG}")
    return text


def suggestions(text: str) -> list[str]:
    return [word for word in keywords(text) if len(word) <= LONGEST_PHRASE][:_SUGGESTIONS]


def gaps(text: str, ratio: float) -> dict[str, Any]:
    """What `sumlab gaps` selects with each strategy, and the score by which ind_orig ranks."""
    config = GapConfig(ratio=ratio)
    sentences = read_sentences(text, config)
    if len(sentences) > config.seq_candidates:
        raise InputError(
            f"The text has {len(sentences):,} sentences, and this table holds "
            f"{config.seq_candidates:,}. Give a part of it, or use `sumlab gaps`."
        )
    scores = independent_scores(sentences, unique=False, released=False)
    return {
        "sentences": sentences,
        "scores": [f"{100 * score:.1f}" for score in scores],
        "selected": {
            name: choose_gaps(sentences, GapConfig(strategy=name, ratio=ratio), 0, 0).selected
            for name in STRATEGIES
            if name != "none"
        },
    }
