"""The features that a Train stage learns from and is validated on."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.base.formats import write_record
from sumlab.corpus.prepared import open_features
from sumlab.data.dataset import Dataset, training_split, validation_split
from sumlab.data.prepared import PreparedCorpus
from sumlab.runs.preparations import examples_needed, is_pretraining
from sumlab.runs.stage import code_behind, digest
from sumlab.runs.train import HELD_OUT, Train, held_out_ids
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts
from sumlab.systems.models import model_files
from sumlab.systems.system import name_of
from sumlab.text.vocab import load_tokenizer, tokenization, tokenizer_files
from sumlab.training.features import FeatureFiles, FeatureStore, store_features
from sumlab.training.pipeline import RUN
from sumlab.training.task import Task, featurized

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.05
_FEWEST_RUNS = 1000
# A pretraining's steps suit its whole corpus, so it would learn a small remainder by heart.
_FEW_USABLE, _LEAST_USABLE_SHARE = 1000, 0.05
_CHECKED_ROWS, _SWAPPED_SHARE = 200, 0.75


def training_data(
    stage: Train, task: Task, folder: Path, workspace: Workspace
) -> tuple[FeatureStore, FeatureStore]:
    dataset, config = stage.dataset(workspace), stage.config.training
    _check_columns(dataset)
    train = _features(stage, task, workspace, training_split(dataset), _limit(stage, workspace))
    if is_pretraining(stage):
        _check_corpus(dataset, train, task)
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


def trained_rows(stage: Train, workspace: Workspace) -> Iterable[Example]:
    """The rows that the stage trains on, before any rewriting. None if they cannot be listed."""
    dataset, config = stage.source(workspace), stage.config.training
    split = training_split(dataset)
    if isinstance(dataset, PreparedCorpus) or dataset.at_random(split) is not None:
        return ()
    read = dataset.sample if config.random_examples else dataset.examples
    return read(split, config.max_examples)


def _limit(stage: Train, workspace: Workspace) -> int | None:
    """Of a vast corpus, pretraining takes no more rows than its steps read."""
    dataset, needed = workspace.source(stage.data), examples_needed(stage)
    if isinstance(dataset, PreparedCorpus):
        if not dataset.serves(needed):
            logger.warning(
                "%s was prepared for fewer steps, so some of its examples will repeat. Prepare it "
                "with these settings to avoid that.",
                dataset.folder,
            )
    elif is_pretraining(stage) and dataset.vast_parts(training_split(dataset)):
        return needed
    return stage.config.training.max_examples


def _draw(store: FeatureStore, count: int) -> FeatureStore:
    """A fixed sample. That of a very large store is of runs, which are quick to read."""
    run = min(RUN, max(1, count // _FEWEST_RUNS)) if store.in_runs else 1
    runs, random = -(-len(store) // run), np.random.default_rng(0)
    if store.in_runs:  # One more is drawn, since the last run may be short.
        starts = random.choice(runs, min(runs, count // run + 2), replace=False)
    else:
        starts = random.permutation(runs)
    indices = (starts[:, None] * run + np.arange(run)).ravel()
    return store.subset(np.sort(indices[indices < len(store)][:count]))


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


def _check_corpus(dataset: Dataset, train: FeatureStore, task: Task) -> None:
    if isinstance(dataset, PreparedCorpus):  # Its dropped rows are counted over all that it holds.
        return
    rows = len(train) + train.dropped
    if len(train) < min(_FEW_USABLE, _LEAST_USABLE_SHARE * rows):
        raise InputError(
            f"Only {len(train):,} of {rows:,} rows of {dataset.name} are usable: pretraining "
            f"needs {task.needs}. Pretrain on other text, which --corpus names."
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
            store = _draw(store, limit)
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
