"""sumlab train"""

import dataclasses

from absl import flags

from sumlab.corpus.prepared import MANIFEST
from sumlab.errors import InputError, unknown
from sumlab.files import user_path
from sumlab.stages.plans import describe_plan
from sumlab.stages.sizing import Sizer, announce
from sumlab.stages.stage import check_stages, configure, lineage
from sumlab.stages.train import Train, trained_model

from ..recipes import RECIPES, SCALES
from . import shared_flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("recipe", None, f"One of: {', '.join(RECIPES)}.", flag_values=values)
    flags.DEFINE_string("data", None, shared_flags.DATA_HELP, flag_values=values)
    text = "Other text to pretrain on than the documents of --data. The vocabulary suits both."
    flags.DEFINE_string("corpus", None, text, flag_values=values)
    shared_flags.define_workspace(values, SCALES)
    text = "A model to start from: a trained one's path, or a Hugging Face name or folder."
    flags.DEFINE_string("init", None, text, flag_values=values)
    shared_flags.define_settings(values, "training.steps=500")


def run(values: flags.FlagValues) -> None:
    name = shared_flags.required(values, "recipe")
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    data = shared_flags.required(values, "data")
    corpus = None if values.corpus is None else shared_flags.required(values, "corpus")
    init = shared_flags.read_init(values)
    if corpus and init:
        raise InputError(
            "--init takes the place of pretraining, so --corpus has no use. Drop one, or first "
            "pretrain that model further with --recipe=pegasus_pretrain --data=CORPUS."
        )
    settings = shared_flags.read_settings(values)
    scale = shared_flags.read_scale(values, data, corpus)
    stage = RECIPES[name](scale, data, init)
    if corpus:
        stage = _pretrained_on(corpus, stage, name, scale)
    stage = configure(stage, settings)
    check_stages([stage], settings)

    workspace = shared_flags.open_workspace(values, [data])
    if not values.dry_run:
        workspace.key(stage)  # Finds missing data before any work is done.
    stage = Sizer(workspace, dry=values.dry_run)(stage)
    announce([stage])
    if values.dry_run:
        print(*describe_plan([stage]), sep="\n")
        return
    print(trained_model(stage, workspace))


def _pretrained_on(corpus: str, stage: Train, recipe: str, scale: str) -> Train:
    """The stage with the pretraining that its recipe would give to `corpus`."""
    pretrainings = (s for s in lineage(RECIPES[recipe](scale, corpus)) if s.name == "pretrain")
    if not isinstance(pretrained := next(pretrainings, None), Train):
        raise InputError(f"The recipe {recipe} pretrains nothing. Drop --corpus.")
    # A prepared corpus has its vocabulary already.
    if pretrained.vocab and corpus != stage.data and not (user_path(corpus) / MANIFEST).is_file():
        vocab = dataclasses.replace(pretrained.vocab, also=stage.data)
        pretrained = dataclasses.replace(pretrained, vocab=vocab)
    return pretrained if stage.name == "pretrain" else dataclasses.replace(stage, init=pretrained)
