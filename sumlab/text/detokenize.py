"""Turns a word model's tokens into text that is written the way its source is."""

import collections
import itertools
import re
import statistics
import unicodedata
from collections.abc import Sequence

from sumlab.text.rouge_tokens import is_unspaced
from sumlab.text.sentences import closing_quotes, sentence_ends
from sumlab.text.tokenizer import UNKNOWN
from sumlab.text.words import (
    CLITICS,
    TITLES,
    UNSPACED,
    VERSION,
    is_address,
    is_tokenized,
    token_spans,
)

_CURLY = {'"': "“”", "'": "‘’"}
_NO_SPACE_BEFORE = CLITICS | {*".,;:!?%)]}/-", "..."}
_NO_SPACE_AFTER = frozenset("([{/-#@¿¡")
# The letters of scripts without spaces, and their full-width marks.
_TAKES_NO_SPACE = re.compile(f"[{UNSPACED}\u3001-\u303f\uff01-\uff65]")
_FULL_WIDTH = {"...": "…", "--": "—"}
_CONTRACTIONS = frozenset({("can", "not"), ("gon", "na"), ("wan", "na"), ("got", "ta")})
# A capital that is seen only at the start of a sentence may be a name's. For these it is not.
_COMMON_WORDS = frozenset(
    """a an the this that these those he she it we you they his her its our your their my there
    and but or so if as when while after before although because however in on at by for from
    of to with about some many most all no not one two what who how why now then last
    """.split()  # noqa: SIM905
)


def detokenize(tokens: Sequence[str], source: str, version: int = VERSION) -> str:
    """`tokens`, as `words.tokenize` gives them, as text with one sentence a line.

    They stay apart if `source` is pre-tokenized, since its references are too. Otherwise they
    take their case and spacing from `source` where it has them, and from English where not.
    """
    bounds = list(itertools.pairwise([0, *sentence_ends(tokens)]))
    if is_tokenized(source):
        return "\n".join(" ".join(tokens[start:end]) for start, end in bounds)

    style = _Style(source, set(tokens), version)
    closing = closing_quotes(tokens)
    starts = {start for start, _ in bounds}
    parts = []
    capital_due = True
    for index, token in enumerate(tokens):
        if index in starts and index and not style.has_inner_stop(tokens, index - 1):
            parts.append("\n")
            capital_due = True
        elif index and style.has_space_before(tokens, index, closing):
            parts.append(" ")
        elif token == "." and parts and re.search(r"\w\.$", parts[-1]):
            continue  # An abbreviation's full stop also ends its sentence.
        word = style.spell(tokens, index)
        if token in _CURLY and (
            _CURLY[token][1] in source or (style.unspaced and token not in source)
        ):
            word = _CURLY[token][index in closing]
        if token in _CURLY and index not in closing and parts[-2:] == [":", " "]:
            capital_due = True
        if capital_due and any(map(str.isalnum, word)):
            capital_due = False
            # "iPhone" keeps its spelling, as do a URL and a Latin word in Chinese.
            if word.islower() and not (is_address(token) or style.unspaced):
                word = word[0].title() + word[1:]
        parts.append(word)
    return "".join(parts)


