"""sumlab gaps"""

from typing import Any

from absl import flags

from pegasus_gsg.gaps import GapConfig, make_gaps
from sumlab.config import override
from sumlab.data.example import Example
from sumlab.data.jsonl import write_rows

from . import shared_flags


def define(values: flags.FlagValues) -> None:
    shared_flags.define_examples(values, "train")
    flags.DEFINE_string(
        "strategy", GapConfig.strategy, "How sentences are chosen.", flag_values=values
    )
    flags.DEFINE_float(
        "ratio", GapConfig.ratio, "The share of sentences to choose.", flag_values=values
    )
    shared_flags.define_settings(values, "gaps.max_words=400")
    shared_flags.define_output(values)


def run(values: flags.FlagValues) -> None:
    given = shared_flags.read_settings(values)
    settings = {path.removeprefix("gaps."): value for path, value in given.items()}
    config = override(GapConfig(strategy=values.strategy, ratio=values.ratio), settings)
    examples = shared_flags.read_examples(values, "train")
    write_rows(shared_flags.read_output(values), (_row(example, config) for example in examples))


def _row(example: Example, config: GapConfig) -> dict[str, Any]:
    gaps = make_gaps(example.text, config)
    return {
        "id": example.id,
        "sentences": gaps.sentences,
        "selected": gaps.selected,
        "input": gaps.input,
        "target": gaps.target,
    }
