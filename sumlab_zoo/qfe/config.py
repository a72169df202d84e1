"""Settings of the reader and its two extractors. Sizes default to the QFE paper's."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from sumlab.base.config import UNKEYED, Config
from sumlab.systems.system import Cost, SelectionConfig, Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab_zoo.encoder.stage import EncoderTrain
from sumlab_zoo.word_vectors import WordVectors

if TYPE_CHECKING:
    from sumlab.training.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class QfeConfig(Config):
    ceilings: ClassVar[Mapping[str, int]] = {"character_filters": 2**16}

    # "independent" is HotpotQA's baseline, which classifies each sentence alone.
    extractor: Literal["recurrent", "independent"] = "recurrent"
    # A word's vector is learned, or frozen: from the stage `words`, or from the stage `encoder`.
    vectors: Literal["learned", "words", "encoder"] = "learned"
    embedding_dim: int = 300  # The width of learned word vectors.
    character_filters: int = 100  # 0 leaves the spelling unread.
    # Also tell the reader which words the question and the titles share with the text. It would
    # learn that from all of HotpotQA, but not from a few hundred questions.
    word_matches: bool = False
    dim: int = 150  # The width of each direction of a GRU.
    glimpse: bool = True  # Whether the recurrent extractor attends to the question.
    dropout: float = 0.2  # The share of activations that training drops.

    def validate(self) -> None:
        self.require_at_least(1, "embedding_dim", "dim")
        self.require_at_least(0, "character_filters")
        self.require(0 <= self.dropout < 1, "dropout", "be at least 0 and below 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class QfeSearchConfig(SelectionConfig):
    ceilings: ClassVar[Mapping[str, int]] = {"max_evidence": 2**16}

    beam_size: int = 5  # The beam of the recurrent extractor.
    max_evidence: int = 12  # The most sentences of evidence.
    threshold: float = 0.3  # The probability above which the independent one takes a sentence.
    answer_length: int = 16  # The most tokens of a span.

    def validate(self) -> None:
        super().validate()
        self.require_at_least(1, "beam_size", "max_evidence", "answer_length")
        self.require(0 < self.threshold < 1, "threshold", "lie strictly between 0 and 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class QfeSystem(Trainable):
    """Answers a query, and extracts the sentences that support the answer (Nishida et al. 2019).

    The target limit of its training counts the sentences of the evidence, and its end.
    """

    vocab_kinds: ClassVar[tuple[str, ...]] = ("word",)
    may_change: ClassVar[tuple[str, ...]] = ("dropout",)
    ceilings: ClassVar[Mapping[str, int]] = {"max_sentences": 2**16}

    model: QfeConfig = dataclasses.field(default_factory=QfeConfig)
    search: QfeSearchConfig = dataclasses.field(default_factory=QfeSearchConfig, metadata=UNKEYED)  # type: ignore[assignment]
    query_length: int = 80  # Tokens of the question that are read.
    max_sentences: int = 100  # The most sentences that can be evidence.
    evidence_weight: float = 1.0  # λ, against the answer's loss.
    coverage_weight: float = 1.0  # The weight of coverage in the recurrent extractor's loss.

    @property
    def parts(self) -> tuple[str, ...]:
        return () if self.model.vectors == "learned" else (self.model.vectors,)

    def validate(self) -> None:
        self.require_at_least(1, "query_length", "max_sentences")
        self.require_at_least(0, "evidence_weight", "coverage_weight")

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        """Frozen vectors are taken to be `embedding_dim` wide. Extracting is not counted."""
        model, source, query = self.model, source_length, self.query_length
        dim, filters, matches = model.dim, model.character_filters, 3 * model.word_matches

        def gru(inputs: int, width: int = dim) -> int:
            return 3 * width * (inputs + width + 1)

        # The weights that both the text and the question meet, and those of the text alone.
        shared = 2 * gru(model.embedding_dim + filters + matches) + 2 * matches * dim
        own = 4 * gru(dim) + 6 * gru(3 * dim) + 2 * (8 * dim * dim + 7 * dim) + 2 * (2 * dim + 1)
        wide = 2 * dim
        extractor = wide + 1
        if model.extractor == "recurrent":
            extractor = (
                3 * wide * (wide + 1) + gru(wide, wide) + model.glimpse * wide * (3 * wide + 1)
            )
        tables = vocab_size * model.embedding_dim * (model.vectors == "learned")
        tables += bool(filters) * (256 * 8 + 41 * filters)
        spelling = 12 * 40 * filters  # Twelve windows, each of five letters.
        pairs = source * (source + query)
        return Cost(
            parameters=tables + shared + own + extractor + 3 * (wide + 1),
            flops=2 * ((source + query) * (shared + spelling) + source * own + 2 * pairs * wide),
            # Each of the six layers keeps its gates in both directions. Attention is in float32.
            activations=(source + query) * (6 * 16 * dim + 24 * dim + 12 * (40 + filters))
            + 4 * pairs,
            serial_steps=6 * source + query + target_length,
        )

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.qfe.inputs import Inputs
        from sumlab_zoo.qfe.task import QfeTask

        return QfeTask(self, Inputs(self, tokenizer, **parts))


@dataclasses.dataclass(frozen=True, kw_only=True)
class QfeTrain(EncoderTrain):
    words: WordVectors | None = None
