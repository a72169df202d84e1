"""sumlab gaps"""

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from absl import flags

from pegasus_gsg.gap_config import GapConfig
from pegasus_gsg.gaps import Gaps, choose_gaps, read_sentences
from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.windows import windows
from sumlab.data.jsonl import write_rows

from . import shared_flags

# Taking each step for a block of documents keeps its code in the processor's caches.
_BLOCK = 16


def define(values: flags.FlagValues) -> None:
    shared_flags.define_examples(values, "train")
    text = "One of: lead, random, ind_orig, ind_uniq, seq_orig, seq_uniq."
    flags.DEFINE_string("strategy", GapConfig.strategy, text, flag_values=values)
    flags.DEFINE_float(
        "ratio", GapConfig.ratio, "The share of sentences to choose.", flag_values=values
    )
    shared_flags.define_settings(values, "gaps.preset=released")
    for name in ("seed", "epoch"):
        text = f"Make the random choices that pretraining makes with this {name}. Default: 0."
        flags.DEFINE_integer(name, 0, text, 0, flag_values=values)
    shared_flags.define_output(values, "Without it, a terminal shows a document; a pipe gets rows.")
    text = "Show the first document, or --limit of them, even in a pipe."
    flags.DEFINE_bool("show", False, text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    # Only the flags that were typed, so that their defaults do not undo a preset.
    settings = {name: values[name].value for name in ("strategy", "ratio") if values[name].present}
    given = shared_flags.read_settings(values)
    settings |= {path.removeprefix("gaps."): value for path, value in given.items()}
    config = override(GapConfig(), settings)
    if values.show and values.output is not None:
        raise InputError("--show prints a table and --output writes rows. Give one of them.")

    examples = shared_flags.read_examples(values, "train")
    size = 1 if values.output in (None, "-") else _BLOCK  # A pipe gets each row at once.
    documents = _documents(examples, size, config, values.seed, values.epoch)
    if values.show or (values.output is None and sys.stdout.isatty()):
        _show(itertools.islice(documents, values.limit or 1), config)
    else:
        write_rows(shared_flags.read_output(values), (_row(*each, config) for each in documents))


def _documents(
    examples: Iterator[Example], size: int, config: GapConfig, seed: int, epoch: int
) -> Iterator[tuple[str, Gaps]]:
    for block in windows(examples, size):
        split = [read_sentences(example.text, config) for example in block]
        chosen = [choose_gaps(sentences, config, seed, epoch) for sentences in split]
        yield from zip([example.id for example in block], chosen, strict=True)


def _show(documents: Iterable[tuple[str, Gaps]], config: GapConfig) -> None:
    from rich.console import Console

    from pegasus_gsg.gaps import gap_table

    console = Console()
    for name, gaps in documents:
        console.print(gap_table(name, gaps, config))
        console.print()


def _row(name: str, gaps: Gaps, config: GapConfig) -> dict[str, Any]:
    row = {
        "id": name,
        "sentences": gaps.sentences,
        "selected": gaps.selected,
        "input": gaps.input,
        "target": gaps.target,
    }
    return row | {"visible": gaps.visible} if config.visible else row
