"""Frozen configs: their validation, their dotted paths, and their stored form."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from sumlab.base import plugins, slots
from sumlab.base.errors import InputError, unknown
from sumlab.base.slots import Slot, Stored

# Metadata for a field that cannot change a stage's result, and so stays out of its key.
UNKEYED = {"keyed": False}

_CODE = "@code"  # In a record, what follows a field's name in that of its code's digest.
_SWITCHES = {"true": True, "false": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number"}
# The most that a whole number may be, by how its name ends. These are far above any published
# model's, and stop a slip of the finger before it is planned or traced.
_CEILINGS = {
    ("layers",): 256,
    ("beam_size", "heads", "no_repeat_ngram", "keywords", "source_buckets", "target_buckets"): 1024,
    ("dim",): 2**16,
    ("batch_size", "_length"): 2**20,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Base of every config. A field is a bool, number, string, Literal or Config, or optional.

    A stored model or stage may lack a field, and is then taken to have had its default. So give a
    new field the default that keeps today's behaviour. To change a default later, record the
    earlier one: `dataclasses.field(default=NEW, metadata={"formerly": OLD})`.

    A field with a `Slot` in its metadata may hold the user's own code too. See slots.py.
    """

    # Named groups of settings, chosen by the path `preset`. Other settings go on top.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # The most that its other whole numbers may be, where a huge one would hang the machine.
    ceilings: ClassVar[Mapping[str, int]] = {}

    def __post_init__(self) -> None:
        for name, (kind, optional) in _field_types(type(self)).items():
            value = getattr(self, name)
            if optional and value is None:
                continue
            if name in _slots(type(self)) and not _is_choice(value, kind):
                object.__setattr__(self, name, _take(self, name, value))
                continue
            if kind in _EXPECTED:
                accepted = (int, float) if kind is float else kind
                self.require(isinstance(value, accepted), name, f"be {_EXPECTED[kind]}")
            if typing.get_origin(kind) is Literal and value not in typing.get_args(kind):
                raise unknown(name, str(value), typing.get_args(kind))
            if kind is int and (ceiling := self.ceilings.get(name) or _usual_ceiling(name)):
                self.require(value <= ceiling, name, f"be at most {ceiling:,}")
            if kind is float:
                self.require(math.isfinite(value), name, "be finite")
                object.__setattr__(self, name, float(value))  # 1 and 1.0 share a key.
        self.validate()

    def validate(self) -> None:
        """Raises InputError for values that cannot work."""

    def require(self, condition: bool, name: str, rule: str) -> None:
        if not condition:
            raise InputError(f"{name} must {rule}, got {getattr(self, name)!r}.")

    def require_at_least(self, minimum: int, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            self.require(value is None or value >= minimum, name, f"be at least {minimum}")


ConfigT = TypeVar("ConfigT", bound=Config)


# Batches are always split among the devices. "fully_sharded" splits the weights and the optimizer's
# state too, where "data_parallel" gives each device a copy.
LayoutKind = Literal["data_parallel", "fully_sharded"]


def refuse_float16(precision: str) -> None:
    if precision in ("float16", "fp16", "half"):
        raise InputError(
            f"precision={precision} is not offered, since activations overflow its range. "
            "Use bfloat16, which is as small."
        )


def flatten(config: Config) -> dict[str, Any]:
    """Every path that can be set, with its value. An optional section shows as on or off."""
    flat: dict[str, Any] = {"preset": None} if config.presets else {}
    for name, (kind, optional) in _field_types(type(config)).items():
        value = getattr(config, name)
        if _holds_own(config, name):
            flat |= _own_entries(name, value, flatten)
            continue
        if not _is_section(kind):
            flat[name] = value
            continue
        if optional:
            flat[name] = value is not None
        if value is not None:
            flat |= {f"{name}.{path}": inner for path, inner in flatten(value).items()}
    return flat


def override(config: ConfigT, settings: Mapping[str, Any]) -> ConfigT:
    """A copy with the values at dotted paths replaced. Strings are parsed by the field's type."""
    changed = override_known(config, settings)
    known = flatten(changed)
    for path in settings:
        if path not in known:
            raise unknown("setting", path, known)
    return changed


def override_known(config: ConfigT, settings: Mapping[str, Any]) -> ConfigT:
    """Like `override`, but passes over the paths that this config lacks."""
    if config.presets and (preset := settings.get("preset")) is not None:
        if preset not in config.presets:
            raise unknown("preset", preset, config.presets)
        settings = {**config.presets[preset], **settings}
    changes = {}
    for name, (kind, optional) in _field_types(type(config)).items():
        value = getattr(config, name)
        if _is_section(kind):
            if optional and name in settings:
                value = (value or kind()) if _parse(name, settings[name], bool, True) else None
            if value is not None:
                value = override_known(value, within(name, settings))
        elif name in _slots(type(config)):
            value = _override_slot(config, name, settings)
        elif name in settings:
            value = _parse(name, settings[name], kind, optional)
        changes[name] = value
    # All at once, so that limits which depend on each other are checked only in their final state.
    return dataclasses.replace(config, **changes)


def within(section: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings whose paths start with `section`, without that start."""
    start = f"{section}."
    return {path[len(start) :]: v for path, v in settings.items() if path.startswith(start)}


def keyed_values(config: Config) -> dict[str, Any]:
    """Every value that can change a result, as nested dictionaries."""
    return _values(config, (field.name for field, _ in _keyed_fields(config)), keyed_values)


def unusual_values(config: Config) -> dict[str, Any]:
    """Those of `keyed_values` that a stored record cannot leave out: it would imply another."""
    values: dict[str, Any] = {}
    for field, value in _keyed_fields(config):
        if _holds_own(config, field.name):
            values |= _own_entries(field.name, value, unusual_values)
        elif not isinstance(value, Config):
            if value != _implied(field):
                values[field.name] = value
        elif (section := unusual_values(value)) or _implied(field) is None:
            values[field.name] = section  # If it is empty, it says that the section is on.
    return values


def to_dict(config: Config) -> dict[str, Any]:
    """All of its values, as plain JSON holds them."""
    values = _values(config, _field_types(type(config)), to_dict)
    for name in _own_names(config):
        value = _as_found(getattr(config, name))
        values |= {name: slots.spec_of(value), name + _CODE: slots.content_of(value)}
    return values


def from_dict(kind: type[ConfigT], stored: Mapping[str, Any]) -> ConfigT:
    """The inverse of `to_dict`, also for a record that lacks some of the fields.

    It runs none of the code that the record names.
    """
    field_types = _field_types(kind)
    values = {f.name: _implied(f) for f in dataclasses.fields(kind) if "formerly" in f.metadata}
    own = [name for name in _slots(kind) if plugins.is_own(stored.get(name))]
    for name, value in stored.items():
        if name in own:
            values[name] = Stored(value, str(stored.get(name + _CODE, "")), within(name, stored))
            continue
        if name.removesuffix(_CODE).partition(".")[0] in own:
            continue
        if name not in field_types:
            raise InputError(f"This sumlab does not know the stored setting {name!r}; upgrade it.")
        inner, _ = field_types[name]
        values[name] = from_dict(inner, value) if isinstance(value, Mapping) else value
    return kind(**values)


def resolve(config: Config, name: str, files: Sequence[Path] = ()) -> Any:
    """A field's value, with the user's code loaded if it was read from a record.

    The code comes from `files`, or else from any file that the user has named.
    """
    if not isinstance(stored := getattr(config, name), Stored):
        return stored
    if not stored.found:
        definition = _slots(type(config))[name].find(stored, files)
        stored.found.append(_with_stored(definition, stored))
    return stored.found[0]


def resolved(config: ConfigT, files: Sequence[Path] = ()) -> ConfigT:
    """The config with all the code loaded that a trained model needs."""
    changes = {
        name: resolve(config, name, files)
        for name in _own_names(config)
        if not _slots(type(config))[name].training_only
    }
    for name, (kind, _) in _field_types(type(config)).items():
        if _is_section(kind) and (value := getattr(config, name)) is not None:
            changes[name] = resolved(value, files)
    same = all(value is getattr(config, name) for name, value in changes.items())
    return config if same else dataclasses.replace(config, **changes)


def members(config: Config, *, trained: bool = False) -> Iterator[Any]:
    """The values of its fields, with the user's code loaded. If `trained`, less training's code."""
    own = _slots(type(config))
    for field in dataclasses.fields(config):
        if field.compare and not (trained and field.name in own and own[field.name].training_only):
            yield resolve(config, field.name)


def spelt(config: Config) -> dict[str, Any]:
    """Its fields, with the user's code as FILE.py:NAME and that code's settings beside it."""
    values = dict(vars(config))
    for name in _own_names(config):
        values |= _own_entries(name, values[name], flatten)
    return values


def _values(
    config: Config, names: Iterable[str], read: Callable[[Config], dict[str, Any]]
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in names:
        value = getattr(config, name)
        if _holds_own(config, name):
            values |= _own_entries(name, value, read)
        else:
            values[name] = read(value) if isinstance(value, Config) else value
    return values


def _is_choice(value: Any, kind: Any) -> bool:
    return isinstance(value, str) and value in typing.get_args(kind)


def _holds_own(config: Config, name: str) -> bool:
    return name in _slots(type(config)) and not isinstance(getattr(config, name), str | None)


def _own_names(config: Config) -> list[str]:
    return [name for name in _slots(type(config)) if _holds_own(config, name)]


def _as_found(value: Any) -> Any:
    return value.found[0] if isinstance(value, Stored) and value.found else value


def _own_entries(name: str, value: Any, read: Callable[[Config], dict[str, Any]]) -> dict[str, Any]:
    """The settings go beside the field and not in it, so that its value stays a string."""
    value = _as_found(value)
    inner = value.settings if isinstance(value, Stored) else {}
    inner = read(value) if isinstance(value, Config) else inner
    return {name: slots.short_spec(value), **{f"{name}.{path}": v for path, v in inner.items()}}


def _take(config: Config, name: str, value: Any) -> Any:
    if isinstance(value, str) and not plugins.is_own(value):
        choices = typing.get_args(_field_types(type(config))[name][0]) or ["none"]
        raise InputError(f"{unknown(name, value, choices)} Your own is FILE.py:NAME.")
    return _slots(type(config))[name].take(value)


def _with_stored(definition: Any, stored: Stored) -> Any:
    """A function as it is, or an instance of a class with the settings of the record."""
    fields = dataclasses.fields(definition) if _is_section(definition) else ()
    known, spec = {field.name for field in fields}, slots.spec_of(definition)
    if lost := [name for name in stored.settings if name not in known]:
        raise InputError(
            f"The model was trained with the setting {lost[0]}, which {spec} "
            "no longer has. Put it back."
        )
    with plugins.as_users_code(spec):
        return from_dict(definition, stored.settings) if _is_section(definition) else definition


def _override_slot(config: Config, name: str, settings: Mapping[str, Any]) -> Any:
    value = before = getattr(config, name)
    if name in settings:
        value, (kind, optional) = settings[name], _field_types(type(config))[name]
        if isinstance(value, str | None):
            value = _parse(name, value, kind, optional)
        if value is None or _is_choice(value, kind):
            return value
        spec, value = value, _take(config, name, value)
        # Naming the class that is there already leaves its settings as they are.
        if isinstance(spec, str) and _is_section(plugins.load_own(spec, name)[1]):
            if type(before) is type(value):
                value = before
            elif isinstance(before, Stored) and slots.short_spec(before) == slots.short_spec(value):
                value = _with_stored(type(value), before)
    if inner := within(name, settings):
        value = resolve(config, name) if value is before else value
        if isinstance(value, Config):
            with plugins.as_users_code(slots.spec_of(value)):
                value = override_known(value, inner)
    return value


def _keyed_fields(config: Config) -> list[tuple[dataclasses.Field[Any], Any]]:
    keyed = (field for field in dataclasses.fields(config) if field.metadata.get("keyed", True))
    return [(field, getattr(config, field.name)) for field in keyed]


def _implied(field: dataclasses.Field[Any]) -> Any:
    return field.metadata.get("formerly", field.default)


def _usual_ceiling(name: str) -> int | None:
    return next((most for endings, most in _CEILINGS.items() if name.endswith(endings)), None)


def _parse(name: str, value: Any, kind: Any, optional: bool) -> Any:
    text = str(value).strip()
    if optional and text.lower() == "none":
        return None
    try:
        if kind is bool:
            return _SWITCHES[text.lower()]
        return kind(text) if kind in (int, float) else text
    except (KeyError, ValueError):
        raise InputError(f"{name} must be {_EXPECTED[kind]}, got {value!r}.") from None


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Config)


def _read_field_types(kind: type) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether it may also be None."""
    hints = typing.get_type_hints(kind)
    found = {}
    for field in dataclasses.fields(kind):
        hint = hints[field.name]
        optional = typing.get_origin(hint) in (typing.Union, types.UnionType)
        inner = typing.get_args(hint)[0] if optional else hint
        if "own" in field.metadata:  # Its first type holds the built-in choices, if there are any.
            optional = type(None) in typing.get_args(hint)
        if not (
            inner in (*_EXPECTED, str) or typing.get_origin(inner) is Literal or _is_section(inner)
        ):
            raise TypeError(f"{kind.__name__}.{field.name} has a type that no flag could set.")
        found[field.name] = (inner, optional)
    return found


def _read_slots(kind: type) -> dict[str, Slot]:
    return {f.name: f.metadata["own"] for f in dataclasses.fields(kind) if "own" in f.metadata}


# Cached, since planning asks thousands of times. With a decorator, mypy would reject the callers.
_field_types: Callable[[type], dict[str, tuple[Any, bool]]] = functools.cache(_read_field_types)
_slots: Callable[[type], dict[str, Slot]] = functools.cache(_read_slots)
