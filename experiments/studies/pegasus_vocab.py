"""Compares Unigram and BPE vocabularies of several sizes.

    sumlab run --study=pegasus_vocab --scale=cpu --workdir=runs

With three seeds of Unigram 4,000, it takes about two and a half hours on one core.

At `cpu` scale every row reaches 34.6 to 35.9 ROUGE-1 on CNN/DailyMail, and the runs cannot tell
the two algorithms apart. It has not been run at `paper` scale. See docs/results/pegasus_vocab.md.
"""

import itertools
from collections.abc import Iterator

from sumlab.runs.stage import lineage
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train

from ..cli import launch
from ..recipes import pegasus
from ..recipes.scales import column
from .common import datasets, for_sweep, lead, objective_of, pretraining_corpus, sampled

_SIZES = {
    "test": (150,),
    "demo": (800, 1600),
    "cpu": (2000, 4000, 8000),
    "paper": (32_000, 64_000, 96_000, 128_000, 256_000),
}
_NOTE = (
    "Every row has the same steps and token limits, so a larger vocabulary also gets more text, "
    "parameters and compute."
)


def pegasus_vocab(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by subword algorithm and vocabulary size."""
    pretrained = for_sweep(setup, pegasus.pretrain(setup.scale, pretraining_corpus(setup)))
    objective_of(setup, pretrained)
    kinds = setup.sweep("vocab.kind", ("unigram", "bpe"))
    sizes = setup.sweep("vocab.size", _SIZES[column(setup.scale)])
    names, part = datasets(setup, "xsum", "cnn_dailymail"), sampled(setup, "validation")
    for kind, size in itertools.product(kinds, sizes):
        for data in names:
            model = for_sweep(setup, pegasus.finetune(setup.scale, data, pretrained))
            yield Cell(
                system=f"{kind} {size}",
                result=evaluate(model, data, part),
                swept={"vocab.kind": kind, "vocab.size": size, "finetune.gaps": False},
                derived=_limits(setup, setup.configured(model)),
                x=("Vocabulary size", size),
                series=kind,
                notes=(_NOTE,),
            )
    yield from (lead(data, part) for data in names)


def _limits(setup: Setup, model: Train) -> dict[str, int]:
    """The steps and length limits that the data gives to the recipe's own vocabulary.

    Every row gets these. Otherwise each would be sized from its own tokens, and so differ.
    The search gets room to spare, so that a small vocabulary can write as many words.
    """
    room = {"finetune.search.max_length": model.config.search.max_length * 4 // 3}
    return (room if setup.scale == "cpu" and not _gives_length(setup) else {}) | {
        f"{stage.name}.training.{name}": getattr(stage.config.training, name)
        for stage in lineage(model)
        if isinstance(stage, Train)
        for name in ("steps", "source_length", "target_length")
    }


def _gives_length(setup: Setup) -> bool:
    return any(path.endswith("search.max_length") for path in setup.applied)


if __name__ == "__main__":
    launch(__spec__)
