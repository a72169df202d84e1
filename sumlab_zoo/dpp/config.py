"""Settings of the DPP and of its capsule network. Sizes default to the paper's."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from sumlab.base.config import UNKEYED, Config
from sumlab.base.errors import InputError
from sumlab.runs.train import Train
from sumlab.systems.system import Cost, SelectionConfig, Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.word_vocab import WordTokenizer
from sumlab_zoo.word_vectors import WordVectors

if TYPE_CHECKING:
    from sumlab.training.task import Task

WIDTHS = (3, 4, 5, 6, 7)  # Of the capsule network's convolutions.
FEATURES = ("constant", "cluster_size", "length", "short", "early", "centrality")  # Of a sentence.


@dataclasses.dataclass(frozen=True, kw_only=True)
class CapsuleConfig(Config):
    ceilings: ClassVar[Mapping[str, int]] = {"routings": 256, "capsules": 1024, "filters": 2**16}

    words: int = 42  # Of a sentence. With a start and an end mark, these are its positions.
    glove: bool = False  # Frozen vectors from the `words` stage, in place of learned ones.
    embedding_dim: int = 300  # The width of word vectors.
    filters: int = 100  # For each of the five widths.
    capsules: int = 12  # The number of high-level capsules.
    capsule_dim: int = 30  # The width of a capsule.
    routings: int = 3  # Rounds of dynamic routing.
    hidden_dim: int = 100  # The width of the classifier's hidden layer.
    decoder_dim: int = 256  # The width of the LSTM that rebuilds the sentences.
    dropout: float = 0.2  # The share of activations that training drops.

    def validate(self) -> None:
        self.require_at_least(1, "words", "embedding_dim", "filters", "capsules", "capsule_dim")
        self.require_at_least(1, "routings", "hidden_dim", "decoder_dim")
        self.require(0 <= self.dropout < 1, "dropout", "be at least 0 and below 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CapsuleSystem(Trainable):
    """The network that tells dpp which sentences say the same. It writes no summaries."""

    vocab_kinds: ClassVar[tuple[str, ...]] = ("word",)
    may_change: ClassVar[tuple[str, ...]] = ("dropout",)

    model: CapsuleConfig = dataclasses.field(default_factory=CapsuleConfig)
    search: SelectionConfig = dataclasses.field(default_factory=SelectionConfig, metadata=UNKEYED)  # type: ignore[assignment]
    reconstruction_weight: float = 5e-5  # The weight of the loss for rebuilding the sentences.

    @property
    def parts(self) -> tuple[str, ...]:
        return ("words",) if self.model.glove else ()

    @property
    def tuned_parts(self) -> tuple[str, ...]:
        return self.parts

    def validate(self) -> None:
        self.require_at_least(0, "reconstruction_weight")

    def check_limits(self) -> None:
        if max(self.training.source_length, self.training.target_length) > self.model.words:
            raise InputError(
                f"The capsule network reads {self.model.words} words of a sentence, and its "
                "training has a longer limit.\nRaise capsule.model.words, or narrow the limit to "
                "its stage, as in dpp.training.source_length."
            )
        if self.training.sample_examples:
            raise InputError(
                "The capsule network writes no samples. Set dpp.training.sample_examples."
            )

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        """A row's three sentences always fill the network's positions."""
        model, positions = self.model, 3 * (self.model.words + 2)
        width, channels, dim = model.embedding_dim, len(WIDTHS) * model.filters, model.decoder_dim
        votes = 2 * model.capsules * model.capsule_dim
        encoder = sum(WIDTHS) * width * model.filters + channels * votes
        decoder = 4 * dim * (width + dim) + dim * vocab_size
        head = (model.capsule_dim + 4 * channels + 2 * model.words + 2) * model.hidden_dim + 1
        biases = channels + 6 * dim + vocab_size
        rebuilt = bool(self.reconstruction_weight)
        kept = sum(WIDTHS) * width + channels + (1 + model.routings) * votes
        return Cost(
            parameters=vocab_size * width + encoder + decoder + head + 2 * channels * dim + biases,
            flops=2 * (positions * (encoder + rebuilt * decoder) + 2 * head),
            activations=positions * (kept + rebuilt * 8 * dim),
            serial_steps=rebuilt * model.words,
        )

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.dpp.capsules import PairTask

        assert isinstance(tokenizer, WordTokenizer)
        return PairTask(self, tokenizer, parts.get("words"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DppConfig(Config):
    # λ: the similarity is (1 - λ) × TF-IDF cosine + λ × the capsule network's.
    capsule_weight: float = 0.0

    def validate(self) -> None:
        self.require(0 <= self.capsule_weight <= 1, "capsule_weight", "lie between 0 and 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DppSearchConfig(SelectionConfig):
    max_words: int = 100  # The last sentence taken is cut to fit, as DUC cuts summaries.
    max_candidates: int = 1000  # Sentences to choose among.

    def validate(self) -> None:
        super().validate()
        self.require_at_least(1, "max_words", "max_candidates")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DppSystem(Trainable):
    """Important and unlike sentences, by a determinantal point process (Cho et al. 2019).

    The limits of its training count sentences: the cluster's, and those of the oracle's extract.
    """

    may_change: ClassVar[tuple[str, ...]] = ("capsule_weight",)

    model: DppConfig = dataclasses.field(default_factory=DppConfig)
    search: DppSearchConfig = dataclasses.field(default_factory=DppSearchConfig, metadata=UNKEYED)  # type: ignore[assignment]

    @property
    def parts(self) -> tuple[str, ...]:
        return ("capsule",) if self.model.capsule_weight else ()

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        """Two Cholesky factors, in float32. The capsule network's scoring is not counted."""
        return Cost(len(FEATURES), 2 * source_length**3 / 3, 16 * source_length**2)

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.dpp.task import DppTask

        return DppTask(self, parts.get("capsule"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DppTrain(Train):
    """Trains the capsule network, whose part is `words`, or the DPP, whose part is `capsule`."""

    words: WordVectors | None = None
    capsule: Train | None = None
