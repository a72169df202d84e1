"""The copy head, and the Transformer that has one. Subwords need no extended vocabulary."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.transformer import Transformer
from pgen_jax.mixture import all_log_probs, first_positions
from sumlab.nn.masks import LOG_ZERO, length_mask
from sumlab.training.batch import Batch


class Source(NamedTuple):
    """What the head needs of each source position. All but the keys are float32."""

    keys_BSD: Array
    offset_BS: Array  # LOG_ZERO on padding.
    slope_BS: Array  # Of its logit, by its coverage.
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

        def step(coverage_BS: Array, logits_BS: Array) -> tuple[Array, Array]:
            log_BS = jax.nn.log_softmax(logits_BS + source.slope_BS * coverage_BS)
            return coverage_BS + jnp.exp(log_BS), log_BS

        logits_TBS = self._logits(source, x_BTD).swapaxes(0, 1)
        log_BTS = jax.lax.scan(step, jnp.zeros_like(source.slope_BS), logits_TBS)[1].swapaxes(0, 1)
        return log_BTS, self._gate(source, x_BTD, log_BTS)

    def step(self, source: Source, x_BND: Array, coverage_BNS: Array) -> tuple[Array, Array]:
        """The same for one position of N hypotheses."""
        logits_BNS = self._logits(source, x_BND) + source.slope_BS[:, None] * coverage_BNS
        log_BNS = jax.nn.log_softmax(logits_BNS)
        return log_BNS, self._gate(source, x_BND, log_BNS)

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
        return (memory, self.copy.read(encoded_BSD, length_B), words), (cache, coverage_BNS)

    def step(self, memory: Any, state: Any, token_BN: Array, position: Array) -> tuple[Array, Any]:
        (own, source, words), (cache, coverage_BNS) = memory, state
        x_BND, cache = self._advance(own, cache, token_BN, position)
        log_BNS, gate_BN = self.copy.step(source, x_BND, coverage_BNS)
        logits_BNV = self.output_layer.of_few(x_BND)
        log_prob_BNV = all_log_probs(logits_BNV, gate_BN, log_BNS, *words)
        return log_prob_BNV[..., : logits_BNV.shape[-1]], (cache, coverage_BNS + jnp.exp(log_BNS))
