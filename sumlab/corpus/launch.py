"""Starts the Beam pipeline, and looks after its options, its output folder and its errors.

Input and output may be in a bucket, or on any other file system that Beam can reach.
"""

import contextlib
import functools
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import apache_beam as beam
import numpy as np
import safetensors.numpy
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.corpus.overlap import OverlapIndex
from sumlab.corpus.pipeline import (
    HELD_OUT,
    OVERLAP,
    RECEIPT,
    Job,
    read_json_at,
    run_pipeline,
    upload,
)
from sumlab.data import layout
from sumlab.data.dataset import UNSPLIT, Part
from sumlab.data.options import ReadOptions
from sumlab.data.prepared import MANIFEST
from sumlab.data.sources import open_dataset
from sumlab.text.vocab import save_tokenizer

logger = logging.getLogger(__name__)

_LOCAL_RUNNER = "FnApiRunner"  # Beam's default runner would try to download a program.
_CHATTER = re.compile("^INFO:|No semi_persistent_directory|apitools not found")
_UNFINISHED = "unfinished.txt"  # Marks a folder that the same command may take up again.
_SHARD_FILE = re.compile(
    r"((?:train|validation)-\d{5,}-\d{5,})\.(?:array_record|npy|texts\.npy|done.*)"
)


def launch(job: Job, pipeline: beam.Pipeline, overlap: OverlapIndex | None) -> dict[str, Any]:
    """Runs the job to its end, and returns the manifest."""
    with FileSystems.create(FileSystems.join(job.output, _UNFINISHED)) as file:
        file.write(b"Run the same `sumlab prepare` again to finish this folder.\n")
    _delete(job.output, {MANIFEST, OVERLAP}.intersection(_names_in(job.output)))
    with tempfile.TemporaryDirectory() as folder:
        save_tokenizer(job.tokenizer, Path(folder))
        texts = {split: np.array(sorted(own), np.uint64) for split, own in job.held_out.items()}
        Path(folder, HELD_OUT).write_bytes(safetensors.numpy.save(texts))
        if overlap:
            Path(folder, OVERLAP).write_bytes(overlap.to_bytes())
        upload(Path(folder), job.output)
    local = pipeline.options.view_as(StandardOptions).runner == _LOCAL_RUNNER
    with _holding_back_logs() if local else contextlib.nullcontext():
        _run(job, pipeline)
    manifest = read_json_at(FileSystems.join(job.output, MANIFEST))
    # An earlier attempt may have had other settings, and so other shards.
    shards = {shard["name"] for split in manifest["splits"].values() for shard in split}
    found = filter(None, map(_SHARD_FILE.fullmatch, _names_in(job.output)))
    _delete(job.output, [file[0] for file in found if RECEIPT in file[0] or file[1] not in shards])
    _delete(job.output, [_UNFINISHED])
    return manifest


def pipeline_options(arguments: Sequence[str], workers: int) -> PipelineOptions:
    """Beam's own flags. Without a runner among them, the work is done by local processes."""
    arguments = [f"--{argument.lstrip('-')}" for argument in arguments]
    if not PipelineOptions(arguments).view_as(StandardOptions).runner:
        mode = "multi_processing" if workers > 1 else "in_memory"
        local = [f"--direct_num_workers={workers}", f"--direct_running_mode={mode}"]
        arguments = [f"--runner={_LOCAL_RUNNER}", *local, *arguments]
    return PipelineOptions(arguments)


def open_pipeline(options: PipelineOptions) -> beam.Pipeline:
    """Beam checks the runner and its options here, and hands them to its file systems."""
    try:
        return beam.Pipeline(options=options)
    except (ValueError, ImportError, AttributeError) as error:
        raise InputError(f"Correct --beam. {' '.join(str(error).split())}") from None


def _check_reachable(url: str) -> None:
    try:
        FileSystems.get_filesystem(url)
    except ValueError:
        raise InputError(
            f"Beam has no file system for {url}. Install one, such as apache-beam[gcp]."
        ) from None


def check_output(output: str) -> None:
    """The output folder must be empty, or hold an unfinished attempt."""
    _check_reachable(output)
    if Path(output).is_file():
        raise InputError(f"{output} is a file. Give a new or empty folder.")
    if (names := _names_in(output)) and _UNFINISHED not in names:
        raise InputError(f"{output} is not empty. Remove it, or give a new folder.")
    if done := sum(name.endswith(RECEIPT) for name in names):
        logger.info("resuming after %d shards", done)


def remote_parts(pattern: str, options: ReadOptions) -> dict[str, list[Part]]:
    """The matching files by split. A file whose name tells no split is for training."""
    _check_reachable(pattern)
    parts: dict[str, list[Part]] = {}
    for url in sorted(file.path for file in FileSystems.match([pattern])[0].metadata_list):
        split = layout.split_of(Path(PurePosixPath(url).name)) or "train"
        parts.setdefault(split, []).append(functools.partial(_read_remote, url, split, options))
    if "train" not in parts:
        raise InputError(
            f"No training file matches {pattern}. Give a pattern such as .../*.json.gz."
        )
    return parts


def _read_remote(url: str, split: str, options: ReadOptions) -> Iterator[Example]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, PurePosixPath(url).name)
        with (
            FileSystems.open(url, compression_type=CompressionTypes.UNCOMPRESSED) as source,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(source, file)
        dataset = open_dataset(str(copy), options=options)
        if dataset.splits == (UNSPLIT,) or split in dataset.splits:  # A column may name others.
            yield from dataset.examples(split)


def _names_in(output: str) -> list[str]:
    if "://" not in output:
        return [path.name for path in Path(output).glob("*")]
    files = FileSystems.match([FileSystems.join(output, "*")])[0].metadata_list
    return [file.path.rpartition("/")[2] for file in files]


def _delete(output: str, names: Iterable[str]) -> None:
    if paths := [FileSystems.join(output, name) for name in names]:
        FileSystems.delete(paths)


def _run(job: Job, pipeline: beam.Pipeline) -> None:
    try:
        run_pipeline(job, pipeline)
    except Exception as error:
        # A worker's error arrives as the text of its traceback.
        found = re.search(r"InputError: (.+?)(?: \[while running|\n\n|$)", str(error), re.DOTALL)
        if found or isinstance(error, InputError):
            message = found[1] if found else str(error).partition(" [while running")[0]
            raise InputError(message) from None
        raise


@contextlib.contextmanager
def _holding_back_logs() -> Iterator[None]:
    """Holds back what local workers write to standard error, and shows it at the end.

    Beam prints each error's traceback many times there, so none of it is shown if the error is a
    mistake in the input.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        terminal = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        except InputError:
            log.truncate(0)
            raise
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            log.seek(0)
            sys.stderr.writelines(line for line in log if not _CHATTER.search(line))
