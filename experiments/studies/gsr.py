"""Sweeps the gap-sentence ratio (GSR): the share of sentences that pretraining takes out.

    sumlab run --study=gsr --scale=cpu --workdir=runs

With three seeds at 0.3, it takes two and a half hours on one core.

At `cpu` scale the ratios from 0.3 to 0.75 are alike, at 34.7 to 35.2 ROUGE-1 on CNN/DailyMail, and
0.15 has 33.4. It has not been run at `paper` scale. See docs/results/gsr.md.
"""

from collections.abc import Iterator

from sumlab.base.errors import InputError
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train

from ..cli import launch
from ..recipes import pegasus, rules
from ..recipes.scales import column
from .common import datasets, for_sweep, gap_sentences_of, lead, pretraining_corpus, sampled

_PAPERS = (0.15, 0.3, 0.45, 0.5, 0.6, 0.75)
_RATIOS = {"test": (0.3, 0.45), "demo": (0.15, 0.3, 0.6)}
_NOTE = "Every row has the same steps and limits, so a higher ratio loses more of its targets."
_CPU_NOTE = (
    "Every row has the same steps and documents. Its limit on pretraining targets grows with its "
    "ratio, up to the limit on sources, so a higher ratio also gets more compute."
)


def gsr(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by gap-sentence ratio."""
    corpus, part = pretraining_corpus(setup), sampled(setup, "validation")
    pretrained = for_sweep(setup, pegasus.pretrain(setup.scale, corpus, setup.init))
    if column(setup.scale) == "paper":  # As in the paper, so that high ratios fit the target limit.
        pretrained = configure(pretrained, {"gaps.max_words": 400})
    if gap_sentences_of(setup, pretrained).min_ratio is not None:
        raise InputError(
            "This study's rows stand for one ratio each, and gaps.min_ratio would draw it at "
            "random. Add --set=gaps.min_ratio=none."
        )
    names = datasets(setup, "xsum", "cnn_dailymail")
    for ratio in setup.sweep("gaps.ratio", _RATIOS.get(setup.scale, _PAPERS)):
        for data in names:
            model = for_sweep(setup, pegasus.finetune(setup.scale, data, pretrained))
            yield Cell(
                system=f"ratio {ratio}",
                result=evaluate(model, data, part),
                swept={"gaps.ratio": ratio, "finetune.gaps": False},
                derived=_room(setup, pretrained, ratio) if setup.scale == "cpu" else {},
                x=("Gap-sentence ratio", ratio),
                notes=(_CPU_NOTE if setup.scale == "cpu" else _NOTE,),
            )
    yield from (lead(data, part) for data in names)


def _room(setup: Setup, pretrained: Train, ratio: float) -> dict[str, int]:
    """A target limit in proportion to the ratio. Within one limit, high ratios would be alike."""
    config = setup.configured(pretrained).config.training
    needed = round(config.target_length * ratio / gap_sentences_of(setup, pretrained).ratio)
    longest = max(config.source_length, config.target_length)
    return {"pretrain.training.target_length": min(rules.rounded(needed), longest)}


if __name__ == "__main__":
    launch(__spec__)
