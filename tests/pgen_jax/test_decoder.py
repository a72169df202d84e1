import jax
import numpy as np
import pytest

from pgen_jax.decoder import PointerGeneratorDecoder, mean_p_gen
from pgen_jax.mixture import all_log_probs, first_positions
from sumlab.decoding.search import Hypothesis
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, weights_of
from tests.pgen_jax import reference
from tests.pgen_jax.tiny import PAIRS, TOKENIZER, example, make_batch, make_task
from tests.sumlab.decoding.oracles import shuffled_steps
from tests.sumlab.nn.random_weights import random_model


def decode(pointer, initial_attention):
    """Three targets for each article, stepwise: its own, and two rotations of it."""
    task = make_task({"model.pointer": pointer, "model.coverage": True})
    model, weights = random_model(task.init)
    batch = make_batch(task)
    target_BNT = np.stack([np.roll(batch["target"], n, axis=1) for n in range(3)], axis=1)
    decoder = PointerGeneratorDecoder(model, initial_attention=initial_attention)
    log_prob_BNTV = np.asarray(shuffled_steps(decoder, batch, TOKENIZER.start_id, target_BNT))
    return model, weights, batch, target_BNT, log_prob_BNTV


@pytest.mark.parametrize("pointer", [False, True])
def test_stepwise_equals_teacher_forcing_while_hypotheses_are_reordered(pointer):
    model, _, batch, target_BNT, log_prob_BNTV = decode(pointer, initial_attention=False)
    stepwise_BNT = np.take_along_axis(log_prob_BNTV, target_BNT[..., None], -1)[..., 0]
    force = jax.jit(lambda model, y: model(batch["source"], batch["source_length"], y).log_prob_BT)
    for n in range(3):
        np.testing.assert_allclose(stepwise_BNT[:, n], force(model, target_BNT[:, n]), atol=2e-5)


@pytest.mark.parametrize("initial_attention", [False, True])
def test_the_whole_distribution_equals_the_reference_and_sums_to_one(initial_attention):
    _, weights, batch, target_BNT, log_prob_BNTV = decode(True, initial_attention)
    np.testing.assert_allclose(np.exp(log_prob_BNTV).sum(-1), 1, atol=1e-5)
    for row, n in np.ndindex(len(PAIRS), 3):
        source = batch["source"][row, : batch["source_length"][row]]
        steps = reference.run(
            weights, source, target_BNT[row, n], initial_attention=initial_attention
        )
        expected_TV = np.array([step.probabilities for step in steps])
        found_TV = np.exp(log_prob_BNTV[row, n, :, : expected_TV.shape[1]])
        np.testing.assert_allclose(found_TV, expected_TV, rtol=1e-4)


def test_a_word_gets_the_attention_of_all_its_positions():
    source_BS = np.array([[2, 1, 2, 3]])  # Ids 2 and 3 are the article's own.
    attention_BNS = np.log([[[0.3, 0.1, 0.2, 0.4]]])
    found = jax.jit(all_log_probs)(
        np.log([[[0.2, 0.8]]]),
        np.log([[0.25 / 0.75]]),
        attention_BNS,
        source_BS,
        first_positions(source_BS),
    )
    expected = [0.25 * 0.2, 0.25 * 0.8 + 0.75 * 0.1, 0.75 * (0.3 + 0.2), 0.75 * 0.4, 0, 0]
    np.testing.assert_allclose(np.exp(found)[0, 0], expected, rtol=1e-5)


def test_a_repeated_unknown_word_wins_and_is_printed_as_spelled():
    task = make_task({"search.max_length": 1, "search.beam_size": 1})
    weights = weights_of(random_model(task.init)[0])
    # Only copying, with even attention: the word that occurs twice has twice the probability.
    weights["switch.bias"] -= 100
    weights["attention.score"] *= 0
    summarizer = task.summarizer(Blueprint(task.init).build(weights))
    articles = ["The cat saw McZed and McZed ran.", "Quux saw Ångström, and Ångström ran."]
    assert summarizer.summarize(articles) == ["McZed", "Ångström"]


@pytest.mark.parametrize("initial_attention", [False, True])
def test_mean_p_gen_covers_the_output_and_its_end_token(initial_attention):
    task = make_task({"model.coverage": True})
    model, weights = random_model(task.init)
    batch = make_batch(task, PAIRS[:2], Shape(2, 8, 6))
    # The first row has ended after four tokens, and the second was cut off at three.
    output = Hypothesis(batch["target"], np.array([4, 3]), np.zeros(2), np.array([True, False]))
    decoder = PointerGeneratorDecoder(model, initial_attention=initial_attention)
    for row, found in enumerate(mean_p_gen(decoder, batch, output)):
        source, target = (batch[x][row, : batch[f"{x}_length"][row]] for x in ("source", "target"))
        steps = reference.run(weights, source, target, initial_attention=initial_attention)
        assert found == pytest.approx(np.mean([step.p_gen for step in steps]), rel=1e-5)


@pytest.mark.parametrize("pointer", [False, True])
def test_only_a_pointer_model_reports_p_gen(pointer):
    task = make_task({"model.pointer": pointer, "search.max_length": 2})
    weights = weights_of(random_model(task.init)[0])
    weights = {name: 0 * x if name.startswith("switch") else x for name, x in weights.items()}
    (summary,) = task.summarizer(Blueprint(task.init).build(weights)).predict([example("eve ran")])
    assert summary.to_row().get("p_gen") == (0.5 if pointer else None)
