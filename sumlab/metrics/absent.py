"""Finds the names and numbers of a summary that its source lacks, with no model. For English.

The source is searched whatever its case and spacing. A word of the summary is a name if it has a
capital within a sentence, or is on a list of common names, which is all that lowercased text shows.
"""

import dataclasses
import functools
import itertools
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from importlib import resources
from typing import Any, ClassVar, Literal, NamedTuple

from sumlab.base.example import Example
from sumlab.metrics import reading
from sumlab.metrics.metric import Metric
from sumlab.text.words import BRACKETS, TITLES

_WORD = re.compile(r"(?:[^\W\d_][\u0300-\u036f]*)+")
_NO_NAMES = {word.strip(".-") for word in (*TITLES, *BRACKETS, "unk")}
_OPENING = re.compile(r"""(?:^|[.!?:\n]|["“‘`]|(?<!\w)'|--|[–—•*])[^\w,;]*$""")
_AFTER_TITLE = re.compile(rf"\b(?:{'|'.join(map(re.escape, TITLES))}) $", re.IGNORECASE)
_MINOR = {"a", "an", "and", "as", "at", "by", "for", "in", "of", "on", "or", "s", "the", "to"}
_ENDINGS = ("", "s", "n", "ns", "an", "ans", "ian", "ians", "i", "is", "ese")  # Syria, Syrians.

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_UNITS += " fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(_UNITS.split())}
_VALUES |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
# In a source these stand for a number. In a summary they are too often something else.
_IMPLIED = {word: n for n, word in enumerate(_ORDINALS.split(), 1)}
_IMPLIED |= dict.fromkeys(("both", "pair", "couple", "twice"), 2) | {"dozen": 12, "hundred": 100}
_SCALES = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "m": 6, "billion": 9, "bn": 9}
_NUMBER = re.compile(
    rf"""(?: (?P<digits> \d{{1,3}} (?: (?:,|\ ,\ ) \d{{3}} (?!\d) )+ (?:\.\d+)? | \d+ (?:\.\d+)? )
           | \b (?P<words> (?:{_TENS.replace(" ", "|")}) (?:\ ?-\ ?|\ )
                           (?:{"|".join(_UNITS.split()[1:10])})
                         | {"|".join(_VALUES)} ) \b )
         (?: \ ? (?P<scale> {"|".join(_SCALES)} ) \b )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)

Kind = Literal["name", "number"]


class Mention(NamedTuple):
    kind: Kind
    text: str
    start: int
    end: int


def find_absent(summary: str, documents: Sequence[str]) -> list[Mention]:
    """The names and numbers that no document has, in the summary's order."""
    source = "\n".join(documents)
    found = [*_absent_names(summary, source), *_absent_numbers(summary, source)]
    return sorted(found, key=lambda mention: mention.start)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AbsentNumbers(Metric):
    """The percentage of summaries with a number that the source lacks."""

    higher_is_better: ClassVar[bool] = False
    needs_documents: ClassVar[bool] = True

    def measure(self, summaries: Sequence[str], examples: Sequence[Example]) -> list[float]:
        pairs = zip(summaries, examples, strict=True)
        return [100.0 * any(_absent_numbers(summary, example.text)) for summary, example in pairs]

    def signature(self) -> Mapping[str, Any]:
        return {"agg": "any"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class AbsentNames(AbsentNumbers):
    """The percentage of summaries with a name that the source lacks."""

    def measure(self, summaries: Sequence[str], examples: Sequence[Example]) -> list[float]:
        if side := reading.foreign_side(summaries, [example.text for example in examples]):
            reading.warn(
                f"The {side} are not English, so absent_names may take any word for a name."
            )
        if 2 * sum(map(str.islower, summaries)) > len(summaries):
            reading.warn(
                "The predictions are in lowercase, so absent_names knows only common names, and "
                "is lower than it would be for cased text."
            )
        pairs = zip(summaries, examples, strict=True)
        return [100.0 * any(_absent_names(summary, example.text)) for summary, example in pairs]


def _absent_names(summary: str, source: str) -> Iterator[Mention]:
    """Absent words that stand side by side are one name."""
    folded = _fold(source)
    spans: list[list[int]] = []
    for name in _names(summary):
        if _has_word(folded, _fold(name[0])):
            continue
        if spans and summary[spans[-1][1] : name.start()] in (" ", "-", " - "):
            spans[-1][1] = name.end()
        else:
            spans.append(list(name.span()))
    return (Mention("name", summary[start:end], start, end) for start, end in spans)


def _names(summary: str) -> Iterator[re.Match[str]]:
    words = list(_WORD.finditer(summary))
    # A headline may have a capital on nearly every word.
    headline = len(words) > 3 and all(w[0] in _MINOR or not w[0].islower() for w in words)
    for word in words:
        if len(word[0]) < 2 or (folded := _fold(word[0])) in _NO_NAMES:
            continue
        if folded in _common_names():
            yield word
        elif word[0][0].isupper() and not headline:
            before = summary[max(0, word.start() - 20) : word.start()]
            if not _OPENING.search(before) or _AFTER_TITLE.search(before):
                yield word


def _has_word(source: str, word: str) -> bool:
    roots = {word.removesuffix(ending) for ending in _ENDINGS}
    for root in (root for root in roots if root == word or len(root) > 3):
        start = -1
        while (start := source.find(root, start + 1)) >= 0:
            whole = _WORD.match(source, start)
            assert whole is not None
            if not source[start - 1 : start].isalpha() and whole[0][len(root) :] in _ENDINGS:
                return True
    return len(word) < 5 and ".".join(word) in source  # US and U.S.


def _fold(text: str) -> str:
    """In lowercase and without accents."""
    if text.isascii():
        return text.lower()
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))


@functools.cache
def _common_names() -> frozenset[str]:
    text = resources.files(__package__).joinpath("names.toml").read_text(encoding="utf-8")
    return frozenset(tomllib.loads(text)["names"].split())


def _absent_numbers(summary: str, source: str) -> Iterator[Mention]:
    # "One" is as often a pronoun.
    numbers = [found for found in _NUMBER.finditer(summary) if found[0].lower() != "one"]
    for number in numbers:
        known, (whole, *others) = _numbers_in(source), _readings(number)
        if whole not in known and not (others and known.issuperset(others)):
            yield Mention("number", number[0], *number.span())


@functools.lru_cache(maxsize=1)  # A report asks about several summaries of one source.
def _numbers_in(source: str) -> set[Decimal]:
    known = set(itertools.chain.from_iterable(map(_readings, _NUMBER.finditer(source))))
    known |= {Decimal(_IMPLIED[word]) for word in _IMPLIED.keys() & _WORD.findall(source.lower())}
    return known


def _readings(number: re.Match[str]) -> Iterator[Decimal]:
    """Its value, and then what else it may be: 5m is 5 metres too, and `3 , 100` two numbers."""
    if digits := number["digits"]:
        value = Decimal(digits.replace(",", "").replace(" ", ""))
    else:
        value = Decimal(sum(_VALUES[word] for word in _WORD.findall(number["words"].lower())))
    scale = (number["scale"] or "").lower()
    yield value.scaleb(_SCALES[scale]) if scale else value
    if len(scale) == 1:
        yield value
    elif digits and " " in digits:
        yield from (Decimal(part.replace(",", "")) for part in digits.split(" , "))
