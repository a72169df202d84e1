"""sumlab run --study=pegasus_pointer --scale=cpu --workdir=runs"""

from collections.abc import Iterator

from sumlab.runs.study import Cell, Setup, evaluate

from ..recipes import pegasus, pointer_generator
from ..recipes import pegasus as crossing
from .common import datasets, flops_of, gap_sentences_of, pretraining_corpus, sampled, steps_within

_NOTE = (
    "Every row has the training FLOPs of PEGASUS's recipe, pretraining included. Each system's "
    "stages keep their shares of its steps."
)


def pegasus_pointer(setup: Setup) -> Iterator[Cell]:
    """The Transformer with a copy head and coverage against both its parents, at equal compute."""
    scale, corpus = setup.scale, pretraining_corpus(setup)
    plain, copying = pegasus.pretrain(scale, corpus), crossing.pretrain_pointer(scale, corpus)
    gap_sentences_of(setup, plain)
    for data in datasets(setup, "cnn_dailymail"):
        models = {
            "pointer + coverage": pointer_generator.pointer_coverage(scale, data),
            "PEGASUS": pegasus.finetune(scale, data, plain),
            "PEGASUS + pointer": crossing.pegasus_pointer(scale, data, copying),
        }
        budget = flops_of(setup.configured(models["PEGASUS"]))
        for label, model in models.items():
            yield Cell(
                system=label,
                result=evaluate(model, data, sampled(setup, "test")),
                derived=steps_within(setup.configured(model), budget),
                notes=(_NOTE,),
            )
