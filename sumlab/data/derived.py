"""Datasets that a prefix makes of others: a mixture, garbled words, or the validation rows.

The functions at the top take such a spec apart without opening any data.
"""

import abc
import collections
import dataclasses
import functools
import hashlib
import itertools
import random
import re
from collections.abc import Callable, Iterator
from typing import ClassVar

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import seeded_split
from sumlab.data.dataset import (
    SYNTHETIC,
    SYNTHETIC_QUESTIONS,
    UNSPLIT,
    Dataset,
    Part,
    numbered,
    training_split,
)

# Each of these goes in front of a spec, as in mix:c4,news=3 or shuffled:c4.
MIX, SHUFFLED, NONSENSE, VALIDATION = "mix:", "shuffled:", "nonsense:", "validation:"
# Finds each member of a mixture, without its number of repeats.
MEMBER = re.compile(r"(?:(?<=^mix:)|(?<=,))\s*([^,]+?)(?=(?:=\d+)?\s*(?:,|$))")
# If a member has no validation split, its training rows at these positions serve as one.
_LENT = range(0, 20_000, 20)
# Nonsense is made of so many words, the commonest of so many documents. Rarer words would take
# several tokens each, and make it longer than its source.
_NONSENSE_WORDS, _COUNTED_DOCUMENTS = 2000, 1000


def members(spec: str) -> list[str]:
    """The members of a mixture, or else the spec itself."""
    return MEMBER.findall(spec) if spec.startswith(MIX) else [spec]


def sources_of(spec: str) -> list[str]:
    """The data behind every prefix that makes a dataset of others."""
    if spec.startswith(MIX):
        return [source for member in members(spec) for source in sources_of(member)]
    for prefix in PREFIXES:
        if spec.startswith(prefix):
            return sources_of(spec.removeprefix(prefix))
    return [spec]


def ungarbled(spec: str) -> str:
    """The spec without a prefix that garbles its words."""
    return re.sub(f"^({SHUFFLED}|{NONSENSE})", "", spec)


def is_generated(spec: str) -> bool:
    return all(source in (SYNTHETIC, SYNTHETIC_QUESTIONS) for source in sources_of(spec))


class Mixture(Dataset):
    """Several datasets pooled into one, as PEGASUS pools C4 and HugeNews.

    The members give a row each in turn, so that a limit on rows reaches them all. An id is the
    member's number, the repeat's number and the row's own id, as in `1/0/abc`.
    """

    def __init__(self, spec: str, open_member: Callable[[str], Dataset]) -> None:
        # Each dataset, and how often an epoch holds each of its training rows.
        self._members: list[tuple[Dataset, int]] = []
        for part in map(str.strip, spec.removeprefix(MIX).split(",")):
            match = re.fullmatch(r"(.+?)(?:=(-?[\d.]+))?", part)
            if not match or not re.fullmatch(r"[1-9]\d{0,3}", match[2] or "1"):
                raise InputError(
                    f"Cannot read {spec} at {part!r}. Write {MIX}A,B to pool two "
                    f"datasets, or {MIX}A,B=3 to repeat one a whole number of times."
                )
            self._members.append((open_member(match[1]), int(match[2] or 1)))
        sources = [dataset for dataset, _ in self._members]
        for dataset in sources:
            if not {"train", UNSPLIT} & set(dataset.splits):
                raise InputError(
                    f"{dataset.name} has no training rows to mix, only "
                    f"{', '.join(dataset.splits)}. Leave it out."
                )
        names = (f"{repeats}×" * (repeats > 1) + data.name for data, repeats in self._members)
        super().__init__("+".join(names), ("train", "validation"), *sources)

    def at_random(self, split: str) -> Iterator[Example] | None:
        """If a member is too large to read through, the first rows serve as the sample."""
        small = all(dataset.at_random("train") is None for dataset in self._sources)
        return None if small else self.examples(split)

    def vast_parts(self, split: str) -> dict[int, Part]:
        """None, since a sample of whole parts could miss a small member altogether."""
        return {}

    def parts(self, split: str) -> list[Part]:
        """If a member is vast, the training parts are the members' own, one after another.

        They then include any rows that are lent to validation, which are left out as leaks.
        """
        if split != "train" or self.synthetic or self.at_random(split) is None:
            return super().parts(split)
        return [
            functools.partial(numbered, f"{number}/{repeat}/", part)
            for number, (dataset, repeats) in enumerate(self._members)
            for repeat in range(repeats)
            for part in dataset.parts(split)
        ]

    def _read(self, split: str) -> Iterator[Example]:
        streams = [self._read_member(number, split) for number in range(len(self._members))]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))

    def _read_member(self, number: int, split: str) -> Iterator[Example]:
        dataset, repeats = self._members[number]
        for repeat in range(repeats if split == "train" else 1):
            for example in _own_rows(dataset, split):
                yield dataclasses.replace(example, id=f"{number}/{repeat}/{example.id}")

    def _hash(self, split: str) -> str:
        parts = [
            (dataset.fingerprint(split if _has_validation(dataset) else "train"), repeats)
            for dataset, repeats in self._members
        ]
        lent = [not _has_validation(dataset) for dataset in self._sources]
        return hashlib.sha256(repr((split, parts, lent, _LENT)).encode()).hexdigest()


