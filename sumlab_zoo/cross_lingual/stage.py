"""The stage that translates a dataset's documents, and never its summaries."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from sumlab.data.dataset import Dataset
from sumlab.data.example import Example
from sumlab.data.jsonl import write_rows
from sumlab.data.seeded_split import SeededSplit
from sumlab.decoding.journal import open_journal
from sumlab.progress import track
from sumlab.stages.documents import Documents, in_step
from sumlab.stages.workspace import Workspace
from sumlab.windows import windows
from sumlab_zoo.cross_lingual.config import TranslateConfig
from sumlab_zoo.cross_lingual.translator import Translator, identify, open_translator

logger = logging.getLogger(__name__)

_WINDOW = 64  # Examples whose sentences are sorted by length together, and saved together.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Translate(Documents):
    kind: ClassVar[str] = "translate"
    version: ClassVar[int] = 2

    name: str = "translation"
    config: TranslateConfig

    def settings(self) -> dict[str, Any]:
        column = self.config.translate.column
        return super().settings() | ({"translate": {"column": column}} if column else {})

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        found = super().fingerprints(workspace)
        if not self.config.translate.column:
            return found | {"model": identify(self.config.translate)}
        ready = (self._ready(workspace, split) for split in found)
        return found | {"column": " ".join(dataset.fingerprint(name) for dataset, name in ready)}

    def run(self, folder: Path, workspace: Workspace) -> None:
        config, dataset = self.config.translate, self.dataset(workspace)
        with contextlib.nullcontext() if config.column else open_translator(config) as translate:
            for split in self.splits(dataset):
                path, examples = folder / f"{split}.jsonl", self.examples(dataset, split)
                if translate is None:
                    ready, name = self._ready(workspace, split)
                    write_rows(path, _rows(in_step((e.id for e in examples), ready.examples(name))))
                elif not path.exists():
                    _write(path, examples, translate)

    def _ready(self, workspace: Workspace, split: str) -> tuple[Dataset, str]:
        """A seeded split goes by the documents, so it is not drawn again from the column."""
        source = workspace.source(self.data)
        drawn = isinstance(source, SeededSplit) and source.alters(split)
        ready = workspace.with_column(self.data, self.config.translate.column or "")
        return ready, "train" if drawn else split


def _write(path: Path, examples: Iterator[Example], translate: Translator) -> None:
    with open_journal(path, made_from=path.parent.name) as journal:
        if done := sum(1 for _ in journal.rows()):
            logger.info("resuming after %s translations", f"{done:,}")
        rest = track(itertools.islice(examples, done, None), "translation")
        for window in windows(rest, _WINDOW):
            journal.append(list(_rows(translate(window))))
        write_rows(path, journal.rows())


def _rows(examples: Iterable[Example]) -> Iterator[dict[str, Any]]:
    return ({"id": example.id, "documents": list(example.documents)} for example in examples)
