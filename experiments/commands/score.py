"""`sumlab score` scores one file of predictions, and can analyze its summaries."""

import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from absl import flags

from sumlab.base.errors import InputError
from sumlab.base.files import user_path
from sumlab.data.jsonl import write_rows
from sumlab.metrics import reading
from sumlab.metrics.absent import find_absent
from sumlab.metrics.example_scores import ExampleScores
from sumlab.metrics.outputs import TOKENIZERS, analyze

from ..cli import launch
from . import scoring_flags, shared_flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("predictions", None, scoring_flags.PREDICTIONS_HELP, flag_values=values)
    flags.DEFINE_string("prediction_column", None, scoring_flags.COLUMN_HELP, flag_values=values)
    scoring_flags.define(values)
    text = f"Metrics to add: {scoring_flags.METRICS_HELP}"
    flags.DEFINE_list("metrics", [], text, flag_values=values)
    text = "A JSON Lines file to write each example's scores to."
    flags.DEFINE_string("per_example", None, text, flag_values=values)
    text = "Add METEOR, which matches identical words, or stems and synonyms too."
    flags.DEFINE_enum("meteor", None, ["exact", "full"], text, flag_values=values)
    flags.DEFINE_string("wordnet", None, "WordNet's folder, for --meteor=full.", flag_values=values)
    text = "Add length, repetition, novelty and more, for predictions and references."
    flags.DEFINE_bool("analyze", False, text, flag_values=values)
    text = "The tokens of novelty. words ignores case and spacing, and unicode punctuation too."
    flags.DEFINE_enum("novelty_tokens", "words", list(TOKENIZERS), text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    if values.wordnet and values.meteor != "full":
        raise InputError("--wordnet serves --meteor=full. Give that too, or leave it out.")
    if values["novelty_tokens"].present and not values.analyze:
        raise InputError("--novelty_tokens serves --analyze. Give that too, or leave it out.")
    with reading.collect_warnings() as warnings:
        scores, figures, of_references = _measure(values)
    scores.pop("warnings", None)
    if values.json:
        prefixed = {f"reference_{name}": value for name, value in of_references.items()}
        print(json.dumps(scores | figures | prefixed | reading.warnings_field(warnings)))
        return
    width = max(10, *map(len, scores))
    for name, value in scores.items():
        print(f"{name:<{width}} {_spell(value)}")
    if figures:
        _print_analysis(figures, of_references)


def _measure(values: flags.FlagValues) -> tuple[dict[str, Any], dict[str, Any], dict[str, float]]:
    """The scores, and what --analyze finds in the predictions and in the references."""
    path = shared_flags.required_path(values, "predictions")
    inputs = scoring_flags.Inputs(values, [(path, values.prediction_column)])
    output = shared_flags.read_output(values, flag="per_example")
    (predictions,), (references,) = inputs.predictions, inputs.references

    if values.meteor and not all(references.values()):
        raise InputError("--meteor needs references. Give them, or leave it out.")
    by_example = inputs.score(0)
    if values.per_example is not None:
        write_rows(output, _rows(by_example, inputs))
    scores = by_example.summary()
    if values.meteor:
        from sumlab.metrics import meteor

        texts = [predictions[key].text for key in references]
        wordnet = user_path(values.wordnet) if values.wordnet else None
        scores |= meteor.score(
            texts, list(references.values()), values.meteor, wordnet, values.max_words
        )
    if not values.analyze:
        return scores, {}, {}
    return scores, *analyze(predictions, inputs.examples(), values.novelty_tokens)


def _rows(scores: ExampleScores, inputs: scoring_flags.Inputs) -> Iterator[dict[str, Any]]:
    """Each example's scores, with what the checks of faithfulness found in its summary."""
    looked = not {"absent_names", "absent_numbers"}.isdisjoint(scores.scores)
    examples = inputs.examples() if looked else itertools.repeat(None)
    for index, (key, example) in enumerate(zip(scores.ids, examples, strict=False)):
        row: dict[str, Any] = {"id": key}
        row |= {name: float(values[index]) for name, values in scores.scores.items()}
        if scores.unsupported is not None:
            row["unsupported"] = [sentence for sentence, _ in scores.unsupported.get(key, ())]
        if example:
            found = find_absent(inputs.predictions[0][key].text, example.documents)
            row["absent"] = [mention.text for mention in found]
        yield row


def _print_analysis(figures: Mapping[str, Any], of_references: Mapping[str, float]) -> None:
    print(f"\n{'':<20} {'predictions':>11} {'references':>11}")
    for name in sorted({**figures, **of_references}, key=lambda name: name.endswith("signature")):
        ours, theirs = (_spell(side.get(name, "")) for side in (figures, of_references))
        print(f"{name:<20} {ours:>11} {theirs:>11}".rstrip())


def _spell(value: Any) -> str:
    if value is True:
        return "true: made with the references in view, so this is a bound and not a system"
    return f"{value:.2f}" if isinstance(value, float) else str(value)


if __name__ == "__main__":
    launch(__spec__)
