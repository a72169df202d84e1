"""SentencePiece subwords, with the reserved ids of PEGASUS."""

import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import sentencepiece

from sumlab.base.errors import InputError
from sumlab.text.sentences import split_sentences
from sumlab.text.tokenizer import UNKNOWN, Subwords

# Pad 0 and EOS 1 keep their ids, and every later piece moves up to leave 2 to 104 free.
SHIFT = 103
NEWLINE = "<n>"
SPACE = "▁"
_TOO_FEW = re.compile(r"required_chars\. \d+ vs (\d+)")


class SubwordTokenizer(Subwords):
    kind: ClassVar[str] = "sentencepiece"
    filename: ClassVar[str] = "spiece.model"
    pad_id = 0
    start_id = 0
    end_id = 1
    sentence_mask_id = 2
    word_mask_id = 3
    unknown_id = 2 + SHIFT
    prefix_ids = ()

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size = self._pieces.vocab_size() + SHIFT

    @classmethod
    def train(
        cls,
        texts: Iterable[str],
        size: int,
        *,
        algorithm: str,
        lowercase: bool,
        flexible: bool = False,
    ) -> Self:
        """Learns `size` pieces by `algorithm`, "unigram" or "bpe": exactly so many, or if
        `flexible` as near as the text allows."""
        sentences = [sentence for text in texts for sentence in split_sentences(text)]
        model = io.BytesIO()
        # Options are passed only when needed, since even a default value changes the stored bytes.
        options = _normalization(sentences, lowercase)
        if flexible:
            options["hard_vocab_limit"] = False
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sentences),
                model_writer=model,
                model_type=algorithm,
                vocab_size=size,
                character_coverage=0.99999,
                max_sentence_length=1 << 16,
                user_defined_symbols=[NEWLINE],
                pad_id=0,
                eos_id=1,
                unk_id=2,
                bos_id=-1,
                unk_surface=UNKNOWN,
                num_threads=4,  # Fixed, because the order of summation can change the pieces.
                minloglevel=2,
                **options,
            )
        except (RuntimeError, ValueError) as error:
            if flexible and (least := _TOO_FEW.search(str(error))):
                size = int(least[1]) * 5 // 4  # Some room for pieces of several characters.
                return cls.train(
                    sentences, size, algorithm=algorithm, lowercase=lowercase, flexible=True
                )
            raise _explain(str(error), size, algorithm) from error
        return cls(model.getvalue())

    @functools.cached_property
    def spellings(self) -> list[bytes]:
        special = self.unknown_id + 1
        pieces = self._pieces.id_to_piece(list(range(special - SHIFT, self.size - SHIFT)))
        return [b""] * special + [spell_piece(piece) for piece in pieces]

    def encode(self, text: str) -> list[int]:
        """Ids without EOS. Line breaks survive as a piece of their own."""
        lines = filter(None, map(str.strip, text.splitlines()))
        return [piece + SHIFT for piece in self._pieces.encode(NEWLINE.join(lines))]

    def encode_sentences(self, sentences: Sequence[str]) -> list[list[int]]:
        return [self.encode(sentence) for sentence in sentences]  # Each begins with a space anyway.

    def decode(self, ids: Iterable[int]) -> str:
        text = self._pieces.decode([id_ - SHIFT for id_ in ids if id_ >= self.unknown_id])
        return "\n".join(line.strip() for line in text.split(NEWLINE))

    def to_bytes(self) -> bytes:
        return self._model

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        return cls(stored)


def spell_piece(piece: str) -> bytes:
    return ("\n" if piece == NEWLINE else piece.replace(SPACE, " ")).encode()


def _normalization(sentences: Sequence[str], lowercase: bool) -> dict[str, Any]:
    """Options for NFKC that spare the text's own marks and numerals, or "，" would become ","."""
    name = "nmt_nfkc_cf" if lowercase else "nmt_nfkc"
    seen: set[str] = set()
    for sentence in itertools.filterfalse(str.isascii, sentences):
        seen.update(sentence)
    kept = {
        character
        for character in seen
        if unicodedata.category(character)[0] in "PSN"
        and not unicodedata.is_normalized("NFKC", character)
        and not (lowercase and character.isupper())
    }
    if not kept:
        return {"normalization_rule_name": name}
    return {"normalizer": _without(name, frozenset(kept)), "required_chars": "".join(sorted(kept))}


@functools.lru_cache(maxsize=4)  # It takes a second.
def _without(rules: str, kept: frozenset[str]) -> sentencepiece.SentencePieceNormalizer:
    sentencepiece.set_min_log_level(2)
    pairs = sentencepiece.SentencePieceNormalizer(rule_name=rules).decompile()
    return sentencepiece.SentencePieceNormalizer(norm_map=[p for p in pairs if p[0] not in kept])


def _explain(message: str, size: int, algorithm: str) -> InputError:
    if most := re.search(r"<= (\d+)", message):
        cure = f"it fills at most {most[1]}. Lower vocab.size or add text"
    elif least := _TOO_FEW.search(message):
        cure = f"its characters alone need {least[1]}. Raise vocab.size"
    else:
        cure = message.splitlines()[0]
    return InputError(f"This corpus cannot give {size} {algorithm} pieces: {cure}.")
