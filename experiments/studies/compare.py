"""sumlab run --study=compare --scale=demo --workdir=runs"""

from collections.abc import Iterator

from sumlab.stages.study import Cell, Setup, evaluate

from ..recipes import pegasus
from .data import corpus, datasets, held_out
from .pointer_generator import pointer_generator


def compare(setup: Setup) -> Iterator[Cell]:
    """Every system on the same articles."""
    yield from pointer_generator(setup)
    vocab = pegasus.vocab(setup.scale, corpus(setup))
    pretrained = pegasus.pretrain(setup.scale, corpus(setup))
    for data in datasets(setup, "cnn_dailymail"):
        for name, init in (("Transformer", vocab), ("Transformer + GSG", pretrained)):
            model = pegasus.finetune(setup.scale, data, init)
            yield Cell(system=name, result=evaluate(model, data, held_out(setup, "test")))
