"""Recipes: named configs, sized by a scale. Each returns the last stage of its training."""

from collections.abc import Callable
from pathlib import Path

from sumlab.base import plugins, slots
from sumlab.base.errors import InputError, unknown
from sumlab.runs.train import Train

from . import dpp, extractive, pegasus, pointer_generator, qfe, templates, unified

__all__ = ["RECIPES"]

SCALES = ("test", "demo", "cpu", "gpu", "paper")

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


def find_recipe(given: str | Callable[..., Train]) -> Callable[..., Train]:
    """One of `RECIPES`, or a user's function, perhaps as FILE.py:NAME, with its result checked."""
    if isinstance(given, str) and not plugins.is_own(given):
        if given not in RECIPES:
            raise unknown("recipe", given, RECIPES)
        return RECIPES[given]
    recipe = plugins.load_own(given, "recipe")[1] if isinstance(given, str) else given
    file = given if isinstance(given, str) else slots.spec_of(getattr(given, "func", given))

    def checked(scale: str, data: str, init: Path | None = None) -> Train:
        with plugins.as_users_code(file):
            stage = recipe(scale, data, init) if init else recipe(scale, data)
        if not isinstance(stage, Train):
            raise InputError(
                f"The recipe in {file} returned {type(stage).__name__}. Return a training stage, "
                'as RECIPES["pointer"](scale, data, init) does.'
            )
        return stage

    return checked
