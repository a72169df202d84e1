"""STRASS's settings."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from sumlab.base.config import UNKEYED, Config
from sumlab.systems.system import Cost, SelectionConfig
from sumlab.text.tokenizer import Tokenizer
from sumlab_zoo.encoder.config import EncoderSize
from sumlab_zoo.extractive.config import SentenceSystem

if TYPE_CHECKING:
    from sumlab.training.task import Task

Anchor = Literal["transformed", "document", "reference"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class StrassConfig(Config):
    threshold: float = 0.8  # t, on a scale where a document's best sentence has 1.

    def validate(self) -> None:
        self.require(self.threshold < 1, "threshold", "be below 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class StrassSearch(SelectionConfig):
    # What sentences are compared with. "document" is the paper's untrained baseline, and
    # "reference" its oracle.
    anchor: Anchor = "transformed"
    threshold: float | None = None  # By default, as in training. A lower one keeps more sentences.

    def validate(self) -> None:
        super().validate()
        self.require((self.threshold or 0) < 1, "threshold", "be below 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class StrassSystem(SentenceSystem):
    """The sentences nearest a learnt transform of the document (Bouscarrat et al. 2019)."""

    may_change: ClassVar[tuple[str, ...]] = ("threshold",)

    model: StrassConfig = dataclasses.field(default_factory=StrassConfig)
    search: StrassSearch = dataclasses.field(default_factory=StrassSearch, metadata=UNKEYED)  # type: ignore[assignment]
    compression_weight: float = 0.3  # λ. Likeness to the reference weighs 1 − λ.
    # Multiplies the input of the soft selection's sigmoid. At the paper's 1, no sentence is ever
    # more than 55% selected.
    sharpness: float = 1.0

    def validate(self) -> None:
        super().validate()
        self.require(0 <= self.compression_weight <= 1, "compression_weight", "lie between 0 and 1")
        self.require(self.sharpness > 0, "sharpness", "be positive")

    @property
    def oracle(self) -> bool:
        return self.search.anchor == "reference"

    def cost_over(self, encoder: EncoderSize, source_length: int, target_length: int) -> Cost:
        dim, vectors = encoder.dim, self.max_sentences * encoder.dim
        return Cost(dim * dim + dim, 2 * (dim * dim + 3 * vectors), 2 * vectors)

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.strass.task import StrassTask

        return StrassTask(self, parts["encoder"])
