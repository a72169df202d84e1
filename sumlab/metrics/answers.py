"""HotpotQA's measures of an answer, of its supporting facts, and of both (Yang et al. 2018)."""

import collections
import re
import string
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example, Fact
from sumlab.metrics.predictions import Prediction, name_ids

_PARTS = ("answer", "support", "joint")
METRICS = tuple(f"{part}_{kind}" for part in _PARTS for kind in ("em", "f1"))

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_VERDICTS = ("yes", "no", "noanswer")


class Gold(NamedTuple):
    answer: str | None
    evidence: tuple[Fact, ...] | None


class Match(NamedTuple):
    em: float
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


_MISSING = Match(0, 0, 0)


def per_example(
    predictions: Mapping[str, Prediction], gold: Mapping[str, Gold], *, details: bool = False
) -> dict[str, np.ndarray]:
    """Each question's scores × 100, for the parts that the data has. A missing output scores 0.

    `details` adds recall and precision.
    """
    matches: dict[str, list[Match]] = {}
    pairs = [(predictions[key], theirs) for key, theirs in gold.items()]
    for part, field, match in (
        ("answer", "answer", match_answer),
        ("support", "evidence", match_support),
    ):
        lacking = [key for key, theirs in gold.items() if getattr(theirs, field) is None]
        if len(lacking) == len(gold):
            continue
        if lacking:
            raise InputError(
                f"The data has no {field} for {name_ids(lacking)}, though other rows have it. "
                "Give it to every row, or leave those rows out."
            )
        values = ((getattr(ours, field), getattr(theirs, field)) for ours, theirs in pairs)
        matches[part] = [_MISSING if ours is None else match(ours, its) for ours, its in values]
    if len(matches) == 2:
        both = zip(*matches.values(), strict=True)
        matches["joint"] = [Match(*np.multiply(answer, support)) for answer, support in both]
    kinds = ("em", "f1", "recall", "precision") if details else ("em", "f1")
    return {
        f"{part}_{kind}": 100 * np.array([getattr(match, kind) for match in found], float)
        for part, found in matches.items()
        for kind in kinds
    }


def gives_answers(predictions: Mapping[str, Prediction]) -> bool:
    return any(p.answer is not None or p.evidence is not None for p in predictions.values())


def read_gold(examples: Iterable[Example]) -> dict[str, Gold]:
    return {example.id: Gold(example.answer, example.evidence) for example in examples}


def match_answer(predicted: str, gold: str) -> Match:
    ours, theirs = _normalize(predicted), _normalize(gold)
    if ours != theirs and any(" ".join(words) in _VERDICTS for words in (ours, theirs)):
        return _MISSING
    shared = (collections.Counter(ours) & collections.Counter(theirs)).total()
    return Match(ours == theirs, shared / (len(ours) or 1), shared / (len(theirs) or 1))


def match_support(predicted: Iterable[Fact], gold: Iterable[Fact]) -> Match:
    ours, theirs = set(predicted), set(gold)
    shared = len(ours & theirs)
    return Match(ours == theirs, shared / (len(ours) or 1), shared / (len(theirs) or 1))


def _normalize(answer: str) -> list[str]:
    return _ARTICLES.sub(" ", answer.lower().translate(_PUNCTUATION)).split()
