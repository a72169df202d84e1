"""The user's own position encodings and gap rules, in a model and in a stored one."""

import dataclasses
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import sumlab
from experiments.recipes import pegasus
from pegasus_gsg import GapConfig, PositionEncoding, Transformer, select_gaps
from pegasus_gsg.hugging_face.export import export
from pegasus_gsg.positions import OwnPositions, sinusoids
from sumlab.base import plugins
from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.corpus.prepared import open_features
from sumlab.data.sources import open_dataset
from sumlab.nn.batch import pad
from sumlab.nn.weights import weights_of
from sumlab.runs.given import Given, GivenConfig
from sumlab.runs.stage import configure, planned_key
from sumlab.systems.models import save_model
from sumlab.text.vocab import load_tokenizer
from tests.pegasus_gsg.tiny import MODEL, SYSTEM, TEXT, tokenizer
from tests.sumlab.base.own_files import new_process, own_folder  # noqa: F401
from tests.sumlab.nn.random_weights import random_model

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCE_BS, LENGTH_B = pad([[5, 0, 7, 7, 9, 3, 1], [4, 1]], 2, 7)
TARGET_BT, _ = pad([[6, 2, 10, 4, 1], [9, 3, 8, 8, 1]], 2, 5)
ALIBI = {"model.positions": "position_encoding.py:Alibi", "model.positions.trained": True}


@pytest.fixture
def files(own_folder):  # noqa: F811
    for name in ("gap_rule.py", "position_encoding.py"):
        shutil.copy(EXAMPLES / name, own_folder)
    return own_folder


class Both(PositionEncoding):
    def initial_weights(self, key, stack):
        return {"table": jax.random.normal(key, (8, stack.dim)), "slopes": jnp.ones(stack.heads)}

    def vector(self, position, stack):
        return stack.weights["table"][position]

    def bias(self, query, key, stack):
        distance = query - key if stack.causal else abs(query - key)
        return stack.weights["slopes"] * jnp.sqrt(distance)  # NaN for a later key.


def build(positions, **more):
    config = dataclasses.replace(MODEL, positions=positions, **more)
    return random_model(lambda rngs: Transformer(config, 11, rngs=rngs), scale=0.5)[0]


def store(folder, settings):
    system = override(SYSTEM, {"search.max_length": 4, "search.beam_size": 2, **settings})
    weights = random_model(system.task(tokenizer()).init, scale=0.5)[0]
    folder.mkdir()
    save_model(folder, system, tokenizer(), weights_of(weights))
    new_process()
    return folder


def test_cached_decoding_equals_teacher_forcing():
    @jax.jit
    def both_ways(model):
        batch = {"source": SOURCE_BS, "source_length": LENGTH_B}
        memory, state = model.start(batch, 2, 5)

        def step(state, inputs):
            log_BNV, state = model.step(memory, state, jnp.tile(inputs[0][:, None], 2), inputs[1])
            return state, log_BNV[:, 1]

        fed_TB = jnp.roll(TARGET_BT, 1, axis=1).at[:, 0].set(0).T
        stepped = jax.lax.scan(step, state, (fed_TB, jnp.arange(5)))[1].swapaxes(0, 1)
        return stepped, jax.nn.log_softmax(model(SOURCE_BS, LENGTH_B, TARGET_BT))

    np.testing.assert_allclose(*both_ways(build(Both())), atol=2e-5)


def test_every_weight_of_an_encoding_gets_a_finite_gradient():
    loss = jax.jit(jax.grad(lambda model: model(SOURCE_BS, LENGTH_B, TARGET_BT)[..., 3].sum()))
    gradients = {k: v for k, v in weights_of(loss(build(Both()))).items() if "_positions" in k}
    assert len(gradients) == 4
    assert all(np.isfinite(value).all() and value.any() for value in gradients.values())


def test_sinusoids_of_ones_own_give_the_built_in_logits_in_place_of_rotary_ones():
    class Waves(PositionEncoding):
        def vector(self, position, stack):
            return jnp.asarray(sinusoids(8, MODEL))[position]

    forward = jax.jit(lambda model: model(SOURCE_BS, LENGTH_B, TARGET_BT))
    own, built_in = build(Waves(), rotary=True), build(None)
    np.testing.assert_allclose(forward(own), forward(built_in), atol=1e-6)


