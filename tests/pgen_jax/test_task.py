"""Features against worked values, and the loss against a reference in NumPy."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from pgen_jax.mixture import ExtendedVocab
from pgen_jax.model import coverage_loss
from sumlab.base.example import Example
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, weights_of
from tests.pgen_jax import reference
from tests.pgen_jax.tiny import PAIRS, SHAPE, TOKENIZER, example, make_batch, make_task
from tests.sumlab.nn.random_weights import random_model

UNK, STOP, THE, CAT, SAW, RAN, FULL_STOP, OWN = 0, 3, 4, 5, 7, 8, 9, TOKENIZER.size


def target(article, summary, source_length=8, target_length=8, pointer=True):
    task = make_task({"model.pointer": pointer})
    batch = make_batch(task, [(article, summary)], Shape(1, source_length, target_length))
    return batch["target"][0, : batch["target_length"][0]].tolist()


def test_own_words_are_numbered_by_first_appearance():
    vocab = ExtendedVocab(TOKENIZER, "zed saw quux saw zed")
    assert vocab.source == [OWN, SAW, OWN + 1, SAW, OWN]
    assert vocab.decode(vocab.encode(["quux", "yak", "cat"])) == ["quux", "[UNK]", "cat"]


@pytest.mark.parametrize(
    ("source_length", "pointer", "expected"),
    [(3, True, [OWN + 1, OWN]), (2, True, [UNK, OWN]), (3, False, [UNK, UNK])],
)
def test_a_word_that_cannot_be_copied_is_unknown(source_length, pointer, expected):
    found = target("zed saw quux", "quux zed ran", source_length, pointer=pointer)
    assert found == [*expected, RAN, STOP]


@pytest.mark.parametrize(
    ("limit", "expected"), [(4, [THE, CAT, RAN, STOP]), (3, [THE, CAT, RAN]), (2, [THE, CAT])]
)
def test_a_cut_target_has_no_stop_token(limit, expected):
    assert target("the cat", "the cat ran", target_length=limit) == expected


def test_a_full_stop_stands_for_a_line_break():
    assert target("cat", "cat\nran .\nsaw") == [CAT, FULL_STOP, RAN, FULL_STOP, SAW, STOP]


@pytest.mark.parametrize(
    "empty",
    [
        example("", "cat"),
        example(" \n", "cat"),
        example("cat", ""),
        example("cat", " \n"),
        Example(id="unlabelled", documents=("cat",)),
    ],
)
def test_an_example_with_an_empty_side_is_dropped(empty):
    assert make_task().featurize(empty) is None


def test_a_blank_first_reference_gives_way_to_the_next():
    task, plain = make_task(), example("the cat ran", "cat ran")
    blank = dataclasses.replace(plain, references=(" ", "cat ran", "the dog"))
    assert task.featurize(blank) == task.featurize(plain) is not None


COVERAGE = {"model.coverage": True}


def reference_terms(weights, pointer, coverage_weight):
    """For each example, each term's value at each step."""
    for article, summary in PAIRS:
        source, target = reference.number(
            TOKENIZER.words,
            article.split(),
            summary.split(),
            source_limit=SHAPE.source_length,
            target_limit=SHAPE.target_length,
            pointer=pointer,
        )
        steps = reference.run(weights, source, target)
        nll = -np.log([step.probabilities[y] for step, y in zip(steps, target, strict=True)])
        terms = {"loss": nll, "nll": nll}
        if pointer:
            terms["p_gen"] = np.array([step.p_gen for step in steps])
        if coverage_weight:
            terms["coverage"] = np.array([step.coverage_loss for step in steps])
            terms["loss"] = nll + coverage_weight * terms["coverage"]
        yield terms


