"""Fills a prepared folder: decides which shards are needed, has them made, and lists them.

How many usable rows a file has is not known until it is read. So the work goes in rounds, each of
which estimates from the receipts so far. The manifest then takes the first shards that suffice,
which makes the result independent of the estimates, of the workers and of any interruption.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import logging
import math
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.numpy

from sumlab.base import plugins
from sumlab.base.config import from_dict, to_dict
from sumlab.base.errors import InputError
from sumlab.base.files import PARTIAL
from sumlab.base.formats import FORMAT_VERSION
from sumlab.corpus import blocks
from sumlab.corpus.overlap import OverlapIndex
from sumlab.corpus.prepared import made_by
from sumlab.corpus.processes import Runner
from sumlab.corpus.shards import (
    HELD_OUT,
    OVERLAP,
    RECEIPT,
    Folder,
    Job,
    Receipt,
    Work,
    read_receipt,
)
from sumlab.data.dataset import Part
from sumlab.data.prepared import LAYOUT, MANIFEST, TEXTS_SUFFIX
from sumlab.systems.system import Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import RECORD, load_tokenizer, save_tokenizer
from sumlab.training.objective import Objective

logger = logging.getLogger(__name__)

_UNFINISHED = "unfinished.txt"  # Marks a folder that the same command may take up again.
_LOCK = ".lock"
_VOCAB_RECEIPT = "vocab.made_from"
_SHARD_FILE = re.compile(r"((train|validation)-(\d{5,})-(\d{5,}))\..+")
_ENDINGS = (blocks.SUFFIX, TEXTS_SUFFIX, RECEIPT)
_LEAST_USABLE = 0.01  # The lowest share of usable rows that an estimate assumes.

_Receipts = dict[tuple[str, int], dict[int, Receipt]]  # By split and input file, then by shard.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    system: Trainable
    objectives: Sequence[Objective]  # All that are to share the folder.
    learn: Callable[[], Tokenizer]
    vocab_key: str  # It changes whenever `learn` could give another tokenizer.
    parts: Mapping[str, Mapping[int, Part]]  # By split and number, in the order to take them.
    source_key: str  # It changes with the content of the parts.
    held_out: Mapping[str, Collection[int]]  # By split, the `digest_text` of rows to leave out.
    overlap: OverlapIndex | None
    examples: int | None  # The training examples that suffice, or None for all.
    rows_per_part: float | None = None  # If that is known beforehand.
    shard_rows: int
    workers: int
    manifest: Mapping[str, Any]  # What the caller has to record.


def check_output(folder: Folder) -> None:
    """It must be empty, or hold an unfinished attempt."""
    if Path(folder.place).is_file():
        raise InputError(f"{folder.place} is a file. Give a new or empty folder.")
    names = [name for name in folder.names() if name != _LOCK and not name.startswith(PARTIAL)]
    if names and _UNFINISHED not in names:
        raise InputError(f"{folder.place} is not empty. Remove it, or give a new folder.")


def prepare(plan: Plan, folder: Folder, run: Runner) -> dict[str, Any]:
    """Fills the folder, or continues an earlier attempt, and returns the manifest."""
    with _alone_in(folder):
        check_output(folder)
        folder.write(_UNFINISHED, b"Run the same `sumlab prepare` again to finish this folder.\n")
        folder.delete({MANIFEST, OVERLAP}.intersection(folder.names()))
        job, record = _begin(plan, folder)
        if receipts := _receipts(job, {}):
            logger.info("resuming after %d shards", sum(map(len, receipts.values())))
        while work := [one for split in plan.parts for one in _work(plan, split, receipts)]:
            logger.info("Reading %d of the corpus's files.", len(work))
            # Lanes read the same file, which is too slow where it has to be fetched.
            lanes = 1 if plan.examples else math.ceil(plan.workers / len(work))
            run([one._replace(lane=n, lanes=lanes) for one in work for n in range(lanes)], job)
            before, receipts = receipts, _receipts(job, receipts)
            if receipts == before:
                raise InputError(f"The workers' shards are not in {folder.place}. Share that disk.")
        return _finish(plan, folder, record, receipts)


def totals(shards: Sequence[Mapping[str, Any]]) -> list[int]:
    """The rows read, kept and excluded."""
    return [sum(shard[name] for shard in shards) for name in ("rows", "kept", "excluded")]


@contextlib.contextmanager
def _alone_in(folder: Folder) -> Iterator[None]:
    """A bucket has no locks."""
    with contextlib.ExitStack() as stack:
        if "://" not in folder.place:
            try:
                stack.enter_context(filelock.FileLock(Path(folder.place, _LOCK), timeout=0))
            except filelock.Timeout:
                raise InputError(
                    f"Another `sumlab prepare` is writing {folder.place}. Wait for it, or end it."
                ) from None
            except OSError as error:
                raise InputError(
                    f"Cannot write {folder.place}: {error.strerror}. "
                    "Give another --data_dir or --output."
                ) from error
            stack.callback(folder.delete, [_LOCK])
        yield


def _begin(plan: Plan, folder: Folder) -> tuple[Job, dict[str, Any]]:
    """Writes what the workers read. Returns their job, and the manifest but for its shards."""
    tokenizer = _tokenizer(plan, folder)
    extras = [extra for objective in plan.objectives for extra in objective.extras()]
    extras = [extra for place, extra in enumerate(extras) if extra not in extras[:place]]
    record = {"layout": LAYOUT, "made_by": made_by(plan.system, tokenizer), "extras": extras}
    texts = {split: np.array(sorted(own), np.uint64) for split, own in plan.held_out.items()}
    files = {HELD_OUT: safetensors.numpy.save(texts)}
    files |= {OVERLAP: plan.overlap.to_bytes()} if plan.overlap else {}
    made_from = hashlib.sha256(json.dumps([record, plan.source_key, plan.shard_rows]).encode())
    for name, content in files.items():
        folder.write(name, content)
        made_from.update(content)
    job = Job(
        folder=folder,
        system=from_dict(type(plan.system), to_dict(plan.system)),
        objectives=[from_dict(type(one), to_dict(one)) for one in plan.objectives],
        code=plugins.pack() if any("code" in extra for extra in extras) else {},
        tokenizer=type(tokenizer),
        has_overlap=OVERLAP in files,
        shard_rows=plan.shard_rows,
        made_from=made_from.hexdigest(),
    )
    return job, {"format_version": FORMAT_VERSION, **plan.manifest, **record, "texts": True}


def _tokenizer(plan: Plan, folder: Folder) -> Tokenizer:
    """Learning one can take hours, so that of an earlier attempt is kept."""
    with tempfile.TemporaryDirectory() as scratch:
        if _VOCAB_RECEIPT in folder.names():
            key, filename = json.loads(folder.read(_VOCAB_RECEIPT))
            if key == plan.vocab_key:
                for name in (RECORD, filename):
                    Path(scratch, name).write_bytes(folder.read(name))
                return load_tokenizer(Path(scratch))
            folder.delete([_VOCAB_RECEIPT])
        save_tokenizer(tokenizer := plan.learn(), Path(scratch))
        for name in (RECORD, tokenizer.filename):
            folder.write(name, Path(scratch, name).read_bytes())
    folder.write(_VOCAB_RECEIPT, json.dumps([plan.vocab_key, tokenizer.filename]).encode())
    return tokenizer


def _receipts(job: Job, known: _Receipts) -> _Receipts:
    """Those in the folder. Any of an attempt with other settings or data are deleted."""
    found, void = {file: dict(shards) for file, shards in known.items()}, []
    for name in filter(None, map(_SHARD_FILE.fullmatch, job.folder.names())):
        file, shard = (name[2], int(name[3])), int(name[4])
        if name[0].endswith(RECEIPT) and shard not in found.get(file, ()):
            receipt = read_receipt(job.folder, name[1])
            if receipt and receipt.made_from == job.made_from:
                found.setdefault(file, {})[shard] = receipt
            else:
                void.append(name[0])
    job.folder.delete(void)
    return found


def _leading(shards: Mapping[int, Receipt]) -> tuple[list[Receipt], bool]:
    """A file's receipts up to the first that is missing, and whether none is."""
    found = [shards[n] for n in itertools.takewhile(shards.__contains__, itertools.count())]
    return found, bool(found) and found[-1].is_last


