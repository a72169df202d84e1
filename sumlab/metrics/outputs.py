"""Traits of summaries that ROUGE does not show."""

import logging
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sumlab.data.example import Example
from sumlab.metrics import caveats
from sumlab.metrics.novelty import Novelty, Source
from sumlab.metrics.predictions import Prediction
from sumlab.metrics.reading import read_marks
from sumlab.metrics.repetition import describe_repetition, sentences_of, words_of
from sumlab.text.tokenizer import UNKNOWN

_log = logging.getLogger(__name__)

_UNKNOWN = re.compile(rf"(?i:{re.escape(UNKNOWN)}|<unk>)|^UNK$")  # Ours, and other tools'.


def analyze(
    predictions: Mapping[str, Prediction], examples: Iterable[Example], tokens: str = "words"
) -> tuple[dict[str, Any], dict[str, float]]:
    """The figures of the examples' predictions, and those of their references.

    The examples are read once, and only one's documents are held at a time.
    """
    outputs, references, undocumented = [], [], 0
    output_novelty, reference_novelty = Novelty(), Novelty()
    for example in examples:
        outputs.append(predictions[example.id])
        texts = list(map(read_marks, example.references))
        references += [Prediction(text=text) for text in texts]
        if not any(map(str.strip, example.documents)):
            undocumented += 1
            continue
        source = Source(example.documents, tokens)
        output_novelty.add(outputs[-1].text, source)
        for text in texts:
            reference_novelty.add(text, source)
    if undocumented == len(outputs):
        _log.info("Novelty is left out, since it needs documents; --data gives them.")
    elif undocumented:
        caveats.warn(
            f"Novelty leaves out the {undocumented} of {len(outputs)} examples with no document."
        )
    signature = {"analysis_signature": f"duplicate:whitespace|novel:{tokens}|agg:pooled"}
    return (
        describe_outputs(outputs) | output_novelty.rates() | signature,
        describe_outputs(references) | reference_novelty.rates(),
    )


def describe_outputs(predictions: Sequence[Prediction]) -> dict[str, float]:
    """The figures that need no document.

    A figure of an optional field covers the predictions that have it, and is absent if none do.
    """
    texts = [prediction.text for prediction in predictions]
    unknown = [bool(_UNKNOWN.search(word)) for text in texts for word in words_of(text)]
    figures = {
        "mean_words": len(unknown) / len(texts),
        "mean_sentences": statistics.fmean(len(sentences_of(text)) for text in texts),
        "unknown_rate": _percent(unknown),
    }
    if cut := [p.ending == "length_limit" for p in predictions if p.ending is not None]:
        figures["cutoff_rate"] = _percent(cut)
    if truncated := [p.source_truncated for p in predictions if p.source_truncated is not None]:
        figures["source_truncated"] = _percent(truncated)
    if p_gens := [p.p_gen for p in predictions if p.p_gen is not None]:
        figures["mean_p_gen"] = statistics.fmean(p_gens)
    if shares := [p.inconsistency for p in predictions if p.inconsistency is not None]:
        figures["inconsistency_rate"] = 100 * statistics.fmean(shares)
    return figures | describe_repetition(texts)


def _percent(flags: Sequence[bool]) -> float:
    return 100 * sum(flags) / max(1, len(flags))
