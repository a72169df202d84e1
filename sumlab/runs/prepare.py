"""What `sumlab prepare` does: it plans a folder for each group of stages that can share one."""

import dataclasses
import functools
import logging
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.corpus import launch
from sumlab.corpus.overlap import OverlapIndex
from sumlab.corpus.processes import Runner
from sumlab.corpus.shards import Folder
from sumlab.data import known
from sumlab.data.dataset import Dataset, Part, held_out_splits, training_split, validation_split
from sumlab.data.duplicates import digest_text
from sumlab.data.prepared import PreparedCorpus, store_folder
from sumlab.data.seeded_split import PREFIX, can_split
from sumlab.data.sources import remote_source
from sumlab.runs import preparations
from sumlab.runs.data_state import prepared_bytes
from sumlab.runs.stage import digest
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import open_model
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import build_tokenizer, load_tokenizer
from sumlab.training.objective import objective_of

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preparer:
    """Most fields are the command's flags."""

    workspace: Workspace
    open: Callable[[str], Dataset]
    run: Runner
    exclude: Sequence[str]
    later_data: Sequence[str]  # What the pretrained models go on to.
    vocab_data: str | None
    shard_rows: int
    workers: int

    def into(self, folder: Folder, stages: Sequence[Train]) -> None:
        """Prepares one folder that serves all the stages."""
        if (count := len(self._groups(stages))) > 1:
            raise InputError(
                f"These rows need {count} folders, for their corpora, vocabularies or objectives. "
                "Drop --output, or choose one row with --set."
            )
        launch.check_output(folder)
        self._prepare(stages, folder, [])

    def stored(self, stages: Sequence[Train]) -> list[Path]:
        """Prepares what the store lacks, and returns the folders that serve the stages."""
        needs = [preparations.need_of(stage, self.workspace) for stage in stages]

        def found_by_training() -> list[PreparedCorpus]:
            corpora = preparations.stored_corpora(self.workspace, self.later_data)
            return preparations.family_for(needs, corpora)

        if self.exclude or self.vocab_data or not (family := found_by_training()):
            groups = self._groups(stages)
            lacking = [groups[key] for key in self._unmet(needs)]
            self._check_disk(lacking)
            for group in lacking:
                self._prepare(group, Folder(str(self._place(group))), self._own_family())
            family = self._own_family()
        else:
            logger.info("This is prepared already.")
        folders = [next(filter(need.is_met_by, family)).folder for need in needs]
        if (first := next(filter(needs[0].is_met_by, found_by_training())).folder) != folders[0]:
            logger.warning(
                "Training finds %s first, which was prepared with another --exclude or "
                "--vocab_data. Remove it, or give the new folder as the corpus.",
                first,
            )
        return list(dict.fromkeys(folders))

    @functools.cached_property
    def _excluded(self) -> list[str]:
        """With `exclude`, the later data that has held-out rows, or will have once it is split."""
        specs = list(self.exclude)
        for spec in self.later_data:
            if held_out_splits(dataset := self.open(spec)):
                specs.append(spec)
            elif can_split(dataset):
                specs.append(PREFIX + spec)
        return list(dict.fromkeys(specs))

    @functools.cached_property
    def _family(self) -> str:
        specs = [*sorted({*self.exclude, *self.later_data}), "", self.vocab_data]
        return digest([spec and preparations.identity(spec, self.workspace) for spec in specs])

    @functools.cached_property
    def _overlap(self) -> OverlapIndex | None:
        if not self._excluded:
            return None
        logger.info("Leaving out text that overlaps %s.", ", ".join(self._excluded))
        return OverlapIndex.build(
            text for spec in self._excluded for text in _texts(self.open(spec))
        )

    def _own_family(self) -> list[PreparedCorpus]:
        corpora = preparations.stored_corpora(self.workspace)
        return [corpus for corpus in corpora if corpus.record["made_for"]["family"] == self._family]

    def _unmet(self, needs: Iterable[preparations.Need]) -> list[str]:
        family = self._own_family()
        return list(dict.fromkeys(n.key for n in needs if not any(map(n.is_met_by, family))))

    def _groups(self, stages: Iterable[Train]) -> dict[str, list[Train]]:
        groups: dict[str, list[Train]] = {}
        for stage in stages:
            groups.setdefault(preparations.need_of(stage, self.workspace).key, []).append(stage)
        return groups

    def _place(self, stages: Sequence[Train]) -> Path:
        """The same command finds the same folder. Digits keep its name that of a known dataset."""
        needs = [preparations.need_of(stage, self.workspace) for stage in stages]
        extras = sorted({digest(extra) for need in needs for extra in need.extras})
        key = digest([needs[0].key, extras, max(need.examples for need in needs), self._family])
        name = "".join(c if c.isalnum() else "_" for c in self.open(stages[0].data).name)[-60:]
        return store_folder(self.workspace.data_dir) / f"{name}-{int(key, 16) % 10**12:012d}"

    def _check_disk(self, groups: Sequence[Sequence[Train]]) -> None:
        """Warns only, since the size is a guess, and room can be made while the job runs."""
        sizes = (max(prepared_bytes(s, self.workspace) or 0 for s in group) for group in groups)
        store = store_folder(self.workspace.data_dir)
        free = shutil.disk_usage(next(filter(Path.exists, [store, *store.parents]))).free
        if (size := sum(sizes)) > free:
            logger.warning(
                "In all this takes about %.0f GB, and the disk of %s has %.0f GB free. Make room, "
                "or give another --data_dir.",
                *(size / 1e9, store, free / 1e9),
            )

    def _prepare(
        self, stages: Sequence[Train], folder: Folder, family: Sequence[PreparedCorpus]
    ) -> None:
        stage, workspace = stages[0], self.workspace
        need, dataset = preparations.need_of(stage, workspace), self.open(stage.data)
        origin, split = preparations.origin_of(stage), training_split(dataset)
        if isinstance(origin, Path) and self.vocab_data:
            raise InputError("--init brings its own vocabulary. Drop --vocab_data.")
        logger.info("Preparing %s in %s.", dataset.name, folder.place)
        vast = dataset.vast_parts(split)
        enough = max(one.config.training.validation_examples for one in stages) if vast else None
        parts = {"train": vast or dict(enumerate(dataset.parts(split)))}
        tests = (name for name in held_out_splits(dataset) if name != "validation")
        tested = _read_digests(part for name in tests for part in dataset.parts(name))[1]
        held_out = {"validation": tested, "train": tested}
        if validation_split(dataset):
            parts["validation"], found = _read_digests(dataset.parts("validation"), enough)
            held_out["train"] = tested | found

        def learn() -> Tokenizer:
            if isinstance(origin, Path):
                return open_model(origin).read()[0]
            for corpus in family:
                if corpus.record["made_for"]["vocab"] == need.vocab:
                    return load_tokenizer(corpus.folder)
            return self._learn(origin, held_out["train"])

        source_key = preparations.identity(stage.data, workspace)
        remote = remote_source(stage.data, workspace.data_dir)
        if remote:  # Its name does not tell whether it has changed.
            source_key = digest([dataset.fingerprint(name) for name in dataset.splits])
        rows = known.streamed_rows(remote or "")
        others = preparations.stored_corpora(workspace)
        serial = 1 + max((corpus.record["made_for"]["serial"] for corpus in others), default=0)
        made_for: dict[str, Any] = {
            "key": need.key,
            "vocab": need.vocab,
            "family": self._family,
            "serial": serial,
        }
        made_for["guards"] = preparations.guards([*self.exclude, *self.later_data], workspace)
        objectives = [objective_of(one.config) for one in stages]
        plan = launch.Plan(
            system=stage.config,
            objectives=list({repr(one.extras()): one for one in objectives if one}.values()),
            learn=learn,
            vocab_key=digest([need.vocab, self._family, source_key, len(held_out["train"])]),
            parts=parts,
            source_key=digest([source_key, bool(vast)]),
            held_out=held_out,
            overlap=self._overlap,
            examples=max(map(preparations.examples_needed, stages)) if vast else None,
            rows_per_part=rows and rows / len(parts["train"]),
            shard_rows=self.shard_rows,
            workers=self.workers,
            manifest={
                "name": dataset.name,
                "spec": stage.data,
                "synthetic": dataset.synthetic,
                "vocab": keyed_values(origin.config) if isinstance(origin, Vocab) else None,
                "excluded": self._excluded,
                "made_for": made_for,
            },
        )
        _report(launch.prepare(plan, folder, self.run))

    def _learn(self, vocab: Vocab, held_out: Collection[int]) -> Tokenizer:
        def is_unseen(row: Example) -> bool:
            return not held_out or digest_text(row.text) not in held_out

        def is_apart(row: Example) -> bool:
            return not (self._overlap and self._overlap.overlaps(row.text))

        datasets = list(map(self.open, [self.vocab_data] if self.vocab_data else vocab.sources))
        logger.info("Learning the vocabulary from %s.", " and ".join(d.name for d in datasets))
        share = vocab.config.share(len(datasets))
        rows = (data.candidates(training_split(data), share, is_unseen) for data in datasets)
        return build_tokenizer(vocab.config, *rows, keep=is_apart)