class _Style:
    """How one raw text spells and spaces the `wanted` tokens."""

    def __init__(self, source: str, wanted: set[str], version: int) -> None:
        self.unspaced = is_unspaced(source)
        spans = token_spans(source, version)
        tokens = [token for token, _, _ in spans]
        spaced = [False] + [left[2] < right[1] for left, right in itertools.pairwise(spans)]
        self._spellings: dict[tuple[str, ...], list[str]] = collections.defaultdict(list)
        spacings: dict[tuple[str, ...], list[bool]] = collections.defaultdict(list)
        self._initial: dict[str, str] = {}
        around: dict[tuple[str, ...], list[tuple[bool, bool]]] = collections.defaultdict(list)
        at_start, previous_end = True, 0
        for index, (token, start, end) in enumerate(spans):
            spelling = source[start:end]
            at_start = at_start or "\n" in source[previous_end:start]
            if token in _CURLY or token in "()[]{}":
                # These have several spellings that must match in pairs.
                at_start = at_start or (spaced[index] and tokens[index - 1] in (":", ","))
            elif at_start and spelling.istitle():
                self._initial.setdefault(token, spelling)
                at_start = False
            else:
                if token in wanted:
                    before, after = _neighbours(tokens, index)
                    for key in ((before, token, after), (before, token, ""), ("", token, after)):
                        self._spellings[key].append(spelling)
                    self._spellings[token,].append(spelling)
                at_start = token in (".", "!", "?")
            if token in wanted:
                before, after = _neighbours(tokens, index)
                spacings[before, token].append(spaced[index])
                if after:
                    around[before, token, after].append((spaced[index], spaced[index + 1]))
            previous_end = end
        # A source that disagrees with itself has most likely dropped a space.
        self._around = {key: max(seen, key=sum) for key, seen in around.items()}
        self._spacings = {key: 2 * sum(seen) >= len(seen) for key, seen in spacings.items()}

    def spell(self, tokens: Sequence[str], index: int) -> str:
        """The source's spelling in the closest context, which tells "the US" from "told us"."""
        token = tokens[index]
        before, after = _neighbours(tokens, index)
        keys = [(before, token, after), (before, token, ""), ("", token, after)]
        keys = [key for key in keys if key[0] or key[2]]
        if token in _COMMON_WORDS:
            keys = [key for key in keys if key[0]]  # One title's "The" says little about the rest.
        for key in keys:
            if key in self._spellings:
                return statistics.mode(self._spellings[key])
        if token in _COMMON_WORDS or token == UNKNOWN:
            return token
        if (token,) in self._spellings:
            return statistics.mode(self._spellings[token,])
        if token in self._initial:
            return self._initial[token]
        if self.unspaced:
            return _FULL_WIDTH.get(token, token)
        if re.fullmatch(r"i|(?:[a-z]\.)+", token) and token not in ("a.m.", "p.m.", "e.g.", "i.e."):
            return token.upper()
        return token.capitalize() if token in TITLES - {"vs.", "cf."} else token

    def has_inner_stop(self, tokens: Sequence[str], index: int) -> bool:
        """Whether the source has this mark between the same two words unspaced: "amazon.de"."""
        return self._spaces_around(tokens, index) == (False, False) and tokens[index] == "."

    def has_space_before(self, tokens: Sequence[str], index: int, closing: set[int]) -> bool:
        left, right = tokens[index - 1], tokens[index]
        if around := self._spaces_around(tokens, index):
            return around[0]
        if around := self._spaces_around(tokens, index - 1):
            return around[1]
        if index in closing or (left in _CURLY and index - 1 not in closing):
            return False
        if "-" in (left, right):
            # A hyphen has no space on either side, and a dash has one on both.
            before, after = _neighbours(tokens, index if right == "-" else index - 1)
            return self._spacings.get((before, "-"), self._spacings.get(("-", after), False))
        if left not in _CURLY and right not in _CURLY and (left, right) in self._spacings:
            return self._spacings[left, right]
        tight = [_TAKES_NO_SPACE.match(left[-1:]), _TAKES_NO_SPACE.match(right)]
        if all(tight) or (self.unspaced and (any(tight) or not (left + right).isalnum())):
            return False
        return not (
            right in _NO_SPACE_BEFORE
            or left in _NO_SPACE_AFTER
            or (left, right) in _CONTRACTIONS
            or (len(left) == 1 and unicodedata.category(left) == "Sc" and right[:1].isdigit())
            or (left[-1:].isdigit() and right in ("m", "bn", "k"))
        )

    def _spaces_around(self, tokens: Sequence[str], index: int) -> tuple[bool, bool] | None:
        before, after = _neighbours(tokens, index)
        return self._around.get((before, tokens[index], after)) if before else None


def _neighbours(tokens: Sequence[str], index: int) -> tuple[str, str]:
    return tokens[index - 1] if index else "", tokens[index + 1] if index + 1 < len(tokens) else ""
