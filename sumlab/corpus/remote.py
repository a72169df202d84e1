"""Data files in a bucket, or on any other file system that Beam can reach."""

import functools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from sumlab.data import layout
from sumlab.data.dataset import UNSPLIT, Part
from sumlab.data.example import Example
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset
from sumlab.errors import InputError


def remote_parts(pattern: str, options: ReadOptions) -> dict[str, list[Part]]:
    """The matching files by split. One whose name tells none is for training."""
    parts: dict[str, list[Part]] = {}
    for url in sorted(file.path for file in FileSystems.match([pattern])[0].metadata_list):
        split = layout.split_of(Path(PurePosixPath(url).name)) or "train"
        parts.setdefault(split, []).append(functools.partial(_read, url, split, options))
    if "train" not in parts:
        raise InputError(
            f"No training file matches {pattern}. Give a pattern such as .../*.json.gz."
        )
    return parts


def _read(url: str, split: str, options: ReadOptions) -> Iterator[Example]:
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
