"""Generated questions in HotpotQA's form. Each needs two facts, among distractors."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from sumlab.base.example import Example
from sumlab.data.synthetic import names
from sumlab.data.synthetic.stories import phrasebook

_Item = TypeVar("_Item")

_TRADES = ("steel", "food", "shipping", "mining")
_FACTS = {
    "employer": "{Person} works for {Firm}.",
    "home": "{Person} was born in {Home}.",
    "age": "{Person} is {age} years old.",
    "city": "{Firm} is based in {City}.",
    "trade": "{Firm} is a {trade} company.",
    "year": "{Firm} was founded in {year}.",
}
_PARAGRAPHS = {"Person": ("employer", "home", "age"), "Firm": ("city", "trade", "year")}
# Each has its answer's slot, and the fact that it needs besides who works where.
_QUESTIONS = (
    ("In which city is the employer of {Person} based?", "City", "city"),
    ("When was the employer of {Person} founded?", "year", "year"),
    ("Where was the employee of {Firm} born?", "Home", "home"),
    ("How old is the employee of {Firm}?", "age", "age"),
    ("Is the employer of {Person} a {guess} company?", "verdict", "trade"),
)


def compose(split: str, index: int) -> Example:
    # Python keeps only `random()` stable across versions, not `choice` or `shuffle`.
    draw = random.Random(f"question/{split}/{index}").random
    invented: dict[str, None] = {}
    while len(invented) < 8:
        invented[names.invent(draw, split, phrasebook().reserved)] = None
    asked, distractor = (_slots(list(invented)[start::2], draw) for start in (0, 1))
    question, answer, needed = _pick(_QUESTIONS, draw)

    paragraphs, evidence, reference = [], [], []
    subjects = [(slots, subject) for slots in (asked, distractor) for subject in _PARAGRAPHS]
    for slots, subject in _shuffled(subjects, draw):
        facts = _shuffled(_PARAGRAPHS[subject], draw)
        lines = [_FACTS[fact].format_map(slots) for fact in facts]
        paragraphs.append((slots[subject], "\n".join(lines)))
        for number, fact in enumerate(facts):
            if slots is asked and fact in ("employer", needed):
                evidence.append((slots[subject], number))
                reference.append(lines[number])
    return Example(
        id=f"{split}-{index:05d}",
        documents=tuple(text for _, text in paragraphs),
        references=("\n".join(reference),),
        query=question.format_map(asked),
        titles=tuple(title for title, _ in paragraphs),
        answer=asked[answer],
        evidence=tuple(evidence),
    )


def _slots(invented: Sequence[str], draw: Callable[[], float]) -> dict[str, str]:
    slots = dict(zip(("Person", "Firm", "Home", "City"), invented, strict=True))
    slots |= {"age": str(_pick(range(20, 70), draw)), "year": str(_pick(range(1950, 2000), draw))}
    slots["trade"], other, *_ = _shuffled(_TRADES, draw)
    slots["verdict"], slots["guess"] = _pick((("yes", slots["trade"]), ("no", other)), draw)
    return slots


def _pick(items: Sequence[_Item], draw: Callable[[], float]) -> _Item:
    return items[int(draw() * len(items))]


def _shuffled(items: Sequence[_Item], draw: Callable[[], float]) -> list[_Item]:
    return sorted(items, key=lambda _: draw())
