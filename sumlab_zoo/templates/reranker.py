"""BiSET's fast rerank. Axes: K candidates, R a template's positions."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from sumlab.nn.dropout import Dropout
from sumlab.nn.masks import length_mask
from sumlab.training.batch import Batch
from sumlab_zoo.templates.config import RerankerConfig


class Reranker(nnx.Module):
    def __init__(self, config: RerankerConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        self.config = config
        # Random words then lie at a squared distance of about 2, where exp(-d²) still has a slope.
        normal = nnx.initializers.normal(config.dim**-0.5)
        self.embedding = nnx.Embed(vocab_size, config.dim, embedding_init=normal, rngs=rngs)
        # Convolutions of width 3, as products over each position and its neighbours.
        self.blocks = nnx.List(
            nnx.Linear(3 * config.dim, 2 * config.dim, rngs=rngs) for _ in range(config.blocks)
        )
        # The score starts near a usual ROUGE, and rises with each match. From random signs it can
        # get there by falling with the matches instead, and then ranks no better than chance.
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
