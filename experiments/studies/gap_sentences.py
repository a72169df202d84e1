"""Asks how much the sentences that pretraining selects resemble real summaries.

    sumlab run --study=gap_sentences --scale=cpu --workdir=runs

It trains nothing, and takes a minute on one core.

At `cpu` scale, on CNN/DailyMail, Lead's sentences reach 33.21 ROUGE-1, Random's 28.03 and
Ind-Orig's, which are the longest, 26.92. It has not been run at `paper` scale. See
docs/results/gap_sentences.md.
"""

from collections.abc import Iterator

from sumlab.runs.study import Cell, Setup, evaluate
from sumlab_zoo.gap_sentences import GapSentences

from ..cli import launch
from .common import datasets, sampled

STRATEGIES = {
    "random": "Random",
    "lead": "Lead",
    "ind_orig": "Ind-Orig",
    "ind_uniq": "Ind-Uniq",
    "seq_orig": "Seq-Orig",
    "seq_uniq": "Seq-Uniq",
}
_NOTE = (
    "A row of gap sentences trains nothing: it scores the sentences that its strategy selects "
    "from the whole document. Strategies select as many sentences but not as many words, and "
    "length lowers F1."
)


def gap_sentences(setup: Setup) -> Iterator[Cell]:
    """Each strategy's gap sentences against real summaries, with no training."""
    for strategy in setup.sweep("gaps.strategy", list(STRATEGIES)):
        for data in datasets(setup, "xsum", "cnn_dailymail"):
            yield Cell(
                system=f"{STRATEGIES.get(strategy, strategy)} gap sentences",
                result=evaluate(GapSentences(), data, sampled(setup, "validation")),
                swept={"gaps.strategy": strategy},
                notes=(_NOTE,),
            )


if __name__ == "__main__":
    launch(__spec__)
