"""Gives a study's data the split that it reports on, and keeps that split out of training."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.files import hash_files
from sumlab.data import derived
from sumlab.data.dataset import UNSPLIT, Dataset, held_out_splits, training_split
from sumlab.data.derived import MEMBER, members
from sumlab.data.seeded_split import PREFIX, SeededSplit, can_split
from sumlab.data.sources import remote_source
from sumlab.runs.at_hand import with_data_at_hand, with_enough_examples, with_models_at_hand
from sumlab.runs.documents import Reading
from sumlab.runs.given import Given
from sumlab.runs.leaks import HeldOut, guarded
from sumlab.runs.preparations import choose_prepared
from sumlab.runs.score import Score
from sumlab.runs.stage import StageT, lineage
from sumlab.runs.study import Cell, evaluate
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.training.seen import Seen

_JUDGED_ON = ("validation", "test")
_SEARCHED_ROWS, _FEWEST_ROWS = 10_000, 10  # Fewer rows than that have no tenth to spare.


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

    def changed(cells: Sequence[Cell], change: Callable[[Score], Score]) -> list[Cell]:
        return [
            dataclasses.replace(
                c, result=change(c.result), reusable=c.reusable and change(c.reusable)
            )
            for c in cells
        ]

    cells = with_data_at_hand(cells, workspace)
    cells = changed(cells, choose_prepared([cell.result for cell in cells], workspace))
    specs = seeded_splits(cells, workspace)
    cells = changed(cells, lambda result: _with_split_corpus(with_data(result, specs), workspace))
    # For the whole study at once, so that its cells go on sharing their pretraining.
    unseen = _unseen([cell.result for cell in cells], workspace)
    cells = changed(cells, lambda result: sized(_avoiding(result, unseen)))
    cells = with_models_at_hand(cells, workspace)
    _check_starts((cell.result for cell in cells), workspace)
    cells = [
        dataclasses.replace(c, notes=(*c.notes, *_left_out(c.result, workspace))) for c in cells
    ]
    return with_enough_examples(cells, workspace)


def hold_out_for_training(stage: Train, workspace: Workspace, *, dry: bool = False) -> Train:
    """The stage as a study would train it, so that its model can be scored afterwards."""
    stage = with_local_split(stage, workspace)
    stage = _with_own_split(choose_prepared([stage], workspace, dry=dry)(stage), workspace)
    splits = held_out_splits(workspace.source(stage.data))
    results = [evaluate(stage, stage.data, split) for split in splits if split in _JUDGED_ON]
    results = [_with_split_corpus(result, workspace) for result in results]
    if not results:
        return stage
    model = _avoiding(results[0], _unseen(results, workspace)).predictions.model
    assert isinstance(model, Train)
    return model


def with_local_split(stage: StageT, workspace: Workspace) -> StageT:
    """Splits one table of local data. Other data is not opened, since it may be prepared."""
    sources = derived.sources_of(stage.data)
    if any(remote_source(source, workspace.data_dir) for source in sources):
        return stage
    return _with_own_split(stage, workspace)


def _with_own_split(stage: StageT, workspace: Workspace) -> StageT:
    if _is_one_table(workspace.source(stage.data)) and not stage.data.startswith(
        derived.VALIDATION
    ):
        return with_data(stage, {stage.data: PREFIX + stage.data})
    return stage


def _is_one_table(dataset: Dataset) -> bool:
    """Whether it names no split, and has the summaries that a seeded split takes."""
    if dataset.splits != (UNSPLIT,) or dataset.at_random(UNSPLIT) is not None:
        return False
    rows = dataset.examples(UNSPLIT, _SEARCHED_ROWS)
    return len({row.text for row in rows if row.reference and row.text.strip()}) >= _FEWEST_ROWS


def seeded_splits(cells: Sequence[Cell], workspace: Workspace) -> dict[str, str]:
    """The data that has to be split, and its name once it is."""
    specs = {}
    for result in (cell.result for cell in cells):
        dataset, split = workspace.source(result.data), result.predictions.config.split
        lacks_split = split != "train" and split not in dataset.splits and can_split(dataset)
        if lacks_split and any(_learnt_copies(result, workspace)):
            specs[result.data] = PREFIX + result.data
    return specs


def _with_split_corpus(result: Score, workspace: Workspace) -> Score:
    """Splits the pretraining corpus too, if it is the scored data by another path, or a copy."""
    dataset, split = workspace.source(result.data), result.predictions.config.split
    if not (isinstance(dataset, SeededSplit) and split in dataset.drawn):
        return result
    return with_data(result, dict.fromkeys(_learnt_copies(result, workspace), result.data))


def _unseen(results: Sequence[Score], workspace: Workspace) -> dict[str, tuple[HeldOut, ...]]:
    """For each dataset that is learnt from, the splits that its models are judged on."""
    found: dict[str, dict[HeldOut, None]] = collections.defaultdict(dict)
    for result in results:
        dataset, scored = workspace.source(result.data), result.predictions.config.split
        if scored == "train":
            continue
        for spec in (stage.data for stage in _learners(result)):
            splits = held_out_splits(dataset)
            if spec.startswith(derived.VALIDATION):  # This spec trains on the validation rows.
                splits = [split for split in splits if split != "validation"]
            if spec != result.data or len(dataset.splits) > 1:  # Or else `check_unseen` refuses.
                found[spec] |= dict.fromkeys(HeldOut(result.data, s) for s in [*splits, scored])
    return {spec: tuple(sorted(held, key=lambda h: h[::-1])) for spec, held in found.items()}


def _avoiding(stage: StageT, unseen: Mapping[str, tuple[HeldOut, ...]]) -> StageT:
    changes: dict[str, Any] = {role: _avoiding(p, unseen) for role, p in stage.parents.items()}
    if isinstance(stage, Reading) and stage.learns:
        changes["unseen"] = unseen.get(stage.data, ())
    return dataclasses.replace(stage, **changes)


def _check_starts(results: Iterable[Score], workspace: Workspace) -> None:
    """Refuses a starting model that was trained on the rows to be scored."""
    starts = {
        (init, result.data, result.predictions.config)
        for result in results
        for stage in lineage(result)
        if isinstance(init := getattr(stage, "init", None), Path)
    }
    for model, data, part in starts:
        dataset = workspace.source(data)
        if part.split == "train" or not (seen := Seen(model)).digests.size:
            continue
        if count := sum(example in seen for example in part.examples(dataset)):
            raise InputError(
                f"{model} was trained on {count:,} of the {part.split} rows of {dataset.name}.\n"
                "Give data without them. "
                f"Of a single file, --data={PREFIX}FILE is what `train` used."
            )


def _left_out(result: Score, workspace: Workspace) -> Iterator[str]:
    for stage in _learners(result):
        yield from guarded(workspace, stage.data, stage.unseen).notes


def _learners(result: Score) -> list[Reading]:
    return [stage for stage in lineage(result) if isinstance(stage, Reading) and stage.learns]


def _learnt_copies(result: Score, workspace: Workspace) -> Iterator[str]:
    """The data that the model learns from and that has the same rows as the scored data."""
    *earlier, _ = lineage(result.predictions)
    if isinstance(model := result.predictions.model, Given):  # It learns nothing here.
        seen, dataset = Seen(model.init), workspace.source(result.data)
        rows = dataset.examples(dataset.splits[0], _SEARCHED_ROWS)
        earlier = earlier if seen.digests.size and any(row in seen for row in rows) else []
    for spec in dict.fromkeys(stage.data for stage in earlier):
        for part in [spec] if spec == result.data else members(derived.ungarbled(spec)):
            if _same_rows(workspace.source(part), workspace.source(result.data)):
                yield part


def _same_rows(one: Dataset, other: Dataset) -> bool:
    """Whether they have the same training rows, before any are held out."""
    one, other = (d.source if isinstance(d, SeededSplit) else d for d in (one, other))
    if one.fingerprint(training_split(one)) == other.fingerprint(training_split(other)):
        return True
    # Flags such as --document_column change a fingerprint, and apply to --data alone.
    ones, others = ({path.resolve() for path in d.files()} for d in (one, other))

    def agree(measure: Callable[[Path], Any]) -> bool:
        return sorted(map(measure, ones)) == sorted(map(measure, others))

    # They may be the same files or copies. Sizes are compared first, which is quick.
    return bool(ones) and (
        ones == others or (agree(os.path.getsize) and agree(lambda path: hash_files([path])))
    )


def with_data(stage: StageT, specs: Mapping[str, str]) -> StageT:
    changes: dict[str, Any] = {role: with_data(p, specs) for role, p in stage.parents.items()}
    if isinstance(stage, Vocab) and stage.also:
        changes["also"] = specs.get(stage.also, stage.also)
    plain = derived.ungarbled(stage.data)
    data = stage.data.removesuffix(plain) + specs.get(plain, plain)  # A garbled copy stays garbled.
    data = specs.get(stage.data, data)
    if data.startswith(derived.MIX):
        data = MEMBER.sub(lambda member: specs.get(member[1], member[0]), data)
    return dataclasses.replace(stage, data=data, **changes)
