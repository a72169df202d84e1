"""Chooses an article's template among BM25's hits, and learns to do so from their ROUGE.

K numbers the candidates, and R a template's positions.
"""

import abc
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from more_itertools import chunked

from pgen_jax.task import summary_words
from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.metrics import rouge_counting
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.layers import Dropout, length_mask
from sumlab.runtime.layout import Layout, fetch
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import tokenize
from sumlab.training.task import Losses, Task
from sumlab_zoo.templates.config import (
    Choice,
    RankingSystem,
    RerankerConfig,
    RerankerSystem,
    TemplateSystem,
)
from sumlab_zoo.templates.library import Library
from sumlab_zoo.wrapper import Windowed


class Reranker(nnx.Module):
    """BiSET's fast rerank, which scores a template by how well its words match the article's."""

    def __init__(self, config: RerankerConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        self.config = config
        # Random words then lie at a squared distance of about 2, where exp(-d²) still has a slope.
        normal = nnx.initializers.normal(config.dim**-0.5)
        self.embedding = nnx.Embed(vocab_size, config.dim, embedding_init=normal, rngs=rngs)
        # Convolutions of width 3, as products over each position and its neighbours.
        self.blocks = nnx.List(
            nnx.Linear(3 * config.dim, 2 * config.dim, rngs=rngs) for _ in range(config.blocks)
        )
        # The score starts near a usual ROUGE and rises with each match. With random signs it could
        # reach that level by falling with the matches, and would then rank no better than chance.
        rising = nnx.initializers.uniform(2 / config.matches)
        self.hidden = nnx.Linear(config.matches, config.matches, kernel_init=rising, rngs=rngs)
        low = nnx.initializers.constant(-2.5)
        self.output = nnx.Linear(config.matches, 1, kernel_init=rising, bias_init=low, rngs=rngs)

    def saliency(self, batch: Batch, key: Array | None = None) -> Array:
        """The logit of each candidate, [B, K]."""
        dropout, ids_BKR = Dropout(self.config.dropout, key), batch["templates"]
        mask_BS = length_mask(batch["source_length"], batch["source"].shape[1])
        mask_BKR = jnp.arange(ids_BKR.shape[2]) < batch["template_length"][..., None]
        article_BSD = dropout(self.encode(batch["source"], mask_BS))
        template_BKRD = dropout(self.encode(ids_BKR, mask_BKR))
        best_BKM = best_matches(article_BSD, mask_BS, template_BKRD, mask_BKR, self.config.matches)
        return self.output(nnx.relu(self.hidden(best_BKM)))[..., 0]

    def encode(self, ids: Array, mask: Array) -> Array:
        """Each block is x + A ⊙ σ(B). Padding reads as zeros, as what lies beyond the ends does."""
        x = self.embedding(ids).astype(self.embedding.embedding.dtype) * mask[..., None]
        for block in self.blocks:
            wide = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(1, 1), (0, 0)])
            window = jnp.concatenate([wide[..., :-2, :], x, wide[..., 2:, :]], -1)
            x = (x + jax.nn.glu(block(window))) * mask[..., None]
        return x


