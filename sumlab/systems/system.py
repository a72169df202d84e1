"""What a system is: a config that says how to build it, and what that costs. It imports no JAX.

Systems are found through the `sumlab.systems` entry points.
"""

import abc
import dataclasses
import string
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import psutil

from sumlab.base import plugins
from sumlab.base.config import UNKEYED, Config, LayoutKind
from sumlab.base.errors import InputError
from sumlab.base.files import user_path
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.summarizer import Summarizer
from sumlab.runtime import hosts
from sumlab.systems.own_baseline import load_baseline
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.config import TrainingConfig

if TYPE_CHECKING:
    from sumlab.training.task import Task

_BYTES = {"float32": 4, "bfloat16": 2}
# A system's `cost` counts arrays that fused kernels never store, so only this share is certain.
_CERTAIN = 0.5


class Cost(NamedTuple):
    parameters: int
    flops: float  # Of one example's forward pass. Training takes three times as many.
    activations: float  # Numbers that one example keeps for the backward pass.
    search_state: float = 0  # Numbers that one example holds while it is decoded, with its beams.
    serial_steps: int = 0  # Steps of the forward pass that wait for one another, as an LSTM's do.
    wide_activations: float = 0  # Those of `activations` that are float32 in any precision.
    # One example's positions in `sum_over_positions`, and the logits of each. A device holds only a
    # chunk of these at a time, so they are no part of `activations`.
    positions: float = 0
    vocab_size: int = 0
    table: int = 0  # The parameters of the output layer, which each device needs whole.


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

    # Examples that are read together, over all devices.
    batch_size: int = dataclasses.field(default=16, metadata=UNKEYED)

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
    return plugins.names("systems")


def find_system(name: str) -> type[Baseline] | type[Trainable]:
    return plugins.load("systems", name)


def find_named(name: str) -> tuple[type[Baseline] | type[Trainable], dict[str, str]] | None:
    """The system that --model names, if any, and the setting that the name's number stands for.

    FILE.py:NAME names a baseline of the user's own.
    """
    if plugins.is_own(name) and not user_path(name).is_dir():
        return load_baseline(name, Baseline), {}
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
    kind = type(system)
    for entry in plugins.entries("systems").values():
        if entry.attr == kind.__name__ and entry.load() is kind:
            return entry.name
    raise InputError(
        f"{kind.__name__} is not registered; add it to the sumlab.systems entry points."
    )


def check_training(system: Trainable, vocab_size: int = 0) -> None:
    """Refuses a training that the machine cannot hold, before any of it is allocated."""
    config = system.training
    if cost := system.cost(vocab_size, config.source_length, config.target_length):
        _check(2 * 4 * cost.parameters, "The model and its gradients need", "Lower its sizes.")
        rows = config.batch_size / config.microbatches if config.microbatches else 1
        _check(
            _CERTAIN * _BYTES[config.choice.precision] * cost.activations * rows,
            "A batch of training needs",
            "Raise training.microbatches, or lower training.batch_size or the length limits.",
        )
        _check(
            4 * config.batch_size * (config.source_length + config.target_length),
            "A batch's token ids need",
            "Lower training.batch_size or the length limits; microbatches do not help.",
        )


def check_search(system: Trainable, vocab_size: int = 0) -> None:
    if not isinstance(search := system.search, SearchConfig):
        return
    # A longer limit costs nothing unless the texts fill it.
    trained = system.training.source_length
    source = min(search.source_length or trained, trained)
    if cost := system.cost(vocab_size, source, search.max_length):
        _check(
            _CERTAIN * _BYTES[search.precision] * cost.search_state * search.batch_size,
            "The search needs",
            "Lower search.beam_size, search.batch_size or search.max_length.",
        )


def _check(needed: float, subject: str, cure: str) -> None:
    room = psutil.virtual_memory().total * hosts.count()
    if needed > room and needed > (room := max(room, _on_accelerators())):
        raise InputError(
            f"{subject} at least {needed / 1e9:,.0f} GB of memory, and there are "
            f"{room / 1e9:,.0f} GB. {cure}"
        )


def _on_accelerators() -> int:
    import jax

    each = ((device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices())
    return sum(each) * hosts.count()
