"""SentencePiece models as tokenizer.json, with the reserved ids of PEGASUS or T5's sentinels."""

import base64
import re
from typing import Any

import sentencepiece

from sumlab.base.errors import InputError
from sumlab.text.subwords import NEWLINE, SHIFT, SPACE

Spec = dict[str, Any]  # The content of a tokenizer.json.

RESERVED = ("<pad>", "</s>", "<mask_1>", "<mask_2>", *(f"<unk_{n}>" for n in range(2, SHIFT)))
UNKNOWN_PIECE = "<unk>"
# mT5's are pieces of its SentencePiece model, and so start with a space. T5's are added after it.
_SENTINEL = re.compile(rf"{SPACE}?<extra_id_\d+>")
_METASPACE = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "always", "split": True}
_LINE_BREAK = r"[\n\x0b\x0c\r\x1c-\x1e\u0085\u2028\u2029]"  # Those of `str.splitlines`.
_BLANK = r"[\s\x1c-\x1f]"


def read_pieces(stored: bytes) -> tuple[list[list[Any]], str, bool]:
    """The pieces by id with their scores, the normalization rules, and whether it is BPE."""
    try:
        model = sentencepiece.SentencePieceProcessor(model_proto=stored)
        ids = range(model.vocab_size())
    except (RuntimeError, ValueError) as error:
        raise InputError("spiece.model is damaged. Fetch it again.") from error
    vocab: list[list[Any]] = [[model.id_to_piece(id_), model.get_score(id_)] for id_ in ids]
    rules = _field(stored, 3, 2) or b""  # normalizer_spec.precompiled_charsmap
    is_bpe = _field(stored, 2, 3) == 2  # trainer_spec.model_type
    return vocab, base64.b64encode(rules).decode(), is_bpe


def with_reserved(vocab: list[list[Any]]) -> list[list[Any]]:
    """PEGASUS's ids, which replace the first two pieces."""
    # The scores are those of `transformers`. The lowest sets the cost of an unknown character.
    return [[name, 0.0 if n < 4 else -100.0] for n, name in enumerate(RESERVED)] + vocab[2:]


def with_sentinels(vocab: list[list[Any]], count: int) -> list[list[Any]]:
    """T5's ids: unless the pieces hold the sentinels already, these follow, the first one last."""
    if any(_SENTINEL.fullmatch(piece) for piece, _ in vocab):
        return vocab
    return vocab + [[f"<extra_id_{n}>", 0.0] for n in reversed(range(count))]


def _field(message: Any, *numbers: int) -> Any:
    """By number, since SentencePiece's own schema imports only with the newest protobuf."""
    from google.protobuf import empty_pb2, unknown_fields

    for number in numbers:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message or b""))
        message = next((field.data for field in fields if field.field_number == number), None)
    return message


def pegasus_spec(vocab: list[list[Any]], rules: str | None) -> Spec:
    """What the PegasusTokenizer of `transformers` does: a line break is a space."""
    first = _normalize(rules) if rules else _replace(r"\n", " ")
    return _spec(_unigram(vocab), [first, _replace(" {2,}", " ")], vocab)


def t5_spec(vocab: list[list[Any]], rules: str | None) -> Spec:
    """What the T5Tokenizer of `transformers` does: any run of white space is one space."""
    spec = _spec(_unigram(vocab), [_normalize(rules)] if rules else [], vocab)
    steps = [{"type": "WhitespaceSplit"}, _METASPACE]
    return spec | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def own_spec(stored: bytes) -> Spec:
    """What a SubwordTokenizer does. Its <n> is renamed to the line break that it stands for,
    which BPE needs no merges to find, and which `transformers` then decodes as one."""
    vocab, rules, is_bpe = read_pieces(stored)
    vocab = [["\n" if piece == NEWLINE else piece, score] for piece, score in with_reserved(vocab)]
    normalizers = [
        _replace(rf"\A{_BLANK}+|{_BLANK}+\z", ""),
        _replace(f"{_BLANK}*{_LINE_BREAK}{_BLANK}*", NEWLINE),
        _normalize(rules),
        _replace(r"\A +| +\z", ""),
        _replace(" {2,}", " "),
        _replace(NEWLINE, "\n"),
    ]
    return _spec(_bpe(vocab) if is_bpe else _unigram(vocab), normalizers, vocab)


def added_token(id_: int, content: str, *, special: bool) -> dict[str, Any]:
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": not special}
    return {"id": id_, "content": content, "special": special, **plain}


def _spec(model: Spec, normalizers: list[Spec], vocab: list[list[Any]]) -> Spec:
    special = {*RESERVED, UNKNOWN_PIECE}
    return {
        "version": "1.0",
        "added_tokens": [
            added_token(id_, piece, special=True)
            for id_, (piece, _) in enumerate(vocab)
            if piece in special or _SENTINEL.fullmatch(piece)
        ],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": _METASPACE,
        "decoder": _METASPACE,
        "model": model,
    }


def _unigram(vocab: list[list[Any]]) -> Spec:
    pieces = [piece for piece, _ in vocab]
    if UNKNOWN_PIECE not in pieces:
        raise InputError(
            f"The tokenizer has no {UNKNOWN_PIECE}. Use the one that the model was trained with."
        )
    return {"type": "Unigram", "unk_id": pieces.index(UNKNOWN_PIECE), "vocab": vocab}


def _bpe(vocab: list[list[Any]]) -> Spec:
    """SentencePiece joins whichever neighbours spell its earliest piece, so each way of cutting
    a piece in two is a merge."""
    ids = {piece: id_ for id_, (piece, _) in enumerate(vocab)}
    merges = [
        [piece[:cut], piece[cut:]]
        for piece, _ in vocab[len(RESERVED) + 1 :]
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    unknown = {"unk_token": UNKNOWN_PIECE, "fuse_unk": True}
    return {"type": "BPE", "vocab": ids, "merges": merges, **unknown}


def _normalize(rules: str) -> Spec:
    return {"type": "Precompiled", "precompiled_charsmap": rules}


def _replace(pattern: str, content: str) -> Spec:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
