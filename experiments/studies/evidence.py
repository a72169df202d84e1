"""Compares the query-focused extractor (QFE) with a classifier of each sentence, on HotpotQA.

    sumlab run --study=evidence --scale=cpu --workdir=runs

With three seeds of QFE, it takes an hour on one core.

At `cpu` scale, from 600 training questions, QFE finds the exact evidence for 18.9% of the questions
and the classifier for 8.8%. Both have an answer F1 of only about 20. It has not been run at `paper`
scale. See docs/results/evidence.md.
"""

from collections.abc import Iterator

from sumlab.data.dataset import SYNTHETIC_QUESTIONS
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes.qfe import baseline, qfe
from .common import held_out, is_synthetic


def evidence(setup: Setup) -> Iterator[Cell]:
    """An answer with its evidence, chosen in turn or independently, as in Nishida et al. (2019)."""
    for data in setup.datasets or [SYNTHETIC_QUESTIONS if is_synthetic(setup) else "hotpotqa"]:
        for label, published, recipe, extractor in (
            ("independent classifier", "baseline (Yang et al. 2018)", baseline, "independent"),
            ("QFE", "QFE", qfe, "recurrent"),
        ):
            yield Cell(
                system=label,
                result=evaluate(recipe(setup.scale, data), data, held_out(setup, "test")),
                swept={"model.extractor": extractor},
                published=published,
            )


if __name__ == "__main__":
    launch(__spec__)
