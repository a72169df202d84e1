"""What a Train stage does: featurize, train, and save the best model."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sumlab.base.errors import curing_memory, lacks_memory
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.data.dataset import training_split, validation_split
from sumlab.metrics.outputs import duplicate_rate
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, Weights
from sumlab.runs.fitting import chosen, find_fit
from sumlab.runs.train import HARDWARE, RESULT, Train
from sumlab.runs.training_data import trained_rows, training_data
from sumlab.runs.workspace import Workspace
from sumlab.runtime import devices, hosts
from sumlab.runtime.layout import fetch
from sumlab.systems.models import copy_parts, read_weights, save_model
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import load_tokenizer
from sumlab.training.checkpoints import remove_checkpoints
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureStore
from sumlab.training.pipeline import measure_truncation
from sumlab.training.seen import write_seen
from sumlab.training.steps import Steps, fresh_weights, warm_weights
from sumlab.training.task import Task
from sumlab.training.trainer import Trainer

logger = logging.getLogger(__name__)

_COLLAPSED_PERCENT = 80  # Of words that are repeats. In CNN/DailyMail's references it is 22.
_CURE = (
    "See that no other program is using the device, or lower training.memory_gb, so that batches "
    "are split further. The training then continues from its last checkpoint."
)


def fit(stage: Train, folder: Path, workspace: Workspace) -> None:
    if not hosts.from_leader((folder / RESULT).exists):  # Else an attempt died while tidying up.
        with curing_memory(stage.name, _CURE):
            result = _train(stage, folder, workspace)
        hosts.from_leader(lambda: write_record(folder / RESULT, result))
    hosts.from_leader(lambda: remove_checkpoints(folder))


def _train(stage: Train, folder: Path, workspace: Workspace) -> dict[str, Any]:
    source = stage.source_folder(workspace)
    tokenizer = load_tokenizer(source)
    parts, tuned = stage.part_folders(workspace), stage.config.tuned_parts
    task = stage.config.task(tokenizer, **parts)
    train, validation = training_data(stage, task, folder, workspace)
    hosts.from_leader(lambda: copy_parts(parts, folder, tuned))
    hosts.from_leader(
        lambda: write_seen(folder, trained_rows(stage, workspace), [source, *parts.values()])
    )
    samples = _samples(stage, workspace)
    task, config, hardware = _fitted(stage, task, tokenizer, parts, train)

    def keep(weights: Weights) -> None:
        """Called at each new best, so that a run still going, or failed, can be used."""
        whole = fetch(weights if stage.init else task.finish(weights))
        hosts.from_leader(lambda: save_model(folder, stage.config, tokenizer, whole))

    def flops(source_length: int, target_length: int) -> float | None:
        cost = stage.config.cost(tokenizer.size, source_length, target_length)
        return None if cost is None else cost.flops

    trainer = Trainer(
        task, config, train, validation, folder, lambda m: _inspect(task, m, samples), keep, flops
    )
    blueprint, layout = trainer.blueprint, trainer.layout
    facts = {
        "parameters": blueprint.parameter_count,
        "examples": len(train),
        "dropped": train.dropped,
        **measure_truncation(task, train, config),
        **hardware,
    }
    summary = (
        "{parameters:,} parameters; {examples:,} examples ({dropped:,} unusable ones dropped); "
        "{source_truncated:.0f}% of sources and {target_truncated:.0f}% of targets truncated, "
        "which cuts {source_tokens_cut:.0f}% and {target_tokens_cut:.0f}% of their tokens"
    )
    logger.info("%s", summary.format(**facts))
    filler = layout.rows(config.batch_size, config.choice.microbatches) - config.batch_size
    if filler and hosts.is_leader():
        logger.warning(
            "Each batch of %d gets %d empty rows, which cost time and change no result. Make "
            "training.batch_size a multiple of %d (devices times microbatches) to avoid them.",
            *(config.batch_size, filler, layout.rows(1, config.choice.microbatches)),
        )

    if stage.init is None:
        weights = fresh_weights(blueprint, layout, config.seed)
        for name in tuned:
            weights |= layout.place(
                {f"{name}.{path}": value for path, value in read_weights(parts[name]).items()}
            )
    else:
        weights = warm_weights(
            blueprint, layout, config.seed, read_weights(source), task.may_be_new
        )
    best = trainer.run(
        weights, lambda step: _record_attempt(folder, {"from_step": step} | hardware)
    )
    keep(best.weights)
    return facts | {"steps": config.steps, "best_step": best.step, "validation": best.validation}


def _fitted(
    stage: Train, task: Task, tokenizer: Tokenizer, parts: Mapping[str, Path], train: FeatureStore
) -> tuple[Task, TrainingConfig, dict[str, Any]]:
    """The task and the config with which the stage fits this job's devices, and their record."""

    def task_of(candidate: Train) -> Task:
        same = candidate.config.training.rematerialize == stage.config.training.choice.rematerialize
        return task if same else candidate.config.task(tokenizer, **parts)

    def compiled(candidate: Train) -> float:
        config, own = candidate.config.training, task_of(candidate)
        logger.info("Compiling a step to learn its memory: %s", config.choice)
        steps = Steps(own, Blueprint(own.init), config)
        shape = Shape(steps.rows, config.source_length, config.target_length)
        try:
            needed = steps.memory(own.collate([own.draw(train[0], 0, 0)], shape))
        except Exception as error:  # A TPU's compiler refuses a program that does not fit.
            if not lacks_memory(error):
                raise
            needed = None
        return hosts.from_leader(lambda: needed) or math.inf

    found = devices.found()
    choice, memory, room = find_fit(stage, tokenizer.size, found, compiled)
    used = f"; a step takes {memory / 1e9:.3g} of {room / 1e9:.3g} GB" if memory else ""
    logger.info("%s: %s%s", found, choice, used)  # So that a fall-back to the CPU is seen, too.
    record = {"device": found.name, "devices": found.number, **choice._asdict()}
    record["memory_per_device_gb"] = memory and memory / 1e9
    fitted = chosen(stage, choice)
    return task_of(fitted), fitted.config.training, record


def _record_attempt(folder: Path, attempt: dict[str, Any]) -> None:
    """Keeps every attempt's choice, since a training may move between machines."""
    if hosts.is_leader():
        earlier = read_record(folder / HARDWARE)["attempts"] if (folder / HARDWARE).exists() else []
        write_record(folder / HARDWARE, {"attempts": [*earlier, attempt]})


def _samples(stage: Train, workspace: Workspace) -> list[Example]:
    dataset = stage.dataset(workspace)
    split = validation_split(dataset) or training_split(dataset)
    return list(dataset.examples(split, stage.config.training.sample_examples))


def _inspect(task: Task, model: Any, samples: list[Example]) -> dict[str, float]:
    """Teacher-forced loss cannot show a model that repeats itself; decoding does."""
    if not samples:
        return {}
    texts = [summary.text for summary in task.summarizer(model).predict(samples)]
    if (repeats := duplicate_rate(texts, 1)) > _COLLAPSED_PERCENT:
        logger.warning(
            "%.0f%% of decoded words are repeats: the model may have collapsed.", repeats
        )
    return {"duplicate_trigrams": duplicate_rate(texts, 3)}
