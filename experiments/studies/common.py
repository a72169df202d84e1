"""What the studies share: their data and budgets at each scale, and checks of their settings."""

import math
from collections.abc import Sequence
from typing import Literal

from pegasus_gsg.gaps import GapConfig
from sumlab.base.errors import InputError
from sumlab.data import known
from sumlab.runs.estimates import estimate
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import StageT, configure, lineage
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train

from ..recipes.scales import column

_SYNTHETIC_SCALES = ("test", "demo")
# Sweeps train for less than the recipes do, so that a row takes about a quarter of an hour on one
# core. Every sweep starts from these settings, which lets them share the rows that coincide.
_CPU_SWEEP = {
    "pointer.training.steps": 1800,
    "pointer.training.schedule": "100/80:50%",  # That of `truncation`'s growing rows.
    "coverage.training.steps": 300,
    # About ten sentences. Of the recipe's five, most ratios and strategies would select the same.
    "pretrain.gaps.max_words": 240,
    "pretrain.training.source_length": 304,
    "pretrain.training.target_length": 136,
    "pretrain.training.batch_size": 8,
    "pretrain.training.steps": 1600,
    "pretrain.training.optimizer.learning_rate": 0.015,
    "pretrain.training.validation_examples": 128,
    "finetune.training.max_examples": 1000,  # With so few, a model owes most to its pretraining.
}
# The same for --init, whose model is larger and has been pretrained already.
_CPU_SWEEP_FROM_A_MODEL = {
    "pretrain.gaps.max_words": 240,
    "pretrain.training.target_length": 112,
    "pretrain.training.steps": 200,
    "training.source_length": 256,
    "finetune.training.max_examples": 100,
}
# PEGASUS's ablations (its section 6.1) take the likeliest token at each step.
_GREEDY = {"finetune.search.beam_size": 1, "finetune.search.stopping": "first_finished"}
_ONE_LINE = ("aeslc", "gigaword")  # Their summaries are subject lines and headlines.
_CPU_SAMPLES = {"validation": 1000, "test": 2000}

# Comparisons of systems report on test. Sweeps choose a setting, so they report on validation.
Split = Literal["validation", "test"]


def is_synthetic(setup: Setup) -> bool:
    return setup.scale in _SYNTHETIC_SCALES


def datasets(setup: Setup, *real: str) -> Sequence[str]:
    """Those of --data, or else the study's `real` ones, which small scales replace by synthetic."""
    return setup.datasets or (["synthetic"] if is_synthetic(setup) else real)


def pretraining_corpus(setup: Setup) -> str:
    """With --data and no --corpus, the vocabulary and the pretraining come from that data too.

    Gigaword is passed over, since a document of one sentence has no gap to fill.
    """
    own = "c4" if column(setup.scale) == "paper" else "cnn_dailymail"
    given = (data for data in datasets(setup, own) if known.identify(data) != "gigaword")
    return setup.corpus or next(given, "synthetic" if is_synthetic(setup) else own)


def held_out(setup: Setup, split: Split) -> PredictConfig:
    """Scores the whole split, or eight examples of it at `test` scale."""
    return PredictConfig(split=split, limit=8 if setup.scale == "test" else None)


def sampled(setup: Setup, split: Split) -> PredictConfig:
    """Like `held_out`, but `cpu` scale scores a sample, since it cannot afford to decode more."""
    if setup.scale == "cpu":
        return PredictConfig(split=split, sample=_CPU_SAMPLES[split])
    return held_out(setup, split)


def for_sweep(setup: Setup, stage: StageT) -> StageT:
    """The stage as a sweep has it: trained for less on a CPU, and greedy at the paper's sizes."""
    small = _CPU_SWEEP_FROM_A_MODEL if setup.init else _CPU_SWEEP
    return configure(stage, {"cpu": small, "paper": _GREEDY}.get(column(setup.scale), {}))


def lead(data: str, part: PredictConfig) -> Cell:
    """The row that gives a sweep its scale, since a model that copies drifts towards the lead."""
    name = "lead-1" if known.identify(data) in _ONE_LINE else "lead-3"
    return Cell(system=name, result=evaluate(name.replace("-", ""), data, part), yardstick=True)


def rate_notes(setup: Setup) -> tuple[str, ...]:
    """For a table that sets pretrained models against others, on few examples."""
    note = (
        "Each row has the recipe's learning rate and passes for its number of examples. On few "
        "summaries that are largely copied, a pretrained model has half the rate of the others."
    )
    return (note,) if setup.scale == "cpu" and not setup.init else ()


def objective_of(setup: Setup, pretrained: Train) -> GapConfig:
    """The pretraining's objective. Refuses settings under which it would train on summaries."""
    if (gaps := getattr(setup.configured(pretrained).config, "gaps", None)) is None:
        raise InputError(
            "This study pretrains, which the settings have switched off. Drop gaps=false."
        )
    return gaps


def gap_sentences_of(setup: Setup, pretrained: Train) -> GapConfig:
    """Like `objective_of`, but also refuses settings under which no sentence is selected."""
    if (gaps := objective_of(setup, pretrained)).strategy == "none":
        raise InputError(
            "This study's rows stand for gap sentences, which the settings have switched off. "
            "Drop gaps.preset=mlm or gaps.strategy=none; the study `objective` has such a row."
        )
    return gaps


def flops_of(model: Train) -> float:
    """The FLOPs of every training that leads to the model, as `--dry_run` counts them."""
    estimates = [estimate(stage) for stage in trainings(model)]
    if not all(estimates):
        raise InputError(
            f"{model.name} has no estimate of its FLOPs, so it cannot be fitted to a budget. "
            "In compare, --set=flops=inf lifts that."
        )
    return sum(found.flops for found in estimates if found)


def steps_within(model: Train, budget: float) -> dict[str, int | str]:
    """Settings that make the model cost `budget` FLOPs, by scaling all its trainings alike.

    Warm-up and schedule shrink with the steps. A frozen encoder's cost depends on the number of
    examples and not of steps, so a training that has one also gets fewer examples.
    """
    factor = budget / flops_of(model)
    for margin in (1, 0.999, 0.99):  # Rounding may move a step into a costlier phase.
        if flops_of(configure(model, settings := _scaled(model, margin * factor))) <= budget:
            break
    return settings


def _scaled(model: Train, factor: float) -> dict[str, int | str]:
    settings: dict[str, int | str] = {}
    for stage in trainings(model):
        config, start = stage.config.training, f"{stage.name}.training"
        steps = settings[f"{start}.steps"] = max(1, math.floor(config.steps * factor))
        settings[f"{start}.optimizer.warmup_steps"] = round(config.optimizer.warmup_steps * factor)
        if config.max_examples and stage.frozen_cost():
            settings[f"{start}.max_examples"] = max(1, math.floor(config.max_examples * factor))
        if config.schedule and "%" not in config.schedule:
            settings[f"{start}.schedule"] = "+".join(
                f"{phase.source_length}/{phase.target_length}:"
                f"{(phase.stop - phase.start) * steps // config.steps}"
                for phase in config.phases()[:-1]
            )
    return settings


def trainings(model: Train) -> list[Train]:
    return list({s.name: s for s in lineage(model) if isinstance(s, Train)}.values())
