"""The .bin files of See et al. (2017): each record is an 8-byte length and a tf.Example."""

import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.data import layout, limits, streams
from sumlab.data.native import names
from sumlab.data.native.datasets import ShardFiles, Texts
from sumlab.data.native.markers import to_sentences
from sumlab.errors import InputError

_log = logging.getLogger(__name__)

_LENGTH_BYTES = 8


class SeeBin(ShardFiles):
    kind = ".bin files of See et al."
    usable_options = ("encoding", "document_column", "summary_column")

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        shards = [file for file in files if streams.format_suffix(file) == ".bin"]
        return shards and shards + [file for file in files if file.name == "vocab"]

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        shards = [file for file in files if file.name != "vocab"]
        wholes = {(file.parent, names.stem_of(file)) for file in shards}
        chunks = {file for file in shards if wholes.intersection(_possible_wholes(file))}
        if chunks:
            _log.info("Reading the whole .bin files, and not their %d chunks too.", len(chunks))
        return names.group_shards(set(shards) - chunks, root)

    def read_shard(self, file: Path) -> Iterator[Texts]:
        from google.protobuf.message import DecodeError
        from tensorflow_datasets.proto import tf_example_pb2

        for number, record in enumerate(_records(file), start=1):
            try:
                features = tf_example_pb2.Example.FromString(record).features.feature
            except DecodeError:
                features = None
            if not features:
                raise _damaged(file, number, "is not a tf.Example")
            yield self._texts(features, f"{file}, record {number}")

    def _texts(self, features: Mapping[str, Any], where: str) -> Texts:
        article = self.options.document_column or "article"
        abstract = self.options.summary_column or "abstract"
        # Articles alone can be summarized, but another feature may be the summary misnamed.
        labelled = len(features) > 1 or self.options.summary_column
        documents = self._decode(features, article, "--document_column", where)
        summaries = self._decode(features, abstract, "--summary_column", where) if labelled else ()
        return documents, tuple(map(to_sentences, summaries))

    def _decode(
        self, features: Mapping[str, Any], name: str, flag: str, where: str
    ) -> tuple[str, ...]:
        if name not in features or not features[name].bytes_list.value:
            raise InputError(
                f"{where} has no text named {name!r}.\n"
                f"Give {flag} as one of its features: {layout.abridge(sorted(features))}."
            )
        encoding = self.options.encoding or "utf-8"
        try:
            return tuple(value.decode(encoding) for value in features[name].bytes_list.value)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{where}: {name!r} is not {encoding} text. Copy it again, or give --encoding."
            ) from error


def _possible_wholes(file: Path) -> list[tuple[Path, str]]:
    """Where train.bin would be if this were train_000.bin: beside it, or a folder up."""
    chunk = re.fullmatch(r"(.+)_\d+", names.stem_of(file))
    return [(file.parent, chunk[1]), (file.parent.parent, chunk[1])] if chunk else []


def _records(file: Path) -> Iterator[bytes]:
    with streams.open_binary(file) as stream:
        for number in itertools.count(1):
            header = stream.read(_LENGTH_BYTES)
            if not header:
                return
            if len(header) < _LENGTH_BYTES:
                raise _damaged(file, number, "is cut off")
            length = int.from_bytes(header, "little")
            if length > limits.MAX_RECORD_BYTES:
                limit = f"the limit of {limits.MAX_RECORD_BYTES >> 20} MB"
                raise _damaged(file, number, f"claims {length:,} bytes, over {limit}")
            record = stream.read(length)
            if len(record) < length:
                raise _damaged(file, number, f"is cut off at {len(record):,} of {length:,} bytes")
            yield record


def _damaged(file: Path, number: int, fault: str) -> InputError:
    if number == 1 and (impostor := _impostor(file)):
        return InputError(f"{file} is not a .bin file of articles. It looks like {impostor}")
    return InputError(
        f"{file} is truncated, corrupt or not in the format of See et al.: record {number} {fault}."
        "\nDownload or copy it again."
    )


def _impostor(file: Path) -> str | None:
    """What else the file is, by its first bytes, and what to do about that."""
    from sumlab.data.tfds.records import checksum_of

    streams.refuse_web_page(file)
    with streams.open_binary(file) as stream:
        start = stream.read(12)
    if start[8:] == checksum_of(start[:8]).to_bytes(4, "little"):
        return "a TFRecord file.\nGive the folder that TensorFlow Datasets prepared it in."
    # torch.save writes a zip archive, and used to write a pickle that opens with a long integer.
    if start.startswith((b"PK\3\4", b"\x80\2\x8a\n")) or start[8:10] == b'{"':
        return "a model's weights or a zip archive.\nGive a model as --model; unpack an archive."
    return None
