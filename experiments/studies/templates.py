"""Asks whether a retrieved training summary helps a model to write Gigaword's headlines.

    sumlab run --study=templates --scale=cpu --workdir=runs

It takes about 50 minutes on one core, or 15 in a workdir where `compare` has trained its models.

At `cpu` scale templates do not help: Re3Sum reaches 22.89 ROUGE-1, BiSET 24.72 and the network
without a template 24.87. It has not been run at `paper` scale. See docs/results/templates.md.
"""

import dataclasses
from collections.abc import Iterator

from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes.templates import biset, re3sum, reranker
from .common import datasets, sampled

_PATH = "search.template"
# "reranked" comes first, because a stored model keeps the first row's choice as its default.
_LABELS = {
    "reranked": "reranked",
    "first": "first hit",
    "random": "random",
    "oracle": "best hit (oracle)",
}
_NOTE = (
    "A system's rows decode one model with different templates. The row with no template is "
    "Re3Sum's network, trained without any."
)


def templates(setup: Setup) -> Iterator[Cell]:
    """Re3Sum and BiSET by how the template is chosen, and the templates as they are."""
    choices = setup.sweep(_PATH, list(_LABELS)[:: 3 if setup.scale == "test" else 1])
    for data in datasets(setup, "gigaword"):
        part = sampled(setup, "test")
        plain = dataclasses.replace(re3sum(setup.scale, data), name="plain")
        yield Cell(
            system="no template",
            result=evaluate(plain, data, part),
            swept={"plain.candidates": 0},
        )
        for name, recipe in (("Re3Sum", re3sum), ("BiSET", biset), ("template alone", reranker)):
            model = recipe(setup.scale, data)
            for choice in choices:
                yield Cell(
                    system=f"{name}, {_LABELS.get(choice, choice)}",
                    result=evaluate(model, data, part),
                    swept={f"{model.name}.{_PATH}": choice},
                    published=name if choice == "reranked" and recipe is not reranker else None,
                    notes=(_NOTE,),
                )


if __name__ == "__main__":
    launch(__spec__)
