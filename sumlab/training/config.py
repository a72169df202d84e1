"""Settings of the trainer and its optimizer."""

import dataclasses
import re
from typing import Literal, NamedTuple

from sumlab.base.config import UNKEYED, Config, LayoutKind, refuse_float16

# Each name here has an entry in a table of steps.py, which builds it.
OptimizerKind = Literal["adam", "adagrad", "adafactor", "muon"]
Decay = Literal["constant", "linear", "inverse_sqrt"]

_PHASE = re.compile(r"([1-9]\d*)/([1-9]\d*):(\d+)(%?)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Config):
    # "muon" trains the layers' matrices, and leaves embeddings and vectors to Adam.
    kind: OptimizerKind = "adam"
    learning_rate: float = 1e-3  # The peak of the schedule.
    warmup_steps: int = 0  # Steps over which the rate rises from zero.
    # "linear" falls to zero at the last step. "inverse_sqrt" is flat for `hold_steps` first.
    decay: Decay = "constant"
    hold_steps: int = 10_000  # Steps at the peak before "inverse_sqrt" decays.
    clip_norm: float | None = None  # A limit on the norm of the whole gradient.

    def validate(self) -> None:
        self.require(self.learning_rate > 0, "learning_rate", "be positive")
        self.require(self.clip_norm is None or self.clip_norm > 0, "clip_norm", "be positive")
        self.require_at_least(0, "warmup_steps")
        self.require_at_least(1, "hold_steps")


class Phase(NamedTuple):
    """Steps from `start` up to `stop`, which share their length limits."""

    start: int
    stop: int
    source_length: int
    target_length: int


class Choice(NamedTuple):
    """The settings that fit a training to its devices. See `TrainingConfig` for their meanings."""

    precision: Literal["float32", "bfloat16"]
    layout: LayoutKind
    microbatches: int
    rematerialize: bool

    def __str__(self) -> str:
        parts = f"{self.microbatches} microbatch{'es' if self.microbatches > 1 else ''}"
        return ", ".join(
            [self.precision, self.layout, parts] + ["rematerialized"] * self.rematerialize
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingConfig(Config):
    steps: int = 1000  # The number of updates.
    batch_size: int = 16  # Examples in one update, over all devices and microbatches.
    # Parts of a batch that take turns and add up their gradients. Each draws its own dropout.
    # By default, the fewest that fit the devices.
    microbatches: int | None = dataclasses.field(default=None, metadata={"formerly": 1})
    source_length: int = 400  # Source tokens that are read.
    target_length: int = 100  # Target tokens that are learnt, the end token included.
    # Shorter limits to start with, as SOURCE/TARGET:STEPS joined by "+". STEPS may be a share:
    # "100/50:30%+200/80:5000". The remaining steps use the two limits above.
    schedule: str = ""
    # Sources are padded to one of so many widths. Each pair of widths compiles once.
    source_buckets: int = 1
    target_buckets: int = 1  # Targets are padded to one of so many widths.
    optimizer: OptimizerConfig = dataclasses.field(default_factory=OptimizerConfig)
    # The type of activations and products. Weights, the optimizer, softmax and loss stay float32.
    # "auto" is bfloat16 on a device that multiplies in it.
    precision: Literal["auto", "float32", "bfloat16"] = dataclasses.field(
        default="auto", metadata={"formerly": "float32"}
    )
    # Recompute each layer's activations for the backward pass, in place of storing them.
    # By default, only if the step cannot fit otherwise.
    rematerialize: bool | None = dataclasses.field(default=None, metadata=UNKEYED)
    # Whether each device has a copy of the weights, or a share of them. "auto" copies small ones.
    layout: Literal["auto", "data_parallel", "fully_sharded"] = dataclasses.field(
        default="auto", metadata=UNKEYED
    )
    # The memory that a step may take on each device. By default, nine tenths of what JAX has there.
    memory_gb: float | None = dataclasses.field(default=None, metadata=UNKEYED)
    seed: int = 0  # Seeds the first weights, the order of batches and dropout.
    max_examples: int | None = None  # Train on only so many examples.
    validate_every: int = 1000  # Steps between validations. Each also saves a checkpoint.
    # The time after which a checkpoint is saved without waiting for a validation.
    checkpoint_seconds: float = dataclasses.field(default=600.0, metadata=UNKEYED)
    validation_examples: int = 1000  # The most examples that a validation reads.
    # Validation examples to decode at each validation, to watch for repetition.
    sample_examples: int = dataclasses.field(default=0, metadata=UNKEYED)
    # Steps between lines of the log.
    log_every: int = dataclasses.field(default=50, metadata=UNKEYED)
    # One device's peak, against which utilisation is logged. Common devices are known.
    peak_tflops: float | None = dataclasses.field(default=None, metadata=UNKEYED)
    # Whether `max_examples` and `validation_examples` take a random sample, which is the same for
    # every seed. Otherwise they take the first examples.
    random_examples: bool = True

    def __post_init__(self) -> None:
        refuse_float16(self.precision)
        super().__post_init__()

    def validate(self) -> None:
        self.require_at_least(0, "seed", "sample_examples", "checkpoint_seconds")
        self.require(self.seed < 2**31, "seed", "be below 2**31")
        self.require_at_least(1, "steps", "batch_size", "source_length", "target_length")
        self.require_at_least(1, "source_buckets", "target_buckets", "max_examples")
        self.require_at_least(1, "validate_every", "validation_examples", "log_every")
        self.require(
            1 <= self.choice.microbatches <= self.batch_size,
            "microbatches",
            f"lie between 1 and batch_size ({self.batch_size})",
        )
        self.require(self.peak_tflops is None or self.peak_tflops > 0, "peak_tflops", "be positive")
        self.require(self.memory_gb is None or self.memory_gb > 0, "memory_gb", "be positive")
        self.phases()

    @property
    def choice(self) -> Choice:
        """What is set, with the plainest value wherever the choice is still open."""
        return Choice(
            precision="float32" if self.precision == "auto" else self.precision,
            layout="data_parallel" if self.layout == "auto" else self.layout,
            microbatches=1 if self.microbatches is None else self.microbatches,
            rematerialize=bool(self.rematerialize),
        )

    def phases(self) -> tuple[Phase, ...]:
        """The schedule, then the full limits. No phase exceeds those."""
        phases, start = [], 0
        for part in filter(None, self.schedule.replace(" ", "").split("+")):
            match = _PHASE.fullmatch(part)
            self.require(match is not None, "schedule", "look like 100/50:30%+200/80:5000")
            assert match is not None
            source, target, amount = map(int, match.groups()[:3])
            stop = start + (self.steps * amount // 100 if match[4] else amount)
            phases.append(
                Phase(start, stop, min(source, self.source_length), min(target, self.target_length))
            )
            start = stop
        self.require(start < self.steps, "schedule", f"end before the last step ({self.steps})")
        phases.append(Phase(start, self.steps, self.source_length, self.target_length))
        return tuple(phase for phase in phases if phase.stop > phase.start)
