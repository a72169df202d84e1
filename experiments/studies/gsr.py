"""Sweeps the gap-sentence ratio (GSR): the share of sentences that pretraining takes out.

    sumlab run --study=gsr --scale=cpu --workdir=runs

A row takes up to a quarter of an hour on two cores; the whole study has not been timed.

The only recorded run is of an earlier `cpu` model, which could not copy. That run reached 14.4 to
15.8 ROUGE-1 on XSum and 10.8 to 12.3 on CNN/DailyMail, below the lead on both. The study has not
been run at `paper` scale. See docs/results/gsr.md.
"""

from collections.abc import Iterator

from sumlab.base.errors import InputError
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes import pegasus
from ..recipes.scales import column
from .common import datasets, for_sweep, gap_sentences_of, pretraining_corpus, sampled

_RATIOS = {
    "test": (0.3, 0.45),
    "demo": (0.15, 0.3, 0.6),
    "cpu": (0.3, 0.45, 0.75),
    "paper": (0.15, 0.3, 0.45, 0.5, 0.6, 0.75),
}
_NOTE = "Every row has the same steps and limits, so a higher ratio loses more of its targets."
_SHORT_NOTE = (
    "Documents are cut to about five sentences, and the number selected is rounded down, but is at "
    "least one. So a ratio of 0.15 would mostly select what 0.3 does."
)


def gsr(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by gap-sentence ratio."""
    pretrained = for_sweep(setup, pegasus.pretrain(setup.scale, pretraining_corpus(setup)))
    if (
        column(setup.scale) == "paper"
    ):  # As in the paper's sweep, so that high ratios fit the target limit.
        pretrained = configure(pretrained, {"gaps.max_words": 400})
    if gap_sentences_of(setup, pretrained).min_ratio is not None:
        raise InputError(
            "This study's rows stand for one ratio each, and gaps.min_ratio would draw it at "
            "random. Add --set=gaps.min_ratio=none."
        )
    for ratio in setup.sweep("gaps.ratio", _RATIOS[column(setup.scale)]):
        for data in datasets(setup, "xsum", "cnn_dailymail"):
            model = for_sweep(setup, pegasus.finetune(setup.scale, data, pretrained))
            yield Cell(
                system=f"ratio {ratio}",
                result=evaluate(model, data, sampled(setup, "validation")),
                swept={"gaps.ratio": ratio, "finetune.gaps": False},
                x=("Gap-sentence ratio", ratio),
                notes=(_NOTE, _SHORT_NOTE) if setup.scale == "cpu" else (_NOTE,),
            )


if __name__ == "__main__":
    launch(__spec__)
