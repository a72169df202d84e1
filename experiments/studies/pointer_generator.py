"""sumlab run --study=pointer_generator --scale=cpu --workdir=runs"""

from collections.abc import Iterator

from sumlab.stages.study import Cell, Setup, evaluate
from sumlab.stages.train import Train
from sumlab.systems import Baseline
from sumlab_zoo.lead import Lead

from ..recipes.pointer_generator import pointer, pointer_coverage, seq2seq
from .data import datasets, held_out


def pointer_generator(setup: Setup) -> Iterator[Cell]:
    """Copying and coverage, as in Table 1 of See et al. (2017)."""
    for data in datasets(setup, "cnn_dailymail"):
        systems: dict[str, Train | Baseline] = {
            "lead-3": Lead(),
            "seq2seq": seq2seq(setup.scale, data),
            "pointer": pointer(setup.scale, data),
            "pointer + coverage": pointer_coverage(setup.scale, data),
        }
        for name, model in systems.items():
            yield Cell(system=name, result=evaluate(model, data, held_out(setup, "test")))
