"""Gives a study's data the split that it reports on, and keeps that split out of training."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.corpus.prepared import PreparedCorpus
from sumlab.data import mixture
from sumlab.data.dataset import Dataset
from sumlab.data.seeded_split import PREFIX, SeededSplit, can_split
from sumlab.errors import InputError
from sumlab.files import hash_files
from sumlab.stages.at_hand import with_data_at_hand, with_enough_examples, with_models_at_hand
from sumlab.stages.score import Score
from sumlab.stages.specs import MEMBER, members
from sumlab.stages.splits import training_split
from sumlab.stages.stage import StageT, lineage
from sumlab.stages.study import Cell
from sumlab.stages.workspace import Workspace


def hold_out(
    cells: Sequence[Cell],
    workspace: Workspace,
    sized: Callable[[Score], Score] = lambda result: result,
) -> list[Cell]:
    """The cells, with `split:SPEC` for data that is trained on and lacks the split to be scored.

    Every cell on such data changes, so that systems which train nothing get the same rows.
    Cells that the data cannot serve are left out, and a note on the last one says so. The others
    are `sized` once it is known which rows they train on.
    """
    cells = with_data_at_hand(cells, workspace)
    specs = seeded_splits(cells, workspace)

    def held(result: Score) -> Score:
        return sized(keep_unseen(with_data(result, specs), workspace))

    cells = [
        dataclasses.replace(c, result=held(c.result), reusable=c.reusable and held(c.reusable))
        for c in cells
    ]
    return with_enough_examples(with_models_at_hand(cells, workspace), workspace)


def seeded_splits(cells: Sequence[Cell], workspace: Workspace) -> dict[str, str]:
    """The data that has to be split, and its name once it is."""
    lacking = [cell.result.data for cell in cells if _needs_split(cell.result, workspace)]
    return {spec: PREFIX + spec for spec in lacking}


def _needs_split(result: Score, workspace: Workspace) -> bool:
    dataset, split = workspace.source(result.data), result.predictions.config.split
    if split == "train" or split in dataset.splits or not can_split(dataset):
        return False
    return any(_same_rows(workspace.source(spec), dataset) for spec in _learnt_from(result))


def keep_unseen(result: Score, workspace: Workspace) -> Score:
    """The corpus may be the scored data by another path, a copy of it, or a set of its files."""
    dataset, split = workspace.source(result.data), result.predictions.config.split
    if split == "train":
        return result
    drawn = isinstance(dataset, SeededSplit) and split in dataset.drawn
    specs = {}
    for spec in _learnt_from(result):
        if spec == result.data:
            continue
        corpus = workspace.source(spec)
        learnt = training_split(corpus)
        # Which of a dataset's files belong to which split is known only if all serve one.
        by_file = drawn or learnt == split or len(dataset.splits) == len(corpus.splits) == 1
        if drawn and _same_rows(corpus, dataset):
            specs[spec] = result.data
        elif (
            corpus.fingerprint(learnt) == dataset.fingerprint(split)
            or (by_file and _files(corpus) & _files(dataset))
            or _prepared_from(corpus, dataset, split)
        ):
            raise InputError(
                f"{spec} holds {split} rows of {dataset.name}, so a model would be scored on its "
                "training data. Give a --corpus without them."
            )
    return with_data(result, specs)


def _prepared_from(corpus: Dataset, dataset: Dataset, split: str) -> bool:
    """Whether `corpus` was prepared from rows that include the split's, with none excluded."""
    if not isinstance(corpus, PreparedCorpus) or corpus.record["excluded"]:
        return False
    if isinstance(dataset, SeededSplit) and split in dataset.drawn:
        dataset, split = dataset.source, "train"
    return corpus.record["source"] == dataset.fingerprint(split)


def _learnt_from(result: Score) -> list[str]:
    stages = list(lineage(result.predictions))[:-1]
    specs = dict.fromkeys(stage.data for stage in stages)
    return [part for spec in specs for part in ([spec] if spec == result.data else members(spec))]


def _same_rows(one: Dataset, other: Dataset) -> bool:
    """Whether they have the same training rows, before any are held out."""
    one, other = (d.source if isinstance(d, SeededSplit) else d for d in (one, other))
    if one.fingerprint(training_split(one)) == other.fingerprint(training_split(other)):
        return True
    # Flags such as --document_column change a fingerprint, and apply to --data alone.
    return _same_files(_files(one), _files(other))


def _same_files(ones: set[Path], others: set[Path]) -> bool:
    """Or copies of them. Sizes come first, which spares reading a large corpus."""

    def agree(measure: Callable[[Path], Any]) -> bool:
        return sorted(map(measure, ones)) == sorted(map(measure, others))

    return bool(ones) and (
        ones == others or (agree(os.path.getsize) and agree(lambda path: hash_files([path])))
    )


def _files(dataset: Dataset) -> set[Path]:
    return {path.resolve() for path in dataset.files()}


def with_data(stage: StageT, specs: Mapping[str, str]) -> StageT:
    parents = {role: with_data(parent, specs) for role, parent in stage.parents.items()}
    data = specs.get(stage.data, stage.data)
    if data.startswith(mixture.PREFIX):
        data = MEMBER.sub(lambda member: specs.get(member[1], member[0]), data)
    return dataclasses.replace(stage, data=data, **parents)  # type: ignore[arg-type]
