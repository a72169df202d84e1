"""Lowercased word tokens that come out the same for raw and for pre-tokenized text.

The conventions are the Penn Treebank's, except where corpora disagree among themselves: hyphens
are always split, brackets are not escaped, and quotes do not say whether they open or close.
A URL is one token, and so is each character of a script that has no spaces.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable

# A vocabulary stores this number, so that its models keep the rules that they were trained with.
# Version 1 cut URLs at every mark, and took a whole clause of Chinese for a word.
VERSION = 2

# The inside of a regex class: Thai, Lao, Burmese, Khmer, kana, Han and Yi. These are fixed blocks,
# since Unicode's properties change with its version.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\ua000-\ua48f\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
HANGUL = "\uac00-\ud7a3"
# What a limit in words counts: a run between spaces, or one character of a script without them.
WORD = re.compile(rf"[{UNSPACED}][^\w\s]*|[^\s{UNSPACED}]+")

# Abbreviations that stand before a name, and so hardly ever end a sentence.
TITLES = frozenset(
    """mr. mrs. ms. messrs. dr. drs. prof. rev. fr. hon. pres. sen. sens. rep. reps. gov. gen.
    lt. col. maj. capt. cmdr. adm. brig. sgt. cpl. pvt. pfc. spc. det. supt. insp. atty. st.
    mt. vs. cf.""".split()  # noqa: SIM905
)
# None of these is a common word too ("no.", "sat.", "ill."), since that would hide a full stop.
ABBREVIATIONS = TITLES | frozenset(
    """jr. sr. ph.d. esq. inc. corp. co. ltd. bros. dept. univ. ave. blvd. rd. ft. sq. oz. etc.
    approx. vol. jan. feb. apr. aug. sep. sept. oct. nov. dec. ariz. calif. colo. conn. fla.
    ga. kan. ky. md. mich. minn. neb. nev. okla. tenn. va. vt. wis. wyo.""".split()  # noqa: SIM905
)
CLITICS = frozenset({"n't", "'s", "'d", "'m", "'re", "'ve", "'ll"})

# One character for one, so that a token's offsets hold in the original text. U+0130 is the only
# character that `str.lower` would turn into two.
_FOLD = str.maketrans(
    dict.fromkeys("`‘’‚‛", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys("\u2010\u2011", "-")
    | {"\u0130": "i"}
)
# The Penn Treebank's escapes.
BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
_CANONICAL = {
    **BRACKETS,
    "''": '"',
    "…": "...",
} | dict.fromkeys(("–", "—", "―", "---"), "--")
_UNFINISHED_INITIALISM = re.compile(r"(?:[a-z]\.)+[a-z]")
# A name's length is bounded, so that a search through "a-a-a-..." stays linear.
_HOST = r"(?:[a-z0-9][a-z0-9-]{0,62}\.){1,5}"
_IN_URL = rf"(?:[^\W{UNSPACED}{HANGUL}]|[/\#%&=+~@$-])"
_ADDRESS = rf"""(?:
    (?: (?:https?|ftp):// | www\. | {_HOST} (?:com|org|net|gov|edu|info|io|ly|uk|de) (?=/) )
    (?: [.,:;?!*']{{0,3}} (?: {_IN_URL} | \( {_IN_URL}* \) ) )+  # not the sentence's marks
  | [a-z0-9][a-z0-9._+-]{{0,63}} @ {_HOST} [a-z]{{2,}} (?![a-z0-9])
)"""

# A mark, n't, 's or an escaped bracket with space around it. To begin with the mark is quicker.
_DETACHED = re.compile(
    r"""[.,;?!)'’-] (?: (?<!\S.) (?: (?<=[.,;?!)]) | (?<=['’])s | (?<=-)[lr][rsc]b- )
                      | (?<=n['’]) (?<!\S..) t ) (?!\S)""",
    re.IGNORECASE | re.VERBOSE,
)
_ATTACHED = re.compile(r"(?<=\w)(?:[,;?!)]|['’][st])(?!\S)|\b\w{2,}\.(?!\S)|(?<=\w)[。，।؟]")
# Found once in every match of _ATTACHED, and far quicker to search for, as it begins with the mark.
_MARK_AFTER_WORD = re.compile(r"[.,;?!)'’。，।؟](?<=\w.)")


def tokenize(text: str, version: int = VERSION) -> list[str]:
    """The tokens of `text`. Tokenizing them again, joined by spaces, changes nothing."""
    return list(itertools.chain.from_iterable(map(_chunk_tokenizer(version), text.split())))


def token_spans(text: str, version: int = VERSION) -> list[tuple[str, int, int]]:
    """The tokens of `tokenize`, each with the offsets of its spelling in `text`."""
    folded = text.translate(_FOLD).lower()
    return [(_canonical(match[0]), *match.span()) for match in _pattern(version).finditer(folded)]


def is_tokenized(text: str) -> bool:
    """Whether punctuation and clitics mostly stand apart from their words."""
    spaced = text.count(" , ") + text.count(" . ")
    if spaced > len(list(itertools.islice(_MARK_AFTER_WORD.finditer(text), spaced))):
        return True  # A quick test that implies `detached > attached` below.
    detached = len(_DETACHED.findall(text))
    marks = (found for found in _ATTACHED.finditer(text) if found[0].lower() not in ABBREVIATIONS)
    attached = len(list(itertools.islice(marks, detached + 1)))  # More would change nothing.
    if attached or detached:
        return detached > attached
    return text.islower() and tokenize(text) == text.split()


def is_address(token: str) -> bool:
    """Whether `token` is a URL or an e-mail address."""
    return re.fullmatch(_ADDRESS, token, re.VERBOSE) is not None


def word_character() -> str:
    """A regex class for the characters of words in any script, which `\\w` alone cuts at marks."""
    return rf"[\w\u00ad\u200c\u200d{_marks()}]"


@functools.cache
def _marks() -> str:
    codes = itertools.chain(range(0x300, 0x20000), range(0xE0100, 0xE01F0))
    marks = [code for code in codes if unicodedata.category(chr(code)).startswith("M")]
    # Ranges, because `re` tries the members beyond U+FFFF one after another.
    ranges = []
    for _, pairs in itertools.groupby(enumerate(marks), lambda pair: pair[1] - pair[0]):
        run = [chr(code) for _, code in pairs]
        ranges.append(f"{run[0]}-{run[-1]}")
    return "".join(ranges)


@functools.cache
def _chunk_tokenizer(version: int) -> Callable[[str], tuple[str, ...]]:
    # No token depends on anything beyond the nearest whitespace, and most chunks recur.
    @functools.lru_cache(maxsize=1 << 17)
    def tokens(chunk: str) -> tuple[str, ...]:
        return tuple(map(_canonical, _pattern(version).findall(chunk.translate(_FOLD).lower())))

    return tokens


def _canonical(token: str) -> str:
    if "." in token and _UNFINISHED_INITIALISM.fullmatch(token):
        return token + "."  # Tokenizers write a sentence-final "U.S." as "u.s ." or "u.s. .".
    return _CANONICAL.get(token, token)


@functools.cache
def _pattern(version: int) -> re.Pattern[str]:
    char, letter, added = word_character(), r"[^\W\d]", ""
    if version >= 2:
        char, letter = f"(?:(?![{UNSPACED}]){char})", rf"[^\W\d{UNSPACED}]"
        added = rf"| [{UNSPACED}][{_marks()}]* | \d+ (?:．\d+)+ | {_ADDRESS}"
    end = f"(?:(?!{char})|(?=n't))"
    stop = r"\.(?!\.\.)"
    clitic = f"(?:n't|'(?:[sdm]|re|ve|ll){end})"
    domain = rf"\.(?:com|org|net|gov|edu|co\.uk){end}"
    stems = "|".join(re.escape(word[:-1]) for word in sorted(ABBREVIATIONS))
    return re.compile(
        rf"""
        (?=\S) (?:                                      # a shortcut past spaces
          -[lr][rsc]b- | -+ | '' | \.\.\. | \*+
        | \#+ (?:[.,]\#+)*                              # Gigaword's masked numbers
        | {clitic}
        | (?: can(?=not{end}) | (?:gon|wan)(?=na{end}) | got(?=ta{end}) )
        | [a-z]+ (?!\S)                                 # a shortcut for most words
        {added}
        | [a-z] (?:\.[a-z]{end})+ (?:{stop})?           # u.s.
        | (?<!{char}) (?:{stems}) (?!{domain}) {stop}   # dr.
        | (?<!{char}) (?<![*/-]) [a-z] (?!{domain}) {stop}  # an initial, not the end of "km/h."
        | \d+ (?:[.,:/]\d+)+ | \d+ (?=[ap]\.m{end})     # a unit after these is its own token
        | (?<!{char}) (?<![.)\]'"%]) \.\d+
        | {char} (?: (?!{clitic}) (?: {char} | ['&](?!n't)(?={letter}) | (?<=\d)\.(?=\d) ) )*
          (?:{domain})?
        | \S )
        """,
        re.VERBOSE,
    )
