"""Invented names, which no two splits share."""

import re
import zlib
from collections.abc import Callable, Container

# Without c, f, g, h, j, p, u, w, x and y, most slurs and obscenities cannot be spelled.
_SYLLABLES = re.findall(
    r"\w+",
    """
    ba bel ben bor bra bri da del den dor dra dre ka kel kor kra la len li lin lor ma mar mel
    mi mon nel ni nor ra ren ri ro sa sel sil sor ta tal ten tor tra va val ven ver vi vor za
    zel zen zo
    """,
)
# Unpleasant words, in several languages, that the syllables can still spell.
_BLOCKED = re.compile("kaka|malaka|marika|nazi|sadis|tarad|zorra")
# Train has the largest share, so that few of its names recur from one article to another.
_OWNERS = ("train", "train", "train", "train", "validation", "test")
# There are few two-syllable names: drawn more often, they would become frequent words.
_SHORT_SHARE = 0.06


def invent(draw: Callable[[], float], split: str, reserved: Container[str]) -> str:
    """A capitalized name that belongs to `split` and whose lowercase form is not reserved."""
    size = len(_SYLLABLES)
    short = draw() < _SHORT_SHARE
    while True:
        name = _SYLLABLES[int(draw() * size)] + _SYLLABLES[int(draw() * size)]
        if not short:
            name += _SYLLABLES[int(draw() * size)]
        owner = _OWNERS[zlib.crc32(name.encode()) % len(_OWNERS)]
        if owner == split and name not in reserved and not _BLOCKED.search(name):
            return name.capitalize()
