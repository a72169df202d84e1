"""METEOR 1.5 for English (Denkowski and Lavie 2014), without its table of paraphrases.

The alignment has as many matched words as possible, in as few chunks as possible. First `match`
settles how often each pair of words is matched, and then `count_chunks` searches for the positions.
Two matches that are neighbours in both texts make a link, and chunks = matches - links.
"""

import functools
import heapq
import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import regex

from sumlab.base.errors import InputError, needing_extra, unknown
from sumlab.metrics import reading, rouge_perl
from sumlab.metrics.wordnet import WordNet
from sumlab.text.rouge_tokens import SPACED_WORD, space_out
from sumlab.text.words import BRACKETS, TITLES

# By Denkowski and Lavie's rule, function words are those that make up over one token in a thousand.
# These were counted in 4,000 training articles: half from CNN/DailyMail, which is tokenized, and
# half from XSum, which is not. Changing them changes every score.
FUNCTION_WORDS = frozenset(
    """
    " ' 's 't ( ) , - . : a about after all also an and are as at be been but by can cnn could
    do first for from government had has have he her his i if in into is it its just last more
    n new no not of on one or other our out over people police s said says she so some than
    that the their them there they this time to told two up us was we were what when which who
    will with would year years you
    """.split()  # noqa: SIM905
)

_SPELLINGS = {
    **dict.fromkeys("`‘’", "'"),
    **dict.fromkeys(("“", "”", "''"), '"'),
    **dict.fromkeys(("–", "--"), "-"),
    **BRACKETS,
}
_INNER_HYPHEN = regex.compile(r"(?<=[\w.])-(?=\w)")
_INITIALISM = regex.compile(r"(?<![\w.])(?:[a-z]\.){2,}(?!\w)")
_TOKEN = regex.compile(
    rf"""
    \L<titles>
    | {SPACED_WORD} (?: (?: \. | (?<=\d) , (?=\d) ) {SPACED_WORD} )*  # Also 1,200.50
    | (?<=\p{{L}}) ' (?=\p{{L}}) {SPACED_WORD} | (?<=\d) 's  # The ends of didn't and 1990's
    | \.+
    | \S \p{{M}}*
    """,
    regex.VERBOSE | regex.VERSION1,
    titles=TITLES,
)

Pair = tuple[str, str]  # A word of the summary and one of the reference.
Senses = Callable[[str], Collection[Hashable]]  # Two words that share one of these can match.

MAX_TOKENS = 10_000
MAX_CANDIDATES = 1_000_000

# Finding the fewest chunks is NP-hard. The search is exact while it stays within these bounds.
_BEAM = 64
_STARTS = 8

_MODES = ("exact", "full")

_ALPHA = 0.85  # The weight of recall against precision.
_BETA = 0.2  # The exponent of the fragmentation penalty.
_GAMMA = 0.6  # Its largest value.
_DELTA = 0.75  # The weight of a content word. A function word has the rest.
_STEM_WEIGHT = 0.6
_SYNONYM_WEIGHT = 0.8


def score(
    predictions: Sequence[str],
    references: Sequence[str | Sequence[str]],
    mode: Literal["exact", "full"],
    wordnet: Path | None = None,
    max_words: int | None = None,
) -> dict[str, Any]:
    """`meteor` × 100, of the counts summed over all examples, and `meteor_signature`.

    Args:
        predictions: One summary for each example.
        references: For each example one text or several, of which the best is taken.
        mode: "exact" matches equal words. "full" also matches stems and synonyms.
        wordnet: Where "full" finds WordNet, if not in one of the usual places.
        max_words: Score only this many words of each text, cut as for ROUGE.
    """
    if mode not in _MODES:
        raise unknown("METEOR mode", str(mode), _MODES)
    summaries, targets = reading.check_texts(predictions, references)
    lexicon, matching = None, "exact"
    if mode == "full":
        database = WordNet(wordnet)
        lexicon, matching = _Lexicon(database), f"exact+stem+synonym|wordnet:{database.version}"

    signature = f"meteor:sumlab-1.5|lang:en|match:{matching}|refs:best|agg:pooled"
    if max_words is not None:
        signature += f"|words:{max_words}"

    best = []
    for number, (summary, group) in enumerate(zip(summaries, targets, strict=True), start=1):
        tokens = _tokens(summary, max_words)
        try:
            counts = [_count(tokens, _tokens(text, max_words), lexicon) for text in group]
        except InputError as error:
            raise InputError(
                f"Prediction number {number:,}: {error}\n"
                "Check that it and its reference are summaries, or leave METEOR out."
            ) from None
        best.append(max(counts, key=_Counts.meteor))
    pooled = _Counts._make(map(sum, zip(*best, strict=True)))
    return {"meteor": 100 * pooled.meteor(), "meteor_signature": signature}


