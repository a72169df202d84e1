import dataclasses
import functools

import jax
import numpy as np
import pytest
from flax import nnx
from jax.test_util import check_grads

from pegasus_gsg import cache, layers
from pegasus_gsg.config import BASE, LARGE
from pegasus_gsg.transformer import Transformer
from sumlab.base.errors import InputError
from sumlab.nn.batch import pad
from sumlab.nn.weights import Blueprint, weights_of
from tests.pegasus_gsg import reference
from tests.pegasus_gsg.tiny import MODEL
from tests.sumlab.decoding.oracles import shuffled_steps
from tests.sumlab.nn.random_weights import random_model

SIZE = 11
# Id 0 is both padding and the start token. Within a length it is a token like any other.
SOURCES = [[5, 0, 7, 7, 9, 3, 1], [4, 1], [8]]
TARGETS = [[6, 0, 10, 4, 1], [9, 3, 1], [1]]
SOURCE_BS, LENGTH_B = pad(SOURCES, 4, 7)
TARGET_BT, _ = pad(TARGETS, 4, 5)

forward = jax.jit(lambda model, *inputs: model(*inputs))


@functools.cache
def build(sinusoids="hugging_face", start_vector="pad_embedding", layers=1):
    config = dataclasses.replace(
        MODEL,
        sinusoids=sinusoids,
        start_vector=start_vector,
        encoder_layers=layers,
        decoder_layers=layers,
    )
    return random_model(lambda rngs: Transformer(config, SIZE, rngs=rngs), scale=0.5)


@pytest.mark.parametrize(
    ("config", "vocab_size", "count"), [(LARGE, 96_103, 568_503_296), (BASE, 32_000, 222_944_256)]
)
@pytest.mark.slow
def test_parameter_counts_are_the_papers(config, vocab_size, count):
    blueprint = Blueprint(lambda rngs: Transformer(config, vocab_size, rngs=rngs))
    assert blueprint.parameter_count == count


@pytest.mark.parametrize(
    "variant",
    [(), ("hugging_face", "zero"), ("original", "pad_embedding"), ("original", "zero", 2)],
)
def test_logits_equal_the_reference(variant):
    model, weights = build(*variant)
    logits_BTV = np.asarray(forward(model, SOURCE_BS, LENGTH_B, TARGET_BT))
    assert np.isfinite(logits_BTV).all()  # The filler row too.
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        expected_TV = reference.logits(weights, model.config, source, target)
        np.testing.assert_allclose(logits_BTV[row, : len(target)], expected_TV, atol=2e-5)


@pytest.mark.parametrize("position", range(4))
def test_a_target_token_affects_later_positions_only(position):
    model, _ = build()
    changed_BT = TARGET_BT.copy()
    changed_BT[:, position] = 2
    before, after = (
        np.asarray(forward(model, SOURCE_BS, LENGTH_B, y))[0] for y in (TARGET_BT, changed_BT)
    )
    assert (before != after).any(-1).tolist() == [t > position for t in range(5)]


def test_padding_changes_nothing_whatever_it_holds():
    model, _ = build()
    source_BS, target_BT = np.full((1, 12), 5), np.full((1, 9), 6)
    source_BS[0, :2], target_BT[0, :3] = SOURCES[1], TARGETS[1]
    np.testing.assert_allclose(
        np.asarray(forward(model, source_BS, LENGTH_B[1:2], target_BT))[0, :3],
        np.asarray(forward(model, SOURCE_BS, LENGTH_B, TARGET_BT))[1, :3],
        atol=2e-5,
    )


def test_every_position_sees_the_start_token_although_it_is_the_padding_id():
    model, _ = build()
    table = model.embedding.embedding.get_value().copy()
    table[0] *= -1
    changed = jax.tree.map(lambda x: table if x.shape == table.shape else x, model)
    before, after = (
        np.asarray(forward(m, SOURCE_BS, LENGTH_B, TARGET_BT))[1, :3, 1:] for m in (model, changed)
    )
    assert (np.abs(before - after).max(-1) > 1e-3).all()


@pytest.mark.parametrize("variant", [(), ("original", "zero", 2)])
def test_stepwise_equals_teacher_forcing_while_hypotheses_are_reordered(variant):
    model, _ = build(*variant)
    target_BNT = np.random.default_rng(0).integers(SIZE, size=(4, 3, 5), dtype=np.int32)
    batch = {"source": SOURCE_BS, "source_length": LENGTH_B}
    stepwise_BNTV = np.asarray(shuffled_steps(model, batch, 0, target_BNT))
    for n in range(3):
        forced_BTV = jax.nn.log_softmax(forward(model, SOURCE_BS, LENGTH_B, target_BNT[:, n]))
        np.testing.assert_allclose(stepwise_BNTV[:, n], forced_BTV, atol=2e-5)


def test_the_forms_for_large_caches_give_what_the_plain_ones_do(monkeypatch):
    model, _ = build()
    target_BNT = np.random.default_rng(0).integers(SIZE, size=(4, 3, 5), dtype=np.int32)
    batch = {"source": SOURCE_BS, "source_length": LENGTH_B}
    expected = shuffled_steps(model, batch, 0, target_BNT)

    for name in ("_FEWEST_BYTES", "_FEWEST_HEADS", "_CHUNK"):
        monkeypatch.setattr(cache, name, 1)
    memory, _ = jax.eval_shape(lambda: model.start(batch, 3, 5))
    assert len(memory.layers[0]) == MODEL.heads > 1
    retraced = jax.jit(lambda *inputs: shuffled_steps.__wrapped__(*inputs))
    np.testing.assert_allclose(retraced(model, batch, 0, target_BNT), expected, atol=2e-5)


