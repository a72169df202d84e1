"""A checkpoint's tokenizer files, to and from a tokenizer.

Every kind of file becomes the content of a tokenizer.json, which is called a spec here. That goes
for SentencePiece models too, with the reserved ids of PEGASUS or the sentinels of T5.
"""

import base64
import re
from typing import Any

import sentencepiece

from pegasus_gsg.hugging_face.architecture import Family
from pegasus_gsg.hugging_face.files import Files
from sumlab.base.errors import InputError
from sumlab.text.ported import PortedTokenizer, Roles, tokens_by_id
from sumlab.text.subwords import NEWLINE, SHIFT, SPACE, SubwordTokenizer
from sumlab.text.tokenizer import Subwords

Spec = dict[str, Any]
_Vocab = list[list[Any]]  # SentencePiece's pieces by id, each with its score.

SPEC = "tokenizer.json"
SETTINGS = "tokenizer_config.json"
_ADDED = "added_tokens.json"
FILES = (SPEC, SETTINGS, _ADDED, "spiece.model", "vocab.json", "merges.txt")

# These classes of `transformers` follow tokenizer.json exactly. A model's own class takes only the
# tokens from that file, and builds the rest itself.
_GENERIC = ("PreTrainedTokenizerFast", "TokenizersBackend")
_OWN_CLASSES = {"pegasus": ("Pegasus",), "bart": ("Bart", "Roberta"), "t5": ("T5", "MT5")}
_USUAL_SENTINELS = 100
_RESERVED = ("<pad>", "</s>", "<mask_1>", "<mask_2>", *(f"<unk_{n}>" for n in range(2, SHIFT)))
_UNKNOWN_PIECE = "<unk>"
# mT5's are pieces of its SentencePiece model, and so start with a space. T5's are added after it.
_SENTINEL = re.compile(rf"{SPACE}?<extra_id_\d+>")
_METASPACE = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "always", "split": True}
_LINE_BREAK = r"[\n\x0b\x0c\r\x1c-\x1e\u0085\u2028\u2029]"  # Those of `str.splitlines`.
_BLANK = r"[\s\x1c-\x1f]"


def import_tokenizer(
    files: Files, family: Family, *, size: int, pad_id: int, start_id: int, end_id: int
) -> PortedTokenizer:
    settings = files.json(SETTINGS)
    kind = settings.get("tokenizer_class") or _OWN_CLASSES[family][0]
    if kind in _GENERIC:
        spec = files.json(SPEC, required=True)
    elif kind.removesuffix("Fast").removesuffix("Tokenizer") in _OWN_CLASSES[family]:
        read = {"pegasus": _pegasus_spec, "bart": _bart_spec, "t5": _t5_spec}[family]
        spec = read(files, settings)
        spec["added_tokens"] = _added_tokens(spec, files, settings)
    else:
        raise InputError(f"Its tokenizer is a {kind}, which sumlab cannot read.")
    if (spec.get("decoder") or {}).get("type") not in ("ByteLevel", "Metaspace"):
        raise InputError("Its tokenizer is neither byte-level BPE nor made of SentencePiece's.")

    ids = {token: id_ for id_, token in tokens_by_id(spec).items() if id_ < size}
    stated = settings.get("unk_token")
    unknown = (stated["content"] if isinstance(stated, dict) else stated) or _UNKNOWN_PIECE
    if unknown not in ids:
        raise InputError(f"Its tokenizer has no {unknown}. Use the one that it was trained with.")

    def mask_id(own: str, sentinel: str) -> int:
        # bart-large-cnn has no row for its <mask>. Byte-level text never gives <unk>, which serves.
        names = (own, SPACE + sentinel, sentinel, "<mask>", unknown)
        return next(ids[name] for name in names if name in ids)

    roles = Roles(
        size=size,
        pad_id=pad_id,
        start_id=start_id,
        end_id=end_id,
        unknown_id=ids[unknown],
        sentence_mask_id=mask_id("<mask_1>", "<extra_id_0>"),
        word_mask_id=mask_id("<mask_2>", "<extra_id_1>"),
        prefix_ids=_prefix(spec.get("post_processor") or _template([], end_id, spec), end_id),
    )
    tokenizer = PortedTokenizer(spec, roles)
    tokenizer.decode(tokenizer.encode("A test."))  # Fails now, if at all, and not in a worker.
    return tokenizer


