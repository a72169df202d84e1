"""What a Train stage does: featurize, train, and save the best model."""

import logging
from pathlib import Path
from typing import Any

from sumlab.base.example import Example
from sumlab.base.formats import write_record
from sumlab.data.dataset import training_split, validation_split
from sumlab.metrics.outputs import duplicate_rate
from sumlab.nn.weights import Weights
from sumlab.runs.train import RESULT, Train
from sumlab.runs.training_data import trained_rows, training_data
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts
from sumlab.runtime.layout import fetch
from sumlab.systems.models import copy_parts, read_weights, save_model
from sumlab.text.vocab import load_tokenizer
from sumlab.training.checkpoints import remove_checkpoints
from sumlab.training.pipeline import measure_truncation
from sumlab.training.seen import write_seen
from sumlab.training.steps import fresh_weights, warm_weights
from sumlab.training.task import Task
from sumlab.training.trainer import Trainer

logger = logging.getLogger(__name__)

_COLLAPSED_PERCENT = 80  # Of words that are repeats. In CNN/DailyMail's references it is 22.


def fit(stage: Train, folder: Path, workspace: Workspace) -> None:
    if not hosts.from_leader((folder / RESULT).exists):  # Else an attempt died while tidying up.
        result = _train(stage, folder, workspace)
        hosts.from_leader(lambda: write_record(folder / RESULT, result))
    hosts.from_leader(lambda: remove_checkpoints(folder))


def _train(stage: Train, folder: Path, workspace: Workspace) -> dict[str, Any]:
    config, source = stage.config.training, stage.source_folder(workspace)
    tokenizer = load_tokenizer(source)
    parts, tuned = stage.part_folders(workspace), stage.config.tuned_parts
    task = stage.config.task(tokenizer, **parts)
    train, validation = training_data(stage, task, folder, workspace)
    hosts.from_leader(lambda: copy_parts(parts, folder, tuned))
    hosts.from_leader(
        lambda: write_seen(folder, trained_rows(stage, workspace), [source, *parts.values()])
    )
    samples = _samples(stage, workspace)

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
        "device": layout.devices[0].device_kind,
        "devices": len(layout.devices),
    }
    summary = (
        "{parameters:,} parameters; {examples:,} examples ({dropped:,} unusable ones dropped); "
        "{source_truncated:.0f}% of sources and {target_truncated:.0f}% of targets truncated, "
        "which cuts {source_tokens_cut:.0f}% and {target_tokens_cut:.0f}% of their tokens"
    )
    logger.info("%s", summary.format(**facts))
    if len(layout.devices) > 1:
        logger.info("%d devices (%s), %s", facts["devices"], facts["device"], config.choice.layout)
    else:  # So that a fall-back to the CPU is seen.
        logger.info("1 device (%s)", facts["device"])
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
    best = trainer.run(weights)
    keep(best.weights)
    return facts | {"steps": config.steps, "best_step": best.step, "validation": best.validation}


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
