"""What the trainer needs of the pointer-generator: its features, its batches and its loss."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pgen_jax.config import PointerGeneratorSystem
from pgen_jax.decoder import PointerGeneratorDecoder, PointerSummarizer, summary_words
from pgen_jax.mixture import ExtendedVocab, likelihood
from pgen_jax.model import PointerGenerator, TeacherForced, coverage_loss
from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape
from sumlab.nn.layers import length_mask
from sumlab.nn.output import sum_over_positions
from sumlab.text.word_vocab import WordTokenizer
from sumlab.training.task import Losses, Task


class PointerGeneratorTask(Task):
    may_be_new = ("attention.coverage",)

    def __init__(self, system: PointerGeneratorSystem, tokenizer: WordTokenizer) -> None:
        self._system = system
        self._tokenizer = tokenizer

    def init(self, rngs: nnx.Rngs) -> PointerGenerator:
        return PointerGenerator(self._system.model, self._tokenizer.size, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        return {}

    def featurize(self, example: Example) -> Features | None:
        vocab = ExtendedVocab(self._tokenizer, example.text)
        summary = summary_words(example.reference, self._tokenizer)
        if not vocab.source or not summary:
            return None
        return {"source": vocab.source, "target": [*vocab.encode(summary), self._tokenizer.end_id]}

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        batch = super().collate(rows, shape)
        # A word that the model can neither generate nor copy from the cut source is [UNK].
        last_B1 = np.full((shape.rows, 1), self._tokenizer.size - 1)
        if self._system.model.pointer:
            last_B1 = np.maximum(last_B1, batch["source"].max(axis=1, keepdims=True))
        batch["target"][batch["target"] > last_B1] = self._tokenizer.unknown_id
        return batch

    def loss(self, model: PointerGenerator, batch: Batch, key: Array | None) -> Losses:
        inputs = batch["source"], batch["source_length"], batch["target"]
        forced = model(*inputs, rematerialize=self._system.training.choice.rematerialize)
        return target_losses(self._system, forced, batch["target_length"])

    def summarizer(self, model: PointerGenerator) -> Summarizer:
        initial = self._system.search.initial_attention
        decoder = PointerGeneratorDecoder(model, initial_attention=initial)
        return PointerSummarizer(decoder, self._tokenizer, self._system)


def target_losses(system: PointerGeneratorSystem, forced: TeacherForced, length_B: Array) -> Losses:
    """-log P(w*) + λ × the coverage loss (equation 13), and other figures for the training log."""
    weight_BT = length_mask(length_B, forced.log_attention_BTS.shape[1]).astype(float)
    if system.average_over == "examples":
        weight_BT /= jnp.maximum(length_B, 1)[:, None]

    nll = sum_over_positions(likelihood, forced.output_layer, forced.positions, weight_BT)["loss"]
    sums = {"loss": nll, "nll": nll}
    if system.model.pointer:
        sums["p_gen"] = (forced.p_gen_BT * weight_BT).sum()
    if coverage := system.model.coverage:
        sums["coverage"] = (coverage_loss(forced.attention_BTS) * weight_BT).sum()
        sums["loss"] = nll + coverage.loss_weight * sums["coverage"]
    return {name: (total, weight_BT.sum()) for name, total in sums.items()}
