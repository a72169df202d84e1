"""Reruns the main table of Zhang et al. (2020), with or without a published checkpoint.

    sumlab run --study=downstream --scale=cpu --workdir=runs [--init=google/pegasus-large]

It trains two models for each dataset, and has not been timed. One such model, pretraining included,
takes 23 to 40 minutes on one core.

No run on real data is recorded, at any scale. See docs/results/downstream.md.
"""

import dataclasses
from collections.abc import Iterator

from pegasus_gsg.system import DOWNSTREAM
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes import pegasus
from .common import datasets, sampled
from .pretraining import with_and_without

# The authors released one pretrained checkpoint. Any other --init gets no published figures.
_PUBLISHED = {"google/pegasus-large": "PEGASUS-large (mixed & stochastic)"}


def downstream(setup: Setup) -> Iterator[Cell]:
    """PEGASUS on its twelve datasets, as in Table 1 of Zhang et al. (2020)."""
    part = sampled(setup, "test")
    for data in datasets(setup, *DOWNSTREAM):
        optional = not setup.datasets and data in DOWNSTREAM
        if setup.init:
            yield Cell(
                system=f"{setup.init.name}, fine-tuned",
                result=evaluate(pegasus.finetune(setup.scale, data, setup.init), data, part),
                swept={"finetune.gaps": False},
                published=_PUBLISHED.get(setup.init.as_posix()),
                optional=optional,
            )
        else:
            for cell in with_and_without(setup, data, part):
                yield dataclasses.replace(cell, optional=optional)


if __name__ == "__main__":
    launch(__spec__)
