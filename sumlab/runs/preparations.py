"""Finds the prepared corpora that serve a command's stages, and refuses to go on without them.

`sumlab prepare` records what each folder was made for. Matching that fetches nothing, so a machine
with no network can train on a corpus such as `c4`.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.data import derived, known
from sumlab.data.dataset import VAST_BYTES, training_split
from sumlab.data.prepared import MANIFEST, PreparedCorpus, store_folder
from sumlab.data.seeded_split import PREFIX
from sumlab.data.sources import remote_source
from sumlab.runs.stage import Stage, StageT, digest, is_recorded_in, lineage
from sumlab.runs.states import STAGE
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import open_model
from sumlab.systems.system import name_of
from sumlab.training.objective import Settings, objective_of

logger = logging.getLogger(__name__)

MOST_IN_PROCESS = 500_000  # Documents of a large corpus that a training may featurize by itself.


class Need(NamedTuple):
    """What a pretraining asks of a prepared corpus."""

    key: str  # Stages with the same key can share one.
    vocab: str  # Identifies the tokenizer, by what it is made from.
    extras: list[Settings]
    examples: int

    def is_met_by(self, corpus: PreparedCorpus) -> bool:
        return (
            corpus.record["made_for"]["key"] == self.key
            and all(extra in corpus.record["extras"] for extra in self.extras)
            and corpus.serves(self.examples)
        )


def is_pretraining(stage: Stage) -> bool:
    """Whether it learns from documents alone, as they are, so that they can be prepared for it."""
    return (
        isinstance(stage, Train)
        and objective_of(stage.config) is not None
        and not (stage.documents or stage.config.parts)
    )


def pretrainings(results: Iterable[Stage], workspace: Workspace) -> list[Train]:
    """Those among the stages and their ancestors that are given text, and not a prepared folder."""
    stages = (stage for result in results for stage in lineage(result) if is_pretraining(stage))
    return [s for s in stages if isinstance(s, Train) and not _is_prepared(s.data, workspace)]


def examples_needed(stage: Train) -> int:
    config = stage.config.training
    steps_take = config.steps * config.batch_size
    return min(steps_take, config.max_examples or steps_take)


def origin_of(stage: Train) -> Vocab | Path:
    """Where its tokenizer comes from."""
    origin = stage.vocab or stage.init
    assert origin is not None
    return origin_of(origin) if isinstance(origin, Train) else origin


def need_of(stage: Train, workspace: Workspace) -> Need:
    system, objective = stage.config, objective_of(stage.config)
    vocab = _vocab_identity(origin_of(stage), workspace)
    common = [name_of(system), system.version, objective and objective.common(system.model)]
    key = digest([identity(stage.data, workspace), vocab, common])
    return Need(key, vocab, objective.extras() if objective else [], examples_needed(stage))


def identity(spec: str, workspace: Workspace) -> str:
    """Data from elsewhere is known by its full name, and local files by their sizes and times."""
    shape, found = spec, list[Any]()
    for source in derived.sources_of(spec):
        shape = shape.replace(source, "", 1)
        found.append(workspace.options(source).given())
        if remote := remote_source(source, workspace.data_dir):
            found.append(remote)
            continue
        dataset = workspace.source(source)
        stats = ((path.name, path.stat()) for path in dataset.files())
        found += [dataset.name, [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]]
    return digest([shape, found])


def _vocab_identity(origin: Vocab | Path, workspace: Workspace) -> str:
    if isinstance(origin, Path):
        return digest(open_model(origin).fingerprint())
    return digest([keyed_values(origin.config), [identity(s, workspace) for s in origin.sources]])


def later_data(results: Iterable[Stage], workspace: Workspace) -> list[str]:
    """The data that pretrained models go on to, whose held-out text a corpus has to leave out.

    Data that TFDS has yet to build is passed over, since that may take hours. Training still leaves
    out its documents.
    """
    stages = (s for result in results if pretrainings([result], workspace) for s in lineage(result))
    specs = (s.data for s in stages if not (isinstance(s, Vocab) or is_pretraining(s)))
    return [
        spec
        for spec in dict.fromkeys(specs)
        if not derived.is_generated(spec)
        and not (remote_source(spec, workspace.data_dir) or "").startswith("tfds:")
    ]


def guards(specs: Iterable[str], workspace: Workspace) -> list[str]:
    """How a corpus records the data that it was kept apart from. A public set goes by its name."""
    bare = (spec.removeprefix(PREFIX) for spec in specs)
    return sorted({known.identify(spec) or identity(spec, workspace) for spec in bare})


def stored_corpora(workspace: Workspace, apart_from: Iterable[str] = ()) -> list[PreparedCorpus]:
    """The finished ones, the oldest first, so that preparing more changes no stage's data.

    Only those count that were kept `apart_from` the held-out text of all that data.
    """
    found = []
    for path in sorted(store_folder(workspace.data_dir).glob(f"*/{MANIFEST}")):
        try:
            found.append(PreparedCorpus(path.parent))
        except InputError as error:
            logger.warning("Passing over a prepared corpus. %s", error)
    found = [corpus for corpus in found if "made_for" in corpus.record]
    wanted = set(guards(apart_from, workspace) if found else ())
    found = [corpus for corpus in found if wanted <= set(corpus.record["made_for"]["guards"])]
    return sorted(found, key=lambda corpus: corpus.record["made_for"]["serial"])


def family_for(needs: Sequence[Need], corpora: Sequence[PreparedCorpus]) -> list[PreparedCorpus]:
    """Corpora that meet all the needs and leave out the same text, so that rows of a table compare.

    Of several such families, it is the one that was the first to be complete.
    """
    families: dict[str, list[PreparedCorpus]] = {}
    for corpus in corpora:
        (family := families.setdefault(corpus.record["made_for"]["family"], [])).append(corpus)
        if all(any(map(need.is_met_by, family)) for need in needs):
            return family
    return []


def find_prepared(
    stage: Train | Vocab, workspace: Workspace, apart_from: Iterable[str]
) -> PreparedCorpus | None:
    """The first corpus that would serve this one stage."""
    corpora = stored_corpora(workspace, apart_from)
    return _serving(stage, corpora, workspace) if corpora else None


def _serving(
    stage: Train | Vocab, corpora: Sequence[PreparedCorpus], workspace: Workspace
) -> PreparedCorpus | None:
    if isinstance(stage, Train):
        return next(filter(need_of(stage, workspace).is_met_by, corpora), None)
    vocab = _vocab_identity(stage, workspace)
    return next((one for one in corpora if one.record["made_for"]["vocab"] == vocab), None)


def choose_prepared(
    results: Sequence[Stage], workspace: Workspace, *, dry: bool = False
) -> Callable[[StageT], StageT]:
    """A function that gives the pretrainings and their vocabularies prepared folders as data.

    Unless `dry`, it is an error if there are none, and featurizing would hold up a training.
    """
    if not (stages := pretrainings(results, workspace)):
        return lambda stage: stage
    corpora = stored_corpora(workspace, later_data(results, workspace))
    family = corpora and family_for([need_of(stage, workspace) for stage in stages], corpora)
    if not family or any(_keeps_to_text(stage, workspace) for stage in stages):
        for stage in () if dry else stages:
            if must_prepare(stage, workspace, ask=True) and not _has_begun(stage, workspace):
                raise InputError(
                    f"{stage.data} is too large to tokenize inside a training, and is not prepared "
                    f"for these settings under {store_folder(workspace.data_dir)}. On a machine "
                    f"with many cores, first run:\n  {workspace.prepare_command}"
                )
        return lambda stage: stage
    origins = [origin_of(stage) for stage in stages]

    def change(stage: Any) -> Any:
        changes = {role: change(parent) for role, parent in stage.parents.items()}
        if (stage in stages or stage in origins) and (corpus := _serving(stage, family, workspace)):
            changes |= {"data": str(corpus.folder)} | ({"also": None} if stage in origins else {})
        return dataclasses.replace(stage, **changes)

    used = {(stage.data, str(change(stage).data)): None for stage in stages}
    for name, folder in used:
        logger.info("Reading %s as it is prepared in %s.", name, folder)
    return change


def must_prepare(stage: Train, workspace: Workspace, *, ask: bool = False) -> bool:
    """Whether it has too much to featurize by itself. Only if `ask` is the Hub asked for sizes."""
    limit = stage.config.training.max_examples
    if (limit and limit <= MOST_IN_PROCESS) or stage.data.startswith(derived.VALIDATION):
        return False
    for source in derived.sources_of(stage.data):
        remote = remote_source(source, workspace.data_dir)
        if remote and known.streamed_rows(remote):
            is_vast = True
        elif remote and not ask:
            continue
        else:
            dataset = workspace.source(source)
            if not remote and dataset.local_bytes() < VAST_BYTES:
                continue
            if not (is_vast := bool(dataset.vast_parts(training_split(dataset)))) and remote:
                continue
        if not (is_vast and takes_a_sample(stage.data)) or examples_needed(stage) > MOST_IN_PROCESS:
            return True
    return False


def takes_a_sample(spec: str) -> bool:
    """Whether pretraining reads only as much as it needs of this data, if that is vast."""
    return derived.sources_of(spec) == [derived.ungarbled(spec)]


def _is_prepared(spec: str, workspace: Workspace) -> bool:
    places = (Path(spec).expanduser(), workspace.local(spec))
    with contextlib.suppress(OSError, RuntimeError):  # A spec need not be a possible path.
        return any(place and (place / MANIFEST).is_file() for place in places)
    return False


def _keeps_to_text(stage: Train, workspace: Workspace) -> bool:
    """Whether a prepared folder would restart the training, or cost it the sizes of its data."""
    is_sized = stage.rule is not None and not must_prepare(stage, workspace, ask=True)
    return is_sized or _has_begun(stage, workspace)


def _has_begun(stage: Train, workspace: Workspace) -> bool:
    """Whether the workdir has taken steps of this training, and so has featurized for it."""
    for path in workspace.root.glob("stages/train-*/metrics.jsonl"):
        with contextlib.suppress(InputError, KeyError):
            record = read_record(path.with_name(STAGE))
            same = record["data"].removeprefix(PREFIX) == stage.data.removeprefix(PREFIX)
            if same and is_recorded_in(stage, record, workspace.kept):
                return True
    return False
