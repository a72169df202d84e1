"""The stage that trains a model. Its folder is that model."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar

from sumlab.errors import InputError
from sumlab.models import fingerprint_model, read_system, read_weights, save_model
from sumlab.stages.splits import training_split, validation_split
from sumlab.stages.stage import Stage, digest
from sumlab.stages.vocab import Vocab
from sumlab.stages.workspace import Workspace
from sumlab.systems import Trainable, name_of
from sumlab.text.vocab import load_tokenizer

RESULT = "training.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Train(Stage):
    """Starts from a vocabulary, or from a model, which brings its own. The optimizer is fresh."""

    kind: ClassVar[str] = "train"

    name: str = "train"
    config: Trainable
    vocab: Vocab | None = None
    init: "Train | Path | None" = None

    def __post_init__(self) -> None:
        if (self.vocab is None) == (self.init is None):
            raise InputError("A Train stage takes either vocab or init.")

    def settings(self) -> dict[str, Any]:
        return {"system": f"{name_of(self.config)}@{self.config.version}", **super().settings()}

    def check(self) -> None:
        kinds = self.config.vocab_kinds
        if self.vocab and self.vocab.config.kind not in kinds:
            raise InputError(f"{self.name} needs vocab.kind to be {' or '.join(kinds)}.")
        if self.init is None:
            return
        # Shapes alone would not tell: another number of heads, say, leaves them all the same.
        start = read_system(self.init) if isinstance(self.init, Path) else self.init.config
        for name, value in vars(self.config.model).items():
            before = getattr(start.model, name, None)
            if value != before and name not in self.config.may_change:
                raise InputError(
                    f"{self.name} has model.{name}={value}, but starts from a model with {before}. "
                    "The two must agree."
                )

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        dataset = workspace.dataset(self.data)
        found = {"train": dataset.fingerprint(training_split(dataset))}
        if split := validation_split(dataset):
            found["validation"] = dataset.fingerprint(split)
        if isinstance(self.init, Path):
            found["init"] = fingerprint_model(self.init)
        return found

    def source_folder(self, workspace: Workspace) -> Path:
        """Where the tokenizer lies, and with `init` the first weights too."""
        source = self.vocab or self.init
        assert source is not None
        return source if isinstance(source, Path) else workspace.folder(source)

    def run(self, folder: Path, workspace: Workspace) -> None:
        from sumlab.stages.fit import fit  # JAX loads only when there is training to do.

        fit(self, folder, workspace)


def sized_like(system: Trainable, init: Path) -> Trainable:
    """`system` with the model settings of the trained model in `init`."""
    stored = read_system(init)
    if type(stored.model) is not type(system.model):
        raise InputError(
            f"{init} is a {name_of(stored)} model, and this recipe trains a {name_of(system)}. "
            "Choose another recipe or another --init."
        )
    return dataclasses.replace(system, model=stored.model)


def trained_model(stage: Train, workspace: Workspace) -> Path:
    """Completes the stage, and returns a model whose stored search settings are the stage's."""
    folder = workspace.complete(stage)
    if read_system(folder).search == stage.config.search:
        return folder
    # Trained before with other settings. That model may be in use, so this one is a copy.
    key = digest([workspace.run_id(folder), dataclasses.asdict(stage.config.search)])
    return workspace.ensure(
        workspace.root / "models" / f"{folder.name}-{key}",
        lambda copy: save_model(copy, stage.config, load_tokenizer(folder), read_weights(folder)),
    )
