"""sumlab score"""

import json

from absl import flags

from sumlab.metrics.predictions import read_predictions, score_examples

from . import shared_flags


def define(values: flags.FlagValues) -> None:
    text = "A JSON Lines file of rows with `id` and `summary`."
    flags.DEFINE_string("predictions", None, text, flag_values=values)
    shared_flags.define_examples(values, "test")
    flags.DEFINE_enum(
        "rouge", "python", ["python"], "Equals rouge-score with stemming.", flag_values=values
    )
    text = "Split both sides into sentences for rougeLsum, instead of at newlines only."
    flags.DEFINE_bool("split_sentences", False, text, flag_values=values)
    flags.DEFINE_bool("json", False, "Print one JSON object, unrounded.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    scores = score_examples(
        read_predictions(shared_flags.required_path(values, "predictions")),
        shared_flags.read_examples(values, "test"),
        allow_extra=values.limit is not None,
        split_sentences=values.split_sentences,
    )
    if values.json:
        print(json.dumps(scores))
        return
    for name, value in scores.items():
        print(f"{name:<10} {value:.2f}" if isinstance(value, float) else f"{name:<10} {value}")
