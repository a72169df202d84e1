"""What Re3Sum and BiSET each do with a template."""

import jax.numpy as jnp
from flax import nnx
from jax import Array

from sumlab.nn.dropout import Dropout
from sumlab.training.batch import Batch
from sumlab_zoo.templates.config import RewriterConfig
from sumlab_zoo.templates.rewriter import Encoded, Rewriter, uniform


class Re3Sum(Rewriter):
    """The decoder attends to the words of both. Saliency is σ(h_r W h_x + b)."""

    def __init__(self, config: RewriterConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, vocab_size, rngs=rngs)
        self.saliency_kernel = nnx.Param(uniform(rngs.params(), (config.hidden_dim,) * 2))
        self.saliency_bias = nnx.Param(jnp.zeros(1))

    def fuse(self, article: Encoded, template: Encoded) -> tuple[Array, Array]:
        return (
            jnp.concatenate([article.states_BSD, template.states_BSD], 1),
            jnp.concatenate([article.mask_BS, template.mask_BS], 1),
        )

    def saliency(self, batch: Batch) -> Array:
        """The logit of each candidate, [B, K]."""
        return self.compare(*self.read(batch, Dropout()))

    def compare(self, article: Encoded, templates: Encoded) -> Array:
        query_BD = article.vector_BD @ self.saliency_kernel[...].T
        template_BKD = templates.vector_BD.reshape(len(query_BD), -1, query_BD.shape[1])
        logits_BK = (template_BKD * query_BD[:, None]).sum(-1, dtype=jnp.float32)
        return logits_BK + self.saliency_bias[...]


class BiSet(Rewriter):
    """The decoder attends to z_i = δ g_i ⊙ h_i + (1 - δ) h_i, and never to the template's words.

    g_i = σ(U h_i + W h_t + b) selects from the article, and δ = σ(W_δ h_t · h_a) is its weight.
    """

    def __init__(self, config: RewriterConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, vocab_size, rngs=rngs)
        dim = config.hidden_dim
        self.word_gate = nnx.Linear(dim, dim, use_bias=False, kernel_init=uniform, rngs=rngs)
        self.template_gate = nnx.Linear(dim, dim, kernel_init=uniform, rngs=rngs)
        self.trust = nnx.Linear(dim, dim, use_bias=False, kernel_init=uniform, rngs=rngs)

    def fuse(self, article: Encoded, template: Encoded) -> tuple[Array, Array]:
        states_BSD, template_BD = article.states_BSD, template.vector_BD
        offset_B1D = self.template_gate(template_BD)[:, None]
        gate_BSD = nnx.sigmoid(self.word_gate(states_BSD) + offset_B1D)
        agreement_B = self._tempered((self.trust(template_BD) * article.vector_BD).sum(-1))
        trust_B11 = nnx.sigmoid(agreement_B)[:, None, None]
        return (trust_B11 * gate_BSD + 1 - trust_B11) * states_BSD, article.mask_BS
