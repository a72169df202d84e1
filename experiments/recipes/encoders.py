"""The encoder that each scale gives to the systems that need one."""

from typing import Any

from sumlab.stages.profile import Profile
from sumlab.stages.vocab import Vocab
from sumlab.text.vocab import VocabConfig
from sumlab_zoo.encoder.config import EncoderConfig
from sumlab_zoo.encoder.stage import EncoderStage

from . import rules

_ENCODERS = {
    "test": EncoderConfig(dim=8, vocab=VocabConfig(kind="bpe", size=150, max_examples=32)),
    "demo": EncoderConfig(dim=48, vocab=VocabConfig(kind="bpe", size=1600, max_examples=1000)),
    "cpu": EncoderConfig(name="sentence-transformers/all-MiniLM-L6-v2"),
    "paper": EncoderConfig(name="google-bert/bert-base-uncased"),
}


def encoder_stage(scale: str, data: str) -> EncoderStage:
    config = _ENCODERS[scale]
    rule = None if config.name else rules.where_untuned(_vocabulary, scale, data)
    return EncoderStage(config=config, data=data, rule=rule)


def _vocabulary(stage: EncoderStage, profile: Profile) -> dict[str, Any]:
    if stage.config.name or "vocab.size" in stage.given:
        return {}
    words = Vocab(config=stage.config.vocab, data=stage.data)
    return {"vocab.size": rules.vocabulary(words, profile)["size"], "vocab.flexible": True}
