"""Compares the ways to select gap sentences with each other and with masked words (MLM).

    sumlab run --study=objective --scale=cpu --workdir=runs

With three seeds on two rows, it takes four and a half hours on one core.

At `cpu` scale the six strategies are alike, at 34.2 to 35.2 ROUGE-1 on CNN/DailyMail, against 27.3
without pretraining. Adding masked words gives 36.4. It has not been run at `paper` scale. See
docs/results/objective.md.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from sumlab.base.errors import InputError
from sumlab.data.derived import NONSENSE
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train

from ..cli import launch
from ..recipes import pegasus
from ..recipes.scales import column
from .common import (
    datasets,
    flops_of,
    for_sweep,
    gap_sentences_of,
    lead,
    pretraining_corpus,
    rate_notes,
    sampled,
    steps_within,
)
from .gap_sentences import STRATEGIES, gap_sentences

_EXAMPLES = "finetune.training.max_examples"
_BLOCKING = "finetune.search.no_repeat_ngram"
_TUNING = {"finetune.gaps": False}
_NOTE = "Equal compute is the FLOPs of Ind-Orig's pretraining and fine-tuning together."


def objective(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by pretraining objective."""
    corpus, names = pretraining_corpus(setup), datasets(setup, "xsum", "cnn_dailymail")
    pretrained = for_sweep(setup, pegasus.pretrain(setup.scale, corpus, setup.init))
    gap_sentences_of(setup, pretrained)
    start = setup.init or pegasus.vocab(setup.scale, corpus)

    def tuned(data: str, init: Any) -> Train:
        return for_sweep(setup, pegasus.finetune(setup.scale, data, init))

    for label, swept in _objectives(setup):
        yield from (_cell(setup, label, tuned(data, pretrained), swept) for data in names)
    for data in names:
        cell = _cell(setup, _untrained(setup), tuned(data, start))
        yield dataclasses.replace(cell, notes=rate_notes(setup))
    if any(setup.sweep("controls", (True,))):
        # A corpus of its own may be prepared or vast, and nonsense needs only words and lengths.
        source = names[-1] if setup.corpus or column(setup.scale) == "paper" else corpus
        fooled = dataclasses.replace(pretrained, data=NONSENSE + source)
        for data in names:
            yield _cell(setup, "Ind-Orig on nonsense", tuned(data, fooled), _gaps("ind_orig"))
            yield from _equal_compute(setup, tuned(data, start), tuned(data, pretrained))
    yield from (lead(data, sampled(setup, "validation")) for data in names)
    yield from (dataclasses.replace(cell, yardstick=True) for cell in gap_sentences(setup))


def _objectives(setup: Setup) -> Iterator[tuple[str, dict[str, Any]]]:
    own = ("ind_orig",) if setup.scale == "test" else list(STRATEGIES)
    for strategy in setup.sweep("gaps.strategy", own):
        if strategy == "none":
            raise InputError("The row MLM has gaps.strategy=none already. Name other strategies.")
        yield STRATEGIES.get(strategy, strategy), _gaps(strategy)
    for ratio in setup.sweep("gaps.mlm_ratio", (0.15,)):
        name = "MLM" if ratio == 0.15 else f"MLM {ratio}"
        if ratio:  # 0 leaves these rows out.
            yield name, _gaps("none", ratio)
            yield f"{name} + Ind-Orig", _gaps("ind_orig", ratio)


def _gaps(strategy: str, mlm_ratio: float = 0) -> dict[str, Any]:
    return {"gaps.strategy": strategy, "gaps.mlm_ratio": mlm_ratio}


def _equal_compute(setup: Setup, model: Train, rival: Train) -> Iterator[Cell]:
    """Fine-tuning alone, for as long as both of the rival's trainings.

    On a few examples more steps only overfit, so a second row spends them on all the data.
    """
    budget, own = flops_of(setup.configured(rival)), setup.configured(model)
    settings: dict[str, Any] = steps_within(own, budget)
    del settings["finetune.training.optimizer.warmup_steps"]  # A longer run needs no longer one.
    cell = _cell(setup, f"{_untrained(setup)}, equal compute", model)
    yield (cell := dataclasses.replace(cell, derived=settings, notes=(_NOTE,)))
    if setup.scale == "cpu" and own.config.training.max_examples and not setup.init:
        yield dataclasses.replace(
            cell,
            system=f"{cell.system}, all examples",
            derived=settings | {_EXAMPLES: None, _BLOCKING: own.config.search.no_repeat_ngram},
            yardstick=True,  # No other row has seen so many summaries.
        )


def _untrained(setup: Setup) -> str:
    return "no further pretraining" if setup.init else "no pretraining"


def _cell(setup: Setup, label: str, model: Train, swept: dict[str, Any] | None = None) -> Cell:
    result = evaluate(model, model.data, sampled(setup, "validation"))
    return Cell(system=label, result=result, swept=(swept or {}) | _TUNING)


if __name__ == "__main__":
    launch(__spec__)
