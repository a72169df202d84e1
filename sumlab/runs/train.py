"""The stage that trains a model. Its folder is that model."""

import contextlib
import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from sumlab.base.config import flatten, keyed_values, override, resolved, spelt, to_dict
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.data.dataset import training_split, validation_split
from sumlab.data.derived import is_generated
from sumlab.decoding.config import SearchConfig
from sumlab.runs.documents import Reading
from sumlab.runs.stage import Values, digest
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import (
    OwnModel,
    copy_parts,
    open_model,
    part_folders,
    read_system,
    read_weights,
    save_model,
)
from sumlab.systems.system import Cost, Trainable, name_of
from sumlab.text.vocab import load_tokenizer
from sumlab.training.seen import SEEN

RESULT = "training.json"
HARDWARE = "hardware.json"  # The devices of each attempt, and what was chosen for them.
HELD_OUT = "held_out.json"  # The rows that stood in for a validation split, if any did.
# The settings that a model has been trained to expect, so that training it further keeps them.
_INHERITED = ("keep_source_end", "search.keep_source_end", "search.first_token")
_LENGTHS = ("search.min_length", "search.max_length")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Train(Reading):
    """Starts from a vocabulary, or from a model, which brings its own. The optimizer is fresh.

    For a system with parts, a subclass adds a field for each, which holds the stage that makes it.
    The first part's tokenizer serves if there is no `vocab`. Parts that no field gives are taken
    from the model `init`.
    """

    kind: ClassVar[str] = "train"

    name: str = "train"
    config: Trainable
    vocab: Vocab | None = None
    init: "Train | Path | None" = None

    def __post_init__(self) -> None:
        if (self.vocab and self.init) or not (self.init or self.parents.keys() - {"documents"}):
            raise InputError("A Train stage takes either vocab or init.")

    @property
    def on_devices(self) -> bool:
        return True

    @property
    def learns(self) -> bool:
        return True

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        return {"system": f"{name_of(self.config)}@{self.config.version}", **values(self.config)}

    def migrated(self, record: dict[str, Any]) -> dict[str, Any]:
        """Two defaults have changed since the first release.

        It trained on the first rows, where a limit applied. Where none did, or the rows are
        generated, a random sample is the same rows. And it chose nothing for the devices, so its
        float32 and its microbatches stand for a choice that is now left open.
        """
        training, settings = dict(record["config"]["training"]), dict(record["settings"])
        if not training["max_examples"] or is_generated(self.data):
            training.pop("random_examples", None)
        if "memory_gb" not in training:
            own, left_open = self.config.training, dict[str, Any]()
            if own.precision == "auto" and training["precision"] == "float32":
                left_open["precision"] = "auto"
            if own.microbatches is None:
                left_open["microbatches"] = None
            training |= left_open
            settings["training"] = settings.get("training", {}) | left_open
        return record | {"config": record["config"] | {"training": training}, "settings": settings}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """If only one of the search's length limits is given, the other moves out of its way."""
        given = [path for path in _LENGTHS if path in settings or path in self.given]
        if not (self.rule and isinstance(self.config.search, SearchConfig) and len(given) == 1):
            return super().with_settings(settings)
        search, value = self.config.search, str(settings.get(given[0], ""))
        if value.isdecimal() and given[0] == _LENGTHS[0] and int(value) >= search.max_length:
            search = dataclasses.replace(search, max_length=2 * int(value))
        elif value.isdecimal() and given[0] == _LENGTHS[1] and 0 < int(value) <= search.min_length:
            search = dataclasses.replace(search, min_length=int(value) // 2)
        roomy = dataclasses.replace(self, config=dataclasses.replace(self.config, search=search))
        return super(Train, roomy).with_settings(settings)

    def check(self) -> None:
        self.config.check_limits()
        kinds = self.config.vocab_kinds
        if self.vocab and self.vocab.config.kind not in kinds:
            raise InputError(f"{self.name} needs vocab.kind to be {' or '.join(kinds)}.")
        if self.init is None:
            if absent := [name for name in self.config.parts if name not in self.parents]:
                raise InputError(
                    f"With these settings {self.name} needs a stage for its {absent[0]}, which "
                    "this recipe lacks. Drop the setting, or choose another recipe."
                )
            return
        # Shapes alone would not tell: another number of heads, say, leaves them all the same.
        init = self.init
        start = open_model(init).system() if isinstance(init, Path) else init.config
        theirs = spelt(resolved(start.model))
        for name, value in spelt(resolved(self.config.model)).items():
            before = theirs.get(name, value if "." in name else None)
            if value != before and name not in self.config.may_change:
                raise InputError(
                    f"{self.name} has model.{name}={value}, but starts from a model with {before}. "
                    "The two must agree."
                )

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        dataset = self.source(workspace)
        found = {"train": dataset.fingerprint(training_split(dataset))}
        if split := validation_split(dataset):
            found["validation"] = dataset.fingerprint(split)
        elif any(isinstance(p, Train) and p.data == self.data for p in self.parents.values()):
            found["validation"] = "the rows that its parent held out"
        if isinstance(self.init, Path):
            found["init"] = open_model(self.init).fingerprint()
        return found

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost | None:
        """The system's cost. A subclass overrides this where the cost depends on the parts."""
        return self.config.cost(vocab_size, source_length, target_length)

    def frozen_cost(self) -> Cost | None:
        """The cost of a network that this stage does not train, which reads each example once."""
        return None

    def source_folder(self, workspace: Workspace) -> Path:
        """Where the tokenizer lies, and with `init` the first weights too."""
        parts = (parent for parent in self.parents.values() if parent is not self.documents)
        source = self.vocab or self.init or next(parts)
        if not isinstance(source, Path):
            return workspace.folder(source)
        stored = open_model(source)
        if isinstance(stored, OwnModel):
            return source
        return workspace.ensure(
            workspace.root / "cache" / f"imported-{digest(stored.fingerprint())}",
            lambda folder: save_model(folder, stored.system(), *stored.read()),
        )

    def part_folders(self, workspace: Workspace) -> dict[str, Path]:
        names, parents = self.config.parts, self.parents
        brought = part_folders(self.source_folder(workspace), set(names) - parents.keys())
        return {name: brought.get(name) or workspace.folder(parents[name]) for name in names}

    def run(self, folder: Path, workspace: Workspace) -> None:
        from sumlab.runs.fit import fit  # JAX loads only when there is training to do.

        fit(self, folder, workspace)


def sized_like(system: Trainable, init: Path) -> Trainable:
    """`system` with the model settings of the model `init`, and those that go with them."""
    stored = open_model(init).system()
    if type(stored.model) is not type(system.model):
        raise InputError(
            f"{init} is a {name_of(stored)} model, and this recipe trains a {name_of(system)}. "
            "Choose another recipe or another --init."
        )
    with contextlib.suppress(InputError):  # A flag that is read later may yet name its code.
        stored = resolved(stored)
    inherited = {path: value for path, value in flatten(stored).items() if path in _INHERITED}
    if isinstance(system.search, SearchConfig) and not system.search.no_repeat_ngram:
        inherited["search.no_repeat_ngram"] = stored.search.no_repeat_ngram
    return override(dataclasses.replace(system, model=stored.model), inherited)


def held_out_ids(model: Path, fingerprint: str) -> set[str]:
    """The rows of the training split with this fingerprint that the model was validated on."""
    record = read_record(model / HELD_OUT) if (model / HELD_OUT).is_file() else {}
    return set(record["ids"]) if record.get("data") == fingerprint else set()


def trained_model(stage: Train, workspace: Workspace) -> Path:
    """Completes the stage, and returns a model whose stored search settings are the stage's."""
    folder = workspace.complete(stage)
    if read_system(folder).search == stage.config.search:
        return folder
    # Trained before with other settings. That model may be in use, so this one is a copy.
    key = digest([workspace.run_id(folder), to_dict(stage.config.search)])

    def write(copy: Path) -> None:
        copy_parts(part_folders(folder, stage.config.parts), copy, stage.config.tuned_parts)
        save_model(copy, stage.config, load_tokenizer(folder), read_weights(folder))
        for path in filter(Path.exists, [folder / HELD_OUT, folder / SEEN]):
            shutil.copy(path, copy)

    return workspace.ensure(workspace.root / "models" / f"{folder.name}-{key}", write)
