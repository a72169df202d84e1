"""The rows of a file or folder of summaries, in whichever form another tool left them."""

import dataclasses
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.data import layout, readers, streams
from sumlab.data.options import ReadOptions
from sumlab.data.streams import format_suffix
from sumlab.errors import InputError
from sumlab.metrics import caveats

Rows = Iterator[tuple[str, Mapping[str, Any]]]

_ROLE = re.compile(r"_(decoded|reference)$")  # See et al.'s names, such as 000007_decoded.txt.
_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
# fairseq's reference, its hypothesis, and that detokenized. The last two have a score in front.
_FAIRSEQ = re.compile(r"(?:T|[HD](?=-\d+\t-?(?:[\d.]|inf|nan)))-(\d+)(?:\t|$)")


class Bare(dict[str, str]):
    """A row made from plain text, which has no columns to choose among."""


def read_rows(path: Path, options: ReadOptions) -> Rows:
    """(where, row) pairs from a table, lines of text, or a folder of texts or of tables."""
    if path.is_dir():
        return _read_folder(path, options)
    options = _suit(options, path)
    if format_suffix(path) in readers.FORMATS:
        return readers.read_table(path, options)
    return _read_lines(path, options.encoding)


def _read_lines(path: Path, encoding: str | None) -> Rows:
    """A summary for each line, unless it is fairseq's output or JSON Lines under another name."""
    streams.refuse_web_page(path)
    lines = [line.strip() for line in streams.read_lines(path, encoding)]
    if any(line.startswith(("H-", "D-")) and _FAIRSEQ.match(line) for line in lines):
        yield from _read_fairseq(path, lines)
        return
    objects = _OBJECT.match(next(filter(None, lines), ""))
    for number, line in enumerate(lines, start=1):
        where = f"{path}, line {number}"
        if not objects:
            yield where, Bare(summary=line)
        elif line:
            yield where, _parse(line, where)


def _read_fairseq(path: Path, lines: Sequence[str]) -> Rows:
    """In the order of the data, which fairseq sorts by length. Of an n-best list, the first."""
    found: dict[int, dict[str, str]] = {}
    for line in lines:
        if match := _FAIRSEQ.match(line):
            rest = line[match.end() :]
            text = rest if line[0] == "T" else rest.partition("\t")[2]
            found.setdefault(int(match[1]), {}).setdefault(line[0], text)
    for number in range(len(found)):
        texts = found.get(number, {})
        if (summary := texts.get("D", texts.get("H"))) is None:
            raise InputError(
                f"{path} has no line H-{number} or D-{number}, so its rows cannot be aligned.\n"
                "Generate every example, or join the outputs of all shards."
            )
        reference = {"reference": texts["T"]} if "T" in texts else {}
        yield f"{path}, H-{number}", Bare(summary=summary, **reference)


def _parse(line: str, where: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InputError(f"{where}: not a JSON object, though the file begins with one. Repair it.")
    return row


def _read_folder(folder: Path, options: ReadOptions) -> Rows:
    entries = sorted((p for p in folder.iterdir() if p.name[0] != "."), key=layout.natural_order)
    texts = [path for path in entries if format_suffix(path) == ".txt" and path.is_file()]
    tables = [path for path in entries if format_suffix(path) in readers.FORMATS and path.is_file()]
    if bool(texts) == bool(tables) or len({re.sub(r"\d+", "0", p.name) for p in tables}) > 1:
        found = layout.abridge([path.name for path in entries]) or "nothing"
        raise InputError(
            f"{folder} holds {found}.\nGive one file, a folder with a .txt file for each "
            "summary, or a folder with the numbered shards of one table."
        )
    if unread := set(entries).difference(texts, tables):
        names = layout.abridge(sorted(path.name for path in unread), 2)
        caveats.warn(f"Not reading {names} in {folder}.")
    if tables:
        return itertools.chain.from_iterable(read_rows(path, options) for path in tables)
    return _read_texts(texts, options)


def _read_texts(paths: Iterable[Path], options: ReadOptions) -> Rows:
    for path in paths:
        text = streams.read_text(path, _suit(options, path).encoding)
        yield (
            str(path),
            Bare(id=_ROLE.sub("", layout.uncompressed(path).stem), summary=text.strip()),
        )


def _suit(options: ReadOptions, path: Path) -> ReadOptions:
    """--encoding may be meant for the data, while a system's output is mostly UTF-8."""
    if options.encoding and path.is_file():
        try:
            for _ in streams.read_lines(path, "utf-8"):
                pass
        except InputError:
            return options
        return dataclasses.replace(options, encoding=None)
    return options
