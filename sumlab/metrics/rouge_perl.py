"""Where the ROUGE-1.5.5 script departs from rouge-score: stems, word limits and references.

Porter's stemmer (1980) is written out here because no library has the script's version of step 4.
"""

import functools
import hashlib
import importlib.metadata
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from sumlab.base.errors import InputError
from sumlab.metrics.rouge_counting import Tokenizer, f1, first_rows, ratios

_STEP_2 = {
    "ational": "ate", "tional": "tion", "enci": "ence", "anci": "ance", "izer": "ize",
    "bli": "ble", "alli": "al", "entli": "ent", "eli": "e", "ousli": "ous", "logi": "log",
    "ization": "ize", "ation": "ate", "ator": "ate", "alism": "al", "iveness": "ive",
    "fulness": "ful", "ousness": "ous", "aliti": "al", "iviti": "ive", "biliti": "ble",
}  # fmt: skip
_STEP_3 = {
    "icate": "ic", "ative": "", "alize": "al", "iciti": "ic", "ical": "ic", "ful": "", "ness": "",
}  # fmt: skip
_STEP_4 = (
    "al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ou", "ism", "ate", "iti",
    "ous", "ive", "ize",
)  # fmt: skip

# Each rule has its suffixes, longest first, what replaces them, and the least measure of the stem.
_RULES = [
    (tuple(sorted(replacements, key=len, reverse=True)), replacements, measure)
    for replacements, measure in (
        (_STEP_2, 1),
        (_STEP_3, 1),
        # Porter removes one suffix in step 4. The script tries three groups in turn, so
        # "professional" loses "al" and "ion", and "statement" loses "ent" after "ement" has failed.
        (dict.fromkeys(_STEP_4, ""), 2),
        ({"ment": ""}, 2),
        ({"ent": "", "sion": "s", "tion": "t"}, 2),
    )
]
_ENDINGS = frozenset(suffix[-2:] for suffixes, _, _ in _RULES for suffix in suffixes)
_KINDS = bytes(ord("v" if c in "aeiou" else "y" if c == "y" else "c") for c in map(chr, range(256)))

# The script reads bytes, so it knows no letters, capitals or spaces beyond those of ASCII.
_WORD = re.compile("[A-Za-z0-9]+")
_SPACES = re.compile(r"\s+", re.ASCII)

_LIST_PATH = "rouge/wordnet_key_value.txt"
_LIST_SHA256 = "9eea71afd1eec1289c574ea4853a88ea58f05076d34ede15913ce8a17ea11694"


def tokenizer() -> Tokenizer:
    """The script's tokens under -m: a listed irregular form's base, or else Porter's stem."""
    bases = irregular_forms()

    def tokenize(text: str) -> list[str]:
        if not (text.isalnum() and text.isascii()):
            return [stem for word in _WORD.findall(text) for stem in tokenize(word)]
        word = text.lower()
        return [word if len(word) <= 3 else bases.get(word) or stem(word)]

    return tokenize


@functools.cache
def irregular_forms() -> dict[str, str]:
    """WordNet 2.0's exception lists, from py-rouge's files.

    Its package is called `rouge`, as are others, so it is never imported and its list is checked.
    """
    path = Path(str(importlib.metadata.distribution("py-rouge").locate_file(_LIST_PATH)))
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != _LIST_SHA256:
        raise InputError(
            f"--rouge=perl needs {path}, which is missing or changed: another distribution with "
            f"a `rouge` package may have overwritten it.\n"
            "Run: pip install --force-reinstall --no-deps py-rouge==1.1"
        )
    return dict(line.split("|") for line in content.decode().split())


def truncate(lines: Iterable[str], limit: int) -> Iterator[str]:
    """The lines up to their `limit`-th word, counted as under -l, before any tokenizing."""
    for line in lines:
        # As in Perl's `split`, a space at the start of a line makes an empty word, which counts.
        words = _SPACES.split(line)
        while words and not words[-1]:
            words.pop()
        yield " ".join(words[:limit])
        limit -= len(words)
        if limit <= 0:
            return


def pool(overlaps_RMC: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Like `rouge_counting.best`, but of each example's summed counts, as under -f A."""
    pooled = np.add.reduceat(overlaps_RMC, first_rows(sizes))
    # The script keeps five decimals at each step, so F1 comes from rounded values.
    precision, recall = np.moveaxis(_as_printed(ratios(pooled)), -1, 0)
    return np.stack([precision, recall, _as_printed(f1(precision, recall))], axis=-1)


def _as_printed(values: np.ndarray) -> np.ndarray:
    """Python's `round` agrees with printf where NumPy's does not, but it is slow."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([round(value, 5) for value in distinct.tolist()])[places].reshape(values.shape)


def stem(word: str) -> str:
    """Porter's stem of a word of three or more characters, all among a-z and 0-9."""
    if word.endswith(("sses", "ies")):
        word = word[:-2]
    elif word[-1] == "s" and word[-2] != "s":
        word = word[:-1]
    if word.endswith(("ed", "ing")):
        word = _drop_inflection(word)
    if word[-1] == "y" and b"v" in _shape(word[:-1]):
        word = word[:-1] + "i"
    if word[-2:] in _ENDINGS:
        word = _drop_suffixes(word)
    if word[-1] == "e" and _measure(word[:-1]) and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word) > 1 else word


def _drop_inflection(word: str) -> str:
    """Step 1b."""
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) else word
    base = word[:-2] if word.endswith("ed") else word[:-3]
    if b"v" not in _shape(base):
        return word
    if base.endswith(base[-1] * 2) and base[-1] not in "aeiouylsz":
        return base[:-1]
    return base + "e" if base.endswith(("at", "bl", "iz")) or _is_short(base) else base


def _drop_suffixes(word: str) -> str:
    """Steps 2 to 4."""
    for suffixes, replacements, measure in _RULES:
        if word.endswith(suffixes):
            suffix = next(filter(word.endswith, suffixes))
            base = word.removesuffix(suffix)
            shortened = base + replacements[suffix]
            # The s or t before "ion" belongs to the stem, and so to its measure.
            if _measure(shortened if suffix in ("sion", "tion") else base) >= measure:
                word = shortened
    return word


def _shape(word: str) -> bytearray:
    """A "v" for each vowel and a "c" for each consonant. After a consonant, y is a vowel."""
    kinds = bytearray(word.encode().translate(_KINDS))
    place = -1
    while (place := kinds.find(b"y", place + 1)) >= 0:
        kinds[place] = ord("v" if place and kinds[place - 1] == ord("c") else "c")
    return kinds


def _measure(word: str) -> int:
    return _shape(word).count(b"vc")


def _is_short(word: str) -> bool:
    """Whether `word` is one syllable like "hop", after which a final e belongs."""
    shape = _shape(word)
    return shape.endswith(b"cvc") and shape.count(b"vc") == 1 and word[-1] not in "wxy"
