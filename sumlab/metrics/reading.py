"""Prepares texts for any metric, and warns where they would mislead it.

It checks the arguments, reads sentence marks, finds sentences, refuses subwords and tells whether a
text is English. Warnings are logged, and also collected so that they stay with the scores.
"""

import contextlib
import contextvars
import logging
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sumlab.base.errors import InputError
from sumlab.text.rouge_tokens import unicode_tokens

logger = logging.getLogger(__name__)

_collecting: contextvars.ContextVar[tuple[list[str], ...]] = contextvars.ContextVar(
    "warnings", default=()
)
_silent = contextvars.ContextVar("silent", default=False)

# The sentence marks of PEGASUS, PreSumm, OpenNMT, See et al. and ProphetNet, and the special tokens
# that a decoder may leave in.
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
# If a smaller share of the predictions or references has such a mark, it is part of the text.
_STRAY_SHARE = 0.01

_ASCII = bytes(range(128))
_LETTER_OR_ACCENT = re.compile(r"[\w\u0300-\u036f]")
_ASCII_WORD = re.compile("[a-z0-9]+")
# Words that are common in English and in no other language.
_ENGLISH = frozenset(
    """
    the and of with that from this his she they their it its has were been would which who
    said says after about into when
    """.split()  # noqa: SIM905
)
_FOREIGN_PER_ENGLISH = 5  # English text may have this many accented names for each of those words.
_ENDINGS = string.punctuation + string.whitespace

# The share of discarded letters that earns a warning. English news, with its odd accented name,
# stays well below it; German and French exceed it.
_MATERIAL_SHARE = 0.01

_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def warn(message: str) -> None:
    if _silent.get():
        return
    logger.warning("%s", message)
    for collected in _collecting.get():
        if message not in collected:
            collected.append(message)