def export_tokenizer(tokenizer: Subwords, source_length: int) -> dict[str, Any]:
    """The content of each file, by name."""
    if isinstance(tokenizer, PortedTokenizer):
        spec = tokenizer.spec
    else:
        assert isinstance(tokenizer, SubwordTokenizer)
        spec = own_spec(tokenizer.to_bytes())
    tokens = tokens_by_id(spec)
    roles = {"pad": tokenizer.pad_id, "eos": tokenizer.end_id, "unk": tokenizer.unknown_id}
    if tokenizer.prefix_ids:
        roles["bos"] = tokenizer.prefix_ids[0]
    if tokenizer.word_mask_id != tokenizer.unknown_id:
        roles["mask"] = tokenizer.word_mask_id
    settings = {
        "tokenizer_class": _GENERIC[0],
        "model_max_length": source_length,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        **{f"{role}_token": tokens[id_] for role, id_ in roles.items()},
    }
    template = _template(list(tokenizer.prefix_ids), tokenizer.end_id, spec)
    return {SPEC: spec | {"post_processor": template}, SETTINGS: settings}


def own_spec(stored: bytes) -> Spec:
    """What a SubwordTokenizer does.

    Its <n> is renamed to the line break that it stands for. BPE needs no merges to find that one
    character, and `transformers` decodes it as a line break.
    """
    vocab, rules, is_bpe = _read_pieces(stored)
    vocab = [["\n" if piece == NEWLINE else piece, score] for piece, score in _with_reserved(vocab)]
    normalizers = [
        _replace(rf"\A{_BLANK}+|{_BLANK}+\z", ""),
        _replace(f"{_BLANK}*{_LINE_BREAK}{_BLANK}*", NEWLINE),
        _normalize(rules),
        _replace(r"\A +| +\z", ""),
        _replace(" {2,}", " "),
        _replace(NEWLINE, "\n"),
    ]
    return _spec(_bpe(vocab) if is_bpe else _unigram(vocab), normalizers, vocab)


def _pegasus_spec(files: Files, settings: dict[str, Any]) -> Spec:
    """What the PegasusTokenizer of `transformers` does: a line break is a space."""
    stored = files.json(SPEC)
    vocab, rules = _pieces_and_rules(files, stored)
    if not stored:
        if settings.get("offset", SHIFT) != SHIFT:
            raise InputError(f"Its tokenizer's offset is not {SHIFT}, so it needs a {SPEC}.")
        vocab = _with_reserved(vocab)
    first = _normalize(rules) if rules else _replace(r"\n", " ")
    return _spec(_unigram(vocab), [first, _replace(" {2,}", " ")], vocab)


def _t5_spec(files: Files, settings: dict[str, Any]) -> Spec:
    """What the T5Tokenizer of `transformers` does: any run of white space is one space."""
    stored = files.json(SPEC)
    vocab, rules = _pieces_and_rules(files, stored)
    if not (stored or any(_SENTINEL.fullmatch(piece) for piece, _ in vocab)):
        count = settings.get("extra_ids", _USUAL_SENTINELS)
        vocab += [[f"<extra_id_{n}>", 0.0] for n in reversed(range(count))]
    spec = _spec(_unigram(vocab), [_normalize(rules)] if rules else [], vocab)
    steps = [{"type": "WhitespaceSplit"}, _METASPACE]
    return spec | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def _bart_spec(files: Files, settings: dict[str, Any]) -> Spec:
    if stored := files.json(SPEC):
        vocab, merges = stored["model"]["vocab"], stored["model"]["merges"]
    else:
        vocab = files.json("vocab.json", required=True)
        lines = files.path("merges.txt").read_text(encoding="utf-8").split("\n")
        merges = [line for line in lines if line and not line.startswith("#version")]
    space = bool(settings.get("add_prefix_space"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": space, "trim_offsets": True}
    special = [name for name in ("<s>", "<pad>", "</s>", "<unk>", "<mask>") if name in vocab]
    spec = {
        "version": "1.0",
        "added_tokens": [_added_token(vocab[name], name, special=True) for name in special],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }
    return spec | {"post_processor": _template([vocab["<s>"]], vocab["</s>"], spec)}


def _pieces_and_rules(files: Files, stored: Spec) -> tuple[_Vocab, str | None]:
    """From tokenizer.json if there is one, or else from spiece.model."""
    if not stored:
        return _read_pieces(files.path("spiece.model").read_bytes())[:2]
    normalizer = stored.get("normalizer") or {}
    steps = normalizer.get("normalizers", [normalizer])
    rules = (step.get("precompiled_charsmap") for step in steps)
    return stored["model"]["vocab"], next(filter(None, rules), None)


def _read_pieces(stored: bytes) -> tuple[_Vocab, str, bool]:
    """The pieces by id with their scores, the normalization rules, and whether it is BPE."""
    try:
        model = sentencepiece.SentencePieceProcessor(model_proto=stored)
        ids = range(model.vocab_size())
    except (RuntimeError, ValueError) as error:
        raise InputError("spiece.model is damaged. Fetch it again.") from error
    vocab: _Vocab = [[model.id_to_piece(id_), model.get_score(id_)] for id_ in ids]
    rules = _field(stored, 3, 2) or b""  # normalizer_spec.precompiled_charsmap
    is_bpe = _field(stored, 2, 3) == 2  # trainer_spec.model_type
    return vocab, base64.b64encode(rules).decode(), is_bpe


def _with_reserved(vocab: _Vocab) -> _Vocab:
    """PEGASUS's ids, which replace the first two pieces."""
    # The scores are those of `transformers`. The lowest sets the cost of an unknown character.
    return [[name, 0.0 if n < 4 else -100.0] for n, name in enumerate(_RESERVED)] + vocab[2:]


def _field(message: Any, *numbers: int) -> Any:
    """Reads a field by number, since SentencePiece's schema needs the newest protobuf."""
    from google.protobuf import empty_pb2, unknown_fields

    for number in numbers:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message or b""))
        message = next((field.data for field in fields if field.field_number == number), None)
    return message


