"""Asks whether PEGASUS gains from the pointer-generator's copying and coverage.

    sumlab run --study=pegasus_pointer --scale=cpu --workdir=runs

It takes about two hours on one core.

At `cpu` scale, on CNN/DailyMail, the crossing reaches 37.55 ROUGE-1, PEGASUS 37.63 and
pointer + coverage 37.63, against lead-3's 39.97. It has not been run at `paper` scale. See
docs/results/pegasus_pointer.md.
"""

from collections.abc import Iterator

from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes import pegasus, pointer_generator
from .common import datasets, flops_of, gap_sentences_of, pretraining_corpus, sampled, steps_within

_NOTE = (
    "Every row has the training FLOPs of PEGASUS's recipe, pretraining included. Each system's "
    "stages keep their shares of its steps."
)


def pegasus_pointer(setup: Setup) -> Iterator[Cell]:
    """The Transformer with a copy head and coverage against both its parents, at equal compute."""
    scale, corpus = setup.scale, pretraining_corpus(setup)
    plain, copying = pegasus.pretrain(scale, corpus), pegasus.pretrain_pointer(scale, corpus)
    gap_sentences_of(setup, plain)
    for data in datasets(setup, "cnn_dailymail"):
        models = {
            "pointer + coverage": pointer_generator.pointer_coverage(scale, data),
            "PEGASUS": pegasus.finetune(scale, data, plain),
            "PEGASUS + pointer": pegasus.pegasus_pointer(scale, data, copying),
        }
        budget = flops_of(setup.configured(models["PEGASUS"]))
        for label, model in models.items():
            yield Cell(
                system=label,
                result=evaluate(model, data, sampled(setup, "test")),
                derived=steps_within(setup.configured(model), budget),
                notes=(_NOTE,),
            )


if __name__ == "__main__":
    launch(__spec__)
