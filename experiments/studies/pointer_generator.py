"""Reruns the main table of See et al. (2017) on CNN/DailyMail.

    sumlab run --study=pointer_generator --scale=cpu --workdir=runs

It takes two and a quarter hours on one core.

At `cpu` scale seq2seq reaches 24.80 ROUGE-1, the pointer 31.14 and pointer + coverage 37.96, all
below lead-3's 39.97. It has not been run at `paper` scale. See docs/results/pointer_generator.md.
"""

import dataclasses
from collections.abc import Iterator

from sumlab.runs.predict import PredictConfig
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab_zoo.baselines import Lead

from ..cli import launch
from ..recipes.pointer_generator import pointer, pointer_coverage, seq2seq
from .common import datasets, sampled


def pointer_generator(setup: Setup) -> Iterator[Cell]:
    """Copying and coverage, as in Table 1 of See et al. (2017)."""
    factor = 2 if setup.scale == "cpu" else 3  # The paper has 150,000 words against 50,000.
    for data in datasets(setup, "cnn_dailymail"):
        lead, baseline, *copying = four_systems(setup, data, sampled(setup, "test"))
        vocab = setup.configured(seq2seq(setup.scale, data)).vocab
        assert vocab is not None
        larger = dataclasses.replace(
            baseline,
            system=f"seq2seq, {factor}× vocabulary",
            derived={"vocab.size": factor * vocab.config.size},
            published="seq2seq + attention (150k vocab)",
        )
        yield from (lead, baseline, larger, *copying)


def four_systems(setup: Setup, data: str, part: PredictConfig) -> Iterator[Cell]:
    yield Cell(system="lead-3", result=evaluate(Lead(), data, part), published="lead-3")
    for label, published, recipe, copies, covers in (
        ("seq2seq", "seq2seq + attention (50k vocab)", seq2seq, False, False),
        ("pointer", "pointer-generator", pointer, True, False),
        ("pointer + coverage", "pointer-generator + coverage", pointer_coverage, True, True),
    ):
        model = recipe(setup.scale, data)
        yield Cell(
            system=label,
            result=evaluate(model, data, part),
            swept={"model.pointer": copies, f"{model.name}.model.coverage": covers},
            published=published,
        )


if __name__ == "__main__":
    launch(__spec__)
