"""A stage is one step of work. Its key is a hash of everything that its result depends on."""

import abc
import dataclasses
import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from sumlab.base.config import (
    Config,
    flatten,
    keyed_values,
    members,
    override_known,
    to_dict,
    unusual_values,
    within,
)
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
Values = Callable[[Config], dict[str, Any]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage(abc.ABC):
    """The fields that hold other stages are its parents. Building a stage reads no data."""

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
        """Whether it runs a model. Every host runs such a stage; the leader runs the others."""
        return False

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        """What the result depends on besides parents and files. `values` reads each config."""
        return values(self.config)

    def migrated(self, record: dict[str, Any]) -> dict[str, Any]:
        """A stored stage.json of this kind of stage, with the meaning that it has today."""
        return record

    def own_code(self) -> list[Code]:
        """The user's or a third party's code that it runs: its class's, and that of its fields."""
        return code_behind(self)

    def paths(self) -> list[str]:
        """The settings that flags can change."""
        return list(flatten(self.config))

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with the settings applied, less those that it lacks. Its parents are unchanged."""
        config = override_known(self.config, settings)
        given = self.given.union(_set_by(settings, config)) if self.rule else self.given
        return dataclasses.replace(self, config=config, given=given)

    def check(self) -> None:  # noqa: B027 (most stages have nothing to check)
        """Refuses a config that does not suit the parents', once all settings are applied."""

    def check_memory(self) -> None:
        """Refuses what this machine cannot run, such as sizes that it cannot hold."""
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


def code_behind(value: Any, *, trained: bool = False) -> list[Code]:
    """The user's code that a config or a stage runs, not counting the stage's parents.

    If `trained`, the code that only training runs is left out.
    """
    return sorted({code for found in _definitions(value, trained) if (code := code_of(found))})


def _definitions(value: Any, trained: bool) -> Iterator[Any]:
    yield value if inspect.isfunction(value) else type(value)
    held = list(members(value, trained=trained)) if isinstance(value, Config) else []
    if isinstance(value, Stage):  # A rule is not compared: all that it does shows in the config.
        held = [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    for member in held:
        if not isinstance(member, Stage | int | float | str | None):
            yield from _definitions(member, trained)


def key_of(
    stage: Stage, identify_data: Callable[[Stage], Any], kept: Mapping[str, str] | None = None
) -> str:
    """`kept` maps the digest of edited code to the earlier digest whose results still stand."""
    parents = {role: key_of(parent, identify_data, kept) for role, parent in stage.parents.items()}
    code = [
        [found, own.variant]
        for own in stage.own_code()
        if (found := (kept or {}).get(own.digest, own.digest)) or own.variant
    ]
    return digest(
        [stage.kind, stage.version, stage.settings(), parents, identify_data(stage), *code]
    )


def is_recorded_in(stage: Stage, record: dict[str, Any], kept: Mapping[str, str]) -> bool:
    """Whether a stage.json of the same kind, version, data and parents describes this stage.

    Its folder may be named by another key: a config may have gained a field since, and the first
    release left defaults out of its keys.
    """
    record, own = stage.migrated(record), stage.own_code()
    # The classes that one function makes share a name, so `kept` cannot tell them apart.
    kept = {} if any(code.variant for code in own) else kept
    ours, theirs = (
        sorted(filter(None, (kept.get(found, found) for found in digests)))
        for digests in ((code.digest for code in own), record.get("code", {}).values())
    )
    whole = stage.settings()
    stored = _filled(record["settings"], record["config"], whole)
    # A stored field no longer counts if it has left the key, or if a kept edit has removed it.
    edited = any(code.digest in kept for code in own)
    stored = _without(stored, whole, stored if edited else to_dict(stage.config))
    # Whatever the record leaves out must be at its implied value, and all that it has must agree.
    implied = _holds(stored, stage.settings(unusual_values))
    return ours == theirs and implied and _holds(whole, stored)


def _filled(settings: Any, config: Any, wanted: Any) -> Any:
    """The stored settings, with those of the wanted ones that only the stored config gives."""
    if not all(isinstance(values, dict) for values in (settings, config, wanted)):
        return settings
    filled = dict(settings)
    for name in wanted.keys() & config.keys():
        if isinstance(config[name], dict):
            filled[name] = _filled(settings.get(name, {}), config[name], wanted[name])
        else:
            filled.setdefault(name, config[name])
    return filled


def _without(stored: Any, wanted: Any, spare: Any) -> Any:
    """The stored settings, less those that are among the `spare` ones and are not wanted."""
    if not all(isinstance(values, dict) for values in (stored, wanted, spare)):
        return stored
    return {
        name: _without(value, wanted.get(name), spare.get(name))
        for name, value in stored.items()
        if name in wanted or name not in spare
    }


def _holds(larger: Any, smaller: Any) -> bool:
    """Whether every value of `smaller` is at the same path in `larger`."""
    if not (isinstance(larger, dict) and isinstance(smaller, dict)):
        return larger == smaller
    return all(name in larger and _holds(larger[name], smaller[name]) for name in smaller)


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
    """Applies each setting to every stage of the lineage that has it.

    A path with a stage's name in front, such as `finetune.training.steps`, outranks the bare one.
    """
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
