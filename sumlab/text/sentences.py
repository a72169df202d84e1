"""Sentence splitting for raw text and for lowercased or pre-tokenized text.

Whether a stop ends a sentence depends only on the words beside it. So a stray quote or bracket
does no harm further on, a long quotation is several sentences, and the work is linear.
"""

import contextlib
import functools
import itertools
import operator
import re
from collections.abc import Sequence

import regex
import sentencex

from sumlab.text.words import HANGUL, UNSPACED, is_tokenized, tokenize

_OTHER_STOPS = "。．｡！？।॥؟۔։።။។"
STOPS = ".!?" + _OTHER_STOPS
_OTHER_CLOSERS = "”’」』）】》〉"
CLOSERS = "\"')]}" + _OTHER_CLOSERS
_CLOSER = re.escape(CLOSERS)
_LAST_CHARACTER = re.compile(f"[{STOPS}{_CLOSER}]")  # Of a sentence's last word.
_CLOSING_TOKENS = frozenset({*")]}", *_OTHER_CLOSERS, "-rrb-", "-rsb-", "-rcb-", "''"})
_STRAIGHT_QUOTES = ('"', "'")
_SPEECH_VERBS = frozenset({"said", "says", "asked", "asks", "wrote", "shouted", "replied"})
_LIST_ITEM = re.compile(r"(?:[-*•]|\d{1,2}[.)]|[a-z]\))\s")
_WRAP_WIDTHS = range(30, 133)

# Abbreviations before a number, as in "Eq. 3". Several are words too.
_NUMBERED = frozenset(
    """no nos nr eq eqs eqn eqns fig figs tab tbl sec secs sect ch chap para art ref refs thm
    lem prop def alg vol vols pp approx ca""".split()  # noqa: SIM905
)
# A label that opens a sentence, and is not a sentence by itself: "SECTION 1.", "2.1.", "IV.".
_LABEL = re.compile(
    r"""[`'"“(\#*\s]{0,4}
    (?: (?:section|sec\ ?\.|article|art\ ?\.|chapter|title|part|rule|step|table|figure|fig\ ?\.|§)
        \s{0,2} (?:\d{1,5}[a-z]?|[ivx]{1,5}) | \d{1,2} | (?-i:[IVX]{1,5}) )
    (?:\.\d{1,3}){0,4} \s? [.．]""",
    re.IGNORECASE | re.VERBOSE,
)
# A run of stops, with the quotes, brackets, footnote marks and spaces that follow it.
_ENDING = re.compile(
    rf"""([{STOPS}] (?:[{STOPS}]|\ \.(?!\w))*+)
    (?: (?:[{_CLOSER}“«»*] | \[\d+\] | \ [»”] | (?<=['’"])\ ["'](?!\S))*+ (?!\S) | [{_CLOSER}]*+ )
    (\s*)""",
    re.VERBOSE,
)
# Matches at the stop after a plain word, which always ends a sentence. sentencex would take
# the short words here for abbreviations.
_PLAIN_END = re.compile(
    r"""(?: (?<=[a-z]{4}) (?<!Messrs|approx) (?<!Calif) (?<!\b(?:feat|incl|excl|dept|prof|resp))
          | (?<=\ (?:me|no|ok)) | (?<=\ (?:ill|art|fed|[Mm]ay)) | (?<=[a-z]\ I) (?!\.\ .\.)
          | (?<=[a-z]{4}\ ) (?<!Messrs\ |approx\ ) )
    \. (?:\ \.)? ["'”’]? \ ["'“‘]? [A-Z]""",
    re.VERBOSE,
)
# Matches at a stop that ends no sentence.
_INNER = regex.compile(
    rf"""\. (?:
        (?=\s*[(\[]?\d) (?<=\b(?i:{"|".join(sorted(_NUMBERED))})\.)
      | (?=\ [A-Z]++\d*\b) (?<=\b(?:App|Eqs?|Figs?|Tab|Secs?|Ch|Vol|Art|Pub)\.)    # App. B
      | (?<=\b(?:e\.g|i\.e|w\.r\.t|[Cc]f|viz|vs|bzw|т\.е)\.)
      | (?<=\d[A-Z]?\.) (?:
            (?<=(?:\bSECTION|\bSEC\.)\ \w{{1,6}}\. | [:：]\ ?1\.)
          | (?:\ ?\d\d?\.){{0,2}} \ ?\(?[{HANGUL}]                                 # 2024. 3. 5.
          | (?<!\d{{3}}\.) \ (?:Januar|Februar|März|Mai|Ju[nl]i|Oktober|Dezember|Jahrhunderts?)\b )
      | (?<=\bam\ \d\d?\.) \ (?:April|August|September|November)
      | (?<=[ap]\.m\.) \ \w{{3,6}}day\b )
    | ． (?<=[\dＡ-Ｚ].) [\dＡ-Ｚ]
    | [{STOPS}]++ (?:
        [{_CLOSER}]*+ \s*+ [,;:，、；]
      | [{_CLOSER}]++ (?: \ \p{{Ll}}++\b | と(?!ても|ころ|にかく) | って | など | [のを] )
      | (?<=[?!]) ["'”’] \ (?:\p{{Lu}}\w*+\.?\ ){{1,3}}                       # "Why?" Ann asked.
        (?:{"|".join(sorted(_SPEECH_VERBS))})[.,] )""",
    regex.VERBOSE,
)
# Matches at a stop that ends a sentence with no space after it.
_UNSPACED_END = regex.compile(
    rf"""(?<=[{UNSPACED}]) (?!\.[A-Za-z]|\.\.) | [.!?]["”]?[{UNSPACED}] | (?<=[다요]).[{HANGUL}]
    | (?<=\ \p{{L}}?\p{{Ll}}{{2,20}}) .["”]? (?:\p{{Lu}}\p{{Ll}}*+(?:['’]\p{{Ll}}+)?,?\ )""",
    regex.VERBOSE,
)
_CASELESS_STOP = re.compile(f"[{_OTHER_STOPS}]|[{UNSPACED}{HANGUL}][.!?]")
_NEAR = 24  # Characters on each side of a stop that sentencex may see.
_WORDS_BEFORE = regex.compile(r"(?r)[\w. ]*+(?:['’]\w{1,2})?")
_WORD_AFTER = re.compile(r"\W*(\w*\.?)")
_CYRILLIC = re.compile("[а-яА-Я]")


