import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sumlab.decoding.config import SearchConfig
from sumlab.decoding.search import SpecialIds, beam_search
from sumlab.errors import InputError
from tests.sumlab.decoding import oracles

IDS = SpecialIds(start=2, end=1, unknown=0)
STATES = 31
ROWS = 60


class Markov(NamedTuple):
    """One chain for each row. Its state hashes the whole prefix, so a stale one is noticed."""

    table_BHV: np.ndarray  # H: states.

    def start(self, batch, hypotheses, max_length):
        return self.table_BHV, jnp.zeros((len(self.table_BHV), hypotheses), jnp.int32)

    def step(self, memory, state, token_BN, position):
        state = (3 * state + token_BN + position) % STATES
        return jnp.take_along_axis(memory, state[..., None], axis=1), state

    def next_log_probs(self, row, prefix):
        state = 0
        for position, token in enumerate((IDS.start, *prefix)):
            state = (3 * state + token + position) % STATES
        return np.float64(self.table_BHV[row, state])

    def log_probs(self, sequence):
        """For every row at once."""
        return sum(
            self.next_log_probs(slice(None), sequence[:n])[:, token]
            for n, token in enumerate(sequence)
        )


def chains(size, favour=None):
    logits = 2 * np.random.default_rng(size).normal(size=(ROWS, STATES, size))
    for token, bias in (favour or {}).items():
        logits[..., token] += bias
    return Markov(np.float32(logits - np.log(np.exp(logits).sum(-1, keepdims=True))))


def search(model, config):
    return jax.device_get(beam_search(model, {"source_length": np.ones(ROWS)}, config, IDS))


def assert_exhaustive(model, sequences, config):
    log_probs = np.transpose([model.log_probs(sequence) for sequence in sequences])
    tokens, scores = zip(
        *(oracles.exhaustive(sequences, x, config) for x in log_probs), strict=True
    )
    best = search(model, config)
    assert oracles.found_tokens(best) == list(tokens)
    np.testing.assert_allclose(best.score_B, scores, rtol=1e-5)
    assert best.finished_B.all()
    assert len(set(map(len, tokens))) > 1


def wide(**settings):
    """The last step has 3 ** 4 * 4 candidates, and a beam of N looks at 2N."""
    return SearchConfig(beam_size=162, max_length=5, **settings)


@pytest.mark.parametrize("penalty", oracles.PENALTIES)
@pytest.mark.parametrize("alpha", [-1, 0, 2])
def test_a_wide_beam_equals_exhaustive_search(penalty, alpha):
    config = wide(length_penalty=penalty, alpha=alpha)
    assert_exhaustive(chains(4), oracles.finished_sequences(4, IDS.end, config), config)


def test_min_length_rules_out_short_sequences_without_renormalising():
    config = wide(min_length=2)
    assert_exhaustive(chains(4), oracles.finished_sequences(4, IDS.end, config), config)


def test_ban_unknown_rules_it_out_without_renormalising():
    config = wide(ban_unknown=True)
    allowed = [s for s in oracles.finished_sequences(4, IDS.end, config) if IDS.unknown not in s]
    assert_exhaustive(chains(4, favour={IDS.unknown: 2}), allowed, config)


def narrow(width=4, stopping="first_finished", min_length=2):
    return SearchConfig(
        beam_size=width,
        min_length=min_length,
        max_length=9,
        length_penalty="see",
        stopping=stopping,
    )


@pytest.mark.parametrize(("width", "min_length"), [(1, 0), (2, 3), (4, 2)])
def test_first_finished_equals_the_search_of_see_et_al(width, min_length):
    config, endings = narrow(width, min_length=min_length), set()
    for end_bias in (-3, 0, 2):
        model = chains(11, favour={IDS.end: end_bias})
        expected = [
            oracles.see_search(functools.partial(model.next_log_probs, row), IDS.end, config)
            for row in range(ROWS)
        ]
        tokens, scores, finished = zip(*expected, strict=True)
        best = search(model, config)
        assert oracles.found_tokens(best) == list(tokens)
        assert best.finished_B.tolist() == list(finished)
        np.testing.assert_allclose(best.score_B, scores, rtol=1e-5)
        endings.update(finished)
    assert endings == {True, False}


@pytest.mark.parametrize("stopping", ["bound", "first_finished"])
def test_all_beams_ending_at_once_give_the_best_of_them(stopping):
    model, config = chains(11, favour={IDS.end: 40}), narrow(stopping=stopping)
    best = search(model, config)
    assert best.finished_B.all()
    assert (best.length_B == 2).all()
    for row, tokens in enumerate(oracles.found_tokens(best)):
        step = functools.partial(model.next_log_probs, row)
        assert tokens == oracles.see_search(step, IDS.end, config)[0]


@pytest.mark.parametrize("stopping", ["bound", "first_finished"])
def test_none_ending_gives_the_best_live_one_marked_unfinished(stopping):
    model, config = chains(11, favour={IDS.end: -np.inf}), narrow(stopping=stopping)
    best = search(model, config)
    assert not best.finished_B.any()
    for row, tokens in enumerate(oracles.found_tokens(best)):
        step = functools.partial(model.next_log_probs, row)
        expected, score, _ = oracles.see_search(step, IDS.end, config)
        assert (tokens, best.score_B[row]) == (expected, pytest.approx(score, rel=1e-5))


@pytest.mark.parametrize(
    "settings",
    [
        {"min_length": 6, "max_length": 5},
        {"min_length": 5, "max_length": 5},  # No step would be left for the end token.
        {"min_length": -1},
        {"max_length": 0},
        {"beam_size": 0},
        {"source_length": 0},
        {"alpha": float("nan")},
        {"stopping": "never"},
    ],
)
def test_limits_that_cannot_work_are_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SearchConfig(**settings)
