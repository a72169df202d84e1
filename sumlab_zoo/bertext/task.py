"""BertExt's network, labels, loss and choice of sentences."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from pegasus_gsg.layers import EncoderLayer, Norm
from pegasus_gsg.positions import sinusoids
from sumlab.metrics.outputs import ngrams
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.layers import Dropout, length_mask
from sumlab.text.words import tokenize
from sumlab.training.task import Losses
from sumlab_zoo.bertext.config import BertExtConfig, BertExtSystem
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.extractive.task import Document, Read, SentenceTask, cosine, weighted_sum
from sumlab_zoo.oracle import greedy_selection

_TYPICAL_PIECES = 25


class BertExt(nnx.Module):
    """Sentence vectors, a Transformer over them, and a logit for each. T counts sentences."""

    def __init__(self, config: BertExtConfig, encoder: Encoder, *, rngs: nnx.Rngs) -> None:
        layer = config.layer()
        self.config = config
        self.encoder = None if config.frozen else encoder.module(rngs)
        self.context = nnx.Linear(2, config.dim, rngs=rngs) if config.frozen else None
        resized = config.frozen or config.dim != encoder.dim
        self.project = nnx.Linear(encoder.dim, config.dim, rngs=rngs) if resized else None
        self.layers = nnx.List(EncoderLayer(layer, rngs=rngs) for _ in range(config.layers))
        self.norm = Norm(layer, rngs=rngs)
        self.score = nnx.Linear(config.dim, 1, rngs=rngs)

    def __call__(self, batch: Batch, key: Array | None, rematerialize: bool = False) -> Array:
        """Logits, [B, T]."""
        keys = (None, None) if key is None else jax.random.split(key)
        dropout = Dropout(self.config.dropout, keys[0], share=False)
        if self.encoder is None:
            x_BTD = self._from_vectors(batch["vectors"], batch["pieces"], dropout)
        else:
            x_BTD = self._from_tokens(batch, keys[1], rematerialize)
        x_BTD += sinusoids(x_BTD.shape[1], self.config.layer()).astype(x_BTD.dtype)
        for layer in self.layers:
            x_BTD = layer(x_BTD, batch["sentences"], dropout)
        return self.score(self.norm(x_BTD))[..., 0].astype(jnp.float32)

    def _from_tokens(self, batch: Batch, key: Array | None, rematerialize: bool) -> Array:
        """Each sentence's [CLS], from one pass over the document with alternating segments."""
        assert self.encoder is not None
        ids_BS, start_BT = batch["source"], batch["starts"]
        begun_BST = jnp.arange(ids_BS.shape[1])[:, None] >= start_BT[:, None]
        real_BT = length_mask(batch["sentences"], start_BT.shape[1])
        segment_BS = (jnp.sum(begun_BST & real_BT[:, None], axis=-1) - 1) % 2
        tokens_BSD = self.encoder(
            ids_BS, batch["source_length"], key, segment_BS, rematerialize=rematerialize
        )
        x_BTD = jnp.take_along_axis(tokens_BSD, start_BT[..., None], axis=1)
        return x_BTD if self.project is None else self.project(x_BTD)

    def _from_vectors(self, vectors_BTD: Array, pieces_BT: Array, dropout: Dropout) -> Array:
        """Adds each sentence's length and centrality, which its own unit vector does not show."""
        assert self.project is not None and self.context is not None
        centrality_BT = cosine(vectors_BTD, weighted_sum(pieces_BT, vectors_BTD)[:, None])
        length_BT = jnp.log(jnp.maximum(pieces_BT, 1) / _TYPICAL_PIECES)
        dtype = self.project.kernel.dtype
        context_BT2 = jnp.stack([4 * (centrality_BT - 0.5), length_BT], axis=-1).astype(dtype)
        return self.project(dropout(vectors_BTD.astype(dtype))) + self.context(context_BT2)


