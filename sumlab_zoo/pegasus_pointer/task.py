"""A Transformer with a copy head, trained with the pointer-generator's mixture and coverage loss.

Subwords can spell any word, so this model needs no extended vocabulary.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.task import PegasusTask
from pegasus_gsg.transformer import Transformer
from pgen_jax.mixture import copy_log_prob, first_positions, gold_log_prob, next_word
from pgen_jax.model import coverage_loss
from sumlab.decoding.search import mean_p_gen
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch
from sumlab.nn.layers import LOG_ZERO, length_mask
from sumlab.nn.output import OutputLayer
from sumlab.training.task import Losses
from sumlab_zoo.pegasus_pointer.config import PegasusPointerSystem

_HEAD_LAYERS = ("query", "key", "coverage", "state_gate", "context_gate")


class Source(NamedTuple):
    """What the head needs of each source position. All but the keys are float32."""

    keys_BSD: Array
    offset_BS: Array  # LOG_ZERO on padding.
    slope_BS: Array  # How much its logit rises with its coverage.
    gate_BS: Array  # Its share of the gate's logit, if it had all the attention.


class CopyHead(nnx.Module):
    """e_i = (W_q x)·(W_k h_i) / √D + (w_c·h_i) c_i, and p_gen = σ(w_x·x + w_h·Σ a_i h_i + b).

    Coverage c enters linearly, so that only a softmax has to wait for the step before.
    """

    def __init__(self, dim: int, *, rngs: nnx.Rngs) -> None:
        self.query = nnx.Linear(dim, dim, use_bias=False, rngs=rngs)
        self.key = nnx.Linear(dim, dim, use_bias=False, rngs=rngs)
        self.coverage = nnx.Linear(dim, 1, use_bias=False, rngs=rngs)
        self.state_gate = nnx.Linear(dim, 1, rngs=rngs)
        self.context_gate = nnx.Linear(dim, 1, use_bias=False, rngs=rngs)

    def read(self, encoded_BSD: Array, length_B: Array) -> Source:
        return Source(
            self.key(encoded_BSD),
            jnp.where(length_mask(length_B, encoded_BSD.shape[1]), 0.0, LOG_ZERO),
            self.coverage(encoded_BSD)[..., 0].astype(jnp.float32),
            self.context_gate(encoded_BSD)[..., 0].astype(jnp.float32),
        )

    def __call__(self, source: Source, x_BTD: Array) -> tuple[Array, Array]:
        """Along a target: the log attention [B, T, S], and the logit of p_gen [B, T]."""

        def step(coverage_B1S: Array, logits_B1S: Array) -> tuple[Array, Array]:
            log_B1S = self._attend(source, logits_B1S, coverage_B1S)
            # Each step can multiply a gradient by the slope, so along a target it would explode.
            return jax.lax.stop_gradient(coverage_B1S + jnp.exp(log_B1S)), log_B1S[:, 0]

        logits_TB1S = self._logits(source, x_BTD).swapaxes(0, 1)[:, :, None]
        log_BTS = jax.lax.scan(step, jnp.zeros_like(logits_TB1S[0]), logits_TB1S)[1].swapaxes(0, 1)
        return log_BTS, self._gate(source, x_BTD, log_BTS)

    def step(self, source: Source, x_BND: Array, coverage_BNS: Array) -> tuple[Array, Array]:
        """The same for one position of N hypotheses."""
        log_BNS = self._attend(source, self._logits(source, x_BND), coverage_BNS)
        return log_BNS, self._gate(source, x_BND, log_BNS)

    def _attend(self, source: Source, logits_BNS: Array, coverage_BNS: Array) -> Array:
        return jax.nn.log_softmax(logits_BNS + source.slope_BS[:, None] * coverage_BNS)

    def _logits(self, source: Source, x: Array) -> Array:
        queries = self.query(x) * x.shape[-1] ** -0.5
        form = "btd,bsd->bts"
        logits = jnp.einsum(form, queries, source.keys_BSD, preferred_element_type=jnp.float32)
        return logits + source.offset_BS[:, None]

    def _gate(self, source: Source, x: Array, log_attention: Array) -> Array:
        context = jnp.einsum("bts,bs->bt", jnp.exp(log_attention), source.gate_BS)
        return self.state_gate(x)[..., 0] + context


class CopyTransformer(Transformer):
    """As a StepDecoder it mixes in the copy head. `__call__` gives the generator's logits alone."""

    def __init__(self, config: TransformerConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, vocab_size, rngs=rngs)
        self.copy = CopyHead(config.dim, rngs=rngs)
        if config.init == "copying":  # The head points at the token that the decoder has read.
            for projection in (self.copy.query, self.copy.key):
                projection.kernel[...] = jnp.eye(config.dim)

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Any, Any]:
        source_BS, length_B = batch["source"], batch["source_length"]
        encoded_BSD = self.encode(source_BS, length_B)
        memory, cache = self._start(encoded_BSD, length_B, hypotheses, max_length)
        coverage_BNS = jnp.zeros((len(length_B), hypotheses, source_BS.shape[1]))
        words = (source_BS, first_positions(source_BS))
        state = (cache, coverage_BNS, jnp.ones(coverage_BNS.shape[:2]))
        return (memory, self.copy.read(encoded_BSD, length_B), words), state

    def step(self, memory: Any, state: Any, token_BN: Array, position: Array) -> tuple[Array, Any]:
        (own, source, words), (cache, coverage_BNS, _) = memory, state
        x_BND, cache = self._advance(own, cache, token_BN, position)
        log_BNS, gate_BN = self.copy.step(source, x_BND, coverage_BNS)
        logits_BNV = self.output_layer.of_few(x_BND)
        log_prob_BNV = next_word(logits_BNV, gate_BN, log_BNS, *words).log_probs()
        state = (cache, coverage_BNS + jnp.exp(log_BNS), nnx.sigmoid(gate_BN))
        return log_prob_BNV[..., : logits_BNV.shape[-1]], state

    def last_p_gen(self, state: Any) -> Array:
        return state[2]

    def step_logits(self, *inputs: Any) -> tuple[Array, Any]:
        """A mixture has no logits but its log-probabilities."""
        return self.step(*inputs)

    def attention_along(self, batch: Batch, target_BT: Array) -> tuple[Array, Array]:
        """The copy head's attention, and p_gen."""
        length_B = batch["source_length"]
        encoded_BSD = self.encode(batch["source"], length_B)
        x_BTD = self.force(encoded_BSD, length_B, target_BT)
        log_BTS, gate_BT = self.copy(self.copy.read(encoded_BSD, length_B), x_BTD)
        return jnp.exp(log_BTS), nnx.sigmoid(gate_BT)


class PegasusPointerTask(PegasusTask):
    _system: PegasusPointerSystem

    # These may be absent at the start, so that any plain Transformer can be given a head.
    may_be_new = (*(f"copy.{name}.kernel" for name in _HEAD_LAYERS), "copy.state_gate.bias")

    def init(self, rngs: nnx.Rngs) -> CopyTransformer:
        return CopyTransformer(self._system.model, self._tokenizer.size, rngs=rngs)

    def summarizer(self, model: Transformer) -> Summarizer:
        return self._search(model, p_gen=mean_p_gen)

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
