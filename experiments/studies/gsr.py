"""sumlab run --study=gsr --scale=cpu --workdir=runs"""

from collections.abc import Iterator

from sumlab.stages.stage import configure
from sumlab.stages.study import Cell, Setup, evaluate

from ..recipes import pegasus
from .data import corpus, datasets, held_out

_RATIOS = {
    "test": (0.15, 0.45),
    "demo": (0.15, 0.3, 0.6),
    "cpu": (0.15, 0.3, 0.45),
    "paper": (0.15, 0.3, 0.45, 0.5, 0.6, 0.75),
}


def gsr(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by gap-sentence ratio."""
    pretrained = pegasus.pretrain(setup.scale, corpus(setup))
    if setup.scale == "paper":  # As in the paper's sweep, so that high ratios fit the target limit.
        pretrained = configure(pretrained, {"gaps.max_words": 400})
    for ratio in setup.sweep("gaps.ratio", _RATIOS[setup.scale]):
        for data in datasets(setup, "xsum", "cnn_dailymail"):
            model = pegasus.finetune(setup.scale, data, pretrained)
            result = evaluate(model, data, held_out(setup, "validation"))
            yield Cell(system=f"ratio {ratio}", result=result, swept={"gaps.ratio": ratio})
