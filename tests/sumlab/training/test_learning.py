"""Real models, from text through the trainer and the search back to text."""

import numpy as np
import pytest

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.system import PegasusSystem
from pgen_jax.config import PointerGeneratorConfig, PointerGeneratorSystem
from sumlab.base.config import override
from sumlab.base.example import Example
from sumlab.text.vocab import VocabConfig, build_tokenizer
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.task import featurized
from sumlab.training.trainer import Trainer

pytestmark = pytest.mark.slow

SETTINGS = {
    "training.steps": 150,
    "training.optimizer.learning_rate": 0.02,
    "training.optimizer.decay": "linear",
    "search.beam_size": 2,
    "search.max_length": 24,
    "search.source_length": 32,
}


def learn(system, tokenizer, examples, folder):
    task = system.task(tokenizer)
    store_features(folder, featurized(task, examples))
    store = FeatureFiles(folder)
    trainer = Trainer(task, system.training, store, store, folder)
    trained = trainer.run(trainer.blueprint.initialize(0))
    return task.summarizer(trainer.blueprint.build(trained.weights))


def test_a_transformer_overfits_one_pair_first_word_included(tmp_path):
    """Its start token is the pad id, which a mask made from ids would hide."""
    text, summary = "Rain fell all day on the hills.", "Wet hills.\nNo sun."
    examples = [Example(id="0", documents=(text,), references=(summary,))]
    tokenizer = build_tokenizer(VocabConfig(kind="bpe", size=40, lowercase=False), examples)
    model = TransformerConfig(
        encoder_layers=1, decoder_layers=1, dim=16, feedforward_dim=32, heads=2, dropout=0
    )
    own = {"training.batch_size": 2, "training.optimizer.kind": "adafactor"}
    system = override(PegasusSystem(model=model), SETTINGS | own)
    assert learn(system, tokenizer, examples, tmp_path).summarize([text]) == [summary]


def test_a_pointer_learns_to_copy_a_word_that_it_has_never_seen(tmp_path):
    random, examples = np.random.default_rng(0), []
    for index in range(64):
        name, other = ("".join(random.choice(list("bdgklmaeiou"), 7)) for _ in range(2))
        clauses = random.permutation([f"we met {name}", f"they left {other}"])
        text, summary = " and ".join(clauses), f"Hello {name}"
        examples.append(Example(id=str(index), documents=(text,), references=(summary,)))
    tokenizer = build_tokenizer(VocabConfig(size=10), examples)
    assert sorted(tokenizer.words[4:]) == ["and", "hello", "left", "met", "they", "we"]

    model = PointerGeneratorConfig(
        embedding_dim=8, hidden_dim=16, attention_dim=8, initialization="scaled"
    )
    system = override(PointerGeneratorSystem(model=model), SETTINGS)
    texts = ["we met Zyx and they left Quux", "they left Zyx and we met Quux"]
    assert learn(system, tokenizer, examples, tmp_path).summarize(texts) == [
        "Hello Zyx",
        "Hello Quux",
    ]
