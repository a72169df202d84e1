"""sumlab train"""

from absl import flags

from sumlab.errors import unknown
from sumlab.stages.plans import describe_plan
from sumlab.stages.stage import check_stages, configure
from sumlab.stages.train import trained_model

from ..recipes import RECIPES, SCALES
from . import shared_flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("recipe", None, f"One of: {', '.join(RECIPES)}.", flag_values=values)
    flags.DEFINE_string("data", None, shared_flags.DATA_HELP, flag_values=values)
    shared_flags.define_workspace(values, SCALES)
    text = "A model to start from: a trained one's path, or a Hugging Face name or folder."
    flags.DEFINE_string("init", None, text, flag_values=values)
    shared_flags.define_settings(values, "training.steps=500")


def run(values: flags.FlagValues) -> None:
    name = shared_flags.required(values, "recipe")
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    init = shared_flags.read_init(values)
    settings = shared_flags.read_settings(values)
    stage = configure(
        RECIPES[name](values.scale, shared_flags.required(values, "data"), init), settings
    )
    check_stages([stage], settings)
    if values.dry_run:
        print(*describe_plan([stage]), sep="\n")
        return

    workspace = shared_flags.open_workspace(values, [values.data])
    workspace.key(stage)  # Finds missing data before any work is done.
    print(trained_model(stage, workspace))
