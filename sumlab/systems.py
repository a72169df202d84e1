"""Systems are configs, found through the `sumlab.systems` entry points. They import no JAX."""

import abc
import dataclasses
import functools
import string
from importlib import metadata
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from sumlab.config import UNKEYED, Config
from sumlab.decoding.config import SearchConfig
from sumlab.errors import InputError, unknown
from sumlab.summarizer import Summarizer
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.config import LayoutKind, TrainingConfig

if TYPE_CHECKING:
    from sumlab.training.task import Task

_GROUP = "sumlab.systems"


class Cost(NamedTuple):
    parameters: int
    flops: float  # Of one example's forward pass. Training takes three times as many.
    activations: float  # Numbers that one example keeps for the backward pass.
    search_state: float = 0  # Numbers that one example holds while it is decoded, with its beams.


@dataclasses.dataclass(frozen=True, kw_only=True)
class System(Config, abc.ABC):
    # Part of its stages' keys. Raise it when the same config comes to give another result.
    version: ClassVar[int] = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Baseline(System):
    """A system that needs no training."""

    # If its name ends in a number, the setting that another number changes, as in lead3 and lead5.
    numbered: ClassVar[str | None] = None

    @abc.abstractmethod
    def summarizer(self) -> Summarizer: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelectionConfig(Config):
    """The base of `search` for a system that generates no tokens, and so has no beam."""

    precision: ClassVar[str] = "float32"
    layout: ClassVar[LayoutKind] = "data_parallel"

    batch_size: int = dataclasses.field(default=16, metadata=UNKEYED)  # Over all devices.

    def validate(self) -> None:
        self.require_at_least(1, "batch_size")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trainable(System):
    """A system that the trainer fits. Its `model` section is what `--init` carries over."""

    vocab_kinds: ClassVar[tuple[str, ...]] = ("word", "unigram", "bpe")
    # The fields of `model` that may differ from those of the model that training starts from.
    may_change: ClassVar[tuple[str, ...]] = ()

    model: Config
    training: TrainingConfig = dataclasses.field(default_factory=TrainingConfig)
    # Stored with the model as its defaults for decoding. Changing it retrains nothing.
    search: SearchConfig = dataclasses.field(default_factory=SearchConfig, metadata=UNKEYED)

    @property
    def parts(self) -> tuple[str, ...]:
        """Other models that it works with. `task` gets their folders as keyword arguments, and the
        trained model holds a copy of each."""
        return ()

    @property
    def tuned_parts(self) -> tuple[str, ...]:
        """The parts whose weights are where the model's attribute of that name starts from."""
        return ()

    @property
    def oracle(self) -> bool:
        """Whether its `search` settings have it shown the references."""
        return isinstance(self.search, SearchConfig) and self.search.oracle

    def check_limits(self) -> None:
        """Refuses lengths that the model cannot hold, once all settings are applied."""

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost | None:
        """An estimate for plans and for utilisation, if the system has one."""
        return None

    @abc.abstractmethod
    def task(self, tokenizer: Tokenizer) -> "Task": ...


def system_names() -> list[str]:
    return sorted(metadata.entry_points(group=_GROUP).names)


def find_system(name: str) -> type[Baseline] | type[Trainable]:
    if name not in system_names():
        raise unknown("system", name, system_names())
    return metadata.entry_points(group=_GROUP)[name].load()


def find_named(name: str) -> tuple[type[Baseline] | type[Trainable], dict[str, str]] | None:
    """The system that --model names, if any, and the setting that the name's number stands for."""
    if name in system_names():
        return find_system(name), {}
    stem = name.rstrip(string.digits)
    for known in system_names():
        if stem != name and known.rstrip(string.digits) == stem:
            kind = find_system(known)
            if issubclass(kind, Baseline) and kind.numbered:
                return kind, {kind.numbered: name.removeprefix(stem)}
    return None


def name_of(system: System) -> str:
    """The entry point's name, which stored models use in place of a class's path."""
    return _name_of_class(type(system))


@functools.cache  # Every stage's key asks, and listing the entry points reads every package.
def _name_of_class(kind: type) -> str:
    for entry in metadata.entry_points(group=_GROUP):
        if entry.attr == kind.__name__ and entry.load() is kind:
            return entry.name
    raise InputError(f"{kind.__name__} is not registered; add it to the {_GROUP} entry points.")
