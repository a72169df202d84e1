"""`sumlab train` completes a recipe's stages, and tries the model out."""

import dataclasses
import functools
import json
import logging
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import flags

from sumlab.base.errors import InputError, outcome
from sumlab.base.files import user_path
from sumlab.data.dataset import SYNTHETIC, training_split
from sumlab.data.derived import is_generated
from sumlab.data.prepared import MANIFEST
from sumlab.decoding.config import SearchConfig
from sumlab.runs.edits import KEEP_HELP, review_edits
from sumlab.runs.forecast import describe, forecast
from sumlab.runs.held_out import hold_out_for_training
from sumlab.runs.sizing import Sizer, announce
from sumlab.runs.stage import SEED, check_stages, configure, lineage
from sumlab.runs.train import Train, trained_model
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts

from ..cli import launch
from ..preview import affordable_rows, preview
from ..recipes import RECIPES, SCALES, find_recipe
from ..recipes.rules import ENOUGH_EXAMPLES
from . import launch_flags, shared_flags

logger = logging.getLogger("sumlab.train")

CHECKPOINT = "facebook/bart-base"  # What to start from where there are too few examples.


def define(values: flags.FlagValues) -> None:
    text = f"One of: {', '.join(RECIPES)}. Or your own, as FILE.py:FUNCTION."
    flags.DEFINE_string("recipe", None, text, flag_values=values)
    flags.DEFINE_string("data", None, shared_flags.DATA_HELP, flag_values=values)
    text = "Other text to pretrain on than the documents of --data. The vocabulary suits both."
    flags.DEFINE_string("corpus", None, text, flag_values=values)
    shared_flags.define_workspace(values, SCALES)
    text = "A model to start from: a trained one's path, or a Hugging Face name or folder."
    flags.DEFINE_string("init", None, text, flag_values=values)
    shared_flags.define_settings(values, "training.steps=500")
    flags.DEFINE_bool("keep_results", False, KEEP_HELP, flag_values=values)
    text = (
        "Validation examples to summarize and score at the end; 0 for none. "
        "Default: up to 200, and fewer for a large model."
    )
    flags.DEFINE_integer("preview", None, text, lower_bound=0, flag_values=values)


def run(values: flags.FlagValues) -> None:
    execute(values, show=functools.partial(print, flush=True))


def planned(values: flags.FlagValues) -> tuple[list[Train], dict[str, Any]]:
    """The recipe's last stage before any data is read. It sweeps nothing."""
    return [_read_stage(values, values.data or SYNTHETIC)[0]] if values.recipe else [], {}


def execute(
    values: flags.FlagValues, show: Callable[[str], None] = lambda text: None
) -> Path | None:
    """The model's folder. `show` gets it before the preview."""
    shared_flags.required(values, "recipe")
    data = shared_flags.required(values, "data")
    stage, scale = _read_stage(values, data)
    devices = shared_flags.read_devices(values)
    workspace = shared_flags.open_workspace(values, [data])
    sizer = Sizer(workspace, dry=values.dry_run)
    if all(sizer.can_read(member.data) for member in lineage(stage)):
        stage = hold_out_for_training(stage, workspace, dry=values.dry_run)
    if not values.dry_run:
        workspace.key(stage)  # Finds faulty data before any work is done.
    stage = sizer(stage)
    announce([stage])
    if values.init is None and scale != "test" and not is_generated(data) and sizer.can_read(data):
        _warn_if_too_small(stage, workspace, values)
    if values.dry_run:
        found = forecast([stage], workspace, devices)
        print(json.dumps(found, indent=1) if values.json else "\n".join(describe(found)))
        return None
    review_edits([stage], workspace, keep=values.keep_results)
    model = trained_model(stage, workspace)
    show(str(model))  # First, so that nothing which follows can lose it.
    flag_file = workspace.root / "flags" / f"{model.name}.flags"
    hosts.from_leader(lambda: launch_flags.write_flag_file(flag_file, "train", values, scale))
    if values.preview != 0:
        _show_preview(stage, workspace, values.preview, model)
    return model


def _read_stage(values: flags.FlagValues, data: str) -> tuple[Train, str]:
    """The recipe's last stage with the settings applied, and the scale."""
    recipe = find_recipe(values.recipe)
    corpus = None if values.corpus is None else shared_flags.required(values, "corpus")
    init = shared_flags.read_init(values)
    if corpus and init:
        raise InputError(
            "--init takes the place of pretraining, so --corpus has no use. Drop one, or first "
            "pretrain that model further with --recipe=pegasus_pretrain --data=CORPUS."
        )
    given = shared_flags.read_settings(values)
    settings = {SEED if path == "seed" else path: value for path, value in given.items()}
    scale = shared_flags.read_scale(values, data, corpus)
    stage = recipe(scale, data, init)
    if corpus:
        stage = _pretrained_on(corpus, stage, values.recipe, scale)
    stage = configure(stage, settings)
    check_stages([stage], settings)
    return stage, scale


def _show_preview(stage: Train, workspace: Workspace, count: int | None, model: Path) -> None:
    try:
        for line in preview(stage, workspace, count or affordable_rows(stage)):
            logger.info("%s", line)
    except KeyboardInterrupt as interrupt:
        raise type(interrupt)(f"The model is complete: {model}") from None
    except Exception as error:
        cause = expected[1] if (expected := outcome(error)) else repr(error)
        logger.warning("The model is complete, but trying it out failed: %s", cause)


def _warn_if_too_small(stage: Train, workspace: Workspace, values: flags.FlagValues) -> None:
    """For a model that has to learn to write. One that picks sentences needs far less."""
    if stage.name == "pretrain" or not isinstance(stage.config.search, SearchConfig):
        return
    dataset = workspace.source(stage.data)
    count = dataset.count_examples(training_split(dataset), ENOUGH_EXAMPLES)
    if count == ENOUGH_EXAMPLES or not hosts.is_leader():
        return
    given = {
        "recipe": "pegasus_finetune",
        "init": CHECKPOINT,
        "data": values.data,
        "data_dir": values.data_dir,
        **shared_flags.read_options(values).given(),
        "workdir": values.workdir or "runs",
    }
    command = [f"--{name}={shlex.quote(value)}" for name, value in given.items() if value]
    logger.warning(
        "%s has %s examples, and learning to write from random weights takes %s or more. "
        "For English text, start from a pretrained model instead:\n  sumlab train %s",
        *(dataset.name, f"{count:,}", f"{ENOUGH_EXAMPLES:,}", " ".join(command)),
    )


def _pretrained_on(corpus: str, stage: Train, recipe: str, scale: str) -> Train:
    """The stage with the pretraining that its recipe would give to `corpus`."""
    pretrainings = (s for s in lineage(find_recipe(recipe)(scale, corpus)) if s.name == "pretrain")
    if not isinstance(pretrained := next(pretrainings, None), Train):
        raise InputError(f"The recipe {recipe} pretrains nothing. Drop --corpus.")
    # A prepared corpus has its vocabulary already.
    if pretrained.vocab and corpus != stage.data and not (user_path(corpus) / MANIFEST).is_file():
        vocab = dataclasses.replace(pretrained.vocab, also=stage.data)
        pretrained = dataclasses.replace(pretrained, vocab=vocab)
    return pretrained if stage.name == "pretrain" else dataclasses.replace(stage, init=pretrained)


if __name__ == "__main__":
    launch(__spec__)