def _has_validation(dataset: Dataset) -> bool:
    return "validation" in dataset.splits


def _own_rows(dataset: Dataset, split: str) -> Iterator[Example]:
    if _has_validation(dataset):
        return dataset.examples(split)
    lending = split == "validation"
    rows = enumerate(dataset.examples("train", _LENT.stop if lending else None))
    return (example for index, example in rows if (index in _LENT) == lending)


class _Garbled(Dataset):
    """A control for pretraining: `source`, with other words in each sentence of its documents.

    A document is always garbled alike, and keeps its numbers of sentences and words.
    """

    prefix: ClassVar[str]

    def __init__(self, source: Dataset) -> None:
        super().__init__(f"{self.prefix.rstrip(':')} {source.name}", source.splits, source)
        self._source = source

    @abc.abstractmethod
    def _words(self, words: list[str], draw: Callable[[], float]) -> list[str]:
        """What stands for a sentence's words. `draw` gives numbers between 0 and 1."""

    def at_random(self, split: str) -> Iterator[Example] | None:
        rows = self._source.at_random(split)
        return None if rows is None else map(self._example, rows)

    def vast_parts(self, split: str) -> dict[int, Part]:
        parts = self._source.vast_parts(split)
        return {number: functools.partial(self._part, parts[number]) for number in parts}

    def _read(self, split: str) -> Iterator[Example]:
        return map(self._example, self._source.examples(split))

    def _hash(self, split: str) -> str:
        return hashlib.sha256(f"{self.prefix}{self._origin(split)}".encode()).hexdigest()

    def _origin(self, split: str) -> str:
        return self._source.fingerprint(split)

    def _part(self, part: Part) -> Iterator[Example]:
        return map(self._example, part())

    def _example(self, example: Example) -> Example:
        return dataclasses.replace(example, documents=tuple(map(self._text, example.documents)))

    def _text(self, text: str) -> str:
        from sumlab.text.sentences import split_sentences

        # Python keeps the sequence of `random` across versions, but not that of its other methods.
        draw = random.Random(text.encode(errors="surrogatepass")).random
        sentences = (sentence.split() or [""] for sentence in split_sentences(text))
        return "\n".join(" ".join(self._words(words, draw)) for words in sentences)


class _Shuffled(_Garbled):
    """Each sentence's words in a random order, which keeps a text's topic but not its grammar."""

    prefix = SHUFFLED

    def _words(self, words: list[str], draw: Callable[[], float]) -> list[str]:
        return [*sorted(words[:-1], key=lambda _: draw()), words[-1]]  # That one still ends it.


class _Nonsense(_Garbled):
    """Common words drawn with equal chances, which can teach nothing but the task itself.

    Krishna et al. (2021) draw made-up words, which would reach few of a small vocabulary's pieces.
    """

    prefix = NONSENSE

    @functools.cached_property
    def _common(self) -> list[str]:
        rows = self._source.examples(training_split(self._source), _COUNTED_DOCUMENTS)
        counts = collections.Counter(w for row in rows for w in row.text.split() if w.isalpha())
        if not counts:
            raise InputError(f"{self._source.name} has no words between spaces to draw from.")
        return [word for word, _ in counts.most_common(_NONSENSE_WORDS)]

    def _words(self, words: list[str], draw: Callable[[], float]) -> list[str]:
        return [*(self._common[int(draw() * len(self._common))] for _ in words[1:]), "."]

    def _origin(self, split: str) -> str:
        return super()._origin(split) + super()._origin(training_split(self._source))


class _ValidationRows(Dataset):
    """A dataset's validation split as data to train on, for when its training split is too large.

    It has no splits, so training holds out some of its rows to validate on.
    """

    def __init__(self, source: Dataset) -> None:
        if "validation" not in source.splits:
            raise InputError(
                f"{source.name} has no validation split, only {', '.join(source.splits)}. "
                f"Drop `{VALIDATION}`."
            )
        super().__init__(f"{source.name} validation", [UNSPLIT], source)
        self._source = source

    def _read(self, split: str) -> Iterator[Example]:
        return self._source.examples("validation")

    def _hash(self, split: str) -> str:
        return self._source.fingerprint("validation")


PREFIXES: dict[str, Callable[[Dataset], Dataset]] = {
    seeded_split.PREFIX: seeded_split.SeededSplit,
    VALIDATION: _ValidationRows,
    SHUFFLED: _Shuffled,
    NONSENSE: _Nonsense,
}
