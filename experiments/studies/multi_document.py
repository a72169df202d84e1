"""Compares the similarities of a determinantal point process (DPP) on DUC-2004.

    sumlab run --study=multi_document --scale=cpu --workdir=runs

It takes 20 minutes on one core, and 11 more for each further seed of one row.

At `cpu` scale the three DPPs reach 38.4 to 39.3 ROUGE-1 by the Perl scorer, the authors' released
outputs 38.61 and the lead 34.07. It has not been run at `paper` scale. See
docs/results/multi_document.md.
"""

import dataclasses
from collections.abc import Iterator

from sumlab.base.config import flatten
from sumlab.metrics.rouge import RougeConfig
from sumlab.runs.predict import Released, ReleasedOutputs
from sumlab.runs.score import Score
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train
from sumlab.systems.system import Baseline
from sumlab_zoo.baselines import Lead, TextRank
from sumlab_zoo.dpp.config import DppSearchConfig

from ..cli import launch
from ..recipes.dpp import COMBINED, dpp, dpp_cosine
from ..recipes.scales import column
from .common import datasets, held_out

_WORDS = "search.max_words"
_DUC = "duc2004_task2"
# DUC-2004 has only a test split, so the DPP trains on other data.
# DUC-2003 is given out only under an agreement with NIST.
_PAPER_TRAINING, _OPEN_TRAINING = "duc2003_task2", "validation:multi_news"
_AUTHORS = ReleasedOutputs(path="outputs/duc2004_dpp_capsnet")
_PUBLISHED = "DPP-Caps-Comb"


def multi_document(setup: Setup) -> Iterator[Cell]:
    """A DPP with three similarities on clusters of documents, as in Cho et al. (2019)."""
    for data in datasets(setup, _DUC):
        yield from _systems(setup, data)


def _systems(setup: Setup, data: str) -> Iterator[Cell]:
    for_duc = _PAPER_TRAINING if column(setup.scale) == "paper" else _OPEN_TRAINING
    training = for_duc if data == _DUC else data
    cosine, with_capsule = dpp_cosine(setup.scale, training), dpp(setup.scale, training)
    if data == _DUC:  # Pins DUC's word limit, which the training data's summaries would change.
        limit = {_WORDS: flatten(cosine.config)[_WORDS]}
        cosine, with_capsule = configure(cosine, limit), configure(with_capsule, limit)
    search = setup.configured(cosine).config.search
    assert isinstance(search, DppSearchConfig)
    rouge = RougeConfig(rouge="perl", max_words=search.max_words, su4=True)

    def scored(model: Train | Baseline) -> Score:
        return dataclasses.replace(evaluate(model, data, held_out(setup, "test")), config=rouge)

    lead = Lead(sentences=None, max_words=search.max_words, interleave=True)
    yield Cell(system="lead", result=scored(lead))
    yield Cell(
        system="TextRank", result=scored(TextRank(sentences=None, max_words=search.max_words))
    )
    yield Cell(
        system="DPP, cosine",
        result=scored(cosine),
        notes=(f"The DPP's quality is trained on {training}.",) * (training != data),
    )
    for weight in setup.sweep("model.capsule_weight", (1.0, COMBINED)):
        label = {1: "capsule", COMBINED: "combined"}.get(weight, f"λ = {weight}")
        yield Cell(
            system=f"DPP, {label}",
            result=scored(with_capsule),
            swept={"model.capsule_weight": weight},
            published=_PUBLISHED if weight == COMBINED else None,
        )
    if data == _DUC:
        released = Released(model=_AUTHORS, data=data, config=held_out(setup, "test"))
        result = Score(predictions=released, data=data, config=rouge)
        yield Cell(system="the authors' outputs", result=result, published=_PUBLISHED)


if __name__ == "__main__":
    launch(__spec__)
