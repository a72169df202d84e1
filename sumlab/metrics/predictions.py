"""Predictions joined to their references by id, never by position."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.data import jsonl, rows
from sumlab.data.example import Example
from sumlab.errors import InputError
from sumlab.metrics import rouge


def read_predictions(path: Path | str) -> dict[str, str]:
    """Summaries by id, in the order of the file's rows."""
    predictions: dict[str, str] = {}
    for number, row in jsonl.read_rows(path):
        where = f"{path}, line {number}"
        for field in ("id", "summary"):
            if field not in row:
                raise rows.missing_field(row, f"`{field}`", where)
        key = rows.read_id(row["id"], where)
        if key in predictions:
            raise InputError(f"{where}: the id {key!r} occurs twice. Keep one row for each id.")
        predictions[key] = rows.read_text(row["summary"], "summary", where)
    if not predictions:
        raise InputError(f"{path} holds no predictions. It needs rows with `id` and `summary`.")
    return predictions


def read_references(examples: Iterable[Example]) -> dict[str, tuple[str, ...]]:
    """References by id. Every example must have one."""
    references: dict[str, tuple[str, ...]] = {}
    for example in examples:
        if example.id in references:
            raise InputError(f"Two examples have the id {example.id!r}. Make the ids unique.")
        references[example.id] = example.references

    if unlabelled := [key for key, texts in references.items() if not texts]:
        raise InputError(
            f"The data has no reference for {_name(unlabelled)}.\n"
            "Give each row a `summary`, or choose a --split that has them."
        )
    return references


def score_examples(
    predictions: Mapping[str, str],
    examples: Iterable[Example],
    *,
    allow_extra: bool = False,
    split_sentences: bool = False,
) -> dict[str, Any]:
    """`rouge.score` of every example's prediction against its raw references.

    `allow_extra` lets predictions have other ids too, as when only part of a split is scored.
    """
    references = read_references(examples)
    extra = [key for key in predictions if key not in references]
    if missing := [key for key in references if key not in predictions]:
        instead = f"; the predictions have {_name(extra)} instead" if extra else ""
        raise InputError(
            f"There is no prediction for {_name(missing)}{instead}.\n"
            "Give the same --data, --split and --limit that the predictions were made with."
        )
    if extra and not allow_extra:
        raise InputError(
            f"The data has no example for the predicted {_name(extra)}.\n"
            "Check --data and --split, or give --limit to score only the first examples."
        )
    return rouge.score(
        [predictions[key] for key in references],
        list(references.values()),
        split_sentences=split_sentences,
    )


def _name(ids: Sequence[str]) -> str:
    return f"id {ids[0]!r}" + (f" and {len(ids) - 1:,} more" if len(ids) > 1 else "")
