"""A stage is one step of work, named by what it computes."""

import abc
import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from sumlab.config import Config, flatten, keyed_values, override_known, within
from sumlab.errors import InputError, unknown

if TYPE_CHECKING:
    from sumlab.stages.profile import Profile
    from sumlab.stages.workspace import Workspace

SEED = "training.seed"  # The path by which --seeds reaches the stages.

# From a stage and the profile of its data to its settings. See sizing.py.
Rule = Callable[[Any, "Profile"], Mapping[str, Any]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage(abc.ABC):
    """Fields that hold stages are its parents. Building one reads no data."""

    kind: ClassVar[str]
    version: ClassVar[int] = 1  # Raise it when the same inputs come to give another result.

    name: str  # For messages and for narrowing settings; not part of the key.
    config: Config
    data: str  # A dataset, as --data names it.
    rule: Rule | None = dataclasses.field(default=None, compare=False)
    # The paths that `configure` has set, which the rule cannot change.
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)
    sizes: str = dataclasses.field(default="", compare=False)  # What the rule chose, in words.

    @property
    def parents(self) -> dict[str, "Stage"]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Stage)}

    @property
    def on_devices(self) -> bool:
        """Whether it runs a model. If so every host runs it, and if not the leader alone."""
        return False

    def settings(self) -> dict[str, Any]:
        """What the result depends on besides parents and files."""
        return keyed_values(self.config)

    def paths(self) -> list[str]:
        """The settings that flags can change."""
        return list(flatten(self.config))

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Passes over the paths that it lacks, and leaves its parents alone."""
        config = override_known(self.config, settings)
        given = self.given.union(_set_by(settings, config)) if self.rule else self.given
        return dataclasses.replace(self, config=config, given=given)

    def check(self) -> None:  # noqa: B027 (most stages have nothing to check)
        """Refuses a config that does not suit the parents', once all settings are applied."""

    @abc.abstractmethod
    def fingerprints(self, workspace: "Workspace") -> dict[str, str]:
        """Hashes of the data that it reads."""

    @abc.abstractmethod
    def run(self, folder: Path, workspace: "Workspace") -> None:
        """Fills `folder`, which may hold an interrupted attempt. The parents are complete."""


StageT = TypeVar("StageT", bound=Stage)


def _set_by(settings: Mapping[str, Any], config: Config) -> Iterator[str]:
    """The config's paths that the settings name, or that a preset among them does."""
    for path in settings.keys() & flatten(config).keys():
        yield path
        *sections, name = path.split(".")
        if name == "preset":
            preset = functools.reduce(getattr, sections, config).presets.get(settings[path], {})
            yield from (".".join([*sections, inner]) for inner in preset)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def key_of(stage: Stage, identify_data: Callable[[Stage], Any]) -> str:
    parents = {role: key_of(parent, identify_data) for role, parent in stage.parents.items()}
    return digest([stage.kind, stage.version, stage.settings(), parents, identify_data(stage)])


def planned_key(stage: Stage) -> str:
    """Tells stages apart before any data is read, by the data's name in place of its content."""
    return key_of(stage, lambda member: member.data)


def lineage(stage: Stage) -> Iterator[Stage]:
    """The stage's ancestors in the order in which they run, then the stage."""
    for parent in stage.parents.values():
        yield from lineage(parent)
    yield stage


def paths_of(stage: Stage) -> set[str]:
    """Every setting of the stage and its ancestors, both bare and behind its stage's name."""
    return {
        spelling
        for member in lineage(stage)
        for path in member.paths()
        for spelling in (path, f"{member.name}.{path}")
    }


def configure(stage: StageT, settings: Mapping[str, Any]) -> StageT:
    """Applies each setting to every stage of the lineage that has it. A narrowed one wins."""
    parents = {role: configure(parent, settings) for role, parent in stage.parents.items()}
    try:
        stage = stage.with_settings({**settings, **within(stage.name, settings)})
    except InputError as error:
        raise InputError(f"In the stage {stage.name}: {error}") from None
    return dataclasses.replace(stage, **parents)  # type: ignore[arg-type]


def check_stages(stages: list[Stage], settings: Mapping[str, Any]) -> None:
    """Refuses a setting that none of the configured stages has, and stages that cannot run."""
    known = set().union(*map(paths_of, stages))
    for path in settings:
        if path not in known:
            raise unknown("setting", path, known)
    for stage in stages:
        for member in lineage(stage):
            member.check()
