"""Features and loss of the pointer-generator."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pgen_jax.config import PointerGeneratorSystem
from pgen_jax.decoder import PointerGeneratorDecoder, TracingSummarizer, mean_p_gen
from pgen_jax.extended_vocab import ExtendedVocab
from pgen_jax.mixture import copy_log_prob, gold_log_prob
from pgen_jax.model import Memory, PointerGenerator, State, coverage_loss
from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape
from sumlab.nn.layers import length_mask
from sumlab.nn.output import OutputLayer, sum_over_positions
from sumlab.text.detokenize import detokenize
from sumlab.text.sentences import CLOSERS, STOPS
from sumlab.text.word_vocab import WordTokenizer
from sumlab.training.task import Losses, Task

_LINE_ENDINGS = frozenset([*STOPS, "...", *CLOSERS]) - {"]", "}"}
_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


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
        return self._follow(model, *self._encode(model, batch), batch)[0]

    def summarizer(self, model: PointerGenerator) -> Summarizer:
        initial = self._system.search.initial_attention
        return self._search(PointerGeneratorDecoder(model, initial_attention=initial))

    def _encode(self, model: PointerGenerator, batch: Batch) -> tuple[Memory, State]:
        encode = PointerGenerator.encode
        if self._system.training.rematerialize:  # The decoder always recomputes its attention.
            encode = jax.checkpoint(encode)
        return encode(model, batch["source"], batch["source_length"])

    def _follow(
        self, model: PointerGenerator, memory: Memory, state: State, batch: Batch
    ) -> tuple[Losses, Array]:
        """The losses along the targets, and the log attention [B, T, S]."""
        config, source_BS, target_BT = self._system.model, batch["source"], batch["target"]
        (hidden_BTD, gate_BT), log_BTS = model.follow(memory, state, target_BT)
        weight_BT = length_mask(batch["target_length"], target_BT.shape[1]).astype(float)
        if self._system.average_over == "examples":
            weight_BT /= jnp.maximum(batch["target_length"], 1)[:, None]

        inputs = {"hidden": hidden_BTD, "target": target_BT}
        if gate_BT is not None:
            inputs |= {"gate": gate_BT, "copy": copy_log_prob(log_BTS, source_BS, target_BT)}
        sums = sum_over_positions(likelihood, model.output_layer, inputs, weight_BT)
        sums["nll"] = sums["loss"]
        if gate_BT is not None:
            sums["p_gen"] = (nnx.sigmoid(gate_BT) * weight_BT).sum()
        if config.coverage:
            sums["coverage"] = (coverage_loss(jnp.exp(log_BTS)) * weight_BT).sum()
            sums["loss"] += config.coverage.loss_weight * sums["coverage"]
        return {name: (total, weight_BT.sum()) for name, total in sums.items()}, log_BTS

    def _search(self, decoder: PointerGeneratorDecoder, **more: Any) -> Summarizer:
        search, copies = self._system.search, self._system.model.pointer
        return TracingSummarizer(
            decoder,
            self._tokenizer,
            search,
            trained_source_length=self._system.training.source_length,
            encode=lambda example: ExtendedVocab(self._tokenizer, example.text).source,
            render=self._render,
            p_gen=functools.partial(mean_p_gen, decoder) if copies else None,
            encode_phrase=self._encode_phrase if copies else None,
            **more,
        )

    def _encode_phrase(self, example: Example, phrase: str) -> list[int]:
        return ExtendedVocab(self._tokenizer, example.text).encode(self._tokenizer.split(phrase))

    def _render(self, example: Example, ids: list[int]) -> str:
        words = ExtendedVocab(self._tokenizer, example.text).decode(ids)
        return detokenize(words, example.text, self._tokenizer.version)


def likelihood(output_layer: OutputLayer, inputs: dict[str, Array]) -> dict[str, Array]:
    logits = output_layer(inputs["hidden"])
    return {
        "loss": -gold_log_prob(logits, inputs["target"], inputs.get("gate"), inputs.get("copy"))
    }


def summary_words(summary: str, tokenizer: WordTokenizer) -> list[str]:
    """The model sees no line breaks, so a line with no closing mark gets a full stop there."""
    words: list[str] = []
    for line in filter(None, map(tokenizer.split, summary.splitlines())):
        if words and words[-1] not in _LINE_ENDINGS:
            words.append("。" if _HAN_OR_KANA.match(words[-1][-1]) else ".")
        words += line
    return words
