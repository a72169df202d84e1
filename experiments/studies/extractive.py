"""Compares the systems that select whole sentences, on CNN/DailyMail.

    sumlab run --study=extractive --scale=cpu --workdir=runs

With three seeds of BertExt, it takes about two hours on one core. Most of that is the frozen
encoder's pass over the articles.

At `cpu` scale, BertExt with trigram blocking reaches 41.60 ROUGE-1 and MatchSum 41.41. STRASS, at
35.08, is below lead-3's 39.97. It has not been run at `paper` scale. See
docs/results/extractive.md.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from sumlab.base.config import flatten
from sumlab.data import known
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train
from sumlab.systems.system import Baseline
from sumlab_zoo.baselines import Lead
from sumlab_zoo.encoder.config import EncoderConfig
from sumlab_zoo.encoder.stage import EncoderStage
from sumlab_zoo.oracle import Oracle

from ..cli import launch
from ..recipes.extractive import bertext, matchsum, strass
from ..recipes.scales import column
from .common import datasets, sampled

_ROBERTA = EncoderConfig(name="FacebookAI/roberta-base")
# The paper names these datasets' rows by their numbers of sentences.
_SHORT = ("xsum", "reddit_tifu")
_SHORT_ROWS = {"BertExt": "BertExt (2 sentences)", "MatchSum (BERT-base)": "MatchSum (Sel=1,2)"}


def extractive(setup: Setup) -> Iterator[Cell]:
    """BertExt, MatchSum and STRASS, between the lead and the oracles."""
    for data in datasets(setup, "cnn_dailymail"):
        names = _SHORT_ROWS if known.identify(data) in _SHORT else {}
        for label, model, swept, published in _rows(setup, data):
            yield Cell(
                system=label,
                result=evaluate(model, data, sampled(setup, "test")),
                swept=swept,
                published=published and names.get(published, published),
            )


def _rows(
    setup: Setup, data: str
) -> Iterator[tuple[str, Train | Baseline, dict[str, Any], str | None]]:
    """Each row's label, its model, the settings that the label stands for, and the paper's row."""
    scale = setup.scale
    extractor, matcher = bertext(scale, data), matchsum(scale, data)
    count = flatten(setup.configured(extractor).config)["search.sentences"]
    yield f"lead-{count}", Lead(sentences=count), {}, "liu2019:lead-3"
    for label, ngram in (("BertExt", 0), ("BertExt + trigram blocking", 3)):
        yield label, extractor, {"bertext.search.no_repeat_ngram": ngram}, label
    yield "MatchSum", matcher, {}, "MatchSum (BERT-base)"
    if column(scale) == "paper":
        roberta = EncoderStage(name="roberta", config=_ROBERTA, data=data)
        other = dataclasses.replace(matcher, encoder=roberta)  # type: ignore[call-arg]
        yield "MatchSum, RoBERTa", other, {}, "MatchSum (RoBERTa-base)"
    for label, anchor, published in (
        ("STRASS", "transformed", "STRASS"),  # First, as the model stores this row's search.
        ("STRASS, untrained", "document", None),
        ("STRASS (oracle)", "reference", None),
    ):
        yield label, strass(scale, data), {"strass.search.anchor": anchor}, published
    yield "greedy (oracle)", Oracle(sentences=count), {}, "greedy oracle"


if __name__ == "__main__":
    launch(__spec__)
