"""Finds a model's tokens, and required phrases, in a text. Offsets count code points."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence

from sumlab.decoding.summarizer import Replay, Span, Trace
from sumlab.text.tokenizer import UNKNOWN
from sumlab.text.words import token_spans

_CONTEXT = 3  # After a token that the text does not spell, so many must agree to find the place.
_MARKS = str.maketrans(
    dict.fromkeys("`‘’‚‛", "'") | dict.fromkeys("“”„‟", '"') | dict.fromkeys("‐–—―", "-")
)


def trace(replay: Replay, source: str) -> Trace | None:
    """Leaves out what the model read beside the text, such as a task's prefix or the end token."""
    spans = locate(replay.source, source)
    kept = [index for index, (start, end) in enumerate(spans) if start < end]
    if not kept:
        return None
    return Trace(
        text=replay.summary,
        words=locate(replay.tokens, replay.summary),
        source=[spans[index] for index in kept],
        attention_TS=replay.attention[:, kept],
        p_gen_T=replay.p_gen,
    )


def locate(tokens: Sequence[str], text: str) -> list[Span]:
    """Where `text` spells each token, whatever the case and spacing. Empty if it does not."""
    words = token_spans(text)[: len(tokens)]
    if [token for token, *_ in words] == list(tokens):
        return [(start, end) for _, start, end in words]
    letters = [_folded(character) for character in text]
    origins = [index for index, own in enumerate(letters) for _ in own]
    folded, pieces = "".join(letters), list(map(_folded, tokens))
    spans: list[Span] = []
    position = done = 0
    for index, piece in enumerate(pieces):
        start = position
        if not folded.startswith(piece, position):
            ahead = "".join(itertools.takewhile(_is_spelt, pieces[index : index + _CONTEXT]))
            start = folded.find(ahead, position) if ahead else -1
        if not piece or start < 0:
            spans.append((done, done))
            continue
        position = start + len(piece)
        # One character, such as a ligature, may hold the ends of two tokens.
        spans.append((max(done, origins[start]), origins[position - 1] + 1))
        done = spans[-1][1]
    return spans


def find_phrases(phrases: Iterable[str], text: str) -> list[Span]:
    words = token_spans(text)
    tokens = [token for token, *_ in words]
    wanted = ([token for token, *_ in token_spans(phrase)] for phrase in phrases)
    return [
        (words[start][1], words[start + len(own) - 1][2])
        for own in filter(None, wanted)
        for start in range(len(tokens))
        if tokens[start : start + len(own)] == own
    ]


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKD", text).casefold().translate(_MARKS).split())


def _is_spelt(piece: str) -> bool:
    """The replacement character stands for a token that is only some bytes of a character."""
    return piece != UNKNOWN.lower() and "\ufffd" not in piece
