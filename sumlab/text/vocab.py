"""Builds, saves and loads tokenizers."""

import dataclasses
import hashlib
import heapq
import itertools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from sumlab.base.config import UNKEYED, Config
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import atomic_write, hash_files, user_path
from sumlab.base.formats import read_record, write_record
from sumlab.text.ported import PortedTokenizer
from sumlab.text.subwords import SubwordTokenizer
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.word_vocab import RESERVED, WordTokenizer, read_vocab_file
from sumlab.text.words import VERSION

RECORD = "vocab_info.json"
_TOKENIZERS: dict[str, type[Tokenizer]] = {
    WordTokenizer.kind: WordTokenizer,
    SubwordTokenizer.kind: SubwordTokenizer,
    PortedTokenizer.kind: PortedTokenizer,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class VocabConfig(Config):
    kind: Literal["word", "unigram", "bpe"] = "word"  # Whole words, or a SentencePiece algorithm.
    size: int = 50_000  # Words: at most this many ids. Subwords: pieces, plus 103 reserved ids.
    # Subwords: fewer if the text cannot fill `size`, and more if its characters alone need more.
    flexible: bool = False
    lowercase: bool = True  # Whether text is lowercased.
    max_examples: int | None = None  # Learn from a fixed sample of this many.
    # Take the words from a `vocab` file of See et al. instead. Keys hold its content, not its path.
    file: str | None = dataclasses.field(default=None, metadata=UNKEYED)

    def validate(self) -> None:
        self.require_at_least(len(RESERVED) + 1, "size")
        self.require_at_least(1, "max_examples")
        self.require(self.lowercase or self.kind != "word", "lowercase", "be true for words")
        self.require(self.file is None or self.kind == "word", "kind", "be word with a file")

    def share(self, sources: int) -> int | None:
        """The examples that each of so many sources gives."""
        return self.max_examples and math.ceil(self.max_examples / sources)


def build_tokenizer(
    config: VocabConfig,
    *sources: Iterable[Example],
    keep: Callable[[Example], bool] | None = None,
) -> Tokenizer:
    """Learns from documents and references alike. `keep` sees only the rows that are drawn."""
    if config.file is not None:
        return read_vocab_file(user_path(config.file), config.size)
    if share := config.share(len(sources)):
        # By hash, since corpora are often sorted by source or date.
        sources = tuple(
            heapq.nsmallest(share, rows, key=lambda e: hashlib.sha256(e.id.encode()).digest())
            for rows in sources
        )
    examples = filter(keep, itertools.chain(*sources))
    texts = (text for example in examples for text in (*example.documents, *example.references))
    if config.kind == "word":
        return WordTokenizer.train(texts, config.size)
    return SubwordTokenizer.train(
        texts,
        config.size,
        algorithm=config.kind,
        lowercase=config.lowercase,
        flexible=config.flexible,
    )


def save_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    path = folder / tokenizer.filename
    with atomic_write(path) as partial:
        partial.write_bytes(tokenizer.to_bytes())
    record = {"kind": tokenizer.kind, "size": tokenizer.size, "checksum": hash_files([path])}
    record["tokenization"] = tokenizer.version if isinstance(tokenizer, WordTokenizer) else VERSION
    write_record(folder / RECORD, record)


def load_tokenizer(folder: Path) -> Tokenizer:
    record = read_record(folder / RECORD)
    kind, version = _TOKENIZERS.get(record.get("kind", "")), tokenization(folder)
    if kind is None or version not in range(1, VERSION + 1):
        raise InputError(f"{folder} has a kind of tokenizer that this sumlab lacks; upgrade it.")
    path = folder / kind.filename
    if not path.is_file() or hash_files([path]) != record["checksum"]:
        raise InputError(f"{path} is missing or has changed since it was saved; restore it.")
    if kind is WordTokenizer:
        return WordTokenizer.from_bytes(path.read_bytes(), version)
    return kind.from_bytes(path.read_bytes())


def tokenization(folder: Path) -> int:
    """The version of the rules for words when the tokenizer in `folder` was made."""
    return read_record(folder / RECORD).get("tokenization", 1)


def tokenizer_files(folder: Path) -> list[Path]:
    return [folder / load_tokenizer(folder).filename]
