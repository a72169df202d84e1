"""The settings of Re3Sum, BiSET and BiSET's reranker. Sizes default to the papers'.

Costs come from formulas, whose FLOPs are those of matrix products on full-length examples.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from sumlab.base.config import UNKEYED, Config
from sumlab.decoding.config import SearchConfig
from sumlab.runs.train import Train
from sumlab.systems.system import Cost, SelectionConfig, Trainable
from sumlab.text.tokenizer import Tokenizer
from sumlab_zoo.templates.library import LibraryStage

if TYPE_CHECKING:
    from sumlab.training.task import Task


# How the template is chosen. "first" is BM25's best hit, and "oracle" the hit nearest to the
# reference. "random" is any summary of the library, drawn with the article's text as the seed.
Choice = Literal["reranked", "first", "random", "oracle"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewriterConfig(Config):
    embedding_dim: int = 500  # The width of word vectors.
    hidden_dim: int = 500  # The encoder's two directions have half each.
    layers: int = 2  # Layers of the encoder, and of the decoder.
    dropout: float = 0.3  # The share of activations that training drops.
    tied_output: bool = False  # Use the embedding as the output layer.
    # Embeddings times √embedding_dim; attention's and BiSET's dot products over √hidden_dim.
    scaled: bool = False

    def validate(self) -> None:
        self.require_at_least(1, "embedding_dim", "hidden_dim", "layers")
        self.require(self.hidden_dim % 2 == 0, "hidden_dim", "be even")
        self.require(0 <= self.dropout < 1, "dropout", "be at least 0 and below 1")
        fits = not self.tied_output or self.embedding_dim == self.hidden_dim
        self.require(fits, "embedding_dim", f"equal hidden_dim ({self.hidden_dim}) if tied")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RerankerConfig(Config):
    ceilings: ClassVar[Mapping[str, int]] = {"blocks": 256}

    dim: int = 300  # The width of word vectors and convolutions.
    blocks: int = 4  # Convolutional blocks.
    matches: int = 10  # The article's best-matched words, which alone decide the score.
    dropout: float = 0.1  # The share of activations that training drops.

    def validate(self) -> None:
        self.require_at_least(1, "dim", "blocks", "matches")
        self.require(0 <= self.dropout < 1, "dropout", "be at least 0 and below 1")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewriterSearch(SearchConfig):
    template: Choice = "reranked"  # Which of the retrieved summaries guides the model.

    @property
    def oracle(self) -> bool:
        return self.template == "oracle" or super().oracle

    def validate(self) -> None:
        super().validate()
        rule = "be false, since this model's sources have no end token"
        self.require(not self.keep_source_end, "keep_source_end", rule)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RerankerSearch(SelectionConfig):
    template: Choice = "reranked"  # Which of the retrieved summaries is given.


@dataclasses.dataclass(frozen=True, kw_only=True)
class TemplateSystem(Trainable):
    vocab_kinds: ClassVar[tuple[str, ...]] = ("word",)
    may_change: ClassVar[tuple[str, ...]] = ("dropout",)

    template_length: int = 15  # Tokens of a template that are read.

    def validate(self) -> None:
        self.require_at_least(1, "template_length")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankingSystem(TemplateSystem):
    """Learns which of BM25's hits makes the best template."""

    parts: ClassVar[tuple[str, ...]] = ("library",)

    candidates: int = 30  # Hits for each article.
    ranked: int = 30  # Those that one training step scores. Each epoch draws them anew.

    def validate(self) -> None:
        super().validate()
        self.require_at_least(0, "candidates")
        self.require_at_least(1, "ranked")

    @property
    def drawn(self) -> int:
        return min(self.ranked, self.candidates)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Re3SumSystem(RankingSystem):
    """Retrieves summaries, reranks them and rewrites with the best (Cao et al. 2018).

    With no candidates it is the same network without a template.
    """

    model: RewriterConfig = dataclasses.field(default_factory=RewriterConfig)
    search: RewriterSearch = dataclasses.field(default_factory=RewriterSearch, metadata=UNKEYED)

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        dim, drawn, template = self.model.hidden_dim, self.drawn, self.template_length
        read, seen = source_length + drawn * template, source_length + bool(drawn) * template
        saliency = dim * dim + drawn * dim
        return _rewriter_cost(
            self, vocab_size, (read, seen, target_length), dim * dim + 1, saliency
        )

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.templates.rewriter import Re3SumTask

        return Re3SumTask(self, tokenizer, parts["library"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class RerankerSystem(RankingSystem):
    """BiSET's fast rerank. Alone, it gives the chosen template as the summary."""

    version: ClassVar[int] = 2

    model: RerankerConfig = dataclasses.field(default_factory=RerankerConfig)
    search: RerankerSearch = dataclasses.field(default_factory=RerankerSearch, metadata=UNKEYED)  # type: ignore[assignment]

    def validate(self) -> None:
        super().validate()
        self.require_at_least(1, "candidates")

    @property
    def oracle(self) -> bool:
        return self.search.template == "oracle"

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        model, templates = self.model, self.drawn * self.template_length
        dim, matches, positions = model.dim, model.matches, source_length + templates
        kernels = model.blocks * 3 * dim * 2 * dim
        head = matches * matches + matches
        products = positions * kernels + source_length * templates * dim + self.drawn * head
        return Cost(
            parameters=vocab_size * dim + kernels + model.blocks * 2 * dim + head + matches + 1,
            flops=2 * products,
            activations=positions * dim * (1 + 3 * model.blocks) + source_length * templates,
        )

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.templates.ranking import RerankerTask

        return RerankerTask(self, tokenizer, parts["library"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class BiSetSystem(TemplateSystem):
    """A retrieved summary gates what the decoder sees of the article (Wang et al. 2019)."""

    parts: ClassVar[tuple[str, ...]] = ("reranker",)

    model: RewriterConfig = dataclasses.field(default_factory=RewriterConfig)
    search: RewriterSearch = dataclasses.field(default_factory=RewriterSearch, metadata=UNKEYED)

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        dim = self.model.hidden_dim
        lengths = (source_length + self.template_length, source_length, target_length)
        gates = (source_length + 2) * dim * dim
        return _rewriter_cost(self, vocab_size, lengths, 3 * dim * dim + dim, gates)

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.templates.rewriter import BiSetTask

        return BiSetTask(self, tokenizer, parts["reranker"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class TemplateTrain(Train):
    """Trains a system with its parts. With `init`, they default to the parts of that model."""

    library: LibraryStage | None = None
    reranker: Train | None = None

    def frozen_cost(self) -> Cost | None:
        """BiSET's reranker scores all of each article's hits once. Its weights count as trained."""
        if not self.reranker or not isinstance(system := self.reranker.config, RerankerSystem):
            return None
        system = dataclasses.replace(system, ranked=system.candidates)
        return system.cost(0, system.training.source_length, 0)._replace(parameters=0)


def _rewriter_cost(
    system: Re3SumSystem | BiSetSystem,
    vocab_size: int,
    lengths: tuple[int, int, int],  # The positions that are encoded, attended to and written.
    own_parameters: int,
    own_products: int,
) -> Cost:
    model, (read, seen, target) = system.model, lengths
    width, dim, layers = model.embedding_dim, model.hidden_dim, model.layers
    encoder = 4 * dim * (width + (layers - 1) * dim + layers * dim // 2)
    decoder = 4 * dim * (width + 2 * layers * dim) + 2 * dim * dim
    tables = vocab_size * (width + 1 + (0 if model.tied_output else dim))
    products = read * encoder + seen * dim * dim + target * (decoder + dim * vocab_size)
    return Cost(
        parameters=tables + encoder + decoder + dim * dim + 8 * layers * dim + own_parameters,
        flops=2 * (products + 2 * seen * target * dim + own_products),
        activations=(read + target) * 8 * layers * dim + target * (seen + vocab_size),
        search_state=2 * seen * dim + system.search.beam_size * (vocab_size + 2 * layers * dim),
        serial_steps=layers * (seen + target),
    )