def _texts(dataset: Dataset) -> Iterator[str]:
    """Every document and reference outside the train split, or of the only split."""
    for split in [split for split in dataset.splits if split != "train"] or dataset.splits:
        for example in dataset.examples(split):
            yield from (*example.documents, *example.references)


def _read_digests(
    parts: Iterable[Part], enough: int | None = None
) -> tuple[dict[int, Part], set[int]]:
    """The parts that were read, and their texts' digests.

    Reading stops after twice `enough` rows, unless the rows have summaries to be scored against.
    """
    read: dict[int, Part] = {}
    digests, rows, scored = set[int](), 0, False
    for number, part in enumerate(parts):
        read[number] = part
        for row in part():
            digests.update(map(digest_text, {row.text, *row.documents}))
            rows, scored = rows + 1, scored or bool(row.references)
        if enough and rows >= 2 * enough and not scored:
            break
    return read, digests - {0}


def _report(manifest: dict[str, Any]) -> None:
    for split, shards in manifest["splits"].items():
        rows, kept, excluded = launch.totals(shards)
        logger.info(
            "%s: %s of %s rows kept, %s unusable, %s excluded for overlap; shards: %d",
            split,
            *(f"{count:,}" for count in (kept, rows, rows - kept - excluded, excluded)),
            len(shards),
        )
