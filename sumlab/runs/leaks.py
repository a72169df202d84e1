"""Keeps held-out text out of all that learns: vocabularies, pretraining, training and retrieval.

Memory holds eight-byte digests of the held-out rows alone. The data that is learnt from streams by.
"""

import collections
import functools
import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.data import derived
from sumlab.data.dataset import Dataset, held_out_splits, training_split, validation_split
from sumlab.data.derived import is_generated, members
from sumlab.data.duplicates import digest_text
from sumlab.data.prepared import PreparedCorpus
from sumlab.runs.stage import digest
from sumlab.runs.workspace import Workspace

logger = logging.getLogger(__name__)

_VERSION = 1  # Part of the keys. Raise it when other rows come to match.
_RECORD = "matches.json"
_QUICK_BYTES = 4e6  # Data smaller than this is compared afresh each time.


class HeldOut(NamedTuple):
    """A split that a model will be judged on."""

    data: str
    split: str


class Guarded(NamedTuple):
    dataset: Dataset
    notes: tuple[str, ...] = ()  # What was left out, in sentences.


class _Matches(NamedTuple):
    rows: int
    counts: dict[str, int]  # The matching rows, by the number of the first split that holds them.
    positions: str  # A hash of the matching rows' positions.


@functools.lru_cache(maxsize=64)
def guarded(workspace: Workspace, spec: str, unseen: tuple[HeldOut, ...] = ()) -> Guarded:
    """The data without the documents of its own held-out splits, and of those in `unseen`.

    Where none match, it is the data itself, so that stages keep their keys and are shared.
    """
    dataset = workspace.dataset(spec)
    if is_generated(spec):
        return Guarded(dataset)
    if isinstance(dataset, PreparedCorpus):
        return _prepared(workspace, dataset, [one for one in unseen if one.data != spec])
    if (plain := derived.ungarbled(spec)) != spec:  # Garbled, a document would match nothing.
        inner, garble = (
            guarded(workspace, plain, unseen),
            derived.PREFIXES[spec.removesuffix(plain)],
        )
        return Guarded(garble(inner.dataset) if inner.notes else dataset, inner.notes)

    own = [HeldOut(spec, split) for split in held_out_splits(dataset)]
    mixed = [
        HeldOut(member, split)
        for member in members(spec)
        for split in held_out_splits(workspace.source(member))
    ]
    held = list(dict.fromkeys([*own, *mixed, *unseen]))
    learnt = training_split(dataset)
    filters, notes = {}, []
    for split in filter(None, [learnt, validation_split(dataset)]):
        # A checkpoint is chosen on validation rows, so only test rows have no place among them.
        against = [one for one in held if split == learnt or one.split != "validation"]
        if not against:
            continue
        where = f"{dataset.name} ({split})" if len(dataset.splits) > 1 else dataset.name
        names = [f"{workspace.source(one.data).name} ({one.split})" for one in against]
        if dataset.at_random(split) is not None:
            filters[split] = _Filter(workspace, against, _identify(workspace, against))
            notes.append(f"Any rows of {where} that are in {', '.join(names)} are left out.")
            continue
        found = _matches(workspace, workspace.source(spec), split, against)
        if not (count := sum(found.counts.values())):
            continue
        sources = ", ".join(f"{n:,} in {names[int(place)]}" for place, n in found.counts.items())
        overlap = f"{count:,} of the {found.rows:,} rows of {where} are also held out: {sources}."
        in_own_splits = sum(n for place, n in found.counts.items() if int(place) < len(own))
        if split == learnt and 2 * in_own_splits > found.rows:
            raise InputError(f"{overlap}\nGive splits that hold different documents.")
        if split == learnt and count == found.rows:
            raise InputError(f"{overlap}\nThat leaves nothing to train on. Give other text.")
        filters[split] = _Filter(workspace, against, found.positions, is_empty=count == found.rows)
        notes.append(f"{overlap} Training leaves them out.")
    for note in notes:
        logger.info("%s", note)
    return Guarded(_Without(dataset, filters) if filters else dataset, tuple(notes))


def _prepared(workspace: Workspace, corpus: PreparedCorpus, against: Sequence[HeldOut]) -> Guarded:
    """`guarded` for a corpus. Preparing it left out its own held-out rows and --exclude's."""
    if not corpus.record.get("texts"):
        against = [one for one in against if one.data not in corpus.record["excluded"]]
    fewer, tests = corpus, [one for one in against if one.split != "validation"]
    for split, held in (("train", against), ("validation", tests)):
        index = _Index(workspace, held)
        fewer = fewer.without(index.rows | index.documents, [split])
    if not (count := sum(map(len, fewer.left_out.values()))):
        return Guarded(corpus)
    note = f"{count:,} rows of {corpus.name} are also held out. Training leaves them out."
    logger.info("%s", note)
    return Guarded(fewer, (note,))


