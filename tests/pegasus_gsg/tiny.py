"""A tiny PEGASUS and a tokenizer for it."""

import functools

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.system import PegasusSystem
from sumlab.base.config import override
from sumlab.text.subwords import SubwordTokenizer

TEXT = "Rain fell. Cats like dogs. Dogs like cats. We left."
MODEL = TransformerConfig(encoder_layers=1, decoder_layers=1, dim=8, feedforward_dim=12, heads=2)
SYSTEM = PegasusSystem(model=MODEL)


@functools.cache
def tokenizer():
    return SubwordTokenizer.train([TEXT], 30, algorithm="bpe", lowercase=False)


def make_task(settings=None):
    return override(SYSTEM, settings or {}).task(tokenizer())