@contextlib.contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Gives a list that receives every warning of the block, whatever the level of the logger."""
    collected: list[str] = []
    token = _collecting.set((*_collecting.get(), collected))
    try:
        yield collected
    finally:
        _collecting.reset(token)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def warnings_field(warnings: list[str]) -> dict[str, list[str]]:
    """The entry for the warnings in a record of scores, which is absent if there are none."""
    return {"warnings": warnings} if warnings else {}


def check_texts(predictions: Any, references: Any) -> tuple[list[str], list[list[str]]]:
    """The predictions, and a list of references for each, with sentence marks as line breaks."""
    summaries = as_list(predictions, "predictions")
    groups = as_list(references, "references")
    if len(summaries) != len(groups):
        raise InputError(
            f"There are {len(summaries)} predictions and {len(groups)} references. "
            "Give one reference, or one list of them, for each prediction."
        )
    if not summaries:
        raise InputError("There is nothing to score. Give at least one prediction.")
    targets = []
    for i, (summary, group) in enumerate(zip(summaries, groups, strict=True)):
        if not isinstance(summary, str):
            raise InputError(f"predictions[{i}] must be a string, not {type(summary).__name__}.")
        texts = [group] if isinstance(group, str) else as_list(group, f"references[{i}]")
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"references[{i}] must be a string or a list of one or more strings.")
        if len(texts) > 1:  # A blank among others is no reference, and pooling would count it.
            texts = [text for text in texts if text.strip()] or [""]
        targets.append([read_marks(text) for text in texts])
    summaries = [read_marks(summary) for summary in summaries]
    flat = [text for group in targets for text in group]
    _refuse_subwords("predictions", summaries, flat)
    _refuse_subwords("references", flat, summaries)
    return summaries, targets


def warn_of_flaws(summaries: Sequence[str], targets: Sequence[Sequence[str]]) -> None:
    """Warns of texts with nothing in them to match."""
    for side, texts in _sides(summaries, targets).items():
        if bare := sum(not _LETTER_OR_DIGIT.search(text) for text in texts if text.strip()):
            warn(f"{bare} of {len(texts)} {side} hold no letter or digit and match nothing.")
    # A few empty predictions are usual and deserve their 0. So many point to a wrong file or
    # column.
    if 2 * (empty := sum(not text.strip() for text in summaries)) > len(summaries):
        warn(f"{empty} of {len(summaries)} predictions are empty and score 0.")
    if blank := sum(not "".join(group).strip() for group in targets):
        warn(f"{blank} of {len(targets)} examples have an empty reference and score 0.")


def warn_of_discarded_letters(summaries: Sequence[str], targets: Sequence[Sequence[str]]) -> None:
    for side, texts in _sides(summaries, targets).items():
        counts = [_count_letters(text) for text in texts if not text.isascii()]
        if not (discarded := sum(lost for lost, _ in counts)):
            continue
        share = discarded / (discarded + _count_ascii_letters("".join(texts)))
        mostly_lost = sum(lost > kept for lost, kept in counts)
        if share >= _MATERIAL_SHARE or mostly_lost:
            most = f", and most of those in {mostly_lost} of {len(texts)} texts" * bool(mostly_lost)
            warn(
                f"--tokenizer=ascii reads only a-z and 0-9: it discards {share:.1%} of the letters "
                f"in the {side}{most}. Leave it out, or give --tokenizer=unicode."
            )


def read_marks(text: str) -> str:
    """`text` with a line break for each mark such as <n> or </t>."""
    marked = ("<" in text or "[" in text or "\\" in text) and _SENTENCE_MARK.search(text)
    return break_lines(text, _SENTENCE_MARK) if marked else text


def break_lines(text: str, marks: re.Pattern[str]) -> str:
    """`text` with a line break for each of the marks."""
    lines = (line.strip() for line in marks.sub("\n", text).split("\n"))
    return "\n".join(filter(None, lines))


def find_sentences(text: str) -> str:
    """`text` with one sentence a line.

    Its own line breaks are trusted, unless it has none or has blank lines, which mark paragraphs.
    """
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
    """Whether the texts are not English, and ASCII tokens would misread `share` of their words."""
    beyond = [text for text in texts if not text.isascii()]
    if not (misread := sum(map(_count_misread, beyond))):
        return False
    if misread < share * sum(text.count(" ") + 1 for text in texts):
        return False
    words = (word for text in texts for word in _ASCII_WORD.findall(text.lower()))
    return misread > _FOREIGN_PER_ENGLISH * sum(word in _ENGLISH for word in words)


def foreign_side(summaries: Sequence[str], documents: Sequence[str]) -> str | None:
    """Which of the two are not English, for the warning of a metric that reads both."""
    sides = {"summaries": summaries, "documents": documents}
    return next((side for side, texts in sides.items() if is_foreign(texts, 0.05)), None)


def _count_misread(text: str) -> int:
    others = text.encode(errors="ignore").translate(None, _ASCII).decode()
    if not _LETTER_OR_ACCENT.search(others):
        return 0  # Most English has only quotes, dashes and currencies.
    beyond = " ".join(word for word in text.split() if not word.isascii())
    read = set(_ASCII_WORD.findall(beyond.lower()))
    return sum(token not in read for token in unicode_tokens(beyond))


def _refuse_subwords(side: str, texts: Sequence[str], others: Iterable[str]) -> None:
    """Refuses pieces of words: they match nothing, and only their own tokenizer can join them."""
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
        warn(f"{problem}. They are scored as written.")


def _with_word_pieces(texts: Sequence[str], others: Iterable[str]) -> list[str]:
    """The texts that hold BERT's "##" pieces.

    Gigaword writes each digit as #, so "##th" and "##kg" are usually numbers and not pieces.
    """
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


def as_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str):
        raise InputError(f"{name} is one string. Put it in a list: [text].")
    # A mapping would be scored by its keys, and a set in no fixed order.
    if isinstance(values, Mapping | set | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of texts, not {type(values).__name__}.")
    return list(values)


def _sides(summaries: Sequence[str], targets: Sequence[Sequence[str]]) -> dict[str, Sequence[str]]:
    return {"predictions": summaries, "references": [text for group in targets for text in group]}


def _count_letters(text: str) -> tuple[int, int]:
    """How many letters the ASCII tokenizer discards, and how many it keeps."""
    # Accents and other scripts' digits go the way of letters.
    kinds = map(unicodedata.category, _BEYOND_ASCII.findall(text))
    lost = sum(kind.startswith(("L", "M", "Nd")) for kind in kinds)
    return lost, _count_ascii_letters(text)


def _count_ascii_letters(text: str) -> int:
    return len(text.encode("ascii", "ignore").translate(None, _NOT_LETTERS))