def _identify(workspace: Workspace, against: Sequence[HeldOut]) -> str:
    splits = [(workspace.source(one.data), one.split) for one in against]
    return digest([_VERSION, [(d.fingerprint(split), d.reader_version) for d, split in splits]])


class _Index:
    """The held-out rows, by digest.

    Two rows of several documents may share one of them, as questions about the same page do.
    Sharing a document counts as a match only if it is the whole of either row.
    """

    def __init__(self, workspace: Workspace, against: Sequence[HeldOut]) -> None:
        self.rows: dict[int, int] = {}  # From a digest to the number of its split in `against`.
        self.documents: dict[int, int] = {}  # The same, for each document of a row of several.
        for place, one in enumerate(against):
            for example in workspace.source(one.data).examples(one.split):
                whole, documents = _digests(example)
                for key in whole:
                    self.rows.setdefault(key, place)
                for key in documents:
                    self.documents.setdefault(key, place)

    def find(self, example: Example) -> int | None:
        whole, documents = _digests(example)
        places = [*map(self.rows.get, whole + documents), *map(self.documents.get, whole)]
        return min((place for place in places if place is not None), default=None)


def _digests(example: Example) -> tuple[list[int], list[int]]:
    """The digests of the whole row and, if it has several documents, those of each document.

    Such a row's digests include the sum of its documents', which matches them in any order.
    """
    documents = example.documents if len(example.documents) > 1 else ()
    each = list(filter(None, map(digest_text, documents)))
    return list(filter(None, [digest_text(example.text), sum(each) % 2**64])), each


def _matches(
    workspace: Workspace, dataset: Dataset, split: str, against: Sequence[HeldOut]
) -> _Matches:
    """The rows of the split that are held out. For large data this is stored, for other jobs."""

    def count() -> _Matches:
        index, counts = _Index(workspace, against), collections.Counter[int]()
        hashed, rows = hashlib.sha256(), 0
        for rows, example in enumerate(dataset.examples(split), start=1):
            if (place := index.find(example)) is not None:
                counts[place] += 1
                hashed.update(rows.to_bytes(8))
        by_place = {str(place): counts[place] for place in sorted(counts)}
        return _Matches(rows, by_place, hashed.hexdigest())

    files = [source.files() for source in (dataset, *(workspace.source(h.data) for h in against))]
    if all(files) and sum(path.stat().st_size for path in set().union(*files)) < _QUICK_BYTES:
        return count()
    key = [dataset.fingerprint(split), dataset.reader_version, _identify(workspace, against)]
    folder = workspace.ensure(
        workspace.root / "cache" / f"matches-{digest(key)}",
        lambda folder: write_record(folder / _RECORD, count()._asdict()),
    )
    record = read_record(folder / _RECORD)
    return _Matches(*(record[name] for name in _Matches._fields))


class _Filter:
    """Drops a split's held-out rows. `key` changes whenever they do."""

    def __init__(
        self, workspace: Workspace, against: Sequence[HeldOut], key: str, *, is_empty: bool = False
    ) -> None:
        self._index = functools.cache(lambda: _Index(workspace, against))
        self.key, self.is_empty = key, is_empty

    def __call__(self, examples: Iterator[Example]) -> Iterator[Example]:
        return (example for example in examples if self._index().find(example) is None)


class _Without(Dataset):
    """A dataset less its held-out rows. A validation split that loses them all is dropped."""

    def __init__(self, source: Dataset, filters: Mapping[str, _Filter]) -> None:
        emptied = {name for name, one in filters.items() if one.is_empty}
        splits = (name for name in source.splits if name not in emptied)
        super().__init__(source.name, splits, synthetic=source.synthetic)
        self._source, self._filters = source, filters

    def at_random(self, split: str) -> Iterator[Example] | None:
        rows = self._source.at_random(split := self.find_split(split))
        return None if rows is None else self._filters.get(split, iter)(rows)

    def _read(self, split: str) -> Iterator[Example]:
        return self._filters.get(split, iter)(self._source.examples(split))

    def _hash(self, split: str) -> str:
        own = self._source.fingerprint(split)
        return digest([own, self._filters[split].key]) if split in self._filters else own
