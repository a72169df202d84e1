"""How the scorer reads a text: its marks, its sentences, and whether it is English."""

import re
import string
from collections.abc import Iterable, Sequence

from sumlab.errors import InputError
from sumlab.metrics import caveats
from sumlab.text.rouge_tokens import unicode_tokens

# Those of PEGASUS, PreSumm, OpenNMT, See et al. and ProphetNet, and what a decoder leaves in.
_SENTENCE_MARK = re.compile(
    r"(?i:</?[st]>|<(?:n|q|pad|bos|eos|sep|extra_id_\d+|br ?/?)>)"
    r"|\[(?:X_SEP|SEP|CLS|PAD|unused[012])\]"
    r"|(?<=[.!?])\\n|(?<=[.!?] )\\n(?![a-z])"  # A line break that was left escaped.
)

_SUBWORD_MARKS = {
    "@@": re.compile(r"[^\s@]@@(?!\S)"),
    "▁": re.compile(r"▁[^\W_]"),
    "Ġ": re.compile(r"Ġ[^\sĠ]+(?: [^\sĠ]+){0,2} ?Ġ"),
    "</w>": re.compile(r"\S</w>"),
    "￭": re.compile("￭"),
}
_WORD_PIECE = re.compile(r"(?<!\S)([^\s#]+) ##([^\W_]+)")
_MASKED_NUMBER = re.compile(r"(?<!\S)#[#.,:/-]*(?!\S)")
_NUMBER_ENDINGS = frozenset(["st", "nd", "rd", "th", "s", "er", "ers", "m", "km", "kg", "k", "bn"])
_STRAY_SHARE = 0.01  # Of a side's texts. Below it, such marks are oddities of the text itself.

_ASCII = bytes(range(128))
_LETTER_OR_ACCENT = re.compile(r"[\w\u0300-\u036f]")
_ASCII_WORD = re.compile("[a-z0-9]+")
# Common in English, and no common word of another language.
_ENGLISH = frozenset(
    """
    the and of with that from this his she they their it its has were been would which who
    said says after about into when
    """.split()  # noqa: SIM905
)
_FOREIGN_PER_ENGLISH = 5  # So many accented names may stand beside each of those words.
_ENDINGS = string.punctuation + string.whitespace


def break_lines(text: str, marks: re.Pattern[str]) -> str:
    """`text` with a line break for each of the marks."""
    lines = (line.strip() for line in marks.sub("\n", text).split("\n"))
    return "\n".join(filter(None, lines))


def read_marks(text: str) -> str:
    """`text` with a line break for each mark such as <n> or </t>."""
    marked = ("<" in text or "[" in text or "\\" in text) and _SENTENCE_MARK.search(text)
    return break_lines(text, _SENTENCE_MARK) if marked else text


def find_sentences(text: str) -> str:
    """`text` with one sentence a line. Lines are trusted, unless there is one or they are apart."""
    body = text.strip()
    if "\n" in body and "\n\n" not in body and "\n\r\n" not in body:
        return text
    if body.isascii():  # Most single sentences are spared the splitter.
        body = body.rstrip(_ENDINGS)
        if "." not in body and "?" not in body and "!" not in body:
            return text

    from sumlab.text.sentences import split_sentences

    found = [split_sentences(line) for line in text.split("\n")]
    if all(len(sentences) < 2 for sentences in found):
        return text
    return "\n".join(sentence for sentences in found for sentence in sentences)


def is_foreign(texts: Sequence[str], share: float) -> bool:
    """Whether a-z and 0-9 misread this share of the words, and the texts are not English."""
    beyond = [text for text in texts if not text.isascii()]
    if not (misread := sum(map(_count_misread, beyond))):
        return False
    if misread < share * sum(text.count(" ") + 1 for text in texts):
        return False
    words = (word for text in texts for word in _ASCII_WORD.findall(text.lower()))
    return misread > _FOREIGN_PER_ENGLISH * sum(word in _ENGLISH for word in words)


def _count_misread(text: str) -> int:
    others = text.encode(errors="ignore").translate(None, _ASCII).decode()
    if not _LETTER_OR_ACCENT.search(others):
        return 0  # Most English has only quotes, dashes and currencies.
    beyond = " ".join(word for word in text.split() if not word.isascii())
    read = set(_ASCII_WORD.findall(beyond.lower()))
    return sum(token not in read for token in unicode_tokens(beyond))


def refuse_subwords(side: str, texts: Sequence[str], others: Iterable[str]) -> None:
    """Pieces of words match nothing, and only the tool that cut them can join them rightly."""
    whole = "\n".join(texts)
    marked = {
        mark: [text for text in texts if pattern.search(text)]
        for mark, pattern in _SUBWORD_MARKS.items()
        if mark[0] in whole and mark in whole  # One character is found far faster.
    }
    if "Ġ" in marked and whole.count("ħ") >= whole.count("Ġ"):
        del marked["Ġ"]  # Both are letters of Maltese.
    if "#" in whole and " ##" in whole:
        marked["##"] = _with_word_pieces(texts, others)
    for mark, found in marked.items():
        if not found:
            continue
        problem = f"{len(found):,} of {len(texts):,} {side} hold the subword mark {mark}"
        if len(found) >= _STRAY_SHARE * len(texts):
            raise InputError(
                f"{problem}, so their words are in pieces.\nJoin the pieces with the tokenizer "
                "that cut them, as fairseq's --post-process does, and score again."
            )
        caveats.warn(f"{problem}. They are scored as written.")


def _with_word_pieces(texts: Sequence[str], others: Iterable[str]) -> list[str]:
    """Gigaword writes each digit as #, so "##th" and "##kg" are numbers."""
    others = list(others)
    words = {word for text in others for word in re.findall(r"\w+", text.lower())}
    found = [
        text
        for text in texts
        if any(
            ending not in _NUMBER_ENDINGS or (start + ending).lower() in words
            for start, ending in _WORD_PIECE.findall(text)
        )
    ]
    masked = sum(len(_MASKED_NUMBER.findall(text)) for text in (*texts, *others))
    return found if 2 * len(found) > masked else []
