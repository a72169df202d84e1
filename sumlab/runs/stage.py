"""A stage is one step of work, named by what it computes."""

import abc
import dataclasses
import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from sumlab.base.config import Config, flatten, keyed_values, override_known, within
from sumlab.base.errors import InputError, unknown
from sumlab.base.own_code import Code, code_of
from sumlab.systems import system
from sumlab.systems.system import Trainable

if TYPE_CHECKING:
    from sumlab.runs.sizing import Profile
    from sumlab.runs.workspace import Workspace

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

    def own_code(self) -> list[Code]:
        """The user's or a third party's code that it runs: its class's, and that of its fields."""
        return code_behind(self)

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

    def check_memory(self) -> None:
        """Refuses sizes that this machine cannot hold."""
        if isinstance(self.config, Trainable):
            system.check_training(self.config)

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


def code_behind(value: Any) -> list[Code]:
    """Of a stage or a config, without its parents. Empty if all of it is sumlab's."""
    return sorted({code for definition in _definitions(value) if (code := code_of(definition))})


def _definitions(value: Any) -> Iterator[Any]:
    yield value if inspect.isfunction(value) else type(value)
    if isinstance(value, Stage | Config):
        for field in dataclasses.fields(value):
            member = getattr(value, field.name)
            # A rule is not compared: all that it does shows in the config.
            if field.compare and not isinstance(member, Stage | int | float | str | None):
                yield from _definitions(member)


def key_of(
    stage: Stage, identify_data: Callable[[Stage], Any], kept: Mapping[str, str] | None = None
) -> str:
    """`kept` gives, for digests of edited code, the earlier ones that they stand for."""
    parents = {role: key_of(parent, identify_data, kept) for role, parent in stage.parents.items()}
    code = [
        [found, own.variant]
        for own in stage.own_code()
        if (found := (kept or {}).get(own.digest, own.digest)) or own.variant
    ]
    return digest(
        [stage.kind, stage.version, stage.settings(), parents, identify_data(stage), *code]
    )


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
