"""Composes one article and its summary from the phrasebook."""

import random
from collections.abc import Sequence
from typing import TypeVar

from sumlab.data.synthetic import names
from sumlab.data.synthetic.stories import Statement, Story, phrasebook

_Item = TypeVar("_Item")

_MIN_SENTENCES, _MAX_SENTENCES = 7, 10
# Padding stops on reaching one of these token counts; its last sentence may add a dozen more.
_ARTICLE_GOALS = range(70, 84)
_LIST_LENGTHS = (3, 4, 5, 6)


def compose(split: str, index: int) -> tuple[str, str]:
    """An article on one line, and its summary with one sentence a line."""
    writer = _Writer(split, index)
    story = writer.pick(writer.book.stories)
    return writer.article(story), writer.summary(story)


def _length(text: str) -> int:
    """The number of words and punctuation marks."""
    return len(text.split()) + text.count(",") + text.count(".")


def _enumerate(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}"


class _Writer(dict[str, str]):
    """Maps each slot to a value drawn on its first use, so that a story stays consistent."""

    def __init__(self, split: str, index: int) -> None:
        self.book = phrasebook()
        self._split = split
        # Python keeps only `random()` stable across versions, not `choice` or `shuffle`.
        self._draw = random.Random(f"{split}/{index}").random
        self._names: set[str] = set()
        self._listed: list[str] = []

    def __missing__(self, slot: str) -> str:
        if slot == "List":
            self._listed = [self._name() for _ in range(self.pick(_LIST_LENGTHS))]
            self[slot] = _enumerate(self._listed)
        elif slot[0].isupper():
            self[slot] = self._name()
        else:
            self[slot] = self.pick(self.book.values[slot])
        return self[slot]

    def pick(self, items: Sequence[_Item]) -> _Item:
        return items[int(self._draw() * len(items))]

    def article(self, story: Story) -> str:
        opening = self._say(story.opening)
        body = [self._say(fact) for fact in story.facts]
        asides = self._shuffled(story.asides)[: self.pick((2, 3, 3))]
        goal = self.pick(_ARTICLE_GOALS)
        for padding in asides + self._shuffled(self.book.fillers):
            text = " ".join([opening, *body])
            sentences = text.count(".")
            if sentences == _MAX_SENTENCES or (
                sentences >= _MIN_SENTENCES and _length(text) >= goal
            ):
                break
            body.append(self._say(padding))
        return " ".join([opening, *self._shuffled(body)])

    def summary(self, story: Story) -> str:
        if self._listed:  # In a new order, so that a decoder has to remember whom it has named.
            self["List"] = _enumerate(self._shuffled(self._listed))
        return "\n".join(self._say(line) for line in story.summary)

    def _say(self, statement: Statement) -> str:
        return self.pick(self.pick(statement)).format_map(self)

    def _shuffled(self, items: Sequence[_Item]) -> list[_Item]:
        return sorted(items, key=lambda _: self._draw())

    def _name(self) -> str:
        while True:
            name = names.invent(self._draw, self._split, self.book.reserved)
            if name not in self._names:
                self._names.add(name)
                return name
