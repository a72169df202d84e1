"""The test output of See et al. (2017) as data: its articles/ and reference/ folders."""

import hashlib
import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import layout
from sumlab.data.dataset import UNSPLIT
from sumlab.data.native import files as names
from sumlab.data.native.files import ExampleFiles, ShardFiles, Texts, as_lines, to_sentences

# § CNN/DailyMail's .story files, raw or tokenized, and the URL lists that split them.

_URL_LIST = re.compile(r"all_(?:train|val|test)|\w+_wayback_(?:training|validation|test)_urls")
_HIGHLIGHT = "@highlight"
_ENDS = tuple(".!?'`\"’”)")


class Stories(ExampleFiles):
    kind = ".story files"

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        stories = [file for file in files if streams.format_suffix(file) == ".story"]
        others = set(files).difference(stories) if stories else ()
        return stories + sorted(file for file in others if _is_url_list(file))

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        lists = [file for file in files if _is_url_list(file)]
        stories = sorted(set(files).difference(lists), key=str)
        if not lists:
            return names.group_by_folder(stories, root)
        # The all_ lists join those of the two publishers, which come in the same folder.
        self.lists = [file for file in lists if file.name.startswith("all_")] or lists
        ids = {
            split: [
                key
                for file in self.lists
                if layout.split_of(Path(file.name)) == split
                for key in self._listed_ids(file)
            ]
            for split in ("train", "validation", "test")
        }
        return names.group_by_lists(names.by_id(stories), ids, "the URL lists")

    def _listed_ids(self, file: Path) -> Iterator[str]:
        streams.refuse_web_page(file)
        urls = list(filter(None, map(str.strip, streams.read_lines(file, self.options.encoding))))
        if not urls:
            raise InputError(f"{file} lists no URLs. Download it again, or move it away.")
        return (hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest() for url in urls)

    def read_example(self, file: Path) -> Texts:
        """The text of See et al. (2017) before lowercasing or, if raw, of TensorFlow Datasets."""
        from sumlab.text.words import is_tokenized

        text = streams.read_text(file, self.options.encoding)
        # Captions and highlights end in no full stop, and would run into the next sentence.
        stop = " ." if is_tokenized(text) else "."
        body: list[str] = []
        highlights: list[str] = []
        section = body
        for line in filter(None, map(str.strip, text.split("\n"))):
            if line.startswith(_HIGHLIGHT):
                section = highlights
                line = line.removeprefix(_HIGHLIGHT).strip()
            if line:
                section.append(line if line.endswith(_ENDS) else line + stop)
        if not highlights:
            streams.refuse_web_page(file)
        return (" ".join(body),), ("\n".join(highlights),) if highlights else ()


def _is_url_list(file: Path) -> bool:
    return streams.format_suffix(file) == ".txt" and bool(_URL_LIST.fullmatch(names.stem_of(file)))


# § The .bin files of See et al. (2017): each record is an 8-byte length and a tf.Example.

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
            if length > streams.MAX_RECORD_BYTES:
                limit = f"the limit of {streams.MAX_RECORD_BYTES >> 20} MB"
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


_NAME = re.compile(r"\d{6,}_(article|reference|decoded)\.txt")


class SeeOutput(ExampleFiles):
    kind = "the test output of See et al."

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        found = [file for file in files if _role(file)]
        # 000001_article.txt beside 000001_summary.txt is a pair of plain texts.
        texts = sum(streams.format_suffix(file) == ".txt" for file in files)
        return found if len(found) == texts or set(map(_role, found)) - {"article"} else []

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        articles, references = (
            names.by_id(sorted(file for file in files if _role(file) == role), _id)
            for role in ("article", "reference")
        )
        if not articles and not references:
            raise InputError(
                f"{root} holds a system's summaries and no data.\n"
                "Give it as --predictions, and the reference folder as --data."
            )
        if articles and references and (unpaired := sorted(articles.keys() ^ references.keys())):
            raise InputError(
                f"{root} has {len(articles):,} articles and {len(references):,} references; one "
                f"side lacks {layout.abridge(unpaired)}.\n"
                "Copy the folder again, or give one of its two folders alone."
            )
        if not articles:
            _log.info("%s has references but no articles, so it serves for scoring only.", root)
        self.targets = {articles[key]: references[key] for key in articles if references}
        members = articles or references
        return {UNSPLIT: {key: members[key] for key in sorted(members, key=int)}}

    def read_example(self, file: Path) -> Texts:
        if _role(file) == "reference":
            return ("",), (self._text(file),)
        return (self._text(file),), (self._text(self.targets[file]),) if self.targets else ()

    def _text(self, file: Path) -> str:
        return as_lines(streams.read_text(file, self.options.encoding).split("\n"))


def _role(file: Path) -> str | None:
    match = _NAME.fullmatch(layout.uncompressed(file).name)
    return match[1] if match else None


def _id(file: Path) -> str:
    return file.name.partition("_")[0]
