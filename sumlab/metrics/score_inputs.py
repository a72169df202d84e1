"""Checks of the texts that a metric is given, and warnings where they would mislead it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sumlab.errors import InputError
from sumlab.metrics.caveats import warn
from sumlab.metrics.reading import read_marks, refuse_subwords

# English news, with its odd accented name, stays well below this; German and French exceed it.
_MATERIAL_SHARE = 0.01

_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def check(predictions: Any, references: Any) -> tuple[list[str], list[list[str]]]:
    """The predictions, and a list of references for each, with sentence marks as line breaks."""
    summaries = _as_list(predictions, "predictions")
    groups = _as_list(references, "references")
    if len(summaries) != len(groups):
        raise InputError(
            f"There are {len(summaries)} predictions and {len(groups)} references. "
            "Give one reference, or one list of them, for each prediction."
        )
    if not summaries:
        raise InputError("There is nothing to score. Give at least one prediction.")
    targets = []
    for i, (summary, group) in enumerate(zip(summaries, groups, strict=True)):
        if not isinstance(summary, str):
            raise InputError(f"predictions[{i}] must be a string, not {type(summary).__name__}.")
        texts = [group] if isinstance(group, str) else _as_list(group, f"references[{i}]")
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"references[{i}] must be a string or a list of one or more strings.")
        if len(texts) > 1:  # A blank among others is no reference, and pooling would count it.
            texts = [text for text in texts if text.strip()] or [""]
        targets.append([read_marks(text) for text in texts])
    summaries = [read_marks(summary) for summary in summaries]
    flat = [text for group in targets for text in group]
    refuse_subwords("predictions", summaries, flat)
    refuse_subwords("references", flat, summaries)
    return summaries, targets


def warn_of_flaws(summaries: Sequence[str], targets: Sequence[Sequence[str]]) -> None:
    """Warns of texts with nothing in them to match."""
    for side, texts in _sides(summaries, targets).items():
        if bare := sum(not _LETTER_OR_DIGIT.search(text) for text in texts if text.strip()):
            warn(f"{bare} of {len(texts)} {side} hold no letter or digit and match nothing.")
    # A few are usual, and their 0 is deserved. So many point to a wrong file or column.
    if 2 * (empty := sum(not text.strip() for text in summaries)) > len(summaries):
        warn(f"{empty} of {len(summaries)} predictions are empty and score 0.")
    if blank := sum(not "".join(group).strip() for group in targets):
        warn(f"{blank} of {len(targets)} examples have an empty reference and score 0.")


def warn_of_discarded_letters(summaries: Sequence[str], targets: Sequence[Sequence[str]]) -> None:
    for side, texts in _sides(summaries, targets).items():
        counts = [_count_letters(text) for text in texts if not text.isascii()]
        if not (discarded := sum(lost for lost, _ in counts)):
            continue
        share = discarded / (discarded + _count_ascii_letters("".join(texts)))
        mostly_lost = sum(lost > kept for lost, kept in counts)
        if share >= _MATERIAL_SHARE or mostly_lost:
            most = f", and most of those in {mostly_lost} of {len(texts)} texts" * bool(mostly_lost)
            warn(
                f"--tokenizer=ascii reads only a-z and 0-9: it discards {share:.1%} of the letters "
                f"in the {side}{most}. Leave it out, or give --tokenizer=unicode."
            )


def _as_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str):
        raise InputError(f"{name} is one string. Put it in a list: [text].")
    # A mapping would be scored by its keys, and a set in no fixed order.
    if isinstance(values, Mapping | set | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of texts, not {type(values).__name__}.")
    return list(values)


def _sides(summaries: Sequence[str], targets: Sequence[Sequence[str]]) -> dict[str, Sequence[str]]:
    return {"predictions": summaries, "references": [text for group in targets for text in group]}


def _count_letters(text: str) -> tuple[int, int]:
    """How many letters the ASCII tokenizer discards, and how many it keeps."""
    # Accents and other scripts' digits go the way of letters.
    kinds = map(unicodedata.category, _BEYOND_ASCII.findall(text))
    lost = sum(kind.startswith(("L", "M", "Nd")) for kind in kinds)
    return lost, _count_ascii_letters(text)


def _count_ascii_letters(text: str) -> int:
    return len(text.encode("ascii", "ignore").translate(None, _NOT_LETTERS))
