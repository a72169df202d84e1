"""Features, losses and summaries of the unified model."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from pgen_jax.decoder import PointerSummarizer
from pgen_jax.mixture import ExtendedVocab
from pgen_jax.task import PointerGeneratorTask, target_losses
from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.metrics import rouge_counting
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.layers import length_mask
from sumlab.runtime.layout import Layout, fetch
from sumlab.text.sentences import split_sentences
from sumlab.training.task import Losses
from sumlab_zoo.unified.config import UnifiedSystem
from sumlab_zoo.unified.model import (
    Unified,
    UnifiedDecoder,
    guided,
    inconsistency_loss,
    inconsistency_rate,
    log_prior,
)
from sumlab_zoo.wrapper import Prepared, Wrapper


class UnifiedTask(PointerGeneratorTask):
    """Splits each example so that its documents are its sentences, which both halves then read."""

    _system: UnifiedSystem

    may_be_new = ("abstracter.attention.coverage",)
    needs = "a document that shares a word with its summary"

    def init(self, rngs: nnx.Rngs) -> Any:
        return Unified(self._system.model, self._tokenizer.size, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        labelled_only = self._system.trains == "abstracter"
        return {"sentences": self._system.model.extractor.sentences, "labelled": labelled_only}

    def featurize(self, example: Example) -> Features | None:
        example, _ = self._read(example)
        if not (kept := _labelled(example)):
            return None
        if self._system.trains == "abstracter":
            return super().featurize(_only(example, kept))
        features = super().featurize(example)
        return features and features | {"lengths": self._lengths(example), "labelled": kept}

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        batch = super().collate(rows, shape)
        if self._system.trains != "abstracter":
            batch |= self._sentences(rows, shape.rows, shape.source_length)
            batch["label"] = np.zeros(batch["word_count"].shape, np.float32)
            for label_N, row in zip(batch["label"], rows, strict=False):
                label_N[row["labelled"]] = 1
        return batch

    def loss(self, model: Any, batch: Batch, key: Array | None) -> Losses:
        system = self._system
        if system.trains == "abstracter":
            return super().loss(model.abstracter, batch, key)
        logit_BN = model.extractor(batch["words"], batch["word_count"])
        real_BN = batch["word_count"] > 0
        each_BN = optax.sigmoid_binary_cross_entropy(logit_BN, batch["label"])
        extraction, count = _sum_of_means(each_BN, real_BN), real_BN.any(1).sum()
        if system.trains == "extractor":
            return {"loss": (extraction, count)}

        log_prior_BS = log_prior(logit_BN, batch["sentence"])
        abstracter = guided(model.abstracter, log_prior_BS)
        inputs = batch["source"], batch["source_length"], batch["target"]
        forced = abstracter(*inputs, rematerialize=system.training.choice.rematerialize)
        losses = target_losses(system, forced, batch["target_length"])
        each_BT = inconsistency_loss(forced.log_attention_BTS, log_prior_BS, system.top_words)
        clash = _sum_of_means(each_BT, length_mask(batch["target_length"], each_BT.shape[1]))
        more = system.extractor_weight * extraction + system.inconsistency_weight * clash
        own = {"loss": losses["loss"][0] + more, "extraction": extraction, "inconsistency": clash}
        return losses | {name: (total, count) for name, total in own.items()}

    def summarizer(self, model: Any) -> Summarizer:
        search = self._system.search
        if search.mode == "end_to_end":
            decoder = UnifiedDecoder(model, initial_attention=search.initial_attention)
            measures = {"inconsistency": functools.partial(inconsistency_rate, decoder)}
            inner: Summarizer = PointerSummarizer(
                decoder, self._tokenizer, self._system, inputs=self._inputs, measures=measures
            )
        else:
            inner = _Lines() if search.mode == "extractor" else super().summarizer(model.abstracter)
        prepare = functools.partial(self._prepare, model)
        return Wrapper(inner, prepare, search.batch_size, oracle=search.oracle)

    def _prepare(self, model: Unified, examples: Sequence[Example]) -> Iterator[Prepared]:
        read, truncated = zip(*map(self._read, examples), strict=True)
        mode = self._system.search.mode
        if mode == "oracle":  # If no sentence is labelled, the first one stands in.
            read = tuple(_only(example, _labelled(example) or [0]) for example in read)
        elif mode != "end_to_end":
            read = tuple(map(_only, read, self._choose(model, read)))
        for example, cut in zip(read, truncated, strict=True):
            yield example, {"source_truncated": True} if cut else {}

    def _choose(self, model: Unified, examples: Sequence[Example]) -> Iterator[list[int]]:
        search = self._system.search
        layout = Layout(search.layout)
        batch = self._sentences(self._rows(examples), layout.rows(search.batch_size), 1)
        score_BN = fetch(_scores(model, layout.place_rows(batch)))
        for example, score_N in zip(examples, score_BN, strict=False):
            score_N = score_N[: max(1, len(example.documents))]
            yield np.flatnonzero(score_N > search.threshold).tolist() or [int(score_N.argmax())]

    def _read(self, example: Example) -> tuple[Example, bool]:
        """The example with one sentence a document, and whether the limit left any out."""
        sentences, limit = split_sentences(example.text), self._system.model.extractor.sentences
        sentences = list(filter(self._tokenizer.split, sentences))
        read = dataclasses.replace(example, documents=tuple(sentences[:limit]))
        return read, len(sentences) > limit

    def _rows(self, examples: Sequence[Example]) -> list[Features]:
        return [
            {"source": ExtendedVocab(self._tokenizer, e.text).source, "lengths": self._lengths(e)}
            for e in examples
        ]

    def _lengths(self, example: Example) -> list[int]:
        return [len(self._tokenizer.split(sentence)) for sentence in example.documents]

    def _inputs(self, examples: Sequence[Example], width: int) -> Batch:
        return self._sentences(self._rows(examples), len(examples), width)

    def _sentences(self, rows: Sequence[Features], size: int, width: int) -> Batch:
        """The extractor's input, and the sentence of each of the abstracter's `width` positions."""
        limits, tokenizer = self._system.model.extractor, self._tokenizer
        words_BNW = np.zeros((size, limits.sentences, limits.words), np.int32)
        count_BN = np.zeros((size, limits.sentences), np.int32)
        for index, row in enumerate(rows):
            ends = itertools.pairwise(itertools.accumulate(row["lengths"], initial=0))
            pieces = [row["source"][start:end] for start, end in ends]
            words_BNW[index], count_BN[index] = pad(pieces, limits.sentences, limits.words)
        words_BNW[words_BNW >= tokenizer.size] = tokenizer.unknown_id
        numbers = [np.repeat(np.arange(len(row["lengths"])), row["lengths"]) for row in rows]
        sentence_BS, _ = pad([found.tolist() for found in numbers], size, width)
        return {"words": words_BNW, "word_count": count_BN, "sentence": sentence_BS}


def informative(sentences: Sequence[str], reference: str) -> list[int]:
    """The indices of the sentences that the extractor should choose, in document order.

    Sentences are tried in order of their own ROUGE-Lsum recall, the earlier first in a tie. Each is
    kept if it raises the recall of those kept so far. Their number has no cap.
    """
    encode = rouge_counting.Encoder(rouge_counting.porter_stems).encode
    target = encode(reference.split("\n"))

    def recall(indices: Sequence[int]) -> float:
        return rouge_counting.summary_recall(encode(sentences[i] for i in indices), target)

    own = [recall([index]) for index in range(len(sentences))]
    kept: list[int] = []
    best = 0.0
    for index in sorted(range(len(own)), key=lambda index: -own[index]):
        if own[index] and (found := recall(trial := sorted([*kept, index]))) > best:
            kept, best = trial, found
    return kept


class _Lines(Summarizer):
    """Writes the sentences that it is given, one a line."""

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        for example in examples:
            text = "\n".join(example.documents)
            yield Summary(id=example.id, text=text, ending="stop" if text else "empty_input")


@jax.jit
def _scores(model: Unified, batch: Batch) -> Array:
    return nnx.sigmoid(model.extractor(batch["words"], batch["word_count"]))


def _sum_of_means(x: Array, mask: Array) -> Array:
    return (x.sum(1, where=mask) / jnp.maximum(mask.sum(1), 1)).sum()


def _labelled(example: Example) -> list[int]:
    return informative(example.documents, example.reference)


def _only(example: Example, indices: Sequence[int]) -> Example:
    kept = tuple(text for index, text in enumerate(example.documents) if index in indices)
    return dataclasses.replace(example, documents=kept)
