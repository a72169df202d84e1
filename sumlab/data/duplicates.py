"""Finds equal texts by an eight-byte hash of each, so that no text has to be kept."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from sumlab.text.rouge_tokens import spaced_tokens

# Escapes and tags that tokenizers add to a text, such as -LRB-, &amp; and <s>.
_TOKENIZERS_OWN = re.compile(r"-(?i:[lr][rsc]b)-|&(?:amp|quot|apos|lt|gt|#\d+);|</?[stn]>")


def digest_text(text: str) -> int:
    """A hash of the letters and digits, whatever their case and spacing. 0 if there are none."""
    letters = spaced_tokens(_TOKENIZERS_OWN.sub(" ", text)).replace(b" ", b"")
    letters = letters.removeprefix(b"cnn")  # Some copies of CNN's articles drop the dateline.
    return int.from_bytes(hashlib.sha256(letters).digest()[:8]) if letters else 0


def digest_words(words: Iterable[str], seed: bytes = b"") -> int:
    """A 64-bit hash. Texts that differ only in their spacing have the same words."""
    text = " ".join(words).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.sha256(seed + text).digest()[:8])


def is_repeat(digests: np.ndarray) -> np.ndarray:
    """True wherever the same digest has occurred earlier."""
    order = np.argsort(digests, kind="stable")
    ordered = digests[order]
    repeats = np.zeros(len(digests), bool)
    repeats[order[1:]] = ordered[1:] == ordered[:-1]
    return repeats


class Digests:
    """A set of digests to look for among many million others. Most are ruled out by one look."""

    _SHIFT = np.uint64(42)

    def __init__(self, digests: np.ndarray) -> None:
        self._ordered = np.sort(digests)
        self._begins = np.zeros(2 ** (64 - int(self._SHIFT)), bool)
        self._begins[digests >> self._SHIFT] = True

    def places_in(self, digests: np.ndarray) -> np.ndarray:
        places = np.flatnonzero(self._begins[(digests >> self._SHIFT).view(np.int64)])
        found = self._ordered.take(self._ordered.searchsorted(digests[places]), mode="clip")
        return places[found == digests[places]]


def is_among(digests: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin`, with a fraction of its memory."""
    ordered = np.sort(others)
    return np.searchsorted(ordered, digests, "right") > np.searchsorted(ordered, digests)
