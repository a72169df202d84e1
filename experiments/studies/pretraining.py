"""Measures what gap-sentence generation (GSG) adds to a Transformer, on AESLC and XSum.

    sumlab run --study=pretraining --scale=cpu --workdir=runs

It has not been timed. Its 2.3e14 FLOPs of training suggest at most two hours on one core.

The only recorded run is of an earlier `cpu` model, which could not copy. That run took 27 minutes
on one core. GSG raised ROUGE-1 from 14.10 to 15.33 on XSum, below lead-3's 19.32, and from 2.13 to
5.46 on AESLC. The study has not been run at `paper` scale. See docs/results/pretraining.md.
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
