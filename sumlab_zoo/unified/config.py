"""The unified model's settings. Sizes default to the paper's."""

import dataclasses
from typing import TYPE_CHECKING, Literal

from pgen_jax.config import PointerGeneratorConfig, PointerGeneratorSystem, PointerSearchConfig
from sumlab.base.config import UNKEYED, Config
from sumlab.systems.system import Cost
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.word_vocab import WordTokenizer

if TYPE_CHECKING:
    from sumlab.training.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExtractorConfig(Config):
    embedding_dim: int = 128  # The width of word vectors.
    hidden_dim: int = 200  # Of each direction.
    sentences: int = 50  # Neither half of the model reads more than this.
    words: int = 50  # The extractor reads so many of each sentence. The abstracter reads all.

    def validate(self) -> None:
        self.require_at_least(1, "embedding_dim", "hidden_dim", "sentences", "words")

    def cost(self, vocab_size: int) -> Cost:
        dim, words = self.hidden_dim, self.sentences * self.words
        per_word = 2 * 3 * dim * (self.embedding_dim + dim)
        per_sentence = 2 * 3 * dim * 3 * dim + 2 * dim * dim + dim * dim + dim
        per_article = 2 * dim * dim + dim * dim
        biases = 4 * 3 * dim + 2 * dim + 1
        kernels = per_word + per_sentence + per_article
        return Cost(
            parameters=vocab_size * self.embedding_dim + kernels + biases,
            flops=2 * (words * per_word + self.sentences * per_sentence + per_article),
            activations=words * (self.embedding_dim + 2 * 7 * dim),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnifiedConfig(PointerGeneratorConfig):
    """The abstracter's settings are the pointer-generator's."""

    extractor: ExtractorConfig = dataclasses.field(default_factory=ExtractorConfig)


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnifiedSearchConfig(PointerSearchConfig):
    # "end_to_end" weights the abstracter's attention by the sentences' scores. "two_stage" gives
    # it the chosen sentences alone, and "oracle" the labelled ones. "extractor" writes the chosen.
    mode: Literal["end_to_end", "two_stage", "oracle", "extractor"] = "end_to_end"
    threshold: float = 0.5  # Sentences that score above it are chosen, or else the best one.

    @property
    def oracle(self) -> bool:
        return self.mode == "oracle" or super().oracle

    def validate(self) -> None:
        super().validate()
        self.require(0 <= self.threshold <= 1, "threshold", "lie between 0 and 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnifiedSystem(PointerGeneratorSystem):
    """A sentence extractor that guides a pointer-generator's attention (Hsu et al. 2018)."""

    model: UnifiedConfig = dataclasses.field(default_factory=UnifiedConfig)
    search: UnifiedSearchConfig = dataclasses.field(
        default_factory=UnifiedSearchConfig, metadata=UNKEYED
    )
    # A model always holds both halves. "abstracter" trains that half on the labelled sentences.
    trains: Literal["extractor", "abstracter", "both"] = "both"
    extractor_weight: float = 5.0  # The weight of the extractor's loss, if both are trained.
    inconsistency_weight: float = 1.0  # The weight of the inconsistency loss, likewise.
    top_words: int = 3  # K, the most attended words that the inconsistency loss looks at.

    def validate(self) -> None:
        self.require_at_least(0, "extractor_weight", "inconsistency_weight")
        self.require_at_least(1, "top_words")
        rule = "be examples, as the extractor's loss is"
        self.require(self.average_over == "examples", "average_over", rule)

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        halves = {
            "extractor": self.model.extractor.cost(vocab_size),
            "abstracter": super().cost(vocab_size, source_length, target_length),
        }
        used = [cost for name, cost in halves.items() if self.trains in (name, "both")]
        total = Cost(*map(sum, zip(*used, strict=True)))
        return total._replace(parameters=sum(cost.parameters for cost in halves.values()))

    def task(self, tokenizer: Tokenizer) -> "Task":
        from sumlab_zoo.unified.task import UnifiedTask

        assert isinstance(tokenizer, WordTokenizer)
        return UnifiedTask(self, tokenizer)