@pytest.mark.parametrize(
    ("pointer", "coverage_weight", "tied"),
    [(False, 0, False), (False, 0.7, False), (True, 0, False), (True, 0.7, False), (True, 1, True)],
)
def test_loss_equals_the_reference(pointer, coverage_weight, tied):
    settings = {"model.pointer": pointer, "model.tied_output": tied}
    if coverage_weight:
        settings |= COVERAGE | {"model.coverage.loss_weight": coverage_weight}
    tasks = [make_task(settings | {"average_over": unit}) for unit in ("examples", "tokens")]
    model, weights = random_model(tasks[0].init)

    losses = jax.jit(lambda model, batch: [task.loss(model, batch, None) for task in tasks])
    by_example, by_token = jax.device_get(losses(model, make_batch(tasks[0])))

    expected = list(reference_terms(weights, pointer, coverage_weight))
    assert by_example.keys() == by_token.keys() == expected[0].keys()
    for name in by_example:
        rows = [terms[name] for terms in expected]
        np.testing.assert_allclose(by_example[name], (sum(map(np.mean, rows)), len(rows)), 1e-5)
        np.testing.assert_allclose(by_token[name], (sum(map(sum, rows)), sum(map(len, rows))), 1e-5)


def test_the_test_weights_give_uneven_attention_and_an_open_gate():
    _, weights = random_model(make_task(COVERAGE).init)
    steps = reference.run(weights, [10, 7, 4, 5, 10, 7, 11], [10, 7, 11, 10, 3])
    assert max(step.attention.max() / step.attention.min() for step in steps) > 10
    assert any(0.1 < step.p_gen < 0.9 for step in steps)


@functools.cache
def coverage_gradient():
    task = make_task(COVERAGE)
    blueprint, batch = Blueprint(task.init), make_batch(task)

    def loss(weights):
        losses = task.loss(blueprint.build(weights), batch, None)
        return losses["loss"][0], losses

    return weights_of(random_model(task.init)[0]), jax.jit(jax.grad(loss, has_aux=True))


@pytest.mark.parametrize("gate_bias", [-1e4, 0, 1e4])
@pytest.mark.parametrize("sharpness", [1, 1e5])
def test_a_saturated_gate_and_vanishing_attention_stay_finite(gate_bias, sharpness):
    weights, gradient = coverage_gradient()
    extreme = {
        "switch.bias": weights["switch.bias"] + gate_bias,
        "attention.score": weights["attention.score"] * sharpness,
    }
    gradients, losses = jax.device_get(gradient(weights | extreme))

    assert 0 < losses["loss"][0] < 1e8  # The stand-in for log 0 is finite too, but far larger.
    assert all(np.isfinite(x).all() for x in gradients.values())
    if gate_bias:
        assert np.divide(*losses["p_gen"]) == pytest.approx(float(gate_bias > 0))


def test_gradients_equal_finite_differences_of_the_reference():
    weights, gradient = coverage_gradient()
    gradients, _ = jax.device_get(gradient(weights))
    rng = np.random.default_rng(0)

    def loss(name, shift):
        shifted = {key: np.float64(x) for key, x in weights.items()}
        shifted[name] += shift
        return sum(terms["loss"].mean() for terms in reference_terms(shifted, True, 1))

    for name, value in weights.items():
        shift = 1e-6 * rng.normal(size=value.shape)
        expected = (loss(name, shift) - loss(name, -shift)) / 2
        assert (gradients[name] * shift).sum() == pytest.approx(expected, rel=1e-3), name


def test_zero_coverage_weights_leave_the_likelihood_unchanged():
    task = make_task()
    plain, _ = random_model(task.init)
    expected = jax.jit(task.loss)(plain, make_batch(task), None)["nll"][0]
    weights, gradient = coverage_gradient()

    gradients, zeroed = gradient(weights | {"attention.coverage": np.zeros(6, np.float32)})
    assert zeroed["nll"][0] == pytest.approx(float(expected), rel=1e-6)
    assert gradient(weights)[1]["nll"][0] != pytest.approx(float(expected), rel=1e-4)
    assert np.all(gradients["attention.coverage"])  # Zero is a start, and no trap.


def test_coverage_loss_counts_earlier_steps_only():
    attention_BTS = np.array([[[1, 0], [0, 1]], [[1, 0], [1, 0]]], np.float32)
    np.testing.assert_array_equal(jax.jit(coverage_loss)(attention_BTS), [[0, 0], [0, 1]])
