"""Asks how few examples PEGASUS needs for fine-tuning.

    sumlab run --study=low_resource --scale=cpu --workdir=runs [--init=google/pegasus-large]

With three seeds at 1,000 examples, it takes two and a quarter hours on one core.

At `cpu` scale the pretrained model has 34.7 to 36.7 ROUGE-1 on CNN/DailyMail with any number of
examples, and the one from scratch needs 10,000 to reach 34.9. It has not been run at `paper` scale.
See docs/results/low_resource.md.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from pegasus_gsg.system import DOWNSTREAM
from sumlab.runs.given import Given, GivenConfig
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab

from ..cli import launch
from ..recipes import pegasus
from ..recipes.scales import column
from .common import datasets, for_sweep, lead, objective_of, pretraining_corpus, rate_notes, sampled

_EXAMPLES = "finetune.training.max_examples"
_COUNTS = {"test": (0, 4, 16), "demo": (0, 10, 100, 1000)}
_PUBLISHED = {count: f"PEGASUS-large (HugeNews), {count} examples" for count in (0, 10, 1000)}
_NOTE = (
    "A row trains on so many examples, as far as its steps reach, and its checkpoint is chosen on "
    "at most as many validation examples again, so Bits compares only rows of one size. 0 is the "
    "pretrained model as it is. Where the data sets the length limits, they are those of all its "
    "summaries."
)
_VOCABULARY_NOTE = "The vocabulary is learnt from the corpus, with its summaries if it has any."


def low_resource(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by the number of fine-tuning examples, with and without pretraining."""
    counts = setup.sweep(_EXAMPLES, _COUNTS.get(setup.scale, (0, 10, 100, 1000, 10_000)))
    real = DOWNSTREAM if column(setup.scale) == "paper" else ("xsum", "cnn_dailymail")
    part, optional = sampled(setup, "test"), real is DOWNSTREAM and not setup.datasets
    for data in datasets(setup, *real):
        for series, init in _starts(setup).items():
            for count in counts:
                if count == 0 and isinstance(init, Vocab):
                    continue  # Random weights are no summarizer.
                tuned = _finetune(setup, data, init, count)
                model = tuned if count else _as_it_is(setup.configured(tuned))
                yield Cell(
                    system=f"{series}, {count} examples",
                    result=evaluate(model, data, part),
                    swept={_EXAMPLES: count, "finetune.gaps": False} if count else {},
                    derived=_within(count, setup.configured(tuned)) if count else {},
                    published=None if isinstance(init, Vocab) else _PUBLISHED.get(count),
                    x=("Fine-tuning examples", count),
                    series=series,
                    notes=(_NOTE, *[_VOCABULARY_NOTE] * (not setup.init), *rate_notes(setup)),
                    optional=optional,
                )
        yield dataclasses.replace(lead(data, part), optional=optional)


def _starts(setup: Setup) -> dict[str, Train | Vocab | Path]:
    if setup.init:  # Rows from scratch would have another size and vocabulary.
        return {setup.init.name: setup.init}
    corpus = pretraining_corpus(setup)
    pretrained = for_sweep(setup, pegasus.pretrain(setup.scale, corpus))
    objective_of(setup, pretrained)
    return {"pretrained": pretrained, "from scratch": pegasus.vocab(setup.scale, corpus)}


def _finetune(setup: Setup, data: str, init: Train | Vocab | Path, count: int) -> Train:
    tuned = pegasus.finetune(scale := setup.scale, data, init)
    if scale == "cpu":  # Every row searches as the recipe does after few examples.
        search = setup.configured(configure(tuned, {_EXAMPLES: 1})).config.search
        tuned = configure(tuned, {"finetune.search.no_repeat_ngram": search.no_repeat_ngram})
    if column(scale) == "paper":
        return configure(tuned, {"finetune.preset": "low_resource_10000"})
    if count <= 100 and scale != "test":  # The model overfits these within a hundred steps.
        return configure(tuned, {"finetune.training.validate_every": 20})
    return tuned


def _within(count: int, tuned: Train) -> dict[str, int]:
    """Settings that keep a row's batch and its validation set within its number of examples."""
    config = tuned.config.training
    limits = {
        "validation_examples": min(count, config.validation_examples),
        "batch_size": max(min(count, config.batch_size), config.choice.microbatches),
    }
    return {f"finetune.training.{name}": value for name, value in limits.items()}


def _as_it_is(tuned: Train) -> Train | Given:
    """The model that `tuned` starts from, reading and searching as `tuned` does."""
    search = tuned.config.search
    length = search.source_length or tuned.config.training.source_length
    search = dataclasses.replace(search, source_length=length)
    if isinstance(tuned.init, Path):
        return Given(config=GivenConfig(search=search), data=tuned.data, init=tuned.init)
    assert tuned.init is not None
    config = dataclasses.replace(tuned.init.config, search=search)
    return dataclasses.replace(tuned.init, config=config)


if __name__ == "__main__":
    launch(__spec__)
