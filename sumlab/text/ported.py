"""Tokenizers in the format of Hugging Face's `tokenizers` library, which come with its models."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from sumlab.base.errors import InputError
from sumlab.text.subwords import spell_piece
from sumlab.text.tokenizer import UNKNOWN, Subwords

# Byte-level BPE writes a printable byte as itself, and the others in order from U+0100.
_BYTES = dict(enumerate([*range(33), *range(127, 161), 173], start=256))


class Roles(NamedTuple):
    """The ids to which a model gives a role. Its tokenizer.json does not say them."""

    size: int  # Rows of its embedding, which may be more or fewer than there are tokens.
    pad_id: int
    start_id: int
    end_id: int
    unknown_id: int
    sentence_mask_id: int
    word_mask_id: int
    prefix_ids: Sequence[int]


class PortedTokenizer(Subwords):
    """Byte-level BPE, or SentencePiece's pieces. `spec` is the content of a tokenizer.json."""

    kind: ClassVar[str] = "tokenizers"
    filename: ClassVar[str] = "subwords.json"

    def __init__(self, spec: dict[str, Any], roles: Roles) -> None:
        self.spec = spec
        self.roles = roles
        self.size, self.pad_id = roles.size, roles.pad_id
        self.start_id, self.end_id, self.unknown_id = roles.start_id, roles.end_id, roles.unknown_id
        self.sentence_mask_id, self.word_mask_id = roles.sentence_mask_id, roles.word_mask_id
        self.prefix_ids = tuple(roles.prefix_ids)
        self._special = {token["id"] for token in spec["added_tokens"] if token["special"]}
        self._special |= {self.pad_id, self.end_id, self.unknown_id, *self.prefix_ids}
        self._byte_level = spec["decoder"]["type"] == "ByteLevel"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.roles)  # For worker processes, without the encoder.

    def encode(self, text: str) -> list[int]:
        return self._encoder(text) if text.strip() else []

    def encode_sentences(self, sentences: Sequence[str]) -> list[list[int]]:
        space = " " if self._byte_level else ""  # SentencePiece adds its own.
        return [
            self.encode(space + text if index else text) for index, text in enumerate(sentences)
        ]

    def decode(self, ids: Iterable[int]) -> str:
        parts = (UNKNOWN.encode() if i == self.unknown_id else self.spellings[i] for i in ids)
        text = b"".join(parts).decode(errors="replace")
        return "\n".join(line.strip() for line in text.split("\n"))

    def to_bytes(self) -> bytes:
        return json.dumps({"roles": self.roles._asdict(), "tokenizer": self.spec}).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        record = json.loads(stored)
        return cls(record["tokenizer"], Roles(**record["roles"]))

    @functools.cached_property
    def spellings(self) -> list[bytes]:
        """The bytes that each id spells. Special tokens and unused rows spell nothing."""
        added = {token["id"]: token["content"] for token in self.spec["added_tokens"]}
        spellings = [b""] * self.size
        for id_, token in tokens_by_id(self.spec).items():
            if id_ in self._special:
                continue
            if id_ >= self.size:
                raise InputError(
                    f"The tokenizer gives {token!r} the id {id_}, but the model has only "
                    f"{self.size} ids. Use the tokenizer that the model was trained with."
                )
            if not self._byte_level:
                spellings[id_] = spell_piece(token)
            elif id_ in added:
                spellings[id_] = token.encode()
            else:
                spellings[id_] = token.translate(_BYTES).encode("latin-1", errors="replace")
        return spellings

    @functools.cached_property
    def _encoder(self) -> Callable[[str], list[int]]:
        import tokenizers

        # A text that says "</s>" must not end there. So special tokens get names that cannot
        # match, since spaces are gone by the time that the model sees a text.
        names = tokens_by_id(self.spec) | {id_: f" {id_} " for id_ in self._special}
        model = dict(self.spec["model"])
        if isinstance(model["vocab"], list):
            scores = dict(enumerate(score for _, score in model["vocab"]))
            model["vocab"] = [[names[id_], scores.get(id_, 0.0)] for id_ in sorted(names)]
        else:
            model["vocab"] = {name: id_ for id_, name in names.items()}
            model["unk_token"] = model.get("unk_token") and names[self.unknown_id]
        added = [token for token in self.spec["added_tokens"] if token["id"] not in self._special]
        plain = {"post_processor": None, "padding": None, "truncation": None}
        spec = self.spec | plain | {"model": model, "added_tokens": added}
        try:
            encoder: Any = tokenizers.Tokenizer.from_str(json.dumps(spec))
            if hasattr(encoder, "compile"):  # Since version 1, which transformers does not take.
                encoder = encoder.compile()
        except Exception as error:  # The library has no class of its own.
            raise InputError(f"This tokenizer cannot be read: {error}. Restore it.") from error
        return lambda text: list(encoder.encode(text, add_special_tokens=False).ids)


def tokens_by_id(spec: dict[str, Any]) -> dict[int, str]:
    vocab = spec["model"]["vocab"]
    if isinstance(vocab, list):  # Unigram: pairs of a piece and its score.
        tokens = {id_: piece for id_, (piece, _) in enumerate(vocab)}
    else:
        tokens = {id_: token for token, id_ in vocab.items()}
    return tokens | {token["id"]: token["content"] for token in spec["added_tokens"]}
