"""Rotary positions, shifted keys, and the start that copies."""

import dataclasses

import jax
import numpy as np
import pytest
from flax import nnx

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.transformer import Transformer
from sumlab.base.errors import InputError
from sumlab.nn.attention import MultiHeadAttention
from sumlab.nn.layers import Dropout
from sumlab.nn.weights import Blueprint
from tests.pegasus_gsg.tiny import MODEL, make_task
from tests.sumlab.decoding.oracles import shuffled_steps
from tests.sumlab.nn.random_weights import random_model

X_BSD = np.random.default_rng(0).normal(size=(2, 6, 16)).astype(np.float32)


def attention(**settings):
    return random_model(lambda rngs: MultiHeadAttention(16, 2, rngs=rngs, **settings), 0.3)[0]


def test_a_shifted_head_pairs_each_value_with_the_key_before_it():
    plain, shifted = (jax.device_get(attention(shifted_heads=n).project(X_BSD)) for n in (0, 1))
    np.testing.assert_array_equal(shifted.values, plain.values)
    np.testing.assert_array_equal(shifted.keys[:, 1], plain.keys[:, 1])
    np.testing.assert_array_equal(shifted.keys[:, 0, 1:], plain.keys[:, 0, :-1])
    assert not shifted.keys[:, 0, 0].any()


def test_rotary_logits_depend_on_the_distance_alone():
    turning, same_BSD = attention(rotary=True), X_BSD[:, :1].repeat(6, axis=1)
    logits = np.asarray(turning.queries(same_BSD) @ turning.project(same_BSD).keys.mT)
    np.testing.assert_allclose(logits[..., 1:, 1:], logits[..., :-1, :-1], atol=1e-5)
    assert np.abs(np.diff(logits[..., 0, :])).max(-1).min() > 0.01
    plain = attention()
    unturned = plain.queries(same_BSD) @ plain.project(same_BSD).keys.mT
    np.testing.assert_allclose(logits[..., 3, 3], unturned[..., 0, 0], atol=1e-5)


def test_the_fused_attention_of_accelerators_turns_and_shifts_alike():
    both, length_B = attention(rotary=True, shifted_heads=1), np.array([6, 3])
    memory = both.project(X_BSD)
    expected = both(X_BSD, memory, length_B, Dropout())
    np.testing.assert_allclose(both._fused(X_BSD, memory, length_B, None), expected, atol=1e-5)


def test_stepwise_equals_teacher_forcing_and_padding_changes_nothing():
    config = dataclasses.replace(MODEL, rotary=True, shifted_heads=1)
    model, _ = random_model(lambda rngs: Transformer(config, 11, rngs=rngs), scale=0.5)
    target_BNT = np.random.default_rng(0).integers(11, size=(2, 3, 5), dtype=np.int32)
    source_BS, length_B = np.arange(10).reshape(2, 5), np.array([5, 2])
    batch = {"source": source_BS, "source_length": length_B}
    stepwise_BNTV = np.asarray(shuffled_steps(model, batch, 0, target_BNT))
    forced = jax.jit(lambda model, *inputs: jax.nn.log_softmax(model(*inputs)))
    for n in range(3):
        forced_BTV = forced(model, source_BS, length_B, target_BNT[:, n])
        np.testing.assert_allclose(stepwise_BNTV[:, n], forced_BTV, atol=2e-5)
    alone_BTV = forced(model, source_BS[1:, :2], length_B[1:], target_BNT[1:, 0])
    np.testing.assert_allclose(stepwise_BNTV[1:, 0], alone_BTV, atol=2e-5)


@pytest.mark.slow
def test_untrained_it_ranks_the_next_word_of_a_passage_among_the_likeliest():
    sizes = {"encoder_layers": 1, "decoder_layers": 2, "dim": 128, "feedforward_dim": 8, "heads": 2}
    source_BS = np.random.default_rng(0).permutation(np.arange(2, 500))[:96].reshape(2, 48)

    def share_in_top_two(**settings):
        config = TransformerConfig(**sizes, rotary=True, **settings)

        @jax.jit
        def logits():
            model = Transformer(config, 500, rngs=nnx.Rngs(0))
            return model(source_BS, np.array([48, 48]), source_BS[:, 10:40])[:, 1:]

        best_BTK = np.argsort(logits())[..., -2:]
        return (best_BTK == source_BS[:, 11:40, None]).any(-1).mean()

    assert share_in_top_two(shifted_heads=1, init="copying") > 0.5  # By chance, 0.004.
    assert share_in_top_two(shifted_heads=0, init="copying") < 0.05


@pytest.mark.parametrize("settings", [{"norm": "post"}, {"heads": 3, "head_dim": 5}])
def test_the_start_suits_any_form_and_keeps_its_shapes(settings):
    def shapes(init):
        config = dataclasses.replace(MODEL, init=init, **settings)
        return Blueprint(lambda rngs: Transformer(config, 11, rngs=rngs)).shapes

    assert shapes("copying") == shapes("glorot")


def test_masked_words_alone_leave_the_decoder_its_start():
    task = make_task({"model.init": "copying", "gaps": True, "gaps.preset": "mlm"})
    _, weights = random_model(task.init)
    finished = task.finish(weights)
    for name in ("decoder_norm.scale", "decoder.0.cross_attention.output.kernel"):
        assert finished[name] is weights[name]
    assert finished["decoder.0.self_norm.scale"] is weights["encoder.0.self_norm.scale"]


def test_more_shifted_heads_than_heads_are_refused():
    with pytest.raises(InputError, match=r"shifted_heads must be at most heads \(2\)"):
        dataclasses.replace(MODEL, shifted_heads=3)


def test_sinusoids_cannot_be_chosen_where_none_are_used():
    with pytest.raises(InputError, match="sinusoids"):
        dataclasses.replace(MODEL, rotary=True, sinusoids="original")
