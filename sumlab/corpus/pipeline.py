"""The Beam pipeline: read, group into shards, featurize, write.

A shard is a run of consecutive rows of one input file, so neither the runner nor the number of
workers changes the output. Each finished shard gets a receipt, so that a job which is killed and
started again does not make that shard a second time.
"""

import dataclasses
import functools
import hashlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import safetensors.numpy
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from sumlab.base import plugins
from sumlab.base.config import from_dict, to_dict
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import FORMAT_VERSION
from sumlab.corpus.overlap import OverlapIndex
from sumlab.corpus.prepared import write_shard
from sumlab.data.dataset import Part
from sumlab.data.duplicates import digest_text, is_among
from sumlab.data.prepared import MANIFEST, ShardEntry
from sumlab.systems.system import Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.task import Task

# Workers read these two from the output folder, since they are too large for a job's graph.
OVERLAP = "overlap.safetensors"
HELD_OUT = "held_out.safetensors"
RECEIPT = ".done"

_Key = tuple[str, int, int]  # The split, the input file and the shard within it.
# A shard's key, its entry in the manifest, and how many of its rows a held-out split also has.
_Written = tuple[_Key, dict[str, Any], int]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    system: Trainable
    tokenizer: Tokenizer
    parts: Mapping[str, Sequence[Part]]  # By split.
    held_out: Mapping[str, Collection[int]]  # By split, the `digest_text` of rows to leave out.
    output: str  # A path or URL that the workers can write.
    shard_rows: int
    manifest: dict[str, Any]  # All of it but the shards.


def run_pipeline(job: Job, pipeline: beam.Pipeline) -> None:
    parts = [(split, *part) for split, members in job.parts.items() for part in enumerate(members)]
    with pipeline:
        _ = (
            pipeline
            | "List files" >> beam.Create(parts)
            | "Read" >> beam.FlatMap(_read, job.shard_rows)
            | "Group into shards" >> beam.GroupByKey()
            | "Featurize and write" >> beam.ParDo(_WriteShard(job))
            | "Gather" >> beam.combiners.ToList()
            | "Write the manifest" >> beam.Map(_write_manifest, job.output, job.manifest)
        )


def _read(
    element: tuple[str, int, Part], shard_rows: int
) -> Iterator[tuple[_Key, tuple[int, dict[str, Any]]]]:
    split, number, part = element
    for row, example in enumerate(part()):
        shard, position = divmod(row, shard_rows)
        yield (split, number, shard), (position, vars(example))


class _WriteShard(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self._output = job.output
        # A worker cannot import the user's classes, so it gets their names and their files.
        self._system = from_dict(type(job.system), to_dict(job.system))
        self._code = plugins.pack() if "code" in job.manifest["made_by"] else {}
        self._made_by = job.manifest["made_by"]
        self._tokenizer = type(job.tokenizer), job.tokenizer.to_bytes()

    def setup(self) -> None:
        """Only workers call this. Beam reads the properties below on the launching side too."""
        plugins.unpack(self._code)

    @functools.cached_property
    def _task(self) -> Task:
        kind, stored = self._tokenizer
        return self._system.task(kind.from_bytes(stored))

    @functools.cached_property
    def _overlap(self) -> OverlapIndex | None:
        if not FileSystems.exists(path := FileSystems.join(self._output, OVERLAP)):
            return None
        with FileSystems.open(path) as file:
            return OverlapIndex.from_bytes(file.read())

    @functools.cached_property
    def _held_out(self) -> dict[str, np.ndarray]:
        with FileSystems.open(FileSystems.join(self._output, HELD_OUT)) as file:
            return safetensors.numpy.load(file.read())

    def process(
        self, element: tuple[_Key, Iterable[tuple[int, dict[str, Any]]]]
    ) -> Iterator[_Written]:
        key, rows = element[0], sorted(element[1], key=lambda row: row[0])
        examples = [(position, Example(**fields)) for position, fields in rows]
        texts = np.array([digest_text(example.text) for _, example in examples], np.uint64)
        examples = list(itertools.compress(examples, ~is_among(texts, self._held_out[key[0]])))
        leaked = len(rows) - len(examples)
        if key[0] == "train" and self._overlap:
            examples = [pair for pair in examples if not self._overlap.overlaps(pair[1].text)]
        name = "{}-{:05d}-{:05d}".format(*key)
        made_from = hashlib.sha256(json.dumps([self._made_by, len(rows)], sort_keys=True).encode())
        for position, example in examples:
            made_from.update(ascii((position, example)).encode())
        receipt = FileSystems.join(self._output, name + RECEIPT)
        if FileSystems.exists(receipt):
            if (stored := read_json_at(receipt))["made_from"] == made_from.hexdigest():
                yield key, stored["shard"], leaked
                return
            FileSystems.delete([receipt])
        usable = (
            (position, example, features)
            for position, example in examples
            if (features := self._task.featurize(example)) is not None
        )
        with tempfile.TemporaryDirectory() as folder:  # ArrayRecord writes local files only.
            kept, digest = write_shard(Path(folder, name), usable)
            upload(Path(folder), self._output)
        shard = ShardEntry(name, len(rows), kept, len(rows) - len(examples), digest)._asdict()
        _write_json_at(receipt, {"made_from": made_from.hexdigest(), "shard": shard})
        yield key, shard, leaked


def _write_manifest(shards: list[_Written], output: str, manifest: dict[str, Any]) -> None:
    splits: dict[str, list[dict[str, Any]]] = {}
    for key, shard, _ in sorted(shards, key=lambda written: written[0]):
        splits.setdefault(key[0], []).append(shard)
    rows, kept, excluded = totals(splits.get("train", []))
    if 2 * (leaked := sum(count for key, _, count in shards if key[0] == "train")) > rows:
        raise InputError(
            f"{leaked:,} of the {rows:,} training rows of {manifest['name']} are also held out. "
            "Give splits that hold different documents."
        )
    if not kept:  # Training would fall back on the validation split, as the only one.
        raise InputError(
            f"{manifest['name']} leaves nothing to train on: {rows:,} training rows, "
            f"{rows - excluded:,} unusable, {excluded:,} excluded. "
            "Check --data and --exclude. A row is unusable if it is too short for the task."
        )
    record = {"format_version": FORMAT_VERSION, **manifest, "texts": True, "splits": splits}
    _write_json_at(FileSystems.join(output, MANIFEST), record)


def read_json_at(path: str) -> Any:
    with FileSystems.open(path) as file:
        return json.load(file)


def _write_json_at(path: str, record: Mapping[str, Any]) -> None:
    with FileSystems.create(f"{path}.partial") as file:
        file.write(json.dumps(record, indent=1).encode())
    FileSystems.rename([f"{path}.partial"], [path])


def totals(shards: Sequence[Mapping[str, Any]]) -> list[int]:
    """The rows read, kept and excluded."""
    return [sum(shard[name] for shard in shards) for name in ("rows", "kept", "excluded")]


def upload(folder: Path, output: str) -> None:
    """Copies a local folder's files. A retry writes the same bytes, so it need not be atomic."""
    for path in folder.iterdir():
        target = FileSystems.join(output, path.name)
        with (
            path.open("rb") as source,
            FileSystems.create(target, compression_type=CompressionTypes.UNCOMPRESSED) as file,
        ):
            shutil.copyfileobj(source, file)
