"""Sets the best summary of a document against the summary made of its best sentences.

    sumlab run --study=summary_level_gap --scale=cpu --workdir=runs

It trains nothing, and takes 13 minutes on one core.

On CNN/DailyMail's whole test split the two oracles reach 56.10 and 50.12 ROUGE-1, and agree for
17.2% of the articles. It has not been run at `paper` scale. See docs/results/summary_level_gap.md.
"""

import itertools
import math
from collections.abc import Iterator

from sumlab.data import known
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab_zoo.matchsum.candidates import LevelOracle, RankedScore
from sumlab_zoo.matchsum.config import CandidateConfig
from sumlab_zoo.oracle import Oracle

from ..cli import launch
from ..recipes.extractive import BUDGETS, budget
from ..recipes.scales import column
from .common import datasets, held_out

_FEWEST_CANDIDATES = 100  # The gap grows with their number, so every dataset gets about as many.
_CPU_DATA = ("xsum", "cnn_dailymail", "multi_news")
_NOTE = (
    "Nothing is trained. Candidates are all summaries of a dataset's usual number of sentences, "
    "out of those that match the reference best."
)
_PUBLISHED = (
    "On CNN/DailyMail, Zhong et al. (2020) find the best summary at z = 1 for 18.9% of documents, "
    "and the largest gap of their six datasets. Their candidates may differ from these."
)


def summary_level_gap(setup: Setup) -> Iterator[Cell]:
    """What choosing sentence by sentence loses, as in Section 3 of Zhong et al. (2020)."""
    part = held_out(setup, "test")
    for data in datasets(setup, *(BUDGETS if column(setup.scale) == "paper" else _CPU_DATA)):
        count = budget(data).sentences
        pool = next(n for n in itertools.count(count) if math.comb(n, count) >= _FEWEST_CANDIDATES)
        candidates = CandidateConfig(keep=pool, fewest=count, most=count)
        size = f"On {data}: {count} sentences of {pool}, or {math.comb(pool, count)} candidates."
        by_sentence = evaluate(LevelOracle(level="sentence", candidates=candidates), data, part)
        by_summary = evaluate(LevelOracle(level="summary", candidates=candidates), data, part)
        yield Cell(system="best sentences (oracle)", result=by_sentence, notes=(_NOTE, size))
        yield Cell(
            system="best summary (oracle)",
            result=RankedScore(predictions=by_summary.predictions, data=data),
            notes=(_PUBLISHED,) if known.identify(data) == "cnn_dailymail" else (),
        )
        greedy = evaluate(Oracle(sentences=count), data, part)
        yield Cell(system="greedy (oracle)", result=greedy, published="greedy oracle")


if __name__ == "__main__":
    launch(__spec__)
