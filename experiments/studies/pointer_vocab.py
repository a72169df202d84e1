"""Asks whether copying makes up for a small vocabulary.

    sumlab run --study=pointer_vocab --scale=cpu --workdir=runs

With three seeds of the pointer at 6,000 words, it takes two and a quarter hours on one core.

At `cpu` scale the pointer reaches about 31 ROUGE-1 on CNN/DailyMail with any vocabulary, and
seq2seq rises from 21.31 with 1,500 words to 26.52 with 12,000. All are far below lead-3. It has not
been run at `paper` scale. See docs/results/pointer_vocab.md.
"""

import dataclasses
import itertools
from collections.abc import Iterator

from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes.pointer_generator import pointer
from ..recipes.scales import column
from .common import datasets, for_sweep, lead, sampled

_SIZES = {
    "test": (100, 300),
    "demo": (200, 600, 1800),
    "cpu": (1500, 6000, 12_000),
    "paper": (5000, 15_000, 50_000, 150_000),
}
_NOTE = (
    "Every row has the same steps, so a larger vocabulary also gets more parameters and compute. "
    "A size is a ceiling, which data with fewer different words does not reach."
)


def pointer_vocab(setup: Setup) -> Iterator[Cell]:
    """Word vocabulary size, with and without the pointer."""
    switches = setup.sweep("model.pointer", (False, True))
    sizes = setup.sweep("vocab.size", _SIZES[column(setup.scale)])
    names, part = datasets(setup, "cnn_dailymail"), sampled(setup, "validation")
    for data, copies, size in itertools.product(names, switches, sizes):
        # One recipe for both, since the paper's baseline also trains for longer.
        model = for_sweep(setup, pointer(setup.scale, data))
        if not copies:
            model = dataclasses.replace(
                configure(model, {"average_over": "tokens"}), name="seq2seq"
            )
        yield Cell(
            system=f"{model.name}, {size} words",
            result=evaluate(model, data, part),
            swept={"model.pointer": copies, "vocab.size": size},
            x=("Vocabulary size", size),
            series=model.name,
            notes=(_NOTE,),
        )
    yield from (lead(data, part) for data in names)


if __name__ == "__main__":
    launch(__spec__)
