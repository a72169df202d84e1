"""A worker's part in preparing a corpus: it reads one input file, and writes that file's shards.

A shard is a run of consecutive rows, so neither the runner nor the number of workers changes the
output. Each finished shard gets a receipt, so that a job which is killed does not make it again.
"""

import dataclasses
import io
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import more_itertools
import numpy as np
import safetensors.numpy

from sumlab.base import plugins
from sumlab.base.example import Example
from sumlab.base.files import atomic_write
from sumlab.corpus import blocks
from sumlab.corpus.overlap import OverlapIndex
from sumlab.data.dataset import Part
from sumlab.data.duplicates import digest_text
from sumlab.data.prepared import TEXTS_SUFFIX, ShardEntry
from sumlab.systems.system import Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.features import with_id
from sumlab.training.objective import Objective

# Workers read these two from the output folder, since they are too large for a job's graph.
OVERLAP = "overlap.safetensors"
HELD_OUT = "held_out.safetensors"
RECEIPT = ".done"


@dataclasses.dataclass(frozen=True)
class Folder:
    """Where the output goes. sumlab/corpus/beam.py has a subclass for buckets."""

    place: str

    def names(self) -> list[str]:
        return [path.name for path in Path(self.place).glob("*")]

    def read(self, name: str) -> bytes:
        return Path(self.place, name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        """The file appears whole, or not at all."""
        with atomic_write(Path(self.place, name)) as partial:
            partial.write_bytes(content)

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            Path(self.place, name).unlink(missing_ok=True)


class Job(NamedTuple):
    """What all workers are told."""

    folder: Folder
    # A worker cannot import the user's classes, so these hold their names, and `code` their files.
    system: Trainable
    objectives: Sequence[Objective]
    code: Mapping[Path, Mapping[Path, bytes | None]]
    tokenizer: type[Tokenizer]
    has_overlap: bool
    shard_rows: int
    made_from: str  # A hash of all that shards depend on. A receipt with another one is void.


class Work(NamedTuple):
    """Some of the shards of one input file."""

    split: str
    number: int
    part: Part
    done: Collection[int]
    stop: int | None  # The first shard that is not needed.
    # Where there are more workers than files, several read each file, and share out its shards.
    lane: int = 0
    lanes: int = 1


class Receipt(NamedTuple):
    made_from: str
    shard: ShardEntry
    leaked: int  # Its rows that a held-out split also has.
    is_last: bool  # Of its input file.


def shard_name(split: str, number: int, shard: int) -> str:
    return f"{split}-{number:05d}-{shard:05d}"


def read_receipt(folder: Folder, shard: str) -> Receipt | None:
    """None for one that another version of sumlab has written."""
    fields = json.loads(folder.read(shard + RECEIPT))
    if fields.keys() != {*Receipt._fields}:
        return None
    return Receipt(**fields | {"shard": ShardEntry(*fields["shard"])})


def write_shards(work: Work, job: Job) -> None:
    plugins.unpack(job.code)
    writer, rows = _Writer(job, work.split), more_itertools.peekable(work.part())
    for shard in itertools.islice(itertools.count(), work.stop):
        examples = itertools.islice(rows, job.shard_rows)
        if shard % work.lanes == work.lane and shard not in work.done:
            entry, leaked = writer.write(shard_name(work.split, work.number, shard), examples)
            receipt = Receipt(job.made_from, entry, leaked, is_last=not rows)
            job.folder.write(entry.name + RECEIPT, json.dumps(receipt._asdict()).encode())
        else:
            more_itertools.consume(examples)
        if not rows:
            return


class _Writer:
    def __init__(self, job: Job, split: str) -> None:
        self._job, read = job, job.folder.read
        self._task = job.system.task(job.tokenizer.from_bytes(read(job.tokenizer.filename)))
        self._held_out = set(safetensors.numpy.load(read(HELD_OUT))[split].tolist())
        self._overlap = None
        if job.has_overlap and split == "train":
            self._overlap = OverlapIndex.from_bytes(read(OVERLAP))

    def write(self, name: str, examples: Iterable[Example]) -> tuple[ShardEntry, int]:
        """The shard's entry in the manifest, and the number of its rows that are held out."""
        texts: list[int] = []
        rows = leaked = overlapping = 0

        def records() -> Iterator[dict[str, Any]]:
            nonlocal rows, leaked, overlapping
            for rows, example in enumerate(examples, start=1):
                if (text := digest_text(example.text)) in self._held_out:
                    leaked += 1
                elif self._overlap and self._overlap.overlaps(example.text):
                    overlapping += 1
                elif features := self._task.featurize_shared(example, self._job.objectives):
                    texts.append(text)
                    yield with_id(features | {blocks.POSITION: [rows - 1]}, example.id)

        content, digest = blocks.encode(records())
        np.save(file := io.BytesIO(), np.array(texts, np.uint64))
        self._job.folder.write(name + blocks.SUFFIX, content)
        self._job.folder.write(name + TEXTS_SUFFIX, file.getvalue())
        return ShardEntry(
            name, rows, len(texts), leaked + overlapping, digest, len(content)
        ), leaked
