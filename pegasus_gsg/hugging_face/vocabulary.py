"""A checkpoint's tokenizer files, to and from a tokenizer."""

from typing import Any

from pegasus_gsg.hugging_face import pieces
from pegasus_gsg.hugging_face.files import Files
from pegasus_gsg.hugging_face.pieces import Spec
from sumlab.base.errors import InputError
from sumlab.text.ported import PortedTokenizer, Roles, tokens_by_id
from sumlab.text.subwords import SHIFT, SPACE, SubwordTokenizer
from sumlab.text.tokenizer import Subwords

SPEC = "tokenizer.json"
SETTINGS = "tokenizer_config.json"
_ADDED = "added_tokens.json"
FILES = (SPEC, SETTINGS, _ADDED, "spiece.model", "vocab.json", "merges.txt")

# These follow tokenizer.json to the letter. A model's own class takes only the tokens from it.
_GENERIC = ("PreTrainedTokenizerFast", "TokenizersBackend")
_OWN_CLASSES = {"pegasus": ("Pegasus",), "bart": ("Bart", "Roberta"), "t5": ("T5", "MT5")}
_USUAL_SENTINELS = 100


def import_tokenizer(
    files: Files, family: str, *, size: int, pad_id: int, start_id: int, end_id: int
) -> PortedTokenizer:
    settings = files.json(SETTINGS)
    kind = settings.get("tokenizer_class") or _OWN_CLASSES[family][0]
    if kind in _GENERIC:
        files.path(SPEC)
        spec = files.json(SPEC)
    elif kind.removesuffix("Fast").removesuffix("Tokenizer") in _OWN_CLASSES[family]:
        read = {"pegasus": _pegasus_spec, "bart": _bart_spec, "t5": _t5_spec}[family]
        spec = read(files, settings)
        spec["added_tokens"] = _added_tokens(spec, files, settings)
    else:
        raise InputError(f"Its tokenizer is a {kind}, which sumlab cannot read.")
    if (spec.get("decoder") or {}).get("type") not in ("ByteLevel", "Metaspace"):
        raise InputError("Its tokenizer is neither byte-level BPE nor made of SentencePiece's.")

    ids = {token: id_ for id_, token in tokens_by_id(spec).items() if id_ < size}
    unknown = _content(settings.get("unk_token")) or pieces.UNKNOWN_PIECE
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
        spec = pieces.own_spec(tokenizer.to_bytes())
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


def _pegasus_spec(files: Files, settings: dict[str, Any]) -> Spec:
    if stored := files.json(SPEC):
        return pieces.pegasus_spec(stored["model"]["vocab"], _rules(stored))
    if settings.get("offset", SHIFT) != SHIFT:
        raise InputError(f"Its tokenizer's offset is not {SHIFT}, so it needs a {SPEC}.")
    vocab, rules, _ = pieces.read_pieces(files.path("spiece.model").read_bytes())
    return pieces.pegasus_spec(pieces.with_reserved(vocab), rules)


def _t5_spec(files: Files, settings: dict[str, Any]) -> Spec:
    if stored := files.json(SPEC):
        return pieces.t5_spec(stored["model"]["vocab"], _rules(stored))
    vocab, rules, _ = pieces.read_pieces(files.path("spiece.model").read_bytes())
    count = settings.get("extra_ids", _USUAL_SENTINELS)
    return pieces.t5_spec(pieces.with_sentinels(vocab, count), rules)


def _rules(stored: Spec) -> str | None:
    """SentencePiece's normalization, wherever it is among the normalizers."""
    normalizer = stored.get("normalizer") or {}
    steps = normalizer.get("normalizers", [normalizer])
    return next(filter(None, (step.get("precompiled_charsmap") for step in steps)), None)


def _bart_spec(files: Files, settings: dict[str, Any]) -> Spec:
    if stored := files.json(SPEC):
        vocab, merges = stored["model"]["vocab"], stored["model"]["merges"]
    else:
        files.path("vocab.json")
        vocab = files.json("vocab.json")
        lines = files.path("merges.txt").read_text(encoding="utf-8").split("\n")
        merges = [line for line in lines if line and not line.startswith("#version")]
    space = bool(settings.get("add_prefix_space"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": space, "trim_offsets": True}
    special = [name for name in ("<s>", "<pad>", "</s>", "<unk>", "<mask>") if name in vocab]
    spec = {
        "version": "1.0",
        "added_tokens": [pieces.added_token(vocab[name], name, special=True) for name in special],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }
    return spec | {"post_processor": _template([vocab["<s>"]], vocab["</s>"], spec)}


def _added_tokens(spec: Spec, files: Files, settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The usual special tokens, and whatever was added later, wherever that is recorded."""
    recorded = [
        *({"id": id_, "content": content} for content, id_ in files.json(_ADDED).items()),
        *files.json(SPEC).get("added_tokens", []),
        *(t | {"id": int(id_)} for id_, t in settings.get("added_tokens_decoder", {}).items()),
    ]
    tokens = {}
    for token in recorded:
        plain = pieces.added_token(token["id"], token["content"], special=False)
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


def _content(token: str | dict[str, Any] | None) -> str | None:
    return token["content"] if isinstance(token, dict) else token
