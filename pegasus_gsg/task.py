"""Features and loss of PEGASUS, for pretraining and fine-tuning alike.

Fine-tuning reads a document and writes its reference. Pretraining makes both source and target from
the document alone, by gap sentences, masked words or both.
"""

import logging
import math
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.examples import Framing, Pretraining
from pegasus_gsg.system import PegasusSystem
from pegasus_gsg.transformer import Transformer
from sumlab.base.config import keyed_values
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.layers import length_mask
from sumlab.nn.output import OutputLayer, for_few_rows, sum_over_positions
from sumlab.nn.weights import Weights
from sumlab.text.sentences import split_sentences
from sumlab.text.tokenizer import Subwords
from sumlab.training.task import Losses, Task

logger = logging.getLogger("sumlab.pegasus")


class PegasusTask(Task):
    def __init__(self, system: PegasusSystem, tokenizer: Subwords) -> None:
        self._system = system
        self._tokenizer = tokenizer
        gaps, source_length = system.gaps, system.training.source_length
        self._framing = Framing(tokenizer, system.model.source_prefix)
        self._framing.check_length("training.source_length", source_length)
        self._framing.check_length("search.source_length", system.search.source_length)
        self._objective = gaps and Pretraining(gaps, tokenizer, self._framing, source_length)
        self._mlm_ratio = gaps.mlm_ratio if gaps else 0
        self._encoder_only = bool(gaps and gaps.strategy == "none")
        if gaps:
            self.is_random = gaps.is_random
            self.needs = "a document" + ("" if self._encoder_only else " of two or more sentences")

    def init(self, rngs: nnx.Rngs) -> Transformer:
        return Transformer(self._system.model, self._tokenizer.size, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        gaps, prefix = self._system.gaps, self._system.model.source_prefix
        settings: dict[str, Any] = {"gaps": keyed_values(gaps), **gaps.own_code()} if gaps else {}
        return settings | ({"source_prefix": prefix} if prefix else {})

    def featurize(self, example: Example) -> Features | None:
        if self._objective:
            return self._objective.featurize(example.text)
        source, ids = self._source(example), self._tokenizer.encode(example.reference)
        if not (source and ids):
            return None
        return {"source": source, "target": self._framing.target([ids]).tolist()}

    def featurize_shared(self, example: Example, objectives: Sequence[Any]) -> Features | None:
        if self._objective:
            return self._objective.featurize_shared(example.text, objectives)
        return self.featurize(example)

    def from_shared(self, stored: Features) -> Features:
        return self._objective.from_shared(stored) if self._objective else stored

    def draw(self, features: Features, seed: int, epoch: int) -> Features:
        if self._objective and self.is_random:
            return self._objective.draw(features, seed, epoch)
        return features

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        batch = super().collate(rows, shape)
        if self._system.keep_source_end:
            batch["source"][batch["source_length"] == shape.source_length, -1] = (
                self._tokenizer.end_id
            )
        if self._mlm_ratio:
            # Whole words can run to several tokens. The rare ones beyond this get no loss.
            width = min(shape.source_length, 4 + int(2 * self._mlm_ratio * shape.source_length))
            limit = shape.source_length - self._system.keep_source_end
            read = [row["masked_position"] < limit for row in rows]
            for name in ("masked_position", "masked"):
                kept = [row[name][mask] for row, mask in zip(rows, read, strict=True)]
                batch[name], batch["masked_length"] = pad(kept, shape.rows, width)
        return batch

    def loss(self, model: Transformer, batch: Batch, key: Array | None) -> Losses:
        """With both objectives, `loss` is the mean over target and masked tokens together."""
        losses: Losses = {}
        length_B, again = batch["source_length"], self._system.training.choice.rematerialize
        encoded_BSD = model.encode(batch["source"], length_B, key, rematerialize=again)
        if not self._encoder_only:
            x_BTD = model.force(encoded_BSD, length_B, batch["target"], key, rematerialize=again)
            losses = self._target_losses(model, x_BTD, encoded_BSD, batch)
        if self._mlm_ratio:
            masked_BKD = jnp.take_along_axis(encoded_BSD, batch["masked_position"][..., None], 1)
            mlm = self._cross_entropy(model, masked_BKD, batch["masked"], batch["masked_length"])
            both = jax.tree.map(jnp.add, losses.get("loss", (0, 0)), mlm["loss"])
            losses |= {"loss": both, "mlm": mlm["nll"]}
        return losses

    def finish(self, weights: Weights) -> Weights:
        """Masked words alone train no decoder, so it starts as the encoder, as in the paper."""
        if not self._encoder_only:
            return weights
        # The decoder keeps its relative positions, or the user's, which only look back.
        # With init="copying" it also keeps its last norm, whose signs that start relies on.
        own = "_relative|_positions" + "|_norm" * (self._system.model.init == "copying")
        twins = {name: re.sub(f"^decoder(?!{own})", "encoder", name) for name in weights}
        return {name: weights.get(twins[name], value) for name, value in weights.items()}

    def summarizer(self, model: Transformer) -> Summarizer:
        return self._search(model)

    def _search(self, model: Transformer, **more: Any) -> Summarizer:
        if self._encoder_only:
            logger.warning(
                "This model was last trained on masked words alone, which teach it no writing. "
                "Fine-tune it before trusting its summaries."
            )
        if jax.default_backend() == "cpu":
            model = nnx.clone(model)
            model.decoder = for_few_rows(model.decoder)
        return BeamSummarizer(
            model,
            self._tokenizer,
            self._system.search,
            trained_source_length=self._system.training.source_length,
            encode=self._source,
            render=lambda example, ids: "\n".join(split_sentences(self._tokenizer.decode(ids))),
            **more,
        )

    def _source(self, example: Example) -> list[int]:
        [ids] = self._framing.encode_source([example.text])
        return self._framing.source([ids]).tolist() if ids else []

    def _target_losses(self, model: Any, x_BTD: Array, encoded_BSD: Array, batch: Batch) -> Losses:
        return self._cross_entropy(model, x_BTD, batch["target"], batch["target_length"])

    def _cross_entropy(
        self, model: Transformer, x_BTD: Array, gold_BT: Array, length_B: Array, **more: Array
    ) -> Losses:
        mask_BT = length_mask(length_B, gold_BT.shape[1])
        inputs = {"x": x_BTD, "gold": gold_BT, **more}
        sums = sum_over_positions(self._measure, model.output_layer, inputs, mask_BT.astype(float))
        bytes_BT = jnp.asarray(self._tokenizer.byte_lengths, jnp.int32)[gold_BT]
        return {
            "loss": (sums["loss"], mask_BT.sum()),
            "nll": (sums["nll"], mask_BT.sum()),
            # Unlike a loss per token, this compares across vocabularies.
            "bits_per_byte": (sums["nll"] / math.log(2), bytes_BT.sum(where=mask_BT)),
        }

    def _measure(self, output_layer: OutputLayer, inputs: dict[str, Array]) -> dict[str, Array]:
        logits = output_layer(inputs["x"])
        normalizer = jax.nn.logsumexp(logits, -1)
        gold = jnp.take_along_axis(logits, inputs["gold"][..., None], -1)[..., 0]
        # The smoothed target is (1 - ε) on the gold token plus ε / V on every token.
        smoothing = self._system.label_smoothing
        smoothed = (1 - smoothing) * gold + smoothing * logits.mean(-1)
        return {"loss": normalizer - smoothed, "nll": normalizer - gold}
