"""The kinds of story, read from stories.toml, which also explains the template notation."""

import dataclasses
import functools
import itertools
import re
import tomllib
from importlib import resources

# One statement: its paraphrases, each in all its wordings, as format strings.
Statement = tuple[tuple[str, ...], ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Story:
    opening: Statement
    facts: tuple[Statement, ...]  # Always told, since the summary draws on them.
    asides: tuple[Statement, ...]  # Optional, and never summarized.
    summary: tuple[Statement, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Phrasebook:
    stories: tuple[Story, ...]
    fillers: tuple[Statement, ...]  # Fit any story.
    values: dict[str, tuple[str, ...]]  # What each lowercase slot may hold.
    reserved: frozenset[str]  # Lowercase words that no invented name may equal.


@functools.cache
def phrasebook() -> Phrasebook:
    """All the fixed wording, parsed on first use."""
    text = resources.files(__package__).joinpath("stories.toml").read_text(encoding="utf-8")
    table = tomllib.loads(text)
    values = {slot: tuple(words) for slot, words in table["words"].items()}
    for slot, (low, high) in table["numbers"].items():
        values[slot] = tuple(str(number) for number in range(low, high + 1))
    stories = tuple(
        Story(
            opening=_statement(story["opening"]),
            facts=tuple(map(_statement, story["facts"])),
            asides=tuple(map(_statement, story["asides"])),
            summary=tuple(map(_statement, story["summary"])),
        )
        for story in table["stories"].values()
    )
    return Phrasebook(
        stories=stories,
        fillers=tuple(map(_statement, table["fillers"])),
        values=values,
        # From the parsed table, so that editing a comment cannot change an example.
        reserved=frozenset(re.findall(r"[a-z]+", str(table).lower())),
    )


def _statement(paraphrases: list[str]) -> Statement:
    return tuple(map(_wordings, paraphrases))


def _wordings(template: str) -> tuple[str, ...]:
    """Every way of making the [a|b] choices in `template`."""
    options = [part.split("|") for part in re.split(r"[\[\]]", template)]
    return tuple("".join(parts) for parts in itertools.product(*options))
