"""Stages that read text, and those among them that rewrite each row's documents for the others."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.data.dataset import Dataset, training_split, validation_split
from sumlab.data.jsonl import read_rows
from sumlab.runs.leaks import HeldOut, guarded
from sumlab.runs.stage import Stage, Values, digest
from sumlab.runs.workspace import Workspace

if TYPE_CHECKING:
    from sumlab.runs.predict import PredictConfig

_CHOOSE_ROWS = ("split", "limit", "sample", "sample_seed")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading(Stage):
    """A stage that reads text."""

    documents: "Documents | None" = None  # In place of those that `data` has.
    unseen: tuple[HeldOut, ...] = ()  # What it must not learn, besides its data's own such splits.

    @property
    def learns(self) -> bool:
        """Whether what it reads shapes a model."""
        return False

    def source(self, workspace: Workspace, spec: str | None = None) -> Dataset:
        """Its data, or `spec`, before any rewriting. A stage that learns gets no held-out rows."""
        spec = spec or self.data
        if self.learns:
            return guarded(workspace, spec, self.unseen).dataset
        return workspace.dataset(spec)

    def dataset(self, workspace: Workspace) -> Dataset:
        own = self.source(workspace)
        return with_documents(own, workspace.folder(self.documents)) if self.documents else own


@dataclasses.dataclass(frozen=True, kw_only=True)
class Documents(Reading):
    """Its folder holds SPLIT.jsonl, with the `id` and the `documents` of rows in their order.

    Rows keep their ids, references and splits, so that nothing held out can reach training.
    """

    part: "PredictConfig | None" = None  # Without it, the rows that training reads.

    @property
    def learns(self) -> bool:
        return self.part is None

    def limited_to(self, part: "PredictConfig") -> Self:
        before = self.documents and self.documents.limited_to(part)
        return dataclasses.replace(self, part=part, documents=before)

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        part = self.part and {name: getattr(self.part, name) for name in _CHOOSE_ROWS}
        return values(self.config) | {"part": part}

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        dataset = self.source(workspace)
        return {split: dataset.fingerprint(split) for split in self.splits(dataset)}

    def splits(self, dataset: Dataset) -> list[str]:
        if self.part:
            return [dataset.find_split(self.part.split)]
        return [training_split(dataset), *filter(None, [validation_split(dataset)])]

    def examples(self, dataset: Dataset, split: str) -> Iterator[Example]:
        return self.part.examples(dataset) if self.part else dataset.examples(split)


def with_documents(dataset: Dataset, folder: Path) -> Dataset:
    """Those of its rows that a `Documents` stage has made in `folder`."""
    return _Replaced(dataset, folder)


def in_step(fewer: Iterable[str], more: Iterable[Example]) -> Iterator[Example]:
    """The examples of these ids, which come in the same order."""
    more = iter(more)
    for id_ in fewer:
        if (found := next((example for example in more if example.id == id_), None)) is None:
            raise InputError(f"The row {id_!r} has no other documents. Give it some, or drop it.")
        yield found


class _Replaced(Dataset):
    def __init__(self, source: Dataset, folder: Path) -> None:
        super().__init__(source.name, source.splits, synthetic=source.synthetic)
        self._source = source
        self._folder = folder

    def _read(self, split: str) -> Iterator[Example]:
        examples = self._source.examples(split)
        for _, row in read_rows(self._folder / f"{split}.jsonl"):
            example = next(in_step([row["id"]], examples))
            yield dataclasses.replace(example, documents=tuple(row["documents"]))

    def _hash(self, split: str) -> str:
        own = hash_files([self._folder / f"{split}.jsonl"])
        return digest([self._source.fingerprint(split), own])
