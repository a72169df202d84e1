"""Measures what gap-sentence generation (GSG) adds to a Transformer, on three datasets.

    sumlab run --study=pretraining --scale=cpu --workdir=runs

With three seeds of one row, it takes a little over two hours on one core.

At `cpu` scale GSG raises ROUGE-1 from 36.4 to 37.6 on CNN/DailyMail, where lead-3 has 40.0, and
from 19.9 to 21.0 on XSum. It has not been run at `paper` scale. See docs/results/pretraining.md.
"""

from collections.abc import Iterator

from sumlab.data import known
from sumlab.runs.predict import PredictConfig
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes import pegasus
from .common import datasets, gap_sentences_of, lead, pretraining_corpus, sampled


def pretraining(setup: Setup) -> Iterator[Cell]:
    """The Transformer with and without GSG, at an equal fine-tuning budget."""
    for data in datasets(setup, "xsum", "cnn_dailymail", "aeslc"):
        yield from with_and_without(setup, data, part := sampled(setup, "test"))
        yield lead(data, part)


def with_and_without(setup: Setup, data: str, part: PredictConfig) -> Iterator[Cell]:
    corpus = pretraining_corpus(setup)
    pretrained = pegasus.pretrain(setup.scale, corpus)
    gap_sentences_of(setup, pretrained)
    # The paper's base model read C4. A smaller scale's own corpus stands in for it.
    as_published = known.identify(corpus) == "c4" or not (setup.corpus or setup.datasets)
    for label, published, init in (
        ("Transformer", "Transformer-base", pegasus.vocab(setup.scale, corpus)),
        ("Transformer + GSG", "PEGASUS-base" if as_published else None, pretrained),
    ):
        yield Cell(
            system=label,
            result=evaluate(pegasus.finetune(setup.scale, data, init), data, part),
            swept={"finetune.gaps": False},
            published=published,
        )


if __name__ == "__main__":
    launch(__spec__)