def split_sentences(text: str) -> list[str]:
    """Stripped, non-empty, one-line sentences that together hold all of the non-space text.

    A line break ends a sentence unless the prose is hard-wrapped.
    """
    tokenized = is_tokenized(text)
    lines = filter(None, map(str.strip, text.splitlines())) if tokenized else _unwrap(text)
    # sentencex relies on capitals, and in tokenized text it cannot tell where a quotation ends.
    by_words = tokenized or (text.islower() and (text.isascii() or not _CASELESS_STOP.search(text)))
    split = _split_by_words if by_words else _split_cased
    return [sentence for line in lines for sentence in split(line)]


def sentence_ends(words: Sequence[str]) -> list[int]:
    """The index after each sentence of lowercased `words`; the last one is `len(words)`."""
    closing = closing_quotes(words)
    ends: list[int] = []
    index, size = 0, len(words)
    for found in _LAST_CHARACTER.finditer("".join(map(operator.itemgetter(-1), words))):
        place = found.start()
        if place < index or not _is_stop(words[place]) or _is_numbered(words, place + 1):
            continue
        start = ends[-1] if ends else 0
        if place - start < 4 and _LABEL.fullmatch(" ".join(words[start : place + 1])):
            continue
        index = place + 1
        while index < size and (
            index in closing or words[index] in _CLOSING_TOKENS or not words[index].strip(STOPS)
        ):
            index += 1
        if index < size and not _goes_on(words, place, index):
            ends.append(index)
    return [*ends, size] if words else []


def closing_quotes(tokens: Sequence[str]) -> set[int]:
    """The indices of the straight quotes that close a quotation or mark a plural possessive."""
    closing = set()
    for mark in _STRAIGHT_QUOTES:
        quotes = [(index, _certainly_closes(tokens, index)) for index in _places(tokens, mark)]
        # A quotation of several paragraphs opens each and closes only the last, so counting marks
        # from the left is not enough: `expected` counts from the right.
        expected, closes = {}, False
        for index, certain in reversed(quotes):
            if certain is not None or not _may_be_possessive(tokens, index):
                closes = not closes if certain is None else certain
            expected[index] = closes
        is_open = False
        for index, certain in quotes:
            if certain is not None:
                closes = certain
            elif is_open:
                closes = expected[index] or not _is_stop(tokens[index - 1])
            else:
                closes = _may_be_possessive(tokens, index) and (
                    tokens[index - 1] not in ("as", "is", "was", "his", "says")
                )
            is_open = not closes
            if closes:
                closing.add(index)
    return closing


def _places(tokens: Sequence[str], mark: str) -> list[int]:
    places = [-1]
    with contextlib.suppress(ValueError):
        while True:
            places.append(tokens.index(mark, places[-1] + 1))
    return places[1:]


def _certainly_closes(tokens: Sequence[str], index: int) -> bool | None:
    """Whether the quote at `index` closes, or None if its neighbours leave that open."""
    if index == 0 or tokens[index - 1] in (":", "(", "[", "``", "“"):
        return False
    if index + 1 == len(tokens) or tokens[index + 1] in (".", ",", ";", ":", "?", "!", ")"):
        return True
    if tokens[index] in (tokens[index - 1], tokens[index + 1]):
        return tokens[index] == tokens[index + 1]
    if tokens[index - 1] == ",":
        # `, " he said` closes, whereas `he said , "` opens.
        if not _SPEECH_VERBS.isdisjoint(tokens[max(index - 2, 0) : index]):
            return False
        if not _SPEECH_VERBS.isdisjoint(tokens[index + 1 : index + 4]):
            return True
    return None


