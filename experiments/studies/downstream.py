"""sumlab run --study=downstream --scale=cpu --workdir=runs [--init=google/pegasus-large]"""

import dataclasses
from collections.abc import Iterator

from pegasus_gsg.system import DOWNSTREAM
from sumlab.runs.study import Cell, Setup, evaluate

from ..recipes import pegasus
from .common import datasets, sampled
from .pretraining import with_and_without

# The one pretrained checkpoint that the authors released. No other name says how it was trained.
_PUBLISHED = {"google/pegasus-large": "PEGASUS-large (mixed & stochastic)"}


def downstream(setup: Setup) -> Iterator[Cell]:
    """PEGASUS on its twelve datasets, as in Table 1 of Zhang et al. (2020)."""
    for data in datasets(setup, *DOWNSTREAM):
        for cell in _from_init(setup, data) or with_and_without(
            setup, data, sampled(setup, "test")
        ):
            yield dataclasses.replace(cell, optional=not setup.datasets and data in DOWNSTREAM)


def _from_init(setup: Setup, data: str) -> list[Cell]:
    if setup.init is None:
        return []
    model = pegasus.finetune(setup.scale, data, setup.init)
    cell = Cell(
        system=f"{setup.init.name}, fine-tuned",
        result=evaluate(model, data, sampled(setup, "test")),
        swept={"finetune.gaps": False},
        published=_PUBLISHED.get(setup.init.as_posix()),
    )
    return [cell]
