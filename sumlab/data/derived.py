"""Datasets that a prefix makes of others: a mixture, shuffled words, or the validation rows.

The functions at the top take such a spec apart without opening any data.
"""

import dataclasses
import functools
import hashlib
import itertools
import random
import re
from collections.abc import Callable, Iterator

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import seeded_split
from sumlab.data.dataset import SYNTHETIC, SYNTHETIC_QUESTIONS, UNSPLIT, Dataset, Part, numbered

# Each of these goes in front of a spec, as in mix:c4,news=3 or shuffled:c4.
MIX, SHUFFLED, VALIDATION = "mix:", "shuffled:", "validation:"
# Finds each member of a mixture, without its number of repeats.
MEMBER = re.compile(r"(?:(?<=^mix:)|(?<=,))\s*([^,]+?)(?=(?:=\d+)?\s*(?:,|$))")
# If a member has no validation split, its training rows at these positions serve as one.
_LENT = range(0, 20_000, 20)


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


class Shuffled(Dataset):
    """`source`, with the words of each sentence of its documents in a fixed random order.

    It is a control for pretraining, with a corpus's words and lengths but without its grammar.
    """

    def __init__(self, source: Dataset) -> None:
        super().__init__(f"shuffled {source.name}", source.splits, source)
        self._source = source

    def at_random(self, split: str) -> Iterator[Example] | None:
        rows = self._source.at_random(split)
        return None if rows is None else map(_shuffled, rows)

    def vast_parts(self, split: str) -> dict[int, Part]:
        parts = self._source.vast_parts(split)
        return {number: functools.partial(_shuffled_part, parts[number]) for number in parts}

    def _read(self, split: str) -> Iterator[Example]:
        return map(_shuffled, self._source.examples(split))

    def _hash(self, split: str) -> str:
        return hashlib.sha256(f"{SHUFFLED}{self._source.fingerprint(split)}".encode()).hexdigest()


def _shuffled_part(part: Part) -> Iterator[Example]:
    return map(_shuffled, part())


def _shuffled(example: Example) -> Example:
    return dataclasses.replace(example, documents=tuple(map(_shuffle, example.documents)))


def _shuffle(text: str) -> str:
    from sumlab.text.sentences import split_sentences

    # Python keeps the sequence of `random` across versions, but not that of `shuffle`.
    draw = random.Random(text.encode(errors="surrogatepass")).random
    lines = []
    for sentence in split_sentences(text):
        *words, last = sentence.split() or [""]  # The last word still ends the sentence.
        lines.append(" ".join([*sorted(words, key=lambda _: draw()), last]))
    return "\n".join(lines)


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
    SHUFFLED: Shuffled,
}
