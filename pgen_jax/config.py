"""The pointer-generator's settings, and what they cost to run. Sizes default to the paper's."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar, Literal

from sumlab.base.config import UNKEYED, Config
from sumlab.decoding.config import SearchConfig
from sumlab.systems.system import Cost, Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.word_vocab import WordTokenizer

if TYPE_CHECKING:
    from sumlab.training.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class CoverageConfig(Config):
    loss_weight: float = 1.0  # λ, the weight of the coverage loss.
    # See et al. draw the coverage weights at random. If false they start at zero, so that switching
    # coverage on leaves a trained model unchanged.
    fresh_weights: bool = False

    def validate(self) -> None:
        self.require_at_least(0, "loss_weight")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PointerGeneratorConfig(Config):
    pointer: bool = True  # Whether the model can copy words of the source.
    coverage: CoverageConfig | None = None  # Whether attention knows its own history.
    embedding_dim: int = 128  # The width of word vectors.
    hidden_dim: int = 256  # The width of the decoder, and of each direction of the encoder.
    attention_dim: int = 512  # The width of the attention's hidden layer.
    tied_output: bool = False  # Use the embedding as the output layer.
    # "paper" starts several layers near zero, which suits Adagrad at 0.15; "scaled" suits Adam.
    initialization: Literal["paper", "scaled"] = "paper"

    def validate(self) -> None:
        self.require_at_least(1, "embedding_dim", "hidden_dim", "attention_dim")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PointerSearchConfig(SearchConfig):
    # See et al.'s decoder attends once from the initial state, which training never does. The
    # result is the first context, and stays in the coverage vector.
    initial_attention: bool = False

    def validate(self) -> None:
        super().validate()
        rule = "be false, since this model's sources have no end token"
        self.require(not self.keep_source_end, "keep_source_end", rule)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PointerGeneratorSystem(Trainable):
    """Seq2seq with attention, with optional pointer and coverage (See et al. 2017)."""

    vocab_kinds: ClassVar[tuple[str, ...]] = ("word",)
    may_change: ClassVar[tuple[str, ...]] = ("coverage", "initialization")

    model: PointerGeneratorConfig = dataclasses.field(default_factory=PointerGeneratorConfig)
    search: PointerSearchConfig = dataclasses.field(
        default_factory=PointerSearchConfig, metadata=UNKEYED
    )
    # See et al. weigh examples equally for pointer models, and tokens equally for the baseline.
    average_over: Literal["examples", "tokens"] = "examples"

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        """By formula, so that planning needs no JAX.

        FLOPs are those of matrix products, two for each multiply-add, on full-length examples.
        """
        model, source, target = self.model, source_length, target_length
        width, hidden, attention = model.embedding_dim, model.hidden_dim, model.attention_dim
        projected = width if model.tied_output else hidden

        # Kernels, by how often they are applied. Each of their entries is then one multiply-add.
        lstm = 4 * hidden * (width + hidden)
        per_example = 2 * (2 * hidden * hidden)  # The encoder's last state, reduced.
        per_source = 2 * lstm + 2 * hidden * attention
        per_target = (
            (width + 2 * hidden) * width  # The input, merged with the last context.
            + lstm
            + 2 * hidden * attention
            + 3 * hidden * projected
            + (4 * hidden + width) * model.pointer
        )
        output = projected * vocab_size
        biases = 3 * 4 * hidden + 2 * hidden + width + attention + projected + vocab_size
        vectors = attention * (2 if model.coverage else 1) + model.pointer  # v, w_c and b_ptr.
        tables = vocab_size * width + (0 if model.tied_output else output)

        per_pair = attention + 2 * hidden  # A position's score, and its share of the context.
        products = per_example + source * per_source + target * (per_target + output)
        # The backward pass recomputes the attention's sums, so only one step's are ever held.
        encoded = source * (2 * hidden + attention)
        encoding = source * (width + 2 * 8 * hidden)
        steps = target * (6 * hidden + 2 * width + 3 * source)
        step = source * attention + vocab_size + source
        parts = [encoding, steps + step]
        return Cost(
            parameters=per_example + per_source + per_target + biases + vectors + tables,
            flops=2 * (products + source * target * per_pair),
            activations=encoded + (max(parts) if self.training.rematerialize else sum(parts)),
            search_state=encoded + max(encoding, self.search.beam_size * step),
            serial_steps=source + target,
            positions=target,
            vocab_size=vocab_size,
            table=output,
        )

    def task(self, tokenizer: Tokenizer) -> "Task":
        from pgen_jax.task import PointerGeneratorTask

        assert isinstance(tokenizer, WordTokenizer)
        return PointerGeneratorTask(self, tokenizer)
