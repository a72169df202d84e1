"""The stage that learns a tokenizer."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from sumlab.stages.splits import training_split
from sumlab.stages.stage import Stage
from sumlab.stages.workspace import Workspace
from sumlab.text.vocab import VocabConfig, build_tokenizer, save_tokenizer


@dataclasses.dataclass(frozen=True, kw_only=True)
class Vocab(Stage):
    kind: ClassVar[str] = "vocab"

    name: str = "vocab"
    config: VocabConfig

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        dataset = workspace.dataset(self.data)
        return {"train": dataset.fingerprint(training_split(dataset))}

    def run(self, folder: Path, workspace: Workspace) -> None:
        dataset = workspace.dataset(self.data)
        examples = dataset.examples(training_split(dataset))
        save_tokenizer(build_tokenizer(self.config, examples), folder)
