"""Whether a stage's data is here, for a dry run. This imports no JAX, and fetches nothing."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from sumlab.base import streams
from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.data import derived, known
from sumlab.data.sources import remote_source
from sumlab.runs import preparations
from sumlab.runs.stage import Stage, digest, lineage, planned_key
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.training.objective import objective_of

# Bytes for each byte of text: when prepared, and in a workdir's caches of examples and features.
_PREPARED, _CACHED = 0.5, 1.4
_COMPRESSION = 2.7
_DOCUMENT_BYTES = 2300  # The mean of C4's. It stands for any corpus that is not here.


class DataState(NamedTuple):
    ready: bool
    command: str | None = None  # What makes it ready.
    disk_bytes: float | None = None  # Roughly what its features will take, if that can be told.
    place: str | None = None  # Stages that store the same features have the same place.


def data_state(stage: Stage, workspace: Workspace, later_data: Sequence[str] = ()) -> DataState:
    """`later_data` is what the plan's pretrained models go on to."""
    try:
        return _state(stage, workspace, later_data)
    except InputError as error:  # Such as a file that is not there.
        return DataState(False, f"# {' '.join(str(error).split())}")


def prepared_bytes(stage: Train, workspace: Workspace) -> float | None:
    size = _text_bytes(stage, workspace)
    return size and _PREPARED * size


def _state(stage: Stage, workspace: Workspace, later_data: Sequence[str]) -> DataState:
    if isinstance(stage, Vocab):
        if preparations.find_prepared(stage, workspace, later_data):
            return DataState(True)
        is_large = (stage.config.max_examples or 0) >= preparations.MOST_IN_PROCESS
        if is_large and any(_streamed(spec, workspace) for spec in stage.sources):
            return DataState(False, workspace.prepare_command)
    elif isinstance(stage, Train) and preparations.is_pretraining(stage):
        is_text = any(other is stage for other in preparations.pretrainings([stage], workspace))
        if not is_text or preparations.find_prepared(stage, workspace, later_data):
            return DataState(True)
        if preparations.must_prepare(stage, workspace):
            place = preparations.need_of(stage, workspace).key
            return DataState(
                False, workspace.prepare_command, prepared_bytes(stage, workspace), place
            )
    specs = stage.sources if isinstance(stage, Vocab) else (stage.data,)
    sources = dict.fromkeys(source for spec in specs for source in derived.sources_of(spec))
    command = next(filter(None, (_fetching(source, workspace) for source in sources)), None)
    if not isinstance(stage, Train):
        return DataState(command is None, command)
    size, objective = _text_bytes(stage, workspace), objective_of(stage.config)
    origin = planned_key(next(lineage(stage)))
    limit = stage.config.training.max_examples
    place = digest([stage.data, origin, objective and keyed_values(objective), limit])
    return DataState(command is None, command, size and _CACHED * size, place)


def _fetching(source: str, workspace: Workspace) -> str | None:
    """The command that brings the data here, or None if it is here."""
    if not (remote := remote_source(source, workspace.data_dir)):
        workspace.source(source)
        return None
    if known.streamed_rows(remote):
        return f"# The run streams {shlex.quote(source)} from the Hub, unless it is prepared first."
    if remote.startswith("hf:"):
        from sumlab.data import hub

        if hub.is_cached(remote.removeprefix("hf:")):
            return None
    folder = [f"--data_dir={workspace.data_dir}"] if workspace.data_dir else []
    command = shlex.join(["sumlab", "data", f"--data={source}", *folder])
    entry = known.KNOWN.get(known.identify(remote) or "")
    if entry and entry.manual and remote.startswith("tfds:"):
        return f"{command}  # It says what you have to fetch or build by hand."
    return command


def _streamed(spec: str, workspace: Workspace) -> int:
    """The training rows of those of its sources that are streamed."""
    remotes = (remote_source(source, workspace.data_dir) for source in derived.sources_of(spec))
    return sum(known.streamed_rows(remote) or 0 for remote in remotes if remote)


def _text_bytes(stage: Train, workspace: Workspace) -> float | None:
    """The size of the text that it featurizes."""
    size, is_vast = 0.0, False
    for source in derived.sources_of(stage.data):
        if not (remote := remote_source(source, workspace.data_dir)):
            dataset = workspace.source(source)
            for path in dataset.files():
                is_packed = streams.uncompressed(path) != path or path.suffix == ".parquet"
                size += path.stat().st_size * (_COMPRESSION if is_packed else 1)
            is_vast |= "train" in dataset.splits and bool(dataset.vast_parts("train"))
        elif rows := known.streamed_rows(remote):
            size, is_vast = size + rows * _DOCUMENT_BYTES, True
        elif counts := known.official_counts(known.identify(remote) or ""):
            config = stage.config.training  # A token is about four bytes of text.
            size += counts["train"] * 4 * (config.source_length + config.target_length)
        else:
            return None
    limit = stage.config.training.max_examples
    if preparations.is_pretraining(stage) and is_vast and preparations.takes_a_sample(stage.data):
        limit = preparations.examples_needed(stage)
    return min(size, limit * _DOCUMENT_BYTES) if limit else size
