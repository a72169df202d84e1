"""Generated questions in HotpotQA's form. Each needs two facts, among distractors."""

from collections.abc import Sequence

from sumlab.base.example import Example
from sumlab.data.synthetic import Dice, phrasebook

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
# Each question comes with its answer's slot, and the fact that it needs besides who works where.
_QUESTIONS = (
    ("In which city is the employer of {Person} based?", "City", "city"),
    ("When was the employer of {Person} founded?", "year", "year"),
    ("Where was the employee of {Firm} born?", "Home", "home"),
    ("How old is the employee of {Firm}?", "age", "age"),
    ("Is the employer of {Person} a {guess} company?", "verdict", "trade"),
)


def compose(split: str, index: int) -> Example:
    dice = Dice(f"question/{split}/{index}")
    invented: dict[str, None] = {}
    while len(invented) < 8:
        invented[dice.name(split, phrasebook().reserved)] = None
    asked, distractor = (_slots(list(invented)[start::2], dice) for start in (0, 1))
    question, answer, needed = dice.pick(_QUESTIONS)

    paragraphs, evidence, reference = [], [], []
    subjects = [(slots, subject) for slots in (asked, distractor) for subject in _PARAGRAPHS]
    for slots, subject in dice.shuffled(subjects):
        facts = dice.shuffled(_PARAGRAPHS[subject])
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


def _slots(invented: Sequence[str], dice: Dice) -> dict[str, str]:
    slots = dict(zip(("Person", "Firm", "Home", "City"), invented, strict=True))
    slots |= {"age": str(dice.pick(range(20, 70))), "year": str(dice.pick(range(1950, 2000)))}
    slots["trade"], other, *_ = dice.shuffled(_TRADES)
    slots["verdict"], slots["guess"] = dice.pick((("yes", slots["trade"]), ("no", other)))
    return slots
