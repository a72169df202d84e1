"""The stage that takes in a model from elsewhere, so that it can be scored as it is."""

import dataclasses
import shutil
from pathlib import Path
from typing import ClassVar

from sumlab.base.config import UNKEYED, Config
from sumlab.base.own_code import Code
from sumlab.decoding.config import SearchConfig
from sumlab.runs.stage import Stage, code_behind
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import CONFIG, copy_parts, open_model, part_folders, save_model
from sumlab.systems.system import Trainable
from sumlab.training.seen import SEEN


@dataclasses.dataclass(frozen=True, kw_only=True)
class GivenConfig(Config):
    search: SearchConfig = dataclasses.field(default_factory=SearchConfig, metadata=UNKEYED)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Given(Stage):
    """Its folder is that model, as a Train stage's is. It reads nothing of `data`."""

    kind: ClassVar[str] = "given"

    name: str = "given"
    config: GivenConfig
    init: Path

    def system(self) -> Trainable:
        return dataclasses.replace(open_model(self.init).system(), search=self.config.search)

    def own_code(self) -> list[Code]:
        """Also that of a stored system, which the stages after it will run."""
        stored = code_behind(self.system(), trained=True) if (self.init / CONFIG).is_file() else []
        return sorted({*super().own_code(), *stored})

    def check(self) -> None:
        self.system().check_limits()

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        return {"init": open_model(self.init).fingerprint()}

    def run(self, folder: Path, workspace: Workspace) -> None:
        stored = open_model(self.init)
        system = stored.system()
        copy_parts(part_folders(self.init, system.parts), folder, system.tuned_parts)
        save_model(folder, system, *stored.read())
        if (self.init / SEEN).is_file():  # So that the copy too is never scored on those rows.
            shutil.copy(self.init / SEEN, folder)
