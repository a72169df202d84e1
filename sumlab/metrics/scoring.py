"""`sumlab.score`, which scores lists of texts."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import more_itertools

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.metrics import reading
from sumlab.metrics import rouge as rouge_module
from sumlab.metrics.example_scores import NO_ROUGE, ExampleScores
from sumlab.metrics.metric import choose


def score(
    predictions: Sequence[str],
    references: Sequence[str | Sequence[str]] | None = None,
    *,
    split_sentences: bool | None = None,
    rouge: Literal["python", "perl"] = "python",
    tokenizer: Literal["auto", "ascii", "unicode"] = "auto",
    max_words: int | None = None,
    su4: bool = False,
    metrics: Sequence[Any] = (),
    documents: Sequence[str | Sequence[str]] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Mean F1 × 100 of `rouge1`, `rouge2`, `rougeL` and `rougeLsum`, `count` and `signature`.

    Any `warnings` come with them.

    Args:
        predictions: One summary for each example. An empty one scores 0.
        references: For each example one text or several. With none, there is no ROUGE.
        split_sentences: For `rougeLsum`, True finds all sentences anew, and False takes each line
            for one. By default they are found in the texts that do not mark them.
        rouge: "python" is the rouge-score package, where each metric takes its best reference.
            "perl" is ROUGE-1.5.5, which also knows irregular forms and pools the references;
            what it calls ROUGE-L is `rougeLsum`.
        tokenizer: "ascii" reads a-z and 0-9, as both of them do. "unicode" reads every script.
            "auto" is the first for English and the second for other languages.
        max_words: ROUGE reads only this many space-separated words of each text.
        su4: Add `rougeSU4`, which counts words and pairs with up to four words between them.
        metrics: Further metrics, as --metrics names them, or your functions and `Metric`s. Each
            adds the fields NAME and NAME_signature.
        documents: For each example its source, as one text or several, if a metric reads it.
        settings: Those of the metrics, as in `{"bertscore.model": "FacebookAI/roberta-base"}`.
    """
    specs = metrics.replace(", ", ",").split(",") if isinstance(metrics, str) else metrics
    chosen = choose(more_itertools.always_iterable(specs), settings)
    if references is None and not chosen:
        raise InputError("There are no references. Give them, or `metrics` that need none.")
    options = {"rouge": rouge, "tokenizer": tokenizer, "split_sentences": split_sentences}
    options |= {"max_words": max_words, "su4": su4}  # type: ignore[dict-item]
    summaries = reading.as_list(predictions, "predictions")
    groups = summaries if references is None else reading.as_list(references, "references")
    with reading.collect_warnings() as warnings:
        scores = {} if references is None else rouge_module.score(summaries, groups, **options)
        if not chosen:
            return scores
        summaries, targets = reading.check_texts(summaries, groups)
        examples = [
            Example(id=str(n), documents=texts, references=tuple(targets[n]) if scores else ())
            for n, texts in enumerate(_documents(documents, len(summaries)))
        ]
        ids, signature = [example.id for example in examples], scores.get("signature", NO_ROUGE)
        blank = ExampleScores(ids=ids, scores={}, signature=signature, references="")
        scores |= blank.with_metrics(chosen, summaries, examples).summary()
    return scores | reading.warnings_field(warnings)


def _documents(documents: Any, count: int) -> list[tuple[str, ...]]:
    if documents is None:
        return [()] * count
    groups = [
        tuple(more_itertools.always_iterable(x)) for x in reading.as_list(documents, "documents")
    ]
    if len(groups) != count or not all(isinstance(text, str) for texts in groups for text in texts):
        raise InputError(
            f"Give documents as one text, or one list of texts, for each of {count:,} predictions."
        )
    return groups
