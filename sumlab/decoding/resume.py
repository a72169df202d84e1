"""Writes summaries to a file, and continues an interrupted attempt with the same result.

A summarizer may read ahead, sort and batch, or count its examples. So rows are stored only when it
has answered everything that it has read. On resuming it still gets every example in its old place,
but the finished ones are emptied, so they cost nothing. The last few finished ones are summarized
again. If they come out as before, the summarizer carries no state from earlier texts, such as a
stream of random draws, and it is safe to go on.
"""

import collections
import contextlib
import dataclasses
import itertools
import json
import logging
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from sumlab.base.errors import InputError
from sumlab.base.example import Example, digest_document
from sumlab.base.files import make_parents
from sumlab.base.formats import FORMAT_VERSION
from sumlab.data.jsonl import write_rows
from sumlab.decoding.summarizer import Summarizer
from sumlab.runtime import hosts
from sumlab.runtime.progress import Progress

logger = logging.getLogger(__name__)

Row = dict[str, Any]

_REPEATED = 16  # The finished summaries that are made again on resuming.


def write_summaries(
    path: Path,
    load: Callable[[], Summarizer],
    read: Callable[[], Iterable[Example]],
    *,
    made_from: str,
    total: int | None = None,
    originals: Iterable[Example] | None = None,
) -> float | None:
    """Summarizes `read()` into `path`, which appears only when it is complete.

    `made_from` identifies the model, its settings and the input. If `read` gives rewritten
    documents, `originals` are the data's own examples, whose digests the rows then carry.

    With several hosts, each calls this, and the leader alone touches files. Returns the summaries
    made in a second, if there were any to make.
    """
    summarizer = load()
    with (
        open_journal(path, made_from) if hosts.is_leader() else contextlib.nullcontext() as journal
    ):
        done, last = hosts.from_leader(lambda: _progress(journal))
        if done:
            logger.info("resuming after %s summaries", f"{done:,}")
        decoding = _Decoding(summarizer, read(), emptied=done - len(last))
        if not decoding.repeats(last):
            logger.info("Starting afresh: the last summaries do not come out as they did before.")
            done, decoding = 0, _Decoding(load(), read(), emptied=0)
            if journal:
                journal.clear()
        clock = _Clock()
        with Progress("summary", total, done) as progress:
            for block in decoding.blocks(done, progress):
                clock.count(len(block))
                if journal:
                    journal.append(block)
        if journal:
            rows = journal.rows()
            write_rows(path, rows if originals is None else map(_with_digest, rows, originals))
    return clock.rate


class Journal:
    """The rows decoded so far, in a hidden file beside the output.

    Its first line names what the rows were made from. Each further line is a list of rows, so a
    line that a crash has cut short is dropped whole.
    """

    def __init__(self, file: BinaryIO, made_from: str) -> None:
        self._file = file
        self._header = _line({"format_version": FORMAT_VERSION, "made_from": made_from})
        file.seek(0)
        if (header := file.readline()) != self._header:
            if header.endswith(b"\n"):
                logger.info("Starting afresh: the model, settings or input have changed.")
            self.clear()

    def rows(self) -> Iterator[Row]:
        """The rows of all complete lines. Reading to the end removes whatever follows them."""
        end = self._file.seek(len(self._header))
        for line in self._file:
            try:
                block = json.loads(line)
            except ValueError:
                break
            if not line.endswith(b"\n") or not _are_rows(block):
                break
            yield from block
            end += len(line)
        self._file.seek(end)
        self._file.truncate()

    def append(self, rows: Sequence[Row]) -> None:
        self._file.write(_line(rows))
        self._file.flush()

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._file.write(self._header)
        self._file.flush()


@contextlib.contextmanager
def open_journal(output: Path, made_from: str) -> Iterator[Journal]:
    """Opens the journal of `output`, and deletes it when the block succeeds.

    A mistake in the input deletes it too: mending that changes the input, so the rows are of no
    use. It is kept after an interruption or a fault of the disk.
    """
    target = output.resolve()
    # The end of a name tells people what it is for, and the checksum keeps long names apart.
    path = target.with_name(
        f".resume-{zlib.crc32(os.fsencode(target.name)):08x}-{target.name[-50:]}"
    )
    with contextlib.ExitStack() as stack:
        try:
            make_parents(path, stack)
            stack.enter_context(_locked(path, output))
            file = path.open("a+b")
        except OSError as error:
            raise InputError(
                f"Cannot write {output}: {error.strerror}. Choose another path."
            ) from error
        try:
            with file:
                yield Journal(file, made_from)
        except InputError as error:
            if not _from_disk(error):
                path.unlink()
            raise
        path.unlink()


def _from_disk(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno is not None  # Without one, it is a decompressor's complaint.
    return error is not None and _from_disk(error.__context__)


@contextlib.contextmanager
def _locked(path: Path, output: Path) -> Iterator[None]:
    name = path.with_name(f"{path.name}.lock")
    try:
        lock = filelock.FileLock(name).acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another process is writing {output}. Wait for it, or choose another file."
        ) from None
    with lock:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                name.unlink()


def _are_rows(block: Any) -> bool:
    return isinstance(block, list) and all(isinstance(r, dict) and "id" in r for r in block)


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _with_digest(row: Row, example: Example) -> Row:
    return row | {"document_digest": digest_document(example.text)}


class _Clock:
    """Times the summaries, without the first block if there are more: it waits for the compiler."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self._start, self._count = time.perf_counter(), 0

    def count(self, summaries: int) -> None:
        now, first = time.perf_counter(), self.rate is None
        self._count += summaries
        self.rate = self._count / max(now - self._start, 1e-9)
        if first:
            self._start, self._count = now, 0


def _progress(journal: Journal | None) -> tuple[int, list[str]]:
    """The number of stored rows, and the last few summaries."""
    assert journal is not None
    last = collections.deque(enumerate(journal.rows(), 1), _REPEATED)
    return last[-1][0] if last else 0, [row["summary"] for _, row in last]


class _Decoding:
    def __init__(self, summarizer: Summarizer, examples: Iterable[Example], emptied: int) -> None:
        self._read = 0
        summaries = summarizer.predict(self._feed(examples, emptied))
        self._summaries = itertools.islice(summaries, emptied, None)

    def _feed(self, examples: Iterable[Example], emptied: int) -> Iterator[Example]:
        for example in examples:
            self._read += 1
            if self._read <= emptied:
                example = dataclasses.replace(example, documents=("",), include=())
            yield example

    def repeats(self, texts: list[str]) -> bool:
        """Whether the next summaries are `texts`. Figures may differ slightly in another batch."""
        return [summary.text for summary in itertools.islice(self._summaries, len(texts))] == texts

    def blocks(self, done: int, progress: Progress) -> Iterator[list[Row]]:
        block = []
        for count, summary in enumerate(self._summaries, done + 1):
            block.append(summary.to_row())
            progress.advance()
            if count == self._read:
                yield block
                block = []
        if block:
            yield block
