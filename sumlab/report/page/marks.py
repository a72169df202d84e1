"""Finds what a summary copies from its article, what it adds, and what is unsupported."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sumlab.base.example import Example
from sumlab.metrics.absent import find_absent
from sumlab.text.sentences import split_sentences
from sumlab.text.words import token_spans

SHORTEST_COPY = 3  # Tokens. Shorter runs match by chance.

_ABSENT, _BREAK = "\0", "\1"

Doubt = tuple[int, int, str]  # Where a sentence starts and ends, and why it is in doubt.


class Article:
    """Finds phrases in an article by the tokens of novelty. Offsets are in `Example.text`."""

    def __init__(self, example: Example) -> None:
        # With a character for each distinct token, a phrase is a substring.
        self._codes: dict[str, str] = {}
        self._spans: list[tuple[int, int]] = []
        coded, offset = [], 0
        for document in example.documents:
            offset = example.text.index(document, offset)
            for token, start, end in token_spans(document):
                coded.append(self._codes.setdefault(token, chr(2 + len(self._codes))))
                self._spans.append((offset + start, offset + end))
            offset += len(document)
            coded.append(_BREAK)  # No phrase spans two documents.
            self._spans.append((offset, offset))
        self._coded = "".join(coded)

    def mark(self, summary: str) -> dict[str, Any]:
        """`novel` holds [start, end] and `copied` [start, end, start in the article, end there].

        Copies are the longest that can be had from left to right, within a line.
        """
        novel, copied = [], []
        for line in re.finditer(r"[^\n]+", summary):
            tokens = token_spans(line[0])
            spans = [(line.start() + start, line.start() + end) for _, start, end in tokens]
            coded = "".join(self._codes.get(token, _ABSENT) for token, _, _ in tokens)
            for run in re.finditer(f"{_ABSENT}+", coded):
                novel.append([spans[run.start()][0], spans[run.end() - 1][1]])
            first = 0
            while first < len(coded):
                place, length = self._longest(coded[first:])
                if length >= SHORTEST_COPY:
                    here = spans[first][0], spans[first + length - 1][1]
                    there = self._spans[place][0], self._spans[place + length - 1][1]
                    copied.append([*here, *there])
                first += length if length >= SHORTEST_COPY else 1
        return {"copied": copied, "novel": novel}

    def _longest(self, coded: str) -> tuple[int, int]:
        """The first place and the length of the longest beginning that the article has."""
        place = length = 0
        while length < len(coded) and (found := self._coded.find(coded[: length + 1], place)) >= 0:
            place, length = found, length + 1
        return place, length


def not_entailed(summary: str, judged: Sequence[Sequence[Any]]) -> Iterator[Doubt]:
    """Places the sentences that a scoring stage stored, each with its entailment in percent."""
    end = 0
    for sentence, entailment in judged:
        if (start := summary.find(sentence, end)) >= 0:
            end = start + len(sentence)
            yield start, end, f"entailment {entailment:.0f}%"


def with_absent_facts(summary: str, documents: Sequence[str]) -> Iterator[Doubt]:
    """The sentences that hold a name or a number which the documents lack."""
    if not (mentions := find_absent(summary, documents)):
        return
    for start, end in _sentence_spans(summary):
        if absent := dict.fromkeys(f"“{m.text}”" for m in mentions if start <= m.start < end):
            yield start, end, f"the article lacks {', '.join(absent)}"


def _sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    for line in re.finditer(r"[^\n]+", text):
        end = line.start()
        for sentence in split_sentences(line[0]):
            words = re.compile(r"\s*".join(map(re.escape, sentence.split())))
            if found := words.search(text, end, line.end()):
                end = found.end()
                yield found.span()
