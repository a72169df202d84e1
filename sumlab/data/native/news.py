"""Reads CNN/DailyMail and XSum in the forms in which their authors released them."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data import layout
from sumlab.data.dataset import SPLIT_NAMES, UNSPLIT
from sumlab.data.native.files import (
    ExampleFiles,
    ShardFiles,
    Texts,
    as_lines,
    by_id,
    group_by_folder,
    group_shards,
    stem_of,
    to_sentences,
    warn_of_unread,
)
from sumlab.data.tfds_folder import checksum_of, parse_features

_log = logging.getLogger(__name__)

_URL_LIST = re.compile(r"all_(?:train|val|test)|\w+_wayback_(?:training|validation|test)_urls")
_HIGHLIGHT = "@highlight"
_SENTENCE_ENDS = tuple(".!?'`\"’”)")
_LENGTH_BYTES = 8
_OUTPUT_NAME = re.compile(r"\d{6,}_(article|reference|decoded)\.txt")
_XSUM_HEADING = re.compile(r"^[ \t]*\[(?:SN|XSUM)\]([A-Z-]+)\[(?:SN|XSUM)\][ \t]*$", re.MULTILINE)
# The BBC's sharing menu, which the usual copies of the dataset leave out too.
_XSUM_MENU = {
    *("Email", "Facebook", "Messenger", "Twitter", "Pinterest", "WhatsApp", "Linkedin", "LinkedIn"),
    *("Share this with", "Copy this link"),
    "These are external links and will open in a new window",
}


class Stories(ExampleFiles):
    """CNN/DailyMail's .story files, raw or tokenized, and the URL lists that split them."""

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
            return group_by_folder(stories, root)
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
        return _group_by_lists(by_id(stories), ids, "the URL lists")

    def _listed_ids(self, file: Path) -> Iterator[str]:
        streams.refuse_web_page(file)
        urls = list(filter(None, map(str.strip, streams.read_lines(file, self.options.encoding))))
        if not urls:
            raise InputError(f"{file} lists no URLs. Download it again, or move it away.")
        return (hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest() for url in urls)

    def read_example(self, file: Path) -> Texts:
        """Gives the text of See et al. before lowercasing or, for a raw story, that of TFDS."""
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
                section.append(line if line.endswith(_SENTENCE_ENDS) else line + stop)
        if not highlights:
            streams.refuse_web_page(file)
        return (" ".join(body),), ("\n".join(highlights),) if highlights else ()


def _is_url_list(file: Path) -> bool:
    return streams.format_suffix(file) == ".txt" and bool(_URL_LIST.fullmatch(stem_of(file)))


class SeeBin(ShardFiles):
    """The .bin files of See et al. (2017). Each record is an 8-byte length and a tf.Example."""

    kind = ".bin files of See et al."
    usable_options = ("encoding", "document_column", "summary_column")

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        shards = [file for file in files if streams.format_suffix(file) == ".bin"]
        return shards and shards + [file for file in files if file.name == "vocab"]

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        shards = [file for file in files if file.name != "vocab"]
        wholes = {(file.parent, stem_of(file)) for file in shards}
        chunks = {file for file in shards if wholes.intersection(_possible_wholes(file))}
        if chunks:
            _log.info("Reading the whole .bin files, and not their %d chunks too.", len(chunks))
        return group_shards(set(shards) - chunks, root)

    def read_shard(self, file: Path) -> Iterator[Texts]:
        for number, record in enumerate(_records(file), start=1):
            if not (features := parse_features(record)):
                raise _damaged(file, number, "is not a tf.Example")
            yield self._texts(features, f"{file}, record {number}")

    def _texts(self, features: Mapping[str, Any], where: str) -> Texts:
        article = self.options.document_column or "article"
        abstract = self.options.summary_column or "abstract"
        # A record with only an article is valid. A second feature may be a misnamed summary.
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
    chunk = re.fullmatch(r"(.+)_\d+", stem_of(file))
    return [(file.parent, chunk[1]), (file.parent.parent, chunk[1])] if chunk else []


def _records(file: Path) -> Iterator[bytes]:
    with streams.open_binary(file) as stream:
        for number, header in enumerate(iter(lambda: stream.read(_LENGTH_BYTES), b""), start=1):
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
    streams.refuse_web_page(file)
    with streams.open_binary(file) as stream:
        start = stream.read(12)
    if start[8:] == checksum_of(start[:8]).to_bytes(4, "little"):
        return "a TFRecord file.\nGive the folder that TensorFlow Datasets prepared it in."
    # torch.save writes a zip archive, and used to write a pickle that opens with a long integer.
    if start.startswith((b"PK\3\4", b"\x80\2\x8a\n")) or start[8:10] == b'{"':
        return "a model's weights or a zip archive.\nGive a model as --model; unpack an archive."
    return None


