"""How data sizes PEGASUS's `cpu` recipes: the small model's, and that for a pretrained checkpoint.

docs/pegasus.md and docs/hugging-face.md give the rules in words.
"""

import math
import sys
from typing import Any

from pegasus_gsg.system import PegasusSystem
from sumlab.stages.profile import Profile
from sumlab.stages.sizing import adjusted
from sumlab.stages.train import Train

from . import rules

_FEWEST_STEPS = 50
_VALIDATIONS = 8
# Beyond so many passes over its data, a stage only learns it by heart.
_EPOCHS = {"pretrain": 10, "finetune": 4, "few": 2, "checkpoint": 3}
_RATE_FOR_FEW = 0.008
_ONE_SENTENCE = 48  # Tokens. So short a summary has no cause to repeat a pair of them.
_CHECKPOINT_FLOPS = 6e13  # About 40 minutes of two slow cores, which train at 25 GFLOP/s.
_CHECKPOINT_EXAMPLES = 1000  # A checkpoint's sources are cut so that it gets to see this many,
_CHECKPOINT_SOURCES = (512, 384, 256)  # as far as the shortest of these allows.
_LONGEST_TARGET = 128
_COVERED = 0.95
_EXTRACTIVE = 0.3  # Of the references' bigrams. News highlights have 0.44, and XSum has 0.16.


def lengths(stage: Train, profile: Profile) -> dict[str, Any]:
    return (rules.source_length if _system(stage).gaps else rules.lengths)(stage, profile)


def small(stage: Train, profile: Profile) -> dict[str, Any]:
    """Lengths from the data, and the steps that the recipe's FLOPs then buy."""
    settings = lengths(stage, profile)
    if profile.source.quantile(0.5) < 0.75 * settings["training.source_length"]:
        settings["training.source_buckets"] = 3  # Or most of a batch would be padding.
    sized = adjusted(stage, settings)
    steps = stage.config.training.steps * _flops(stage, profile) / _flops(sized, profile)
    if _system(stage).gaps:
        return settings | _schedule(sized, profile, steps, _EPOCHS["pretrain"])
    if few := profile.examples < rules.ENOUGH_EXAMPLES:
        settings["training.optimizer.learning_rate"] = _RATE_FOR_FEW
    settings |= _schedule(sized, profile, steps, _EPOCHS["few" if few else "finetune"])
    if profile.target and profile.target.quantile(0.5) < _ONE_SENTENCE:
        settings["search.no_repeat_ngram"] = 2
    return settings | _search(sized, profile, longest=stage.config.search.max_length)


def checkpoint(stage: Train, profile: Profile) -> dict[str, Any]:
    """The longest sources with which the budget still buys enough examples."""
    system = _system(stage)
    positions = system.model.learned_positions or sys.maxsize
    needed = min(positions, rules.rounded(profile.source.quantile(_COVERED)))
    target = system.training.target_length
    if not system.gaps:
        target = rules.rounded(profile.target.quantile(_COVERED))
    for limit in _CHECKPOINT_SOURCES:
        settings: dict[str, Any] = {
            "training.source_length": min(limit, needed),
            "training.target_length": min(target, _LONGEST_TARGET, positions),
        }
        sized = adjusted(stage, settings)
        examples = _CHECKPOINT_FLOPS / _flops(sized, profile)
        if examples >= _CHECKPOINT_EXAMPLES:
            break
    config = sized.config.training
    settings |= _schedule(sized, profile, examples / config.batch_size, _EPOCHS["checkpoint"])
    if system.gaps:  # With their gaps taken out, so many words about fill the source.
        return settings | {"gaps.max_words": config.source_length}
    # Reading costs a third of training, and the checkpoint has learnt to read further than this.
    read = max(config.source_length, min(_CHECKPOINT_SOURCES[0], needed))
    search = _search(sized, profile, longest=min(2 * _LONGEST_TARGET, positions))
    return settings | {"search.source_length": read} | search


def _schedule(stage: Train, profile: Profile, affordable: float, epochs: int) -> dict[str, Any]:
    enough = max(_FEWEST_STEPS, epochs * profile.examples / stage.config.training.batch_size)
    steps = max(1, int(min(affordable, enough)))
    actual = adjusted(stage, {"training.steps": steps}).config.training.steps
    return {
        "training.steps": steps,
        "training.validate_every": max(_FEWEST_STEPS, math.ceil(actual / _VALIDATIONS)),
    }


def _search(stage: Train, profile: Profile, longest: int) -> dict[str, Any]:
    """A model that copies would end after a sentence or two, so it is held to the usual length."""
    if not profile.target:
        return {}
    stage = adjusted(stage, {"search.max_length": longest})
    settings = rules.search_lengths(stage, profile, stage.config.training.target_length)
    if profile.extractive > _EXTRACTIVE:
        usual = min(profile.target.quantile(0.4) - 1, settings["search.max_length"] * 3 // 4)
        settings["search.min_length"] = usual
    return settings


def _flops(stage: Train, profile: Profile) -> float:
    """Of training on one example."""
    config = stage.config.training
    cost = stage.cost(profile.vocab_size, config.source_length, config.target_length)
    assert cost is not None
    return 3 * cost.flops


def _system(stage: Train) -> PegasusSystem:
    assert isinstance(stage.config, PegasusSystem)
    return stage.config
