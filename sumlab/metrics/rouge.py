"""ROUGE, as the rouge-score package defines it with stemming on."""

import logging
import statistics
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rouge_score_rs import RougeScorer

from sumlab.errors import InputError

_log = logging.getLogger(__name__)

METRICS = ("rouge1", "rouge2", "rougeL", "rougeLsum")

# English news, with its odd accented name, stays well below this; German and French exceed it.
_MATERIAL_SHARE = 0.01


def score(
    predictions: Sequence[str],
    references: Sequence[str | Sequence[str]],
    *,
    split_sentences: bool = False,
) -> dict[str, Any]:
    """Mean F1 × 100 of `rouge1`, `rouge2`, `rougeL` and `rougeLsum`, `count` and `signature`.

    Args:
        predictions: One summary for each example. An empty one scores 0.
        references: For each example one text or several, of which each metric takes the best.
        split_sentences: Find the sentences of both sides anew. Otherwise `rougeLsum` takes each
            line for a sentence.
    """
    summaries, targets = _check(predictions, references)
    for side, texts in (
        ("predictions", summaries),
        ("references", [text for group in targets for text in group]),
    ):
        _warn_of_discarded_letters(side, texts)
        _warn_of_markers(side, texts)
    if blank := sum(not "".join(group).strip() for group in targets):
        _log.warning("%d of %d examples have an empty reference and score 0.", blank, len(targets))
    if split_sentences:
        summaries = _resplit(summaries)
        targets = [_resplit(group) for group in targets]

    scorer = RougeScorer(list(METRICS), use_stemmer=True)
    scores = [scorer.score_multi(*pair) for pair in zip(targets, summaries, strict=True)]
    means = {name: 100 * statistics.fmean(s[name].fmeasure for s in scores) for name in METRICS}
    return {**means, "count": len(scores), "signature": signature(split_sentences=split_sentences)}


def signature(*, split_sentences: bool = False) -> str:
    """The settings that two scores must share to be comparable."""
    sentences = "resplit" if split_sentences else "newline"
    return f"rouge:python|stem:porter|tok:ascii|sent:{sentences}|refs:best|agg:mean-f1"


def _check(predictions: Any, references: Any) -> tuple[list[str], list[list[str]]]:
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
        targets.append(texts)
    return summaries, targets


def _as_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str):
        raise InputError(f"{name} is one string. Put it in a list: [text].")
    # A mapping would be scored by its keys, and a set in no fixed order.
    if isinstance(values, Mapping | set | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of texts, not {type(values).__name__}.")
    return list(values)


def _resplit(texts: Iterable[str]) -> list[str]:
    from sumlab.text.sentences import split_sentences

    return ["\n".join(split_sentences(text)) for text in texts]


def _warn_of_discarded_letters(side: str, texts: Sequence[str]) -> None:
    counts = [_count_letters(text) for text in texts]
    share = sum(lost for lost, _ in counts) / max(1, sum(total for _, total in counts))
    mostly_lost = sum(2 * lost > total for lost, total in counts)
    if share >= _MATERIAL_SHARE or mostly_lost:
        _log.warning(
            "ROUGE reads only a-z and 0-9: it discards %.1f%% of the letters in the %s%s. "
            "Scores of accented or non-Latin text are unreliable.",
            100 * share,
            side,
            f", and most of those in {mostly_lost} of {len(texts)} texts" if mostly_lost else "",
        )


def _count_letters(text: str) -> tuple[int, int]:
    """How many letters the tokenizer discards, and how many there are."""
    if text.isascii():
        return 0, sum(map(str.isalpha, text))
    letters = [c for c in text.lower() if unicodedata.category(c)[0] in "LM"]  # M: accents.
    return sum(not letter.isascii() for letter in letters), len(letters)


def _warn_of_markers(side: str, texts: Sequence[str]) -> None:
    if marked := sum("<n>" in text for text in texts):
        _log.warning(
            "%d of %d %s hold <n>, which scores as the word 'n'. Replace it with a newline.",
            marked,
            len(texts),
            side,
        )