def tokenize(text: str) -> list[str]:
    """Lowercased words and punctuation, after the manner of Meteor's -norm.

    "U.S.-based" gives "us" and "based", and "didn't" gives "didn" and "'t".
    """
    text = unicodedata.normalize("NFC", text).lower()
    for spelling, usual in _SPELLINGS.items():
        text = text.replace(spelling, usual)
    text = _INNER_HYPHEN.sub(" ", text)
    return _TOKEN.findall(_INITIALISM.sub(lambda match: match[0].replace(".", ""), text))


def match(summary: Sequence[str], reference: Sequence[str], senses: Senses | None) -> Counter[Pair]:
    """How often each pair is matched: equal words first, then the most that `senses` allows."""
    if (longest := max(len(summary), len(reference))) > MAX_TOKENS:
        raise InputError(f"METEOR takes texts of up to {MAX_TOKENS:,} tokens, not {longest:,}.")
    ours, theirs = Counter(summary), Counter(reference)
    pairs = Counter({(word, word): count for word, count in (ours & theirs).items()})
    if senses is None:
        return pairs

    spare_ours, spare_theirs = ours - theirs, theirs - ours
    holders = defaultdict(list)
    for other in spare_theirs:
        for sense in senses(other):
            holders[sense].append(other)
    related = {
        (word, other)
        for word in spare_ours
        for sense in holders.keys() & senses(word)
        for other in holders[sense]
    }
    if related:
        linkable = _linkable(summary, reference, related)
        pairs.update(_assign(spare_ours, spare_theirs, related, linkable))
    return pairs


def count_chunks(summary: Sequence[str], reference: Sequence[str], pairs: Counter[Pair]) -> int:
    """The fewest chunks that the matches of `pairs` can form."""
    runs = _runs(summary, reference, pairs)
    # A state's bits mark what it has spent: positions in the summary and, above those, each of the
    # matches that a pair of unequal words is allowed.
    allowance, width = {}, len(summary)
    for pair, count in pairs.items():
        if pair[0] != pair[1]:
            allowance[pair] = ((1 << count) - 1) << width
            width += count
    # States that differ only in what no later word can use are the same state.
    needed = [0] * (len(reference) + 1)
    for j in reversed(range(len(reference))):
        needed[j] = needed[j + 1]
        for i in runs[j]:
            needed[j] |= 1 << i | allowance.get((summary[i], reference[j]), 0)

    # (spent, the position that would extend the open chunk or -1) -> links
    states = {(0, -1): 0}
    for j, here in enumerate(runs[:-1]):
        if not here:
            continue
        starts = sorted((i for i in here if here[i] > 1), key=here.__getitem__, reverse=True)
        following: dict[tuple[int, int], int] = {}
        for (spent, expected), links in states.items():
            free = itertools.islice((i for i in starts if not spent >> i & 1), _STARTS)
            moves = [(spent, -1, links)]
            for i in free if expected < 0 else (expected, *free):
                left = allowance.get((summary[i], reference[j]), 1 << i) & ~spent
                if left and not spent >> i & 1:
                    after = i + 1 if here[i] > 1 else -1
                    moves.append((spent | 1 << i | left & -left, after, links + (i == expected)))
            for bits, after, total in moves:
                state = (bits & needed[j + 1], after)
                following[state] = max(total, following.get(state, 0))
        states = _prune(following, runs[j + 1])
    return pairs.total() - max(states.values())


class _Counts(NamedTuple):
    """What the formula needs, for one example or summed over many. The first four are weighted."""

    summary_matched: float
    summary_length: float
    reference_matched: float
    reference_length: float
    matches: int
    chunks: int

    def meteor(self) -> float:
        if not self.matches:
            return 0.0
        precision = self.summary_matched / self.summary_length
        recall = self.reference_matched / self.reference_length
        mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        return mean * (1 - _GAMMA * (self.chunks / self.matches) ** _BETA)


class _Lexicon:
    """Which unequal words match, and how well."""

    def __init__(self, wordnet: WordNet) -> None:
        with needing_extra("meteor", "--meteor=full"):
            from nltk.stem.snowball import EnglishStemmer

        self._wordnet = wordnet
        self._stem = functools.cache(EnglishStemmer().stem)
        self.senses = functools.cache(self._senses)

    def weight(self, word: str, other: str) -> float:
        return _STEM_WEIGHT if self._stem(word) == self._stem(other) else _SYNONYM_WEIGHT

    def _senses(self, word: str) -> set[Hashable]:
        return {self._stem(word), *self._wordnet.synsets(word)}


