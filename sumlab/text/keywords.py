"""A text's keywords by TextRank (Mihalcea and Tarau 2004), and whether a text holds a phrase."""

import collections
import itertools
import re
import unicodedata

import numpy as np

from sumlab.base.errors import needing_extra
from sumlab.text.words import HANGUL, token_spans, tokenize, word_character

_DAMPING = 0.85
_TOLERANCE = 1e-4
_ROUNDS = 100
# The tagger takes any word that it does not know for a noun, so a keyword must also look like one.
_WORD = re.compile(r"[^\W\d_]{2,}")
# With no spaces to go by, the candidates are every two Han characters and each run of katakana.
_UNSPACED_WORD = re.compile("[\u4e00-\u9fff]{2}|(?<![ァ-ヺー])[ァ-ヺ][ァ-ヺー]+")


def keywords(text: str) -> list[str]:
    """The text's nouns and adjectives, most central first, each in its commonest spelling.

    The graph has an edge between two words that stand side by side. A tie goes to the earlier.
    """
    with needing_extra("keywords", "Finding keywords"):
        from textblob.en import parser  # A lexicon of each word's usual tag. It downloads nothing.

    spans = token_spans(text)
    spelt = [text[start:end] for _, start, end in spans]
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    kept: list[str | None] = []
    for (word, start, _), (spelling, tag) in zip(spans, parser.find_tags(spelt), strict=True):
        if found := _UNSPACED_WORD.match(text, start):
            word, spelling, tag = found[0], found[0], "NN"
        kept.append(word if tag.startswith(("NN", "JJ")) and _WORD.fullmatch(word) else None)
        if kept[-1]:
            spellings[word][spelling] += 1
    nodes = {word: index for index, word in enumerate(spellings)}
    edges = {(nodes[a], nodes[b]) for a, b in itertools.pairwise(kept) if a and b and a != b}
    # Rounded, so that equals tie whatever the order of summation.
    order = np.argsort(-word_scores(len(nodes), edges).round(8), kind="stable")
    commonest = [counts.most_common(1)[0][0] for counts in spellings.values()]
    return [commonest[index] for index in order]


def word_scores(size: int, edges: set[tuple[int, int]]) -> np.ndarray:
    """S_i = (1 - d) + d Σ_j S_j / degree_j, over the neighbours j of i."""
    both_ways = sorted(edges | {(b, a) for a, b in edges})
    start_E, end_E = np.array(both_ways, dtype=int).reshape(-1, 2).T
    degree_E, scores = np.bincount(start_E)[start_E], np.ones(size)
    for _ in range(_ROUNDS):
        before = scores
        scores = 1 - _DAMPING + _DAMPING * np.bincount(end_E, before[start_E] / degree_E, size)
        if (abs(scores - before) <= _TOLERANCE).all():
            break
    return scores


def holds(text: str, phrase: str) -> bool:
    return mentions(text, phrase) > 0


def mentions(text: str, phrase: str) -> int:
    """Counts `phrase` as whole words in `text`, ignoring case and spaces around punctuation.

    In a script without spaces a word may end anywhere, and a Korean one may take endings.
    """
    if not (wanted := _spaced(phrase)):
        return 0
    return len(re.findall(rf"(?<!\S){re.escape(wanted)}(?![^ {HANGUL}])", _spaced(text)))


def _spaced(text: str) -> str:
    words = " ".join(tokenize(unicodedata.normalize("NFKC", text))).casefold()
    return " ".join(re.findall(rf"{word_character()}+|\S", words))
