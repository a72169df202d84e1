"""Compares the ways to select gap sentences with each other and with masked words (MLM).

    sumlab run --study=objective --scale=cpu --workdir=runs

Each of the 18 trained rows takes up to a quarter of an hour on two cores; the whole study has not
been timed.

The recorded run has three of those rows, on CNN/DailyMail, and took 38 minutes on one core.
Ind-Orig reached 35.7 ROUGE-1, against 31.6 without pretraining and 39.5 for lead-3. The study has
not been run at `paper` scale. See docs/results/objective.md.
"""

from collections.abc import Iterator
from typing import Any

from sumlab.base.errors import InputError
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes import pegasus
from .common import datasets, for_sweep, gap_sentences_of, pretraining_corpus, sampled
from .gap_sentences import STRATEGIES, gap_sentences


def objective(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by pretraining objective."""
    corpus = pretraining_corpus(setup)
    pretrained = for_sweep(setup, pegasus.pretrain(setup.scale, corpus))
    gap_sentences_of(setup, pretrained)
    for label, swept in [*_objectives(setup), ("no pretraining", {})]:
        init = pretrained if swept else pegasus.vocab(setup.scale, corpus)
        for data in datasets(setup, "xsum", "cnn_dailymail"):
            model = for_sweep(setup, pegasus.finetune(setup.scale, data, init))
            result = evaluate(model, data, sampled(setup, "validation"))
            yield Cell(system=label, result=result, swept={**swept, "finetune.gaps": False})
    yield from gap_sentences(setup)


def _objectives(setup: Setup) -> Iterator[tuple[str, dict[str, Any]]]:
    own = ("ind_orig",) if setup.scale == "test" else list(STRATEGIES)
    for strategy in setup.sweep("gaps.strategy", own):
        if strategy == "none":
            raise InputError("The row MLM has gaps.strategy=none already. Name other strategies.")
        yield STRATEGIES.get(strategy, strategy), {"gaps.strategy": strategy, "gaps.mlm_ratio": 0}
    for ratio in setup.sweep("gaps.mlm_ratio", (0.15,)):
        name = "MLM" if ratio == 0.15 else f"MLM {ratio}"
        if ratio:  # 0 leaves these rows out.
            yield name, {"gaps.strategy": "none", "gaps.mlm_ratio": ratio}
            yield f"{name} + Ind-Orig", {"gaps.strategy": "ind_orig", "gaps.mlm_ratio": ratio}


if __name__ == "__main__":
    launch(__spec__)
