"""Tokens for comparing texts in any script, as ROUGE compares English ones."""

import re
import unicodedata

import regex

# Lowercases ASCII and blanks all else. Translating bytes is far faster than matching words.
_ASCII_FOLD = re.sub(b"[^a-z0-9]", b" ", bytes(range(256)).lower())
# Most English needs no more than ASCII and these marks, which merely separate words.
_BEYOND_ENGLISH = re.compile("[^\x00-\x7f‘’“”–—…£€]")

# Scripts without spaces between words. Line_Break=SA is Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED = r"[\p{Ideographic}\p{scx=Hiragana}\p{scx=Katakana}\p{Yi}\p{Line_Break=SA}]"
_LETTER = r"[\p{L}\p{N}]"
_SPACED = f"[{_LETTER}--{_UNSPACED}]"
SPACED_WORD = rf"(?:{_SPACED}[{_SPACED}\p{{M}}]*)"  # A pattern for regex.VERSION1.
_WORD = regex.compile(rf"{SPACED_WORD}|{_LETTER}\p{{M}}*", regex.VERSION1)

# Soft hyphens, joiners and direction marks. The zero-width space does part words.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.VERSION1)
# Normalisation spells these in letters and digits, which would fuse "5½" into "51" and "2".
_SPELLED = regex.compile(r"[\p{So}\p{Decomposition_Type=Fraction}]")
_UNSPACED_LETTER = regex.compile(rf"[{_LETTER}&&{_UNSPACED}]\p{{M}}*", regex.VERSION1)


def is_unspaced(text: str) -> bool:
    """Whether much of `text` is in a script that puts no spaces between words."""
    return not text.isascii() and len(_UNSPACED_LETTER.findall(text)) > len(text.split())


def space_out(text: str) -> str:
    """`text` with spaces around each character of a script that has none, to count it as a word."""
    if text.isascii() or not _UNSPACED_LETTER.search(text):
        return text
    return " ".join(_UNSPACED_LETTER.sub(r" \g<0> ", text).split())


def unicode_tokens(text: str) -> list[str]:
    """Runs of letters and digits with their marks, case-folded, in NFKC and unstemmed.

    In a script without spaces each character, with its marks, is a token. On ASCII text these
    are the tokens of rouge-score.
    """
    return spaced_tokens(text).decode().split()


def spaced_tokens(text: str) -> bytes:
    """The same tokens in UTF-8, with one or more spaces between them."""
    if text.isascii() or not _BEYOND_ENGLISH.search(text):
        return text.encode("ascii", "replace").translate(_ASCII_FOLD)
    text = _SPELLED.sub(r" \g<0> ", _INVISIBLE.sub("", text))
    folded = unicodedata.normalize("NFKC", text).casefold()
    # Folding can undo the normal form, and it leaves the dot of a Turkish İ behind.
    folded = unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))
    return " ".join(_WORD.findall(folded)).encode()
