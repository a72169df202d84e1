"""Recipes: named configs, sized by a scale. Each returns the last stage of its training."""

from collections.abc import Callable

from sumlab.runs.train import Train

from . import dpp, extractive, pegasus, pointer_generator, qfe, templates, unified

__all__ = ["RECIPES"]

SCALES = ("test", "demo", "cpu", "paper")

# Each takes a scale, a dataset and perhaps a model to start from, and is public for studies.
RECIPES: dict[str, Callable[..., Train]] = {
    "seq2seq": pointer_generator.seq2seq,
    "pointer": pointer_generator.pointer,
    "pointer_coverage": pointer_generator.pointer_coverage,
    "pegasus_pretrain": pegasus.pretrain,
    "pegasus_finetune": pegasus.finetune,
    "pegasus_pointer": pegasus.pegasus_pointer,
    "bertext": extractive.bertext,
    "matchsum": extractive.matchsum,
    "strass": extractive.strass,
    "dpp": dpp.dpp,
    "dpp_cosine": dpp.dpp_cosine,
    "qfe": qfe.qfe,
    "unified": unified.unified,
    "re3sum": templates.re3sum,
    "biset": templates.biset,
}