class TemplateTask(Task):
    """What the template systems share. Features name their `templates` by rows of the library."""

    library: Library

    def __init__(self, system: TemplateSystem, tokenizer: Tokenizer) -> None:
        assert isinstance(tokenizer, WordTokenizer)
        self.system, self.tokenizer = system, tokenizer
        self.template_ids = functools.lru_cache(1 << 16)(
            lambda t: self.encode(summary_words(t, tokenizer))
        )

    def encode(self, words: Iterable[str]) -> list[int]:
        """Gigaword's own marks of unknown words, `<unk>` and `UNK`, become ours."""
        words = " ".join(words).replace("< unk >", "unk").split()
        ids, unknown = self.tokenizer.ids, self.tokenizer.unknown_id
        return [unknown if word == "unk" else ids.get(word, unknown) for word in words]

    def pair(self, example: Example) -> Features | None:
        source = self.encode(self.tokenizer.split(example.text))
        target = self.encode(summary_words(example.reference, self.tokenizer))
        end = self.tokenizer.end_id
        return {"source": source, "target": [*target, end]} if source and target else None

    def template_arrays(self, texts: Sequence[Sequence[str]], rows: int, count: int) -> Batch:
        """[B, count, R]. A template that is missing has length 0."""
        ids = [[*map(self.template_ids, own), *[[]] * (count - len(own))] for own in texts]
        flat, lengths = pad([*itertools.chain(*ids)], rows * count, self.system.template_length)
        shape = (rows, count)
        return {"templates": flat.reshape(*shape, -1), "template_length": lengths.reshape(shape)}

    def _collate(self, rows: Sequence[Features], shape: Shape, count: int) -> Batch:
        texts = [[self.library.summary(index) for index in row["templates"]] for row in rows]
        return super().collate(rows, shape) | self.template_arrays(texts, shape.rows, count)


