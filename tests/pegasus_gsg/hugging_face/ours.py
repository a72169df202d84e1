"""sumlab's side of a comparison with `transformers`, stored or live."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from pegasus_gsg.hugging_face.tensors import export_weights
from sumlab.base.example import Example
from sumlab.nn.batch import pad
from sumlab.nn.layers import length_mask
from sumlab.nn.weights import weights_of
from sumlab.systems.models import open_model, with_search
from tests.sumlab.nn.random_weights import loaded

CHECKPOINTS = Path(__file__).parent / "checkpoints"  # Made by parity/store_values.py.
T5_FAMILIES = ("t5", "t5_v1_1", "mt5")
FAMILIES = ("pegasus", "bart", *T5_FAMILIES)


class Ours:
    def __init__(self, model):
        stored = open_model(Path(model))
        self.system = stored.system()
        self.tokenizer, self.weights = stored.read()
        self.model = loaded(self.system.task(self.tokenizer).init, self.weights)

    def ids(self, text):
        return [*self.tokenizer.prefix_ids, *self.tokenizer.encode(text), self.tokenizer.end_id]

    def logits(self, sources, targets):
        """Of the targets' tokens, end to end."""
        *inputs, mask_BT = _padded(sources, targets)
        return np.asarray(jax.jit(type(self.model).__call__)(self.model, *inputs))[mask_BT]

    def logits_and_gradients(self, sources, targets):
        """The gradients are those of the tokens' mean loss."""
        *inputs, mask_BT = _padded(sources, targets)
        gradients, logits_BTV = _gradients(self.model, *inputs, mask_BT)
        own = {name: np.asarray(value) for name, value in weights_of(gradients).items()}
        named = export_weights(own, self.system.model, self.tokenizer.size, 1)
        if not self.system.model.learned_positions:
            named = {name: value for name, value in named.items() if "positions" not in name}
        return np.asarray(logits_BTV)[mask_BT], named

    def generate(self, texts, **search):
        """For each text, the tokens between the start and the end, and why they ended."""
        system = with_search(self.system, {f"search.{k}": v for k, v in search.items()})
        summarizer = system.task(self.tokenizer).summarizer(self.model)
        summarizer._render = lambda example, ids: " ".join(map(str, ids))
        examples = (Example(id=str(n), documents=(text,)) for n, text in enumerate(texts))
        summaries = list(summarizer.predict(examples))
        return [list(map(int, s.text.split())) for s in summaries], [s.ending for s in summaries]


def _padded(sources, targets):
    source_BS, length_B = pad(sources, len(sources), max(map(len, sources)))
    target_BT, target_length_B = pad(targets, len(targets), max(map(len, targets)))
    mask_BT = np.asarray(length_mask(target_length_B, target_BT.shape[1]))
    return source_BS, length_B, target_BT, mask_BT


@jax.jit
def _gradients(model, source_BS, length_B, target_BT, mask_BT):
    def loss(model):
        logits_BTV = model(source_BS, length_B, target_BT)
        gold_BT = jnp.take_along_axis(jax.nn.log_softmax(logits_BTV), target_BT[..., None], -1)
        return -gold_BT[..., 0].mean(where=mask_BT), logits_BTV

    return jax.grad(loss, has_aux=True)(model)