def test_the_examples_give_known_values(files):
    config = override(MODEL, {"positions": "position_encoding.py", "positions.octaves": 2})
    bias = OwnPositions(config, causal=False, rngs=nnx.Rngs(0)).bias(jnp.arange(2), jnp.arange(3))
    np.testing.assert_allclose(bias, -np.multiply.outer([0.5, 0.25], [[0, 1, 2], [1, 0, 1]]))
    rule = GapConfig(strategy="gap_rule.py").strategy
    np.testing.assert_allclose(rule.scores(["a b", "A b."]), [1, 0.5**0.5])
    assert select_gaps(["Rain.", "Cats purr.", "Cats purr.", "!"], GapConfig(strategy=rule)) == (1,)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return key", r"line 3: Bad.bias must return .*\(heads,\) = \(2,\).* a single number"),
        ("if key > query: pass", r"bad\.py, line 4: TracerBoolConversionError"),
    ],
)
def test_a_mistake_in_an_encoding_names_its_line(files, body, message):
    head = "import pegasus_gsg\nclass Bad(pegasus_gsg.PositionEncoding):\n"
    (files / "bad.py").write_text(f"{head} def bias(self, query, key, stack):\n  {body}")
    with pytest.raises(InputError, match=message):
        jax.eval_shape(lambda model: model(SOURCE_BS, LENGTH_B, TARGET_BT), build("bad.py"))


def test_a_stored_model_needs_its_encoding_named(files, caplog):
    model, file = store(files / "model", ALIBI), files / "position_encoding.py"
    tuning = pegasus.finetune("test", "synthetic", model)
    given = Given(config=GivenConfig(), init=model, data="synthetic")
    for use in (lambda: sumlab.load(model), tuning.check, given.own_code):
        with pytest.raises(InputError, match=f"position encoding Alibi.*--code={file}"):
            use()
    with pytest.raises(InputError, match="cannot run your own position encoding"):
        export(model, files / "out")
    assert not plugins._loaded

    named = configure(tuning, {"model.positions": ALIBI["model.positions"]})
    named.check()
    assert named.config.model.positions.trained
    assert planned_key(named) == planned_key(tuning)
    with pytest.raises(InputError, match=r"has model\.positions\.octaves=4\.0, but starts from"):
        configure(tuning, {"model.positions.octaves": 4}).check()
    assert len(sumlab.load(model, code=file).summarize([TEXT])) == 1
    assert "differs" not in caplog.text
    file.write_text(file.read_text().replace("-slopes", "slopes"))
    sumlab.load(model, code=file)
    assert "Alibi differs from the code that the model was trained with" in caplog.text
    with pytest.raises(InputError, match=r"gap_rule\.py has no position encoding Alibi"):
        sumlab.load(model, code="gap_rule.py")


def test_a_stored_model_does_not_need_its_gap_rule(files):
    model = store(files / "model", {"gaps": True, "gaps.strategy": "gap_rule.py:Central"})
    sumlab.load(model)
    pegasus.finetune("test", "synthetic", model).check()
    planned_key(pegasus.finetune("test", "synthetic", model))
    assert Given(config=GivenConfig(), init=model, data="synthetic").own_code() == []
    assert not plugins._loaded


@pytest.mark.slow
def test_a_prepared_corpus_holds_a_rules_gaps_and_notices_an_edit(files, cli, news, monkeypatch):
    unpack = plugins.unpack

    def as_a_new_worker(code):
        new_process()
        unpack(code)

    monkeypatch.setattr(plugins, "unpack", as_a_new_worker)
    settings = {"gaps.strategy": "gap_rule.py:Central", "gaps.strategy.lead": "2"}
    flags = [f"--set={path}={value}" for path, value in settings.items()]
    cli("prepare", "--scale=test", f"--data={news}", "--output=ready", *flags)
    corpus, words = open_dataset("ready"), load_tokenizer(files / "ready")

    def system(**more):
        return configure(pegasus.pretrain("test", "ready"), settings | more).config

    store = open_features(corpus, system(), words, "train", None)
    for index, example in enumerate(open_dataset(str(news)).examples("train")):
        expected = system().task(words).featurize(example)
        assert store[index]["target"].tolist() == expected["target"].tolist()
    with pytest.raises(InputError, match=r"gaps\.strategy\.lead at 2\.0, and this run has 1\.0"):
        open_features(corpus, system(**{"gaps.strategy.lead": 1}), words, "train", None)
    rule = files / "gap_rule.py"
    rule.write_text(rule.read_text().replace("cosine / ", "cosine * "))
    with pytest.raises(InputError, match=r"code of gap_rule\.py:Central has changed since"):
        open_features(corpus, system(), words, "train", None)
