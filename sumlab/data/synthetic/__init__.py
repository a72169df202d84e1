"""Generated news stories, for demos and tests that need no download.

The stories are built to tell small models apart. Names are invented and no two splits share one,
so a summary's names must be copied. Lists and parallel facts tempt a decoder to repeat itself.
Key facts are scattered among asides, so the lead misses some and truncation loses some. Scores on
this data say nothing about scores on real news.

The wording is in stories.toml, which also explains its notation.
"""

import dataclasses
import functools
import itertools
import random
import re
import tomllib
import zlib
from collections.abc import Container, Sequence
from importlib import resources
from typing import Any, TypeVar

from sumlab.base import errors
from sumlab.base.example import Example

SIZES = {"train": 6000, "validation": 200, "test": 300}

_MIN_SENTENCES, _MAX_SENTENCES = 7, 10
# Padding stops on reaching one of these token counts; its last sentence may add a dozen more.
_ARTICLE_GOALS = range(70, 84)
_LIST_LENGTHS = (3, 4, 5, 6)

# Without c, f, g, h, j, p, u, w, x and y, most slurs and obscenities cannot be spelled.
_SYLLABLES = re.findall(
    r"\w+",
    """
    ba bel ben bor bra bri da del den dor dra dre ka kel kor kra la len li lin lor ma mar mel
    mi mon nel ni nor ra ren ri ro sa sel sil sor ta tal ten tor tra va val ven ver vi vor za
    zel zen zo
    """,
)
# Unpleasant words, in several languages, that the syllables can still spell.
_BLOCKED = re.compile("kaka|malaka|marika|nazi|sadis|tarad|zorra")
# Train has the largest share, so that few of its names recur from one article to another.
_OWNERS = ("train", "train", "train", "train", "validation", "test")
# There are few two-syllable names: drawn more often, they would become frequent words.
_SHORT_SHARE = 0.06

_Item = TypeVar("_Item")
# A story has an `opening`, the `facts` that are always told, optional `asides`, and a `summary`
# that draws on the opening and the facts. Each statement in these is a list of paraphrases.
_Story = dict[str, Any]


def generate(split: str, index: int) -> Example:
    """An example that depends only on the arguments, on any platform and Python version."""
    if split not in SIZES:
        raise errors.unknown("split", split, SIZES)
    if not 0 <= index < SIZES[split]:
        raise IndexError(f"The {split} split has {SIZES[split]} examples, got index {index}.")
    writer = _Writer(split, index)
    story = writer.dice.pick(writer.book.stories)
    article, summary = writer.article(story), writer.summary(story)
    return Example(id=f"{split}-{index:05d}", documents=(article,), references=(summary,))


class Dice:
    """Seeded choices from `random()`, which Python keeps stable, unlike `choice` and `shuffle`."""

    def __init__(self, seed: str) -> None:
        self.draw = random.Random(seed).random

    def pick(self, items: Sequence[_Item]) -> _Item:
        return items[int(self.draw() * len(items))]

    def shuffled(self, items: Sequence[_Item]) -> list[_Item]:
        return sorted(items, key=lambda _: self.draw())

    def name(self, split: str, reserved: Container[str]) -> str:
        """An invented name that belongs to `split` and whose lowercase form is not reserved."""
        syllables = 2 if self.draw() < _SHORT_SHARE else 3
        while True:
            name = "".join([self.pick(_SYLLABLES) for _ in range(syllables)])
            owner = _OWNERS[zlib.crc32(name.encode()) % len(_OWNERS)]
            if owner == split and name not in reserved and not _BLOCKED.search(name):
                return name.capitalize()


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Phrasebook:
    stories: list[_Story]
    fillers: list[list[str]]  # Fit any story.
    values: dict[str, tuple[str, ...]]  # What each lowercase slot may hold.
    reserved: frozenset[str]  # Lowercase words that no invented name may equal.


@functools.cache
def phrasebook() -> _Phrasebook:
    """All the fixed wording, parsed on first use."""
    text = resources.files(__package__).joinpath("stories.toml").read_text(encoding="utf-8")
    table = tomllib.loads(text)
    values = {slot: tuple(words) for slot, words in table["words"].items()}
    for slot, (low, high) in table["numbers"].items():
        values[slot] = tuple(str(number) for number in range(low, high + 1))
    return _Phrasebook(
        stories=list(table["stories"].values()),
        fillers=table["fillers"],
        values=values,
        # From the parsed table, so that editing a comment cannot change an example.
        reserved=frozenset(re.findall(r"[a-z]+", str(table).lower())),
    )


@functools.cache
def _wordings(template: str) -> tuple[str, ...]:
    """Every way of making the [a|b] choices in `template`."""
    options = [part.split("|") for part in re.split(r"[\[\]]", template)]
    return tuple("".join(parts) for parts in itertools.product(*options))


class _Writer(dict[str, str]):
    """Maps each slot to a value drawn on its first use, so that a story stays consistent."""

    def __init__(self, split: str, index: int) -> None:
        self.book = phrasebook()
        self._split = split
        self.dice = Dice(f"{split}/{index}")
        self._names: set[str] = set()
        self._listed: list[str] = []

    def __missing__(self, slot: str) -> str:
        if slot == "List":
            self._listed = [self._name() for _ in range(self.dice.pick(_LIST_LENGTHS))]
            self[slot] = _enumerate(self._listed)
        elif slot[0].isupper():
            self[slot] = self._name()
        else:
            self[slot] = self.dice.pick(self.book.values[slot])
        return self[slot]

    def article(self, story: _Story) -> str:
        opening = self._say(story["opening"])
        body = [self._say(fact) for fact in story["facts"]]
        asides = self.dice.shuffled(story["asides"])[: self.dice.pick((2, 3, 3))]
        goal = self.dice.pick(_ARTICLE_GOALS)
        for padding in asides + self.dice.shuffled(self.book.fillers):
            text = " ".join([opening, *body])
            sentences = text.count(".")
            if sentences == _MAX_SENTENCES or (
                sentences >= _MIN_SENTENCES and _length(text) >= goal
            ):
                break
            body.append(self._say(padding))
        return " ".join([opening, *self.dice.shuffled(body)])

    def summary(self, story: _Story) -> str:
        if self._listed:  # In a new order, so that a decoder has to remember whom it has named.
            self["List"] = _enumerate(self.dice.shuffled(self._listed))
        return "\n".join(self._say(line) for line in story["summary"])

    def _say(self, paraphrases: list[str]) -> str:
        return self.dice.pick(_wordings(self.dice.pick(paraphrases))).format_map(self)

    def _name(self) -> str:
        while True:
            name = self.dice.name(self._split, self.book.reserved)
            if name not in self._names:
                self._names.add(name)
                return name


def _length(text: str) -> int:
    """The number of words and punctuation marks."""
    return len(text.split()) + text.count(",") + text.count(".")


def _enumerate(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}"