def _may_be_possessive(tokens: Sequence[str], index: int) -> bool:
    return tokens[index] == "'" and tokens[index - 1].endswith("s")


@functools.lru_cache(maxsize=1 << 12)
def _is_stop(word: str) -> bool:
    """Whether `word` is or ends in a sentence's final mark: not an abbreviation or an ellipsis."""
    word = word.rstrip(CLOSERS)
    return word.endswith(tuple(STOPS)) and tokenize(word)[-1] in STOPS


def _is_numbered(words: Sequence[str], index: int) -> bool:
    """Whether the full stop before `index` is that of "no. 1" or "eq . ( 3 )"."""
    if index == len(words) or not (words[index][0].isdigit() or words[index][0] in "(["):
        return False
    before = "".join(words[index - 2 : index]) if words[index - 1] == "." else words[index - 1]
    after = "".join(words[index : index + 2])
    return before.lstrip("([").removesuffix(".") in _NUMBERED and after.lstrip("([")[:1].isdigit()


def _goes_on(words: Sequence[str], stop: int, index: int) -> bool:
    """Whether the word at `index` belongs with the stop before it: `" why ? " she asked`."""
    if words[index][0] in ",;:" and (words[index].rstrip(".,") or words[index]) in (",", ";", ":"):
        return True
    if words[index - 1][-1] not in CLOSERS or words[stop].rstrip(CLOSERS)[-1] not in "?!":
        return False
    return any(word.rstrip(".,") in _SPEECH_VERBS for word in words[index : index + 3])


def _split_by_words(line: str) -> list[str]:
    words, lowered = line.split(), line.lower()
    ends = sentence_ends(words if lowered == line else lowered.split())
    bounds = list(itertools.pairwise([0, *ends]))
    sentences = [" ".join(words[start:end]) for start, end in bounds]
    if " ".join(sentences) == line:
        return sentences
    spaced = re.findall(r"\S+\s*", line)  # Not every space is a single plain one.
    return ["".join(spaced[start:end]).rstrip() for start, end in bounds]


def _split_cased(line: str) -> list[str]:
    sentences, start = [], 0
    for ending in _ENDING.finditer(line):
        if _PLAIN_END.match(line, ending.start()) or _ends_sentence(line, start, ending):
            sentences.append(line[start : ending.start(2)])
            start = ending.end()
    return [*sentences, line[start:]]


def _ends_sentence(line: str, start: int, ending: re.Match[str]) -> bool:
    (stops, space), (place, end) = ending.groups(), ending.span()
    unambiguous = stops[-1] in _OTHER_STOPS
    if end == len(line) or not (unambiguous or space or _UNSPACED_END.match(line, place)):
        return False
    if _INNER.match(line, place) or _LABEL.fullmatch(line, start, place + 1):
        return False
    if unambiguous:
        return True
    # sentencex knows the abbreviations, and the words that begin a sentence after one. It is shown
    # only the nearest words, or it would pair up quotes and brackets however far apart.
    before = _WORDS_BEFORE.match(line, max(start, place - _NEAR), place)[0].rstrip()
    after = _WORD_AFTER.match(line, end, end + _NEAR)[1]  # type: ignore[index]
    if not after:  # Marks alone are no sentence.
        return end + _NEAR < len(line)
    language = "ru" if _CYRILLIC.search(before) else "en"
    return sentencex.segment(language, f"{before}{stops[:5]} {after} ")[-1].strip() == after


def _unwrap(text: str) -> list[str]:
    """The non-empty lines of `text`, with those joined that break in the middle of a sentence."""
    lines = [line.strip() for line in text.splitlines()]
    breaks = [pair for pair in itertools.pairwise(lines) if all(pair)]
    widths = [len(line) for line, following in breaks if _runs_on(line, following)]
    width = max(widths, default=0)
    cased = text != text.lower()
    # Without capitals, only punctuation tells wrapped prose from a list of headlines.
    prose = cased or any(map(_is_stop, text.split()))
    wrapped = prose and width in _WRAP_WIDTHS and 4 * len(widths) >= len(breaks)

    def continues(line: str, following: str) -> bool:
        if not line or _LIST_ITEM.match(following):
            return False
        full = len(line) + len(following.split(maxsplit=1)[0]) >= 0.85 * width
        return (wrapped and full) or (cased and _runs_on(line, following))

    joined: list[list[str]] = []
    for previous, line in itertools.pairwise(["", *lines]):
        if line and continues(previous, line):
            joined[-1].append(line)
        elif line:
            joined.append([line])
    return [" ".join(parts) for parts in joined]


def _runs_on(line: str, following: str) -> bool:
    last, first = line.rsplit(maxsplit=1)[-1], following.split(maxsplit=1)[0]
    dangling = last in ("a", "an", "the", "of", "and", "by", "with", "from")
    return dangling or (first[0].islower() and first.islower() and not _is_stop(last))