def _tokens(text: str, limit: int | None) -> list[str]:
    if limit:
        text = "\n".join(rouge_perl.truncate(map(space_out, text.split("\n")), limit))
    return tokenize(text)


def _count(summary: list[str], reference: list[str], lexicon: _Lexicon | None) -> _Counts:
    pairs = match(summary, reference, lexicon.senses if lexicon else None)
    chunks = count_chunks(summary, reference, pairs)
    if chunks == 1 and pairs.total() == len(summary) == len(reference):
        chunks = 0  # A complete match in order has no penalty.
    ours = theirs = 0.0
    for (word, other), count in pairs.items():
        weight = count * (lexicon.weight(word, other) if lexicon and word != other else 1)
        ours += weight * _length([word])
        theirs += weight * _length([other])
    return _Counts(ours, _length(summary), theirs, _length(reference), pairs.total(), chunks)


def _length(words: Iterable[str]) -> float:
    return sum(1 - _DELTA if word in FUNCTION_WORDS else _DELTA for word in words)


def _prune(
    states: dict[tuple[int, int], int], ahead: Mapping[int, int]
) -> dict[tuple[int, int], int]:
    """The states with the most links, counting those that their open chunk can still make."""
    if len(states) <= _BEAM:
        return states

    def promise(state: tuple[int, int]) -> tuple[int, int]:
        return states[state] + ahead.get(state[1], 0), -state[0].bit_count()

    return {state: states[state] for state in heapq.nlargest(_BEAM, states, key=promise)}


def _runs(
    summary: Sequence[str], reference: Sequence[str], pairs: Counter[Pair]
) -> list[dict[int, int]]:
    """`runs[j][i]`: how long a chunk can grow from summary[i] and reference[j], if they can link.

    A last, empty entry stands for the end of the reference.
    """
    places = defaultdict(list)
    for i, word in enumerate(summary):
        places[word].append(i)
    partners: dict[str, list[int]] = defaultdict(list)
    for word, other in pairs:
        partners[other] += places[word]
    _check_candidates(sum(len(partners[other]) for other in reference))
    runs: list[dict[int, int]] = [{} for _ in range(len(reference) + 1)]
    ahead: dict[int, int] = {}
    for j in reversed(range(len(reference))):
        lengths = {i: 1 + ahead.get(i + 1, 0) for i in partners[reference[j]]}
        for i, length in lengths.items():
            if length > 1:
                runs[j][i], runs[j + 1][i + 1] = length, length - 1
        ahead = lengths
    return runs


def _linkable(summary: Sequence[str], reference: Sequence[str], related: set[Pair]) -> set[Pair]:
    """The related pairs that somewhere have matching neighbours."""
    ours, theirs = _neighbours(summary), _neighbours(reference)
    return {
        (word, other)
        for word, other in related
        for side in (-1, 1)
        for pair in itertools.product(ours[word, side], theirs[other, side])
        if pair[0] == pair[1] or pair in related
    }


def _neighbours(words: Sequence[str]) -> dict[tuple[str, int], set[str]]:
    found = defaultdict(set)
    for first, second in itertools.pairwise(words):
        found[first, 1].add(second)
        found[second, -1].add(first)
    return found


def _assign(
    ours: Counter[str], theirs: Counter[str], related: set[Pair], linkable: set[Pair]
) -> Iterator[Pair]:
    """A largest matching of related words. Of several, one with the most linkable pairs."""
    from scipy.optimize import linear_sum_assignment

    words, others = (sorted(set(side)) for side in zip(*related, strict=True))
    rows = np.repeat(range(len(words)), [ours[word] for word in words])
    columns = np.repeat(range(len(others)), [theirs[other] for other in others])
    _check_candidates(len(rows) * len(columns))
    # One more match outweighs any number of links.
    gain = dict.fromkeys(related, len(rows) + 1) | dict.fromkeys(linkable, len(rows) + 2)
    gains = np.array([[gain.get((word, other), 0) for other in others] for word in words])
    chosen = linear_sum_assignment(gains[np.ix_(rows, columns)], maximize=True)
    for row, column in zip(*chosen, strict=True):
        if (pair := (words[rows[row]], others[columns[column]])) in related:
            yield pair


def _check_candidates(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise InputError(
            f"METEOR weighs up to {MAX_CANDIDATES:,} possible matches, and these texts have "
            f"{count:,}."
        )
