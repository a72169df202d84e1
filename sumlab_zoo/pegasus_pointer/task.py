"""PEGASUS's task, with the pointer-generator's mixture and coverage loss on the targets."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.task import PegasusTask
from pegasus_gsg.transformer import Transformer
from pgen_jax.attention import coverage_loss
from pgen_jax.mixture import copy_log_prob, gold_log_prob
from sumlab.decoding.search import Hypothesis
from sumlab.nn.masks import length_mask
from sumlab.nn.output import OutputLayer
from sumlab.summarizer import Summarizer
from sumlab.training.batch import Batch
from sumlab.training.task import Losses
from sumlab_zoo.pegasus_pointer.config import PegasusPointerSystem
from sumlab_zoo.pegasus_pointer.model import CopyTransformer

_HEAD = ("query", "key", "coverage", "state_gate", "context_gate")


class PegasusPointerTask(PegasusTask):
    _system: PegasusPointerSystem

    # So a plain Transformer, an imported one too, can be given a head.
    may_be_new = (*(f"copy.{name}.kernel" for name in _HEAD), "copy.state_gate.bias")

    def init(self, rngs: nnx.Rngs) -> CopyTransformer:
        return CopyTransformer(self._system.model, self._tokenizer.size, rngs=rngs)

    def summarizer(self, model: Transformer) -> Summarizer:
        return self._search(model, p_gen=functools.partial(_mean_p_gen, model))

    def _target_losses(self, model: Any, x_BTD: Array, encoded_BSD: Array, batch: Batch) -> Losses:
        target_BT, length_B = batch["target"], batch["target_length"]
        log_BTS, gate_BT = model.copy(model.copy.read(encoded_BSD, batch["source_length"]), x_BTD)
        copy_BT = copy_log_prob(log_BTS, batch["source"], target_BT)
        losses = self._cross_entropy(model, x_BTD, target_BT, length_B, gate=gate_BT, copy=copy_BT)
        mask_BT, (total, count) = length_mask(length_B, target_BT.shape[1]), losses["loss"]
        coverage = coverage_loss(jnp.exp(log_BTS)).sum(where=mask_BT)
        return losses | {
            "loss": (total + self._system.coverage_weight * coverage, count),
            "coverage": (coverage, count),
            "p_gen": (nnx.sigmoid(gate_BT).sum(where=mask_BT), count),
        }

    def _measure(self, output_layer: OutputLayer, inputs: dict[str, Array]) -> dict[str, Array]:
        """Label smoothing pulls on the generator alone. Masked words have no gate."""
        logits, smoothing = output_layer(inputs["x"]), self._system.label_smoothing
        nll = -gold_log_prob(logits, inputs["gold"], inputs.get("gate"), inputs.get("copy"))
        uniform = jax.nn.logsumexp(logits, -1) - logits.mean(-1)
        return {"loss": (1 - smoothing) * nll + smoothing * uniform, "nll": nll}


@jax.jit
def _mean_p_gen(model: CopyTransformer, batch: Batch, output: Hypothesis) -> Array:
    length_B = batch["source_length"]
    encoded_BSD = model.encode(batch["source"], length_B)
    x_BTD = model.force(encoded_BSD, length_B, output.tokens_BT)
    _, gate_BT = model.copy(model.copy.read(encoded_BSD, length_B), x_BTD)
    return nnx.sigmoid(gate_BT).mean(axis=1, where=output.taken_BT)