def _added_tokens(spec: Spec, files: Files, settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The usual special tokens, and whatever was added later, wherever that is recorded."""
    recorded = [
        *({"id": id_, "content": content} for content, id_ in files.json(_ADDED).items()),
        *files.json(SPEC).get("added_tokens", []),
        *(t | {"id": int(id_)} for id_, t in settings.get("added_tokens_decoder", {}).items()),
    ]
    tokens = {}
    for token in recorded:
        plain = _added_token(token["id"], token["content"], special=False)
        tokens[token["id"]] = {key: token.get(key, default) for key, default in plain.items()}
    tokens |= {token["id"]: token for token in spec["added_tokens"]}
    return [tokens[id_] for id_ in sorted(tokens)]


def _template(prefix: list[int], end_id: int, spec: Spec) -> Spec:
    tokens = tokens_by_id(spec)
    names = {tokens[id_]: id_ for id_ in (*prefix, end_id)}
    *before, end = ({"SpecialToken": {"id": tokens[i], "type_id": 0}} for i in (*prefix, end_id))
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [*before, first, end],
        "pair": [*before, first, second, end],
        "special_tokens": {t: {"id": t, "ids": [id_], "tokens": [t]} for t, id_ in names.items()},
    }


def _prefix(processor: Spec, end_id: int) -> list[int]:
    """The ids that go before a text. The end token alone must follow it."""
    frame: list[int | None] = []
    if processor["type"] == "RobertaProcessing":
        frame = [processor["cls"][1], None, processor["sep"][1]]
    for part in processor.get("single", []):
        special = part.get("SpecialToken")
        frame += processor["special_tokens"][special["id"]]["ids"] if special else [None]
    if frame[-2:] != [None, end_id]:
        raise InputError(f"Its tokenizer does not end a text with eos_token_id={end_id} alone.")
    return [id_ for id_ in frame[:-1] if id_ is not None]


def _added_token(id_: int, content: str, *, special: bool) -> dict[str, Any]:
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": not special}
    return {"id": id_, "content": content, "special": special, **plain}


def _spec(model: Spec, normalizers: list[Spec], vocab: _Vocab) -> Spec:
    special = {*_RESERVED, _UNKNOWN_PIECE}
    return {
        "version": "1.0",
        "added_tokens": [
            _added_token(id_, piece, special=True)
            for id_, (piece, _) in enumerate(vocab)
            if piece in special or _SENTINEL.fullmatch(piece)
        ],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": _METASPACE,
        "decoder": _METASPACE,
        "model": model,
    }


def _unigram(vocab: _Vocab) -> Spec:
    pieces = [piece for piece, _ in vocab]
    if _UNKNOWN_PIECE not in pieces:
        raise InputError(
            f"The tokenizer has no {_UNKNOWN_PIECE}. Use the one that the model was trained with."
        )
    return {"type": "Unigram", "unk_id": pieces.index(_UNKNOWN_PIECE), "vocab": vocab}


def _bpe(vocab: _Vocab) -> Spec:
    """SentencePiece joins whichever neighbours spell its earliest piece, so each way of cutting
    a piece in two is a merge."""
    ids = {piece: id_ for id_, (piece, _) in enumerate(vocab)}
    merges = [
        [piece[:cut], piece[cut:]]
        for piece, _ in vocab[len(_RESERVED) + 1 :]
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    unknown = {"unk_token": _UNKNOWN_PIECE, "fuse_unk": True}
    return {"type": "BPE", "vocab": ids, "merges": merges, **unknown}


def _normalize(rules: str) -> Spec:
    return {"type": "Precompiled", "precompiled_charsmap": rules}


def _replace(pattern: str, content: str) -> Spec:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