def _work(plan: Plan, split: str, receipts: _Receipts) -> Iterator[Work]:
    """What seems still to be needed. Nothing, once the first shards suffice."""
    parts = plan.parts[split]
    files = {number: _leading(receipts.get((split, number), {})) for number in parts}
    seen = [receipt.shard for done, _ in files.values() for receipt in done]
    rows, kept = sum(shard.rows for shard in seen), sum(shard.kept for shard in seen)
    usable = max(_LEAST_USABLE, kept / rows) if rows else 1
    sizes = [sum(one.shard.rows for one in done) for done, whole in files.values() if whole]
    per_part = max(1, sum(sizes) / len(sizes)) if sizes else plan.rows_per_part or math.inf
    left = plan.examples if plan.examples and split == "train" else math.inf
    for number, (done, whole) in files.items():
        if (left := left - sum(receipt.shard.kept for receipt in done)) <= 0:
            return
        if whole:
            continue
        stop = None
        if left < math.inf:
            stop = len(done) + math.ceil(left / usable / plan.shard_rows)
            left -= usable * max(1, per_part - len(done) * plan.shard_rows)
        yield Work(split, number, parts[number], set(receipts.get((split, number), ())), stop)


def _finish(
    plan: Plan, folder: Folder, record: dict[str, Any], receipts: _Receipts
) -> dict[str, Any]:
    taken: dict[str, list[Receipt]] = {split: [] for split in plan.parts}
    left = plan.examples or math.inf
    for split, parts in plan.parts.items():
        for receipt in (
            r for number in parts for r in _leading(receipts.get((split, number), {}))[0]
        ):
            if split == "train" and left <= 0:
                break
            left -= receipt.shard.kept * (split == "train")
            taken[split].append(receipt)
    whole = sum(receipt.is_last for receipt in taken["train"]) == len(plan.parts["train"])
    splits = {
        split: [receipt.shard._asdict() for receipt in own if receipt.shard.rows]
        for split, own in taken.items()
    }
    _check(plan, splits["train"], sum(receipt.leaked for receipt in taken["train"]))
    record |= {"whole": whole, "splits": {split: own for split, own in splits.items() if own}}

    listed = {shard["name"] for own in splits.values() for shard in own}
    files = filter(None, map(_SHARD_FILE.fullmatch, folder.names()))
    spare = [file[0] for file in files if file[1] not in listed or not file[0].endswith(_ENDINGS)]
    # Receipts go first, so that none outlives its shard.
    folder.delete(sorted(spare, key=lambda name: not name.endswith(RECEIPT)))
    folder.write(MANIFEST, json.dumps(record, indent=1).encode())
    folder.delete([_UNFINISHED])
    left_over = (RECEIPT, _VOCAB_RECEIPT)
    folder.delete([n for n in folder.names() if n.endswith(left_over) or n.startswith(PARTIAL)])
    return record


def _check(plan: Plan, shards: Sequence[Mapping[str, Any]], leaked: int) -> None:
    name, (rows, kept, excluded) = plan.manifest["name"], totals(shards)
    if 2 * leaked > rows:
        raise InputError(
            f"{leaked:,} of the {rows:,} training rows of {name} are also held out. "
            "Give splits that hold different documents."
        )
    if not kept:  # Training would fall back on the validation split, as the only one.
        raise InputError(
            f"{name} leaves nothing to train on: {rows:,} training rows, "
            f"{rows - excluded:,} unusable, {excluded:,} excluded. "
            "Check --data and --exclude. A row is unusable if it is too short for the task."
        )
