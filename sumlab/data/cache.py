"""A split converted once, to files that give any example by its index."""

import json
import os
import struct
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import atomic_write
from sumlab.base.formats import read_record, write_record
from sumlab.data.dataset import Dataset

_RECORD = "examples.json"
_EXAMPLES = "examples.bin"  # Each is a JSON array, compressed alone by zlib, which adds a checksum.
_OFFSETS = "offsets.bin"  # Where each starts, and then where the last ends.
_OFFSET = struct.Struct("<Q")
_SPAN = struct.Struct("<QQ")
# The usual titles, answer, evidence and phrases. An example that has just these omits them.
_USUAL: list[Any] = [(), None, None, ()]


def write_examples(folder: Path, examples: Iterable[Example]) -> None:
    """Holds one example in memory at a time."""
    count = size = 0
    with (
        atomic_write(folder / _EXAMPLES) as examples_path,
        atomic_write(folder / _OFFSETS) as offsets_path,
        examples_path.open("wb") as records,
        offsets_path.open("wb") as offsets,
    ):
        offsets.write(_OFFSET.pack(0))
        for example in examples:
            common = [example.id, example.documents, example.references, example.query]
            rare = [example.titles, example.answer, example.evidence, example.include]
            fields = common if rare == _USUAL else [*common, *rare]
            text = json.dumps(fields, ensure_ascii=False).encode(errors="surrogatepass")
            size += records.write(zlib.compress(text, level=1))
            offsets.write(_OFFSET.pack(size))
            count += 1
    write_record(folder / _RECORD, {"count": count, "bytes": size})


def is_whole(folder: Path) -> bool:
    """Whether every file is there, at its recorded size, in a format that can be read."""
    try:
        record = read_record(folder / _RECORD)
        sizes = [(folder / name).stat().st_size for name in (_EXAMPLES, _OFFSETS)]
        return sizes == [record["bytes"], (record["count"] + 1) * _OFFSET.size]
    except (InputError, OSError, KeyError, TypeError):
        return False


class ExampleStore(Sequence[Example]):
    """Reads what `write_examples` wrote, even if the folder is deleted meanwhile.

    It maps nothing into memory, since every mapped page that is read counts as resident.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        record = read_record(folder / _RECORD)
        self._count: int = record["count"]
        self._size: int = record["bytes"]
        self._examples, self._offsets = self._open(_EXAMPLES), self._open(_OFFSETS)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Example:  # type: ignore[override]
        position = range(self._count)[index] * _OFFSET.size
        try:
            start, end = _SPAN.unpack(os.pread(self._offsets, _SPAN.size, position))
            if not start < end <= self._size:
                raise ValueError("an offset is out of place")
            text = zlib.decompress(os.pread(self._examples, end - start, start))
            id_, documents, references, query, *rare = json.loads(text)
            titles, answer, evidence, include = rare + _USUAL[len(rare) :]
        except (struct.error, zlib.error, ValueError) as error:
            raise InputError(
                f"The cache {self._folder} is damaged. Delete it, and it will be made again."
            ) from error
        return Example(
            id=id_,
            documents=tuple(documents),
            references=tuple(references),
            query=query,
            titles=tuple(titles),
            answer=answer,
            evidence=None if evidence is None else tuple(map(tuple, evidence)),
            include=tuple(include),
        )

    def _open(self, name: str) -> int:
        descriptor = os.open(self._folder / name, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        return descriptor


class CachedDataset(Dataset):
    """`source`, with each split converted when it is first read with no limit.

    `convert` takes a split, and returns a folder that `write_examples` has filled with it.
    """

    def __init__(self, source: Dataset, convert: Callable[[str], Path]) -> None:
        super().__init__(source.name, source.splits, synthetic=source.synthetic)
        self._source = source
        self._convert = convert
        self._stores: dict[str, ExampleStore] = {}

    def store(self, split: str) -> ExampleStore:
        """The split's examples, by index."""
        split = self.find_split(split)
        if split not in self._stores:
            self._stores[split] = ExampleStore(self._convert(split))
        return self._stores[split]

    def examples(self, split: str, limit: int | None = None) -> Iterator[Example]:
        if limit is not None and self.find_split(split) not in self._stores:
            return self._source.examples(split, limit)
        return super().examples(split, limit)

    def at_random(self, split: str) -> Iterator[Example] | None:
        return self._source.at_random(split)

    def count_examples(self, split: str, limit: int | None = None) -> int:
        return len(self.store(split)) if limit is None else super().count_examples(split, limit)

    def files(self) -> list[Path]:
        return self._source.files()

    def _read(self, split: str) -> Iterator[Example]:
        yield from self.store(split)

    def _hash(self, split: str) -> str:
        return self._source.fingerprint(split)
