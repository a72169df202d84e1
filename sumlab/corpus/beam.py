"""Apache Beam as the runner of a preparation, for several machines or for files in a bucket."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.corpus.shards import Folder, Job, Work, write_shards
from sumlab.data import layout
from sumlab.data.dataset import UNSPLIT, Dataset, Part
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset

_LOCAL_RUNNER = "FnApiRunner"  # Beam's default runner would try to download a program.
_CHATTER = re.compile("^INFO:|No semi_persistent_directory|apitools not found")
_AS_IT_IS = CompressionTypes.UNCOMPRESSED
# Dataflow's workers have nothing but Beam, unless one of these options brings more.
_BRING_PACKAGES = ("extra_packages", "sdk_container_image", "setup_file", "requirements_file")


class BeamRunner:
    """Takes Beam's own flags. Without a runner among them, the work is done by local processes."""

    def __init__(self, arguments: Sequence[str], workers: int, output: str) -> None:
        arguments = [f"--{argument.lstrip('-')}" for argument in arguments]
        if not PipelineOptions(arguments).view_as(StandardOptions).runner:
            mode = "multi_processing" if workers > 1 else "in_memory"
            local = [f"--direct_num_workers={workers}", f"--direct_running_mode={mode}"]
            arguments = [f"--runner={_LOCAL_RUNNER}", *local, *arguments]
        self._arguments = arguments
        self._runner = self.options().view_as(StandardOptions).runner
        if "dataflow" in self._runner.lower():
            self._check_dataflow(output)
        self._pipeline()

    def options(self) -> PipelineOptions:
        """They are made anew for each job, since a runner writes the job's name into them."""
        return PipelineOptions(self._arguments)

    def __call__(self, work: Sequence[Work], job: Job) -> None:
        with _holding_back_logs() if self._runner == _LOCAL_RUNNER else contextlib.nullcontext():
            try:
                with self._pipeline() as pipeline:
                    _ = pipeline | beam.Create(work) | beam.Map(write_shards, job)
            except Exception as error:
                # A worker's error arrives as the text of its traceback.
                text = str(error)
                found = re.search(r"InputError: (.+?)(?: \[while running|\n\n|$)", text, re.DOTALL)
                if found or isinstance(error, InputError):
                    message = found[1] if found else text.partition(" [while running")[0]
                    raise InputError(message) from None
                raise

    def _pipeline(self) -> beam.Pipeline:
        """Beam checks the runner and its options here, and hands them to its file systems."""
        try:
            return beam.Pipeline(options=self.options())
        except (ValueError, ImportError, AttributeError) as error:
            raise InputError(f"Correct --beam. {' '.join(str(error).split())}") from None

    def _check_dataflow(self, output: str) -> None:
        if "://" not in output:
            raise InputError("Dataflow's workers cannot write here. Give --output=gs://BUCKET/DIR.")
        given = self.options().get_all_options()
        if not any(given.get(name) for name in _BRING_PACKAGES):
            raise InputError(
                "Dataflow's workers need sumlab. Build its wheel with `pip wheel --no-deps .` and "
                "add --beam=extra_package=WHEEL, or add --beam=sdk_container_image=IMAGE."
            )
        _check_reachable(output)


@dataclasses.dataclass(frozen=True)
class BucketFolder(Folder):
    """A folder on any file system that Beam can reach."""

    def __post_init__(self) -> None:
        _check_reachable(self.place)

    def names(self) -> list[str]:
        files = FileSystems.match([self._url("*")])[0].metadata_list
        return [file.path.rpartition("/")[2] for file in files]

    def read(self, name: str) -> bytes:
        with FileSystems.open(self._url(name), compression_type=_AS_IT_IS) as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        partial = self._url(f"{name}.partial")
        with FileSystems.create(partial, compression_type=_AS_IT_IS) as file:
            file.write(content)
        FileSystems.rename([partial], [self._url(name)])

    def delete(self, names: Collection[str]) -> None:
        if names:
            FileSystems.delete(list(map(self._url, names)))

    def _url(self, name: str) -> str:
        return FileSystems.join(self.place, name)


class BucketDataset(Dataset):
    """The files that match a pattern. One whose name tells no split is for training."""

    def __init__(self, pattern: str, options: ReadOptions) -> None:
        _check_reachable(pattern)
        self._options = options
        self._files: dict[str, list[tuple[str, int]]] = {}  # By split, each address and size.
        for file in sorted(FileSystems.match([pattern])[0].metadata_list, key=lambda f: f.path):
            split = layout.split_of(Path(PurePosixPath(file.path).name)) or "train"
            self._files.setdefault(split, []).append((file.path, file.size_in_bytes))
        if "train" not in self._files:
            raise InputError(
                f"No training file matches {pattern}. Give a pattern such as .../*.json.gz."
            )
        super().__init__(pattern, self._files)

    def parts(self, split: str) -> list[Part]:
        reading = split, self._options
        return [functools.partial(_read_remote, url, *reading) for url, _ in self._files[split]]

    def _read(self, split: str) -> Iterator[Example]:
        return (example for part in self.parts(split) for example in part())

    def _hash(self, split: str) -> str:
        """Not all file systems know a checksum, so names and sizes stand for the content."""
        return hashlib.sha256(repr([self._files[split], self._options]).encode()).hexdigest()


def _read_remote(url: str, split: str, options: ReadOptions) -> Iterator[Example]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, PurePosixPath(url).name)
        with FileSystems.open(url, compression_type=_AS_IT_IS) as source, copy.open("wb") as file:
            shutil.copyfileobj(source, file)
        dataset = open_dataset(str(copy), options=options)
        if dataset.splits == (UNSPLIT,) or split in dataset.splits:  # A column may name others.
            yield from dataset.examples(split)


def _check_reachable(url: str) -> None:
    try:
        FileSystems.get_filesystem(url)
    except ValueError:
        raise InputError(
            f"Beam has no file system for {url}. Install one, as with "
            "pip install 'apache-beam[gcp]'."
        ) from None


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
