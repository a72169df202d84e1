"""Asks whether pretraining helps most on text of its own kind.

    sumlab run --study=corpus --scale=cpu --workdir=runs [--grid=corpus=NEWS,OTHER]

A corpus takes about a quarter of an hour on one core.

At `cpu` scale, 3,000 Daily Mail articles give 35.00 ROUGE-1 on CNN/DailyMail and as many web pages
33.74, both below lead-3's 39.50. On XSum and AESLC they do not differ. It has not been run at
`paper` scale. See docs/results/corpus.md.
"""

import dataclasses
import itertools
from collections.abc import Iterator

from sumlab.data import derived
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes import pegasus
from ..recipes.scales import column
from .common import datasets, for_sweep, lead, objective_of, sampled

# News, other text, and the documents to take from each. HugeNews was never released, so the part
# of C4 that comes from news sites stands in for it.
_CORPORA = {
    "test": ("synthetic", "shuffled:synthetic", 32),
    "demo": ("synthetic", "shuffled:synthetic", 6000),
    "cpu": ("cnn_dailymail", "aeslc", 13_000),
    "paper": ("hf:allenai/c4/realnewslike", "c4", 10_000_000),
}
_DOCUMENTS = "pretrain.training.max_examples"
_NOTE = (
    "Every corpus gets the same steps and number of documents, and one vocabulary learnt from "
    "them all. Documents differ in length, and those of one sentence are dropped."
)
_OWN_NOTE = "A row that is pretrained on its dataset's own documents has an advantage there."


def corpus(setup: Setup) -> Iterator[Cell]:
    """PEGASUS by pretraining corpus: news against other text, in equal amounts."""
    news, other, documents = _CORPORA[column(setup.scale)]
    corpora = setup.sweep("corpus", (news, setup.corpus or other))
    corpora = list(dict.fromkeys([*corpora, *filter(None, [setup.corpus])]))
    texts = list(dict.fromkeys(map(derived.ungarbled, corpora)))
    pooled = derived.MIX + ",".join(texts) if len(texts) > 1 else texts[0]
    beyond_news = ("wikihow", "reddit_tifu") if column(setup.scale) == "paper" else ("aeslc",)
    names, part = (
        datasets(setup, "xsum", "cnn_dailymail", *beyond_news),
        sampled(setup, "validation"),
    )

    for spec, count in itertools.product(corpora, setup.sweep(_DOCUMENTS, (documents,))):
        pretrained = for_sweep(setup, pegasus.pretrain(setup.scale, spec))
        pretrained = dataclasses.replace(pretrained, vocab=pegasus.vocab(setup.scale, pooled))
        objective_of(setup, pretrained)
        for data in names:
            model = for_sweep(setup, pegasus.finetune(setup.scale, data, pretrained))
            yield Cell(
                system=f"{count} documents of {spec}",
                result=evaluate(model, data, part),
                swept={_DOCUMENTS: count, "finetune.gaps": False},
                x=("Documents", count) if _DOCUMENTS in setup.grid else None,
                series=spec,
                notes=(_NOTE, _OWN_NOTE) if data in corpora else (_NOTE,),
            )
    yield from (lead(data, part) for data in names)


if __name__ == "__main__":
    launch(__spec__)