class RankingTask(TemplateTask):
    """The task of a model with a method `saliency`, which gives each candidate a logit."""

    system: RankingSystem
    metrics: ClassVar[tuple[str, ...]]  # The sum of their F1 is what saliency should be, up to 1.
    is_random = True

    def __init__(self, system: RankingSystem, tokenizer: Tokenizer, library: Path) -> None:
        super().__init__(system, tokenizer)
        self.library = Library(library)
        self._rouge_tokens = rouge_counting.Encoder(rouge_counting.porter_stems).encode

    @abc.abstractmethod
    def draw_order(self, saliency_K: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """An epoch trains on the first few candidates of this order."""

    def feature_settings(self) -> dict[str, Any]:
        return {"candidates": self.system.candidates}

    def featurize(self, example: Example) -> Features | None:
        if not (features := self.pair(example)):
            return None
        hits = self.hits(example, training=True)
        return features | {"templates": hits, "saliency": self.rouge(example, hits)}

    def draw(self, features: Features, seed: int, epoch: int) -> Features:
        own = zlib.crc32(np.asarray(features["source"], "<i4").tobytes())
        order = self.draw_order(features["saliency"], np.random.default_rng([seed, epoch, own]))
        drawn = order[: self.system.drawn]
        return features | {k: np.asarray(features[k])[drawn] for k in ("templates", "saliency")}

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        batch = self._collate(rows, shape, max(1, self.system.drawn))
        batch["saliency"] = np.zeros(batch["template_length"].shape, np.float32)
        for saliency_K, row in zip(batch["saliency"], rows, strict=False):
            saliency_K[: len(row["saliency"])] = row["saliency"]
        return batch

    def hits(self, example: Example, *, training: bool = False) -> list[int]:
        """BM25's hits. Training drops any whose summary equals the example's own reference."""
        hits = self.library.search(example.text, self.system.candidates)
        if not training:
            return hits
        own = tokenize(example.reference)
        return [row for row in hits if tokenize(self.library.summary(row)) != own]

    def rouge(self, example: Example, hits: Sequence[int]) -> np.ndarray:
        """The saliency that each hit should get."""
        if not hits:
            return np.zeros(0, np.float32)
        reference = self._rouge_tokens([example.reference.replace("\n", " ")])
        texts = (self.library.summary(row).replace("\n", " ") for row in hits)
        pairs = [(self._rouge_tokens([text]), reference) for text in texts]
        scores = rouge_counting.best(rouge_counting.overlaps(pairs, su4=False), [1] * len(hits))
        wanted = [rouge_counting.METRICS.index(name) for name in self.metrics]
        return np.minimum(scores[:, wanted, 2].sum(1), 1).astype(np.float32)

    def choose(
        self, model: Any, examples: Sequence[Example], how: Choice, *, training: bool = False
    ) -> list[list[int]]:
        """Each example's template as a row of the library, or none."""
        if not self.system.candidates:
            return [[] for _ in examples]
        if how == "random":
            return [self.library.at_random(example.text) for example in examples]
        hits = [self.hits(example, training=training) for example in examples]
        if how == "first":
            return [own[:1] for own in hits]
        oracle = how == "oracle"
        scores = map(self.rouge, examples, hits) if oracle else self._rank(model, examples, hits)
        return [
            [own[np.argmax(score_K[: len(own)])]] if own else []
            for own, score_K in zip(hits, scores, strict=True)
        ]

    def _rank(
        self, model: Any, examples: Sequence[Example], hits: Sequence[Sequence[int]]
    ) -> Iterator[np.ndarray]:
        layout, width = Layout(self.system.search.layout), self.system.training.source_length
        size = layout.rows(self.system.search.batch_size)
        for window in chunked(zip(examples, hits, strict=True), size):
            sources = [self.encode(self.tokenizer.split(example.text)) for example, _ in window]
            texts = [[*map(self.library.summary, own)] for _, own in window]
            batch = self.template_arrays(texts, size, self.system.candidates)
            batch["source"], batch["source_length"] = pad(sources, size, width)
            yield from fetch(_saliency(model, layout.place_rows(batch)))[: len(sources)]


class RerankerTask(RankingTask):
    system: RerankerSystem
    metrics = ("rouge1",)
    needs = "a summary, and a document that shares a word with another"

    def init(self, rngs: nnx.Rngs) -> Reranker:
        return Reranker(self.system.model, self.tokenizer.size, rngs=rngs)

    def featurize(self, example: Example) -> Features | None:
        features = super().featurize(example)
        return features if features and features["templates"] else None

    def draw_order(self, saliency_K: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return random.permutation(len(saliency_K))

    def loss(self, model: Reranker, batch: Batch, key: Array | None) -> Losses:
        return {"loss": saliency_loss(model.saliency(batch, key), batch)}

    def summarizer(self, model: Reranker) -> Summarizer:
        search = self.system.search

        def retrieve(examples: Sequence[Example]) -> Iterator[Summary]:
            chosen = self.choose(model, examples, search.template)
            for example, own in zip(examples, chosen, strict=True):
                text = "".join(map(self.library.summary, own))
                if example.text.strip():
                    yield Summary(id=example.id, text=text, details={"template": text})
                else:
                    yield Summary(id=example.id, text="", ending="empty_input")

        return Windowed(retrieve, search.batch_size, oracle=self.system.oracle)


def best_matches(
    article_BSD: Array, mask_BS: Array, template_BKRD: Array, mask_BKR: Array, count: int
) -> Array:
    """The `count` largest of max_j exp(-‖a_i - t_j‖²) over the article's words i, or zeros."""
    article_BSD, template_BKRD = article_BSD.astype(float), template_BKRD.astype(float)
    squared_BKSR = (
        (article_BSD**2).sum(-1)[:, None, :, None]
        + (template_BKRD**2).sum(-1)[:, :, None]
        - 2 * jnp.einsum("bsd,bkrd->bksr", article_BSD, template_BKRD)
    )
    match_BKS = (jnp.exp(-squared_BKSR) * mask_BKR[:, :, None]).max(-1) * mask_BS[:, None]
    return jax.lax.top_k(jnp.pad(match_BKS, ((0, 0), (0, 0), (0, count))), count)[0]


def saliency_loss(logits_BK: Array, batch: Batch) -> tuple[Array, Array]:
    """The sum over articles of their candidates' mean cross-entropy, and the number of articles."""
    real_BK = batch["template_length"] > 0
    each_BK = optax.sigmoid_binary_cross_entropy(logits_BK, batch["saliency"])
    means_B = each_BK.sum(1, where=real_BK) / jnp.maximum(real_BK.sum(1), 1)
    return means_B.sum(), (batch["source_length"] > 0).sum()


@jax.jit
def _saliency(model: Any, batch: Batch) -> Array:
    return model.saliency(batch)