def test_a_large_cache_is_read_without_the_entries_that_no_hypothesis_needs():
    random = np.random.default_rng(0)
    queries, keys, values = (random.normal(size=(2, 4, count, 5)) for count in (3, 90, 90))
    bias_H1C = random.normal(size=(4, 1, 90))
    # The rows need different numbers of chunks, and one hypothesis nothing of the first chunk.
    mask_BNC = random.random((2, 3, 90)) < np.array([0.5, 0.1])[:, None, None]
    mask_BNC[0, 0, :60] = False
    expected = jax.jit(cache._attend)(queries, cache.KeyValues(keys, values), mask_BNC, bias_H1C)
    unneeded = ~mask_BNC.any(1)[:, None, :, None] & (np.arange(90) < 89)[:, None]  # 89 pads chunks.
    own = cache.KeyValues(*(np.where(unneeded, np.nan, x)[:, None] for x in (keys, values)))
    found = jax.jit(cache._attend_to_needed)(queries, own, mask_BNC, bias_H1C)
    np.testing.assert_allclose(found, expected, atol=1e-5, equal_nan=False)


def test_a_seed_gives_the_weights_and_dropout_masks_that_it_always_has():
    model = Transformer(build(layers=2)[0].config, SIZE, rngs=nnx.Rngs(3))
    total = sum(np.abs(weight).sum() for weight in weights_of(model).values())
    assert total == pytest.approx(802.45026, abs=1e-3)
    ids_BS = np.arange(14).reshape(2, 7) % SIZE
    logits_BTV = forward(model, ids_BS, np.array([7, 3]), ids_BS[:, :5], jax.random.key(1))
    assert np.sum(logits_BTV) == pytest.approx(45.37505, abs=1e-3)


def variant(**settings):
    config = dataclasses.replace(MODEL, **settings)
    return random_model(lambda rngs: Transformer(config, SIZE, rngs=rngs), scale=0.5)[0]


@pytest.mark.parametrize("kind", [None, "attention_dropout", "activation_dropout"])
def test_each_kind_of_dropout_has_a_rate_of_its_own(kind):
    model = variant(dropout=0, **({kind: 0.5} if kind else {}))
    plain, dropped = (
        forward(model, SOURCE_BS, LENGTH_B, TARGET_BT, key) for key in (None, jax.random.key(0))
    )
    assert np.array_equal(plain, dropped) == (kind is None)


def test_lengths_beyond_a_table_of_positions_are_refused_before_compiling():
    model = variant(learned_positions=5, position_offset=2)
    batch = {"source": SOURCE_BS[:, :5], "source_length": LENGTH_B}
    assert jax.eval_shape(model, batch["source"], LENGTH_B, TARGET_BT).shape == (4, 5, SIZE)
    too_long = {
        "source_length": lambda: model(SOURCE_BS[:, :6], LENGTH_B, TARGET_BT),
        "target_length": lambda: model(batch["source"], LENGTH_B, SOURCE_BS[:, :6]),
        "max_length": lambda: model.start(batch, 1, 6),
    }
    for name, call in too_long.items():
        with pytest.raises(InputError, match=f"5 positions, too few for 6 tokens.*{name}"):
            jax.eval_shape(call)


@pytest.mark.parametrize("share", [True, False])
def test_positions_share_their_dropout_mask_only_if_asked(share):
    model = variant(dropout=0.5, share_dropout_masks=share)
    dropout = model._dropout(jax.random.key(0))
    kept_BSD = model.encoder_input(np.full((2, 6, 8), 9.0), np.arange(6), 6, dropout) != 0
    assert (kept_BSD == kept_BSD[:, :1]).all() == share


def test_an_edited_activation_reaches_the_gradients_and_the_search(monkeypatch):
    monkeypatch.setitem(layers.ACTIVATIONS, "silu", jax.numpy.sin)
    # The default start vector is deliberately left untrained, which finite differences would see.
    model = variant(activation="silu", start_vector="token_embedding")

    @jax.jit
    def forced(model):
        return jax.nn.log_softmax(model(SOURCE_BS, LENGTH_B, TARGET_BT))

    check_grads(lambda model: forced(model).mean(), (model,), 1, ["rev"], 1e-2, 1e-2, eps=1e-3)
    batch = {"source": SOURCE_BS, "source_length": LENGTH_B}
    stepwise_BNTV = shuffled_steps(model, batch, 0, np.repeat(TARGET_BT[:, None], 3, 1))
    np.testing.assert_allclose(stepwise_BNTV[:, 0], forced(model), atol=2e-5)


@pytest.mark.parametrize(
    ("name", "most"),
    [("relative_buckets", 2**16), ("learned_positions", 2**20), ("position_offset", 2**20)],
)
def test_a_huge_table_of_positions_is_refused(name, most):
    with pytest.raises(InputError, match=f"{name} must be at most {most:,}"):
        dataclasses.replace(MODEL, **{name: most + 1})
