"""The stage that takes in word vectors from a text file, as GloVe and fastText publish them."""

import dataclasses
import os
from pathlib import Path
from typing import ClassVar

import numpy as np

from sumlab.base import streams
from sumlab.base.config import UNKEYED, Config
from sumlab.base.errors import InputError
from sumlab.base.files import hash_files, user_path
from sumlab.base.formats import write_record
from sumlab.runs.stage import Stage
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import CONFIG, read_weights, write_weights
from sumlab.text.vocab import save_tokenizer
from sumlab.text.word_vocab import RESERVED, WordTokenizer
from sumlab.text.words import tokenize

_TABLE = "embedding"  # As `nnx.Embed` names it.


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordVectorsConfig(Config):
    # A path, or a name under --data_dir. Keys hold its content.
    file: str = dataclasses.field(default="glove.840B.300d.txt", metadata=UNKEYED)
    size: int = 50_000  # The most ids. The file's first words are taken to be its most frequent.

    def validate(self) -> None:
        self.require_at_least(len(RESERVED) + 1, "size")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordVectors(Stage):
    """Its folder is a model's part: a word vocabulary, and a vector for each id."""

    kind: ClassVar[str] = "words"

    name: str = "words"
    config: WordVectorsConfig

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        return {"file": hash_files([self._path(workspace)])}

    def run(self, folder: Path, workspace: Workspace) -> None:
        vectors = read_vectors(self._path(workspace), self.config.size - len(RESERVED))
        table_VD = np.pad(np.stack(list(vectors.values())), ((len(RESERVED), 0), (0, 0)))
        save_tokenizer(WordTokenizer(list(vectors)), folder)
        write_weights(folder, {_TABLE: table_VD})
        write_record(folder / CONFIG, {"dim": table_VD.shape[1]})

    def _path(self, workspace: Workspace) -> Path:
        for path in (user_path(self.config.file), workspace.local(self.config.file)):
            if path and os.path.isfile(path):  # noqa: PTH113 (Path raises on an overlong name)
                return path
        raise InputError(
            f"There is no file {self.config.file}, here or under --data_dir.\n"
            f"Download GloVe's vectors, and give their text file as --set={self.name}.file=FILE."
        )


def read_table(folder: Path) -> np.ndarray:
    """The vectors [V, D] in a stage's folder. Those of reserved ids, such as [UNK], are zero."""
    return read_weights(folder)[_TABLE]


def read_vectors(path: Path, limit: int) -> dict[str, np.ndarray]:
    """The first words that are one token of ours. Of several spellings, the first counts."""
    streams.refuse_web_page(path)
    vectors: dict[str, np.ndarray] = {}
    dim = 0
    for number, line in enumerate(streams.read_lines(path), start=1):
        fields = line.rstrip().split(" ")
        if not line.strip() or (number == 1 and len(fields) == 2 and "".join(fields).isdecimal()):
            continue  # fastText's first line has the two sizes.
        dim = dim or len(fields) - 1
        try:
            if not 0 < dim < len(fields):
                raise ValueError
            vector = np.asarray_chkfinite(fields[-dim:], np.float32)
        except ValueError:
            raise InputError(
                f"{path}, line {number}: expected a word and {dim or 'its'} numbers, with spaces "
                "between them. Give vectors in GloVe's text format."
            ) from None
        if len(tokens := tokenize(" ".join(fields[:-dim]))) == 1:  # A few entries hold spaces.
            vectors.setdefault(tokens[0], vector)
        if len(vectors) == limit:
            break
    if not vectors:
        raise InputError(f"{path} holds no word vectors. Download or copy it again.")
    return vectors