class BertExtTask(SentenceTask):
    needs = "a summary, and a document whose first sentences share a word with it"
    system: BertExtSystem

    def init(self, rngs: nnx.Rngs) -> BertExt:
        return BertExt(self.system.model, self.encoder, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        own = {"frozen": self.system.model.frozen, "oracle": self.system.oracle_sentences}
        return super().feature_settings() | own

    def labelled(self, examples: Sequence[Read]) -> list[Features | None]:
        """Labels only among the sentences that the model sees, so none is lost to truncation."""
        found: list[Features | None] = []
        inputs = self._inputs([document for _, document in examples])
        for (example, document), features in zip(examples, inputs, strict=True):
            limit = self.system.oracle_sentences
            chosen = greedy_selection(document.sentences, example.references, limit)
            labels = [int(index in chosen) for index in range(len(document.sentences))]
            found.append(features | {"labels": labels} if chosen else None)
        return found

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        count, frozen = self.system.max_sentences, self.system.model.frozen
        sizes = {"vectors": (count, self.encoder.dim)} if frozen else {}
        batch = self.stack(rows, shape, labels=(count,), pieces=(count,), **sizes)
        batch["sentences"] = np.count_nonzero(batch["pieces"], axis=1).astype(np.int32)
        if not frozen:
            sources = [row["source"] for row in rows]
            batch["source"], batch["source_length"] = pad(sources, shape.rows, shape.source_length)
            batch["starts"], _ = pad([row["starts"] for row in rows], shape.rows, count)
        return batch

    def scores(self, model: BertExt, batch: Batch, key: Array | None = None) -> Array:
        return model(batch, key, self.system.training.choice.rematerialize)

    def loss(self, model: BertExt, batch: Batch, key: Array | None) -> Losses:
        return extraction_loss(self.scores(model, batch, key), batch["labels"], batch["sentences"])

    def rankings(self, model: BertExt, documents: Sequence[Document]) -> list[list[int]]:
        """Each document's sentences, best first. Of equals, the earlier one wins."""
        logits = self.run(model, self._inputs(documents))
        return [
            np.argsort(-logits_T[: len(document.sentences)], kind="stable").tolist()
            for document, logits_T in zip(documents, logits, strict=True)
        ]

    def choose(self, model: BertExt, examples: Sequence[Read]) -> list[list[int]]:
        search, documents = self.system.search, [document for _, document in examples]
        return [
            take(document.sentences, ranking, search.sentences, search.no_repeat_ngram)
            for document, ranking in zip(documents, self.rankings(model, documents), strict=True)
        ]

    def _inputs(self, documents: Sequence[Document]) -> list[Features]:
        if self.system.model.frozen:
            own = [{"vectors": v.ravel()} for v in self.vectors(documents)]
        else:
            own = [self._tokens(document) for document in documents]
        return [
            {"pieces": document.piece_counts, **document.lengths, **more}
            for document, more in zip(documents, own, strict=True)
        ]

    def _tokens(self, document: Document) -> Features:
        """[CLS] sentence [SEP] for each in turn. The last is cut to fit, and keeps its [SEP]."""
        source: list[int] = []
        starts = []
        for ids in document.pieces:
            starts.append(len(source))
            source += self.encoder.frame(ids, self.system.training.source_length - len(source))
        return {"source": source, "starts": starts}


def extraction_loss(logits_BT: Array, labels_BT: Array, sentences_B: Array) -> Losses:
    """Binary cross-entropy, summed over a document's sentences and averaged over documents."""
    each_BT = optax.sigmoid_binary_cross_entropy(logits_BT, labels_BT)
    total = jnp.sum(each_BT, where=length_mask(sentences_B, logits_BT.shape[1]))
    return {"loss": (total, jnp.sum(sentences_B > 0, dtype=jnp.float32))}


def take(sentences: Sequence[str], ranking: Iterable[int], count: int, ngram: int) -> list[int]:
    """The first `count` sentences of the ranking, with trigram blocking (Paulus et al. 2018).

    A sentence is passed over if it shares `ngram` tokens in a row with one that was taken.
    """
    taken: list[int] = []
    seen: set[tuple[str, ...]] = set()
    for index in ranking:
        runs = set(ngrams(tokenize(sentences[index]), ngram))
        if seen.isdisjoint(runs):
            taken.append(index)
            seen |= runs
        if len(taken) == count:
            break
    return taken
