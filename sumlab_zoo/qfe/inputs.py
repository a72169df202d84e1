"""Turns an example into the arrays that the reader takes.

`Passage` lays the documents out as one run of tokens, and finds the answer and the evidence in it.
`Inputs` makes arrays of passages.
"""

import bisect
import collections
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sumlab.base.example import Example, Fact
from sumlab.nn.batch import Batch, Features, pad
from sumlab.text.sentences import split_sentences
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import tokenization
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import VERSION, token_spans
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.oracle import greedy_selection
from sumlab_zoo.qfe.config import QfeSystem
from sumlab_zoo.word_vectors import read_table

SPAN = "span"
ANSWER_TYPES = (SPAN, "yes", "no")

CHARACTERS = 16  # The bytes of a word that are read.
MATCHES = 3  # The features that `word_matches` gives each word.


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
        """The first and last token of the answer's best mention.

        A mention of whole tokens is preferred, and then one that lies in the evidence.
        """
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


class Inputs:
    """The text's arrays are named `source` and `source_*`, and the question's `query*`."""

    def __init__(
        self,
        system: QfeSystem,
        tokenizer: Tokenizer,
        *,
        encoder: Path | None = None,
        words: Path | None = None,
    ) -> None:
        self._system = system
        if isinstance(tokenizer, WordTokenizer):
            self._ids, self._version = tokenizer.ids, tokenizer.version
        else:
            self._ids, self._version = {}, tokenization(encoder) if encoder else VERSION
        self._unknown = tokenizer.unknown_id
        self._encoder = Encoder(encoder) if encoder else None
        self._table_VD = read_table(words) if words else None
        self.vocab_size = tokenizer.size

    @property
    def frozen_dim(self) -> int | None:
        if self._encoder:
            return self._encoder.dim
        return None if self._table_VD is None else self._table_VD.shape[1]

    def passage(self, example: Example) -> Passage:
        return Passage(example, self._version)

    def featurize(self, passages: Sequence[Passage]) -> list[Features]:
        rows = list(map(self._featurize_one, passages))
        if self._encoder:
            runs = [[passage.query, *_paragraphs(passage)] for passage in passages]
            vectors = self._encode(self._encoder, [run for own in runs for run in own])
            for row, own in zip(rows, runs, strict=True):
                query_SD, *paragraphs = itertools.islice(vectors, len(own))
                row["query_vectors"] = query_SD.ravel()
                row["source_vectors"] = np.concatenate(paragraphs).ravel()
        return rows

    def collate(self, rows: Sequence[Features], size: int, width: int) -> Batch:
        """`size` rows. `first` and `last` [B, K] are the tokens at the ends of each sentence."""
        batch: Batch = {}
        for side, limit in (("source", width), ("query", self._system.query_length)):
            batch[side], batch[f"{side}_length"] = pad([row[side] for row in rows], size, limit)
            for name in (name for name in rows[0] if name.startswith(f"{side}_")):
                arrays = [row[name].reshape(len(row[side]), -1)[:limit] for row in rows]
                batch[name] = np.zeros((size, limit, arrays[0].shape[1]), arrays[0].dtype)
                for index, array in enumerate(arrays):
                    batch[name][index, : len(array)] = array
            if self._table_VD is not None:
                batch[f"{side}_vectors"] = self._table_VD[batch[side]]

        most = self._system.max_sentences
        batch["line"], sentence_BS = (
            pad([row[name] for row in rows], size, width)[0] for name in ("line", "sentence")
        )
        batch["sentence"] = np.where(sentence_BS <= most, sentence_BS, 0)
        batch["sentences"] = batch["sentence"].max(1)
        within_BKS = batch["sentence"][:, None] == np.arange(1, most + 1)[:, None]
        batch["first"] = within_BKS.argmax(2).astype(np.int32)
        batch["last"] = (width - 1 - within_BKS[..., ::-1].argmax(2)).astype(np.int32)
        return batch

    def _featurize_one(self, passage: Passage) -> Features:
        """`line` and `sentence` number each token's, from 1. 0 is for a token that is in none."""
        row: Features = {"line": [], "sentence": []}
        sentences = itertools.count(1)
        for number, line in enumerate(passage.lines, 1):
            row["line"] += [number if line.text else 0] * len(line.tokens)
            row["sentence"] += [0 if line.number is None else next(sentences)] * len(line.tokens)
        sides = {"source": [token for _, token in passage.tokens], "query": passage.query}
        for (side, tokens), matches_SF in zip(sides.items(), word_matches(passage), strict=True):
            row[side] = [self._ids.get(token.word, self._unknown) for token in tokens]
            spellings = [token.spelling.encode(errors="replace") for token in tokens]
            row[f"{side}_characters"] = np.array(spellings, f"S{CHARACTERS}").view(np.uint8)
            row[f"{side}_matches"] = matches_SF.ravel()
        return row

    @staticmethod
    def _encode(encoder: Encoder, runs: Sequence[Sequence[Token]]) -> Iterator[np.ndarray]:
        """For each run [S, D]: the mean of each word's pieces, and zeros for a mark."""
        pieces = [encoder.encode_words([t.spelling for t in run if t.word]) for run in runs]
        found = encoder.token_vectors([list(itertools.chain(*words)) for words in pieces])
        for run, words, vectors_TD in zip(runs, pieces, found, strict=True):
            vectors_SD = np.zeros((len(run), encoder.dim), np.float16)
            if words:
                count_S = np.array(list(map(len, words)))
                sums_SD = np.add.reduceat(vectors_TD, np.cumsum(count_S) - count_S)
                vectors_SD[[bool(token.word) for token in run]] = sums_SD / count_S[:, None]
            yield vectors_SD


def word_matches(passage: Passage) -> tuple[np.ndarray, np.ndarray]:
    """[S, MATCHES] for the text and for the question.

    The first says whether the other side has the word. The second is the same times the word's
    rarity, and the third is its rarity if another document's title has it. Rarity is one over the
    number of documents that hold the word.
    """
    holders, titles = collections.defaultdict(set), collections.defaultdict(set)
    for line, token in passage.tokens:
        if any(map(str.isalnum, token.word)):
            holders[token.word].add(line.document)
            if line.number is None:
                titles[token.word].add(line.document)
    asked = {token.word for token in passage.query}

    def describe(word: str, document: int | None) -> tuple[float, float, float]:
        if word not in holders:
            return 0, 0, 0
        shared, titled = word in asked, bool(titles[word] - {document})
        return shared, shared / len(holders[word]), titled / len(holders[word])

    return (
        np.array([describe(t.word, line.document) for line, t in passage.tokens], np.float16),
        np.array([describe(token.word, None) for token in passage.query], np.float16),
    )


def _paragraphs(passage: Passage) -> Iterator[list[Token]]:
    for _, lines in itertools.groupby(passage.lines, lambda line: line.document):
        yield [token for line in lines for token in line.tokens]
