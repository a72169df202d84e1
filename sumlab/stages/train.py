"""The stage that trains a model. Its folder is that model."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar

from sumlab.errors import InputError
from sumlab.models import fingerprint_model, read_system
from sumlab.stages.splits import training_split, validation_split
from sumlab.stages.stage import Stage
from sumlab.stages.vocab import Vocab
from sumlab.stages.workspace import Workspace
from sumlab.systems import Trainable, name_of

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
        return {"system": name_of(self.config), **super().settings()}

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
