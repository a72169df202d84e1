"""What a Train stage does: featurize, train, and save the best model."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.base.formats import write_record
from sumlab.corpus.prepared import open_features
from sumlab.data.dataset import Dataset, training_split, validation_split
from sumlab.data.prepared import PreparedCorpus
from sumlab.metrics.outputs import duplicate_rate
from sumlab.nn.weights import Weights
from sumlab.runs.stage import code_behind, digest
from sumlab.runs.train import HELD_OUT, RESULT, Train, held_out_ids
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts
from sumlab.runtime.layout import fetch
from sumlab.systems.models import copy_parts, model_files, read_weights, save_model
from sumlab.systems.system import name_of
from sumlab.text.vocab import load_tokenizer, tokenization, tokenizer_files
from sumlab.training.checkpoints import remove_checkpoints
from sumlab.training.features import FeatureFiles, FeatureStore, store_features
from sumlab.training.pipeline import measure_truncation
from sumlab.training.seen import write_seen
from sumlab.training.steps import fresh_weights, warm_weights
from sumlab.training.task import Task, featurized
from sumlab.training.trainer import Trainer

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.05
_CHECKED_ROWS, _SWAPPED_SHARE = 200, 0.75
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
    train, validation = _training_data(stage, task, folder, workspace)
    hosts.from_leader(lambda: copy_parts(parts, folder, tuned))
    hosts.from_leader(
        lambda: write_seen(folder, _rows(stage, workspace), [source, *parts.values()])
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


def _training_data(
    stage: Train, task: Task, folder: Path, workspace: Workspace
) -> tuple[FeatureStore, FeatureStore]:
    dataset, config = stage.dataset(workspace), stage.config.training
    _check_columns(dataset)
    train = _features(stage, task, workspace, training_split(dataset), config.max_examples)
    if split := validation_split(dataset):
        return train, _features(stage, task, workspace, split, config.validation_examples)
    if len(train) < 2:
        raise InputError(f"{dataset.name} has one usable example; training needs two or more.")
    count = min(config.validation_examples, max(1, int(len(train) * _HELD_OUT_SHARE)))
    logger.info("No validation split: holding out %d of %d examples.", count, len(train))
    order = np.random.default_rng(0).permutation(len(train))  # The same for every seed.
    fingerprint = dataset.fingerprint(training_split(dataset))
    # An earlier stage may have dropped other rows, and so drawn others. It has learnt all the rest.
    earlier = [workspace.folder(p) for p in stage.parents.values() if isinstance(p, Train)]
    earlier += [stage.init] if isinstance(stage.init, Path) else []
    if unseen := set().union(*(held_out_ids(model, fingerprint) for model in earlier)):
        order = np.array(sorted(order, key=lambda index: train.id(index) not in unseen))
    held_out = np.sort(order[:count])
    record = {"data": fingerprint, "ids": [train.id(index) for index in held_out]}
    hosts.from_leader(lambda: write_record(folder / HELD_OUT, record))
    return train.subset(np.sort(order[count:])), train.subset(held_out)


def _rows(stage: Train, workspace: Workspace) -> Iterable[Example]:
    """The rows that the stage trains on, before any rewriting. None if they cannot be listed."""
    dataset, config = stage.source(workspace), stage.config.training
    split = training_split(dataset)
    if isinstance(dataset, PreparedCorpus) or dataset.at_random(split) is not None:
        return ()
    read = dataset.sample if config.random_examples else dataset.examples
    return read(split, config.max_examples)


def _check_columns(dataset: Dataset) -> None:
    if isinstance(dataset, PreparedCorpus):
        return
    rows = dataset.examples(training_split(dataset), _CHECKED_ROWS)
    longer = [len(row.reference) > len(row.text) for row in rows if row.reference and row.text]
    if sum(longer) > _SWAPPED_SHARE * len(longer):
        raise InputError(
            f"In {dataset.name} the summaries are longer than the documents, so the two seem "
            "swapped. Name the right columns with --document_column and --summary_column."
        )


def _features(
    stage: Train, task: Task, workspace: Workspace, split: str, limit: int | None
) -> FeatureStore:
    dataset = stage.dataset(workspace)
    source = stage.source_folder(workspace)
    drawn = limit is not None and stage.config.training.random_examples

    def write(folder: Path) -> None:
        read = dataset.sample if drawn else dataset.examples
        store_features(folder, featurized(task, read(split, limit)))

    if isinstance(dataset, PreparedCorpus):
        tokenizer = load_tokenizer(source)
        store = open_features(dataset, stage.config, tokenizer, split, None if drawn else limit)
        if drawn and limit and limit < len(store):
            store = store.subset(np.sort(np.random.default_rng(0).permutation(len(store))[:limit]))
    else:
        config = stage.config
        system = [name_of(config), stage.version, config.version, task.feature_settings()]
        system += [hash_files(model_files(part)) for part in stage.part_folders(workspace).values()]
        system += [tokenization(source), *(code.digest for code in code_behind(config))]
        key = digest(
            [system, hash_files(tokenizer_files(source)), dataset.fingerprint(split), limit]
            + ["sampled"] * drawn
        )
        folder = workspace.ensure(workspace.root / "cache" / f"features-{key}", write)
        store = FeatureFiles(folder)
    if not store:
        raise InputError(
            f"None of the {store.dropped:,} rows in the {split} split of {dataset.name} is usable: "
            f"{stage.name} needs {task.needs}."
        )
    return store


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
