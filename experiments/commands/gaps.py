"""sumlab gaps: shows which sentences PEGASUS's pretraining would mask, as rows or as a table."""

import itertools
import sys
from collections.abc import Iterator
from typing import Any

from absl import flags
from more_itertools import chunked

from pegasus_gsg.gaps import STRATEGIES, GapConfig, Gaps, choose_gaps, read_sentences
from pegasus_gsg.importance import independent_scores
from sumlab.base.config import flatten, override
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.jsonl import write_rows

from ..cli import launch
from . import shared_flags

# Documents are split a block at a time, and then scored. That is faster than alternating, since
# the code of each step stays in the processor's caches.
_BLOCK = 16


def define(values: flags.FlagValues) -> None:
    shared_flags.define_examples(values, "train")
    text = f"One of: {', '.join(name for name in STRATEGIES if name != 'none')}; or FILE.py:NAME."
    flags.DEFINE_string("strategy", str(GapConfig.strategy), text, flag_values=values)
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
        for name, gaps in itertools.islice(documents, values.limit or 1):
            _show(name, gaps, config)
    else:
        write_rows(shared_flags.read_output(values), (_row(*each, config) for each in documents))


def _documents(
    examples: Iterator[Example], size: int, config: GapConfig, seed: int, epoch: int
) -> Iterator[tuple[str, Gaps]]:
    for block in chunked(examples, size):
        split = [read_sentences(example.text, config) for example in block]
        chosen = [choose_gaps(sentences, config, seed, epoch) for sentences in split]
        yield from zip([example.id for example in block], chosen, strict=True)


def _show(name: str, gaps: Gaps, config: GapConfig) -> None:
    """Prints a line for each sentence. Words mark the gaps too, for terminals without colour."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from sumlab.report.cells import printable

    unique, released = config.selector.unique, config.scoring == "released"
    option = "Uniq" if unique else "Orig"
    caption = f"Score: ROUGE1-F1 × 100 ({option}) of the sentence alone against all the others."
    if own := not isinstance(config.strategy, str):
        caption = "Score: what your gap rule gives the sentence."
    if len(gaps.sentences) < 2 and config.strategy != "none":
        caption += " Pretraining drops a document of fewer than two sentences."
    strategy = flatten(config)["strategy"]
    title = f"{name}: {strategy} selects {len(gaps.selected)} of {len(gaps.sentences)}"
    table = Table(
        title=Text(printable(title), "bold"),
        caption=Text(caption, "dim"),
        title_justify="left",
        caption_justify="left",
        box=None,
        expand=True,
    )
    table.add_column("", justify="right")
    table.add_column("Score", justify="right")
    table.add_column("Gap")
    table.add_column("Sentence", overflow="fold", ratio=1)
    roles = dict.fromkeys(gaps.selected, "masked") | dict.fromkeys(gaps.visible, "visible")
    if own:
        scores = [f"{score:.4g}" for score in config.selector.rank(gaps.sentences, config)]
    else:
        found = independent_scores(gaps.sentences, unique=unique, released=released)
        scores = [f"{100 * score:.1f}" for score in found]
    for index, (sentence, score) in enumerate(zip(gaps.sentences, scores, strict=True)):
        role = roles.get(index, "")
        style = {"masked": "green", "visible": "cyan"}.get(role)
        table.add_row(str(index), score, role, Text(printable(sentence)), style=style)
    console = Console()
    console.print(table)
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


if __name__ == "__main__":
    launch(__spec__)
