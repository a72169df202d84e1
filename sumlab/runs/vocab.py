"""The stage that learns a tokenizer."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import ClassVar

from sumlab.base.files import hash_files, user_path
from sumlab.data.dataset import Dataset, training_split
from sumlab.data.prepared import PreparedCorpus
from sumlab.runs.documents import Reading
from sumlab.runs.workspace import Workspace
from sumlab.text.rouge_tokens import is_unspaced
from sumlab.text.subwords import SHIFT
from sumlab.text.vocab import VocabConfig, build_tokenizer, load_tokenizer, save_tokenizer

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Vocab(Reading):
    kind: ClassVar[str] = "vocab"

    name: str = "vocab"
    config: VocabConfig
    also: str | None = None  # A second dataset, which gives half of `max_examples`.

    @property
    def learns(self) -> bool:
        return True

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.data, self.also) if self.also else (self.data,)

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        if self.config.file is not None:
            return {"file": hash_files([user_path(self.config.file)])}
        specs = zip(("train", "also"), self.sources, strict=False)
        read = {role: self.source(workspace, spec) for role, spec in specs}
        if isinstance(corpus := read["train"], PreparedCorpus) and corpus.in_blocks:
            return {"tokenizer": corpus.record["made_by"]["tokenizer"]}
        found = {role: data.fingerprint(training_split(data)) for role, data in read.items()}
        # Other stored vocabularies still serve, with the tokens that they were made with.
        if any(map(_is_unspaced, read.values())):
            found["tokens"] = "by character"
        return found

    def run(self, folder: Path, workspace: Workspace) -> None:
        dataset = self.dataset(workspace)
        if isinstance(dataset, PreparedCorpus):
            dataset.check_vocab(self.config)
            tokenizer = load_tokenizer(dataset.folder)
        else:
            datasets = [dataset, *(self.source(workspace, spec) for spec in self.sources[1:])]
            share = self.config.share(len(datasets))
            rows = (member.candidates(training_split(member), share) for member in datasets)
            tokenizer = build_tokenizer(self.config, *rows)
            if (
                self.config.kind != "word"
                and (pieces := tokenizer.size - SHIFT) != self.config.size
            ):
                logger.info("This text takes %d pieces, and not %d.", pieces, self.config.size)
        save_tokenizer(tokenizer, folder)


@functools.lru_cache(maxsize=16)
def _is_unspaced(dataset: Dataset) -> bool:
    if isinstance(dataset, PreparedCorpus) or dataset.synthetic:
        return False
    return any(is_unspaced(row.text) for row in dataset.examples(training_split(dataset), 5))
