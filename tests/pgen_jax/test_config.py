"""Each setting that is more than a size changes what is computed."""

import functools

import jax
import numpy as np
import pytest

from sumlab.base.config import flatten, override
from sumlab.base.errors import InputError
from sumlab.nn.weights import Blueprint
from tests.pgen_jax.tiny import PAIRS, SYSTEM, example, make_batch, make_task
from tests.sumlab.nn.random_weights import random_model

BASE = {"model.coverage": True, "search.beam_size": 2, "search.max_length": 8}
WORDS = ["the", "cat", "dog", "saw", "ran", ".", "zed", "quux"]


def loss(task):
    model, _ = random_model(task.init)
    return float(np.divide(*jax.jit(task.loss)(model, make_batch(task), None)["loss"]))


def initial_weights(task):
    return {name: x.tolist() for name, x in Blueprint(task.init).initialize(0).items()}


def summaries(task):
    rng = np.random.default_rng(0)
    articles = [" ".join(rng.choice(WORDS, rng.integers(1, 9))) for _ in range(60)]
    examples = map(example, articles + [article for article, _ in PAIRS])
    model, _ = random_model(task.init)
    # The end token and [UNK] have to compete for the limits and the ban to matter.
    model.output_bias.set_value(model.output_bias.get_value() + np.float32([5, 0, 0, 3] + [0] * 6))
    return [summary.text for summary in task.summarizer(model).predict(examples)]


FLAGS = {
    "average_over": ("tokens", loss),
    "model.pointer": (False, loss),
    "model.coverage": (False, loss),
    "model.coverage.loss_weight": (0.5, loss),
    "model.coverage.fresh_weights": (True, initial_weights),
    "model.tied_output": (True, loss),
    "model.initialization": ("scaled", initial_weights),
    "search.beam_size": (1, summaries),
    "search.min_length": (5, summaries),
    "search.max_length": (2, summaries),
    "search.length_penalty": ("gnmt", summaries),
    "search.alpha": (0, summaries),
    "search.stopping": ("first_finished", summaries),
    "search.ban_unknown": (True, summaries),
    "search.no_repeat_ngram": (1, summaries),
    "search.first_token": (5, summaries),
    "search.force_end": (True, summaries),
    "search.source_length": (2, summaries),
    "search.initial_attention": (True, summaries),
}
SIZES = {"model.embedding_dim", "model.hidden_dim", "model.attention_dim", "search.batch_size"}
TESTED_WITH_THE_TRAINER = {"search.layout", "search.precision"}
TESTED_WITH_THE_SEARCH = {"search.keep_source_end", "search.keywords", "search.keywords_from"}
TESTED_WITH_THE_SEARCH |= {
    f"search.{name}"
    for name in ("sample", "temperature", "top_k", "top_p", "seed", "repetition_penalty")
}


@functools.cache
def unchanged(observe):
    return observe(make_task(BASE))


def test_no_setting_is_left_out():
    paths = {path for path in flatten(override(SYSTEM, BASE)) if not path.startswith("training.")}
    assert paths == FLAGS.keys() | SIZES | TESTED_WITH_THE_TRAINER | TESTED_WITH_THE_SEARCH


def test_there_is_no_source_end_to_keep():
    with pytest.raises(InputError, match="keep_source_end must be false"):
        make_task({"search.keep_source_end": True})


@pytest.mark.parametrize(
    "path",
    [pytest.param(x, marks=pytest.mark.slow) if FLAGS[x][1] is summaries else x for x in FLAGS],
)
def test_a_flag_changes_the_result(path):
    value, observe = FLAGS[path]
    found, before = observe(make_task(BASE | {path: value})), unchanged(observe)
    assert found != (pytest.approx(before, rel=1e-4) if observe is loss else before)


def test_coverage_starts_at_zero_and_changes_no_other_initial_weight():
    expected = initial_weights(make_task()) | {"attention.coverage": [0] * 6}
    assert unchanged(initial_weights) == expected