class SeeOutput(ExampleFiles):
    """The articles/ and reference/ folders in the test output of See et al. (2017)."""

    kind = "the test output of See et al."

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        found = [file for file in files if _output_role(file)]
        # 000001_article.txt beside 000001_summary.txt is a pair of plain texts.
        texts = sum(streams.format_suffix(file) == ".txt" for file in files)
        return found if len(found) == texts or set(map(_output_role, found)) - {"article"} else []

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        articles, references = (
            by_id(sorted(file for file in files if _output_role(file) == role), _output_id)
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
        if _output_role(file) == "reference":
            return ("",), (self._text(file),)
        return (self._text(file),), (self._text(self.targets[file]),) if self.targets else ()

    def _text(self, file: Path) -> str:
        return as_lines(streams.read_text(file, self.options.encoding).split("\n"))


def _output_role(file: Path) -> str | None:
    match = _OUTPUT_NAME.fullmatch(layout.uncompressed(file).name)
    return match[1] if match else None


def _output_id(file: Path) -> str:
    return file.name.partition("_")[0]


class XSum(ExampleFiles):
    """XSum's .summary and .data files, and the JSON file that splits them."""

    kind = "XSum files"

    @staticmethod
    def select(files: Sequence[Path]) -> list[Path]:
        articles = [file for file in files if streams.format_suffix(file) in (".summary", ".data")]
        others = set(files).difference(articles) if articles else ()
        return articles + sorted(file for file in others if _is_split_file(file))

    def arrange(self, files: Sequence[Path], root: Path) -> Mapping[str, Mapping[str, Path]]:
        self.lists = [file for file in files if _is_split_file(file)]
        articles = sorted(set(files).difference(self.lists), key=str)
        if not self.lists:
            return group_by_folder(articles, root)
        if len(self.lists) > 1:
            raise InputError(f"Each of {layout.abridge(self.lists)} may give the splits. Keep one.")
        [file] = self.lists
        return _group_by_lists(by_id(articles), self._listed_ids(file), file.name)

    def _listed_ids(self, file: Path) -> dict[str, list[str]]:
        streams.refuse_web_page(file)
        text = streams.read_text(file, self.options.encoding)
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError):
            stored = None
        if not isinstance(stored, dict) or not _holds_splits(stored):
            raise InputError(
                f'{file} is not a split file like {{"train": ["123", ...], "test": [...]}}.\n'
                "Download it again, or move it away to read all the articles as one split."
            )
        ids: dict[str, list[str]] = {split: [] for split in SPLIT_NAMES.values()}
        for split, listed in stored.items():
            ids[SPLIT_NAMES[split.lower()]] += map(str, listed)
        return ids

    def read_example(self, file: Path) -> Texts:
        _, *pieces = _XSUM_HEADING.split(streams.read_text(file, self.options.encoding))
        sections = dict(zip(pieces[::2], pieces[1::2], strict=True))
        summary = sections.get("FIRST-SENTENCE", sections.get("INTRODUCTION"))
        if summary is None or "RESTBODY" not in sections or 2 * len(sections) != len(pieces):
            streams.refuse_web_page(file)
            raise InputError(
                f"{file} is not one XSum article, with one heading [SN]FIRST-SENTENCE[SN] or "
                "[XSUM]INTRODUCTION[XSUM] and one for RESTBODY.\n"
                "Copy it again or, if it is in another format, correct its suffix."
            )
        body = (line for line in sections["RESTBODY"].split("\n") if line.strip() not in _XSUM_MENU)
        return (as_lines(body),), (as_lines(summary.split("\n")),)


def _is_split_file(file: Path) -> bool:
    return streams.format_suffix(file) == ".json" and "split" in file.name.lower()


def _holds_splits(stored: dict[str, object]) -> bool:
    return all(
        split.lower() in SPLIT_NAMES
        and isinstance(ids, list)
        and all(type(key) in (str, int) for key in ids)
        for split, ids in stored.items()
    )


def _group_by_lists(
    files: Mapping[str, Path], lists: Mapping[str, Sequence[str]], source: str
) -> dict[str, dict[str, Path]]:
    """The files that each split's list of ids names, in its order. `source` names the lists."""
    groups = {
        split: {key: files[key] for key in ids if key in files} for split, ids in lists.items()
    }
    if not any(groups.values()):
        raise InputError(
            f"None of the {len(files):,} files, such as {min(files.values())}, is in {source}.\n"
            "Use the lists that belong to them, or move the lists away to read all the files."
        )
    for split, ids in lists.items():
        distinct = dict.fromkeys(ids)
        if repeats := len(ids) - len(distinct):
            _log.warning(
                "The %s list repeats %d of its entries; each is read once.", split, repeats
            )
        if absent := [key for key in distinct if key not in files]:
            _log.warning(
                "The %s split is incomplete: %s of the %s files in %s are absent (%s).",
                split,
                f"{len(absent):,}",
                f"{len(distinct):,}",
                source,
                layout.abridge(absent, shown=3),
            )
    unlisted = [files[key] for key in set(files).difference(*groups.values())]
    warn_of_unread(unlisted, f"not in {source}")
    return {split: members for split, members in groups.items() if members}
