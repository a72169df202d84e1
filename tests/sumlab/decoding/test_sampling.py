"""Samples and the repetition penalty on toy chains, whose probabilities are known."""

import collections
import itertools

import jax
import numpy as np
import pytest

from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.sampling import draw, keys_for
from sumlab.decoding.search import Hypothesis, beam_search, sample
from tests.sumlab.decoding import oracles
from tests.sumlab.decoding.chains import IDS, ROWS, Markov, chains

DRAWS = 20_000
CHAIN = Markov(chains(5).table_BHV[:1])


def penalized(scores, prefix, penalty):
    seen = np.isin(np.arange(len(scores)), (IDS.start, *prefix))
    return np.where(seen, np.where(scores < 0, scores * penalty, scores / penalty), scores)


def next_probs(prefix, config):
    """Hugging Face's processors, one after another."""
    logits = penalized(CHAIN.next_log_probs(0, prefix), prefix, config.repetition_penalty)
    if len(prefix) < config.min_length:
        logits[IDS.end] = -np.inf
    probs = np.exp(logits / (config.temperature or 1))
    rising = np.argsort(probs)
    probs[rising[: -(config.top_k or len(probs))]] = 0
    probs[rising[np.cumsum(probs[rising]) / probs.sum() <= 1 - (config.top_p or 1)]] = 0
    return probs / probs.sum()


@pytest.mark.parametrize(
    "settings",
    [
        {"sample": True},
        {"temperature": 2, "top_k": 3},
        {"top_p": 0.8},
        {"temperature": 3, "top_k": 4, "top_p": 0.7, "repetition_penalty": 2, "min_length": 1},
    ],
    ids=str,
)
def test_frequencies_match_the_probabilities(settings):
    config = SearchConfig(max_length=3, **settings)
    keys = keys_for("a text", 0, DRAWS)[None]
    found = jax.device_get(sample(CHAIN, {"source_length": np.ones(1)}, config, IDS, keys))
    counts = collections.Counter(oracles.found_tokens(Hypothesis(*(x[0] for x in found))))

    expected, words = {}, [token for token in range(5) if token != IDS.end]
    for body in (body for n in range(4) for body in itertools.product(words, repeat=n)):
        steps = enumerate((*body, IDS.end)[:3])
        expected[body] = np.prod([next_probs(body[:n], config)[token] for n, token in steps])
    assert sum(expected.values()) == pytest.approx(1)
    assert all(expected[body] > 0 for body in counts)
    for body, p in expected.items():  # Within four standard deviations.
        assert abs(counts[body] - DRAWS * p) <= 4 * (DRAWS * p * (1 - p)) ** 0.5 + 1


def test_the_spare_ids_of_a_wider_batch_change_no_draw():
    log_prob_BV, keys = chains(9).table_BHV[:, 0], keys_for("a text", 0, ROWS)
    wider_BV = np.pad(log_prob_BV, ((0, 0), (0, 7)), constant_values=-np.inf)
    drawn = jax.jit(lambda *both: [draw(x, keys, 3, SearchConfig()) for x in both])
    np.testing.assert_array_equal(*drawn(log_prob_BV, wider_BV))


class WithLogits(Markov):
    def step_logits(self, *inputs):
        log_prob_BNV, state = self.step(*inputs)
        return log_prob_BNV + 2, state


@pytest.mark.parametrize(("beam_size", "shift"), [(1, 2), (3, 0)])
def test_the_penalty_falls_on_logits_without_a_beam_and_on_log_probs_with_one(beam_size, shift):
    model = WithLogits(chains(6).table_BHV)
    config = SearchConfig(
        beam_size=beam_size, max_length=6, repetition_penalty=1.7, stopping="hugging_face"
    )
    best = jax.device_get(beam_search(model, {"source_length": np.ones(ROWS)}, config, IDS))
    for row, tokens in enumerate(oracles.found_tokens(best)):

        def scores(prefix, row=row):
            return penalized(model.next_log_probs(row, prefix) + shift, prefix, 1.7)

        assert tokens == oracles.hugging_face_search(scores, IDS.end, config)[0]


def test_any_of_its_settings_turns_sampling_on_unless_it_is_refused():
    assert [SearchConfig(**{name: 1}).sampling for name in ("temperature", "top_p", "seed")] == [
        True,
        True,
        False,
    ]
    assert not SearchConfig(top_k=5, sample=False).sampling


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0},
        {"top_p": 0},
        {"top_p": 90},
        {"top_k": -1},
        {"repetition_penalty": 0},
        {"keywords": 1, "sample": True},
    ],
)
def test_settings_that_cannot_work_are_named(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must"):
        SearchConfig(**settings)
