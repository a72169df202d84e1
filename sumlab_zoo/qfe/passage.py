"""An example's documents as one run of tokens, with the places of its answer and evidence."""

import bisect
import functools
import re
from typing import NamedTuple

from sumlab.data.example import Example, Fact
from sumlab.text.sentences import split_sentences
from sumlab.text.words import VERSION, token_spans
from sumlab_zoo.oracle import greedy_selection

SPAN = "span"
ANSWER_TYPES = (SPAN, "yes", "no")


class Token(NamedTuple):
    word: str  # Lowercased. Empty for a mark around a title.
    spelling: str
    start: int = 0  # In its line.
    end: int = 0


class Line(NamedTuple):
    """A sentence, a title, or a mark. No answer spans two."""

    text: str
    tokens: list[Token]
    document: int
    number: int | None = None  # Among its document's sentences, if it is one.


class Passage:
    """Sentences are numbered from 1, which leaves 0 for the end of the evidence."""

    def __init__(self, example: Example, version: int = VERSION) -> None:
        tokens_of = functools.partial(_tokens_of, version=version)
        self._titles = example.titles
        self.query = tokens_of(example.query or "") or [Token("", "<q>")]
        self.lines: list[Line] = []
        for index, text in enumerate(example.documents):
            sentences = text.split("\n") if example.titles else split_sentences(text)
            lines = [Line(s, tokens_of(s), index, number) for number, s in enumerate(sentences)]
            if example.titles:
                title = example.titles[index]
                opening, closing = (Line("", [Token("", m)], index) for m in ("<t>", "</t>"))
                lines = [opening, Line(title, tokens_of(title), index), closing, *lines]
            self.lines += (line for line in lines if line.tokens)
        self.sentences = [line for line in self.lines if line.number is not None]
        self.tokens = [(line, token) for line in self.lines for token in line.tokens]

    def fact(self, sentence: Line) -> Fact:
        assert sentence.number is not None
        return self._titles[sentence.document], sentence.number

    def evidence(self, example: Example) -> list[int]:
        """The supporting facts or, in data that has none, the oracle's extract."""
        if example.evidence is None or not self._titles:
            texts = [line.text for line in self.sentences]
            return [1 + index for index in greedy_selection(texts, example.references, limit=None)]
        numbered = enumerate(self.sentences, 1)
        return [number for number, line in numbered if self.fact(line) in example.evidence]

    def locate(self, answer: str, evidence: list[int]) -> tuple[int, int] | None:
        """The first and last token of the best mention: in whole tokens, and then in evidence."""
        pattern = re.compile(r"\s*".join(map(re.escape, answer.split())) or "(?!)", re.IGNORECASE)
        supporting = [self.sentences[number - 1] for number in evidence]
        mentions, offset = [], 0
        for line in self.lines:
            starts, ends = zip(*((token.start, token.end) for token in line.tokens), strict=True)
            for found in pattern.finditer(line.text):
                first = bisect.bisect_right(ends, found.start())
                last = bisect.bisect_left(starts, found.end()) - 1
                partial = (starts[first], ends[last]) != found.span()
                mentions.append((partial, line not in supporting, offset + first, offset + last))
            offset += len(line.tokens)
        return min(mentions)[2:] if mentions else None

    def spell(self, first: int, last: int) -> str:
        (line, start), (_, end) = self.tokens[first], self.tokens[last]
        return line.text[start.start : end.end]


def _tokens_of(text: str, version: int) -> list[Token]:
    return [
        Token(word, text[start:end], start, end) for word, start, end in token_spans(text, version)
    ]
