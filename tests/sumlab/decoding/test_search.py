import functools

import jax
import numpy as np
import pytest

from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.search import beam_search
from tests.sumlab.decoding import oracles
from tests.sumlab.decoding.chains import IDS, ROWS, chains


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


def repeats(sequence, n):
    ngrams = [sequence[start : start + n] for start in range(len(sequence) - n + 1)]
    return len(set(ngrams)) < len(ngrams)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_blocking_gives_the_best_sequence_that_repeats_no_ngram(n):
    config = wide(no_repeat_ngram=n, alpha=2)
    model, sequences = chains(4, favour={IDS.start: 2}), oracles.finished_sequences(4, 1, config)
    assert_exhaustive(model, [s for s in sequences if not repeats((IDS.start, *s), n)], config)
    unblocked = oracles.found_tokens(search(model, wide(alpha=2)))
    assert any(repeats(tokens, n) for tokens in unblocked)


def test_an_ngram_longer_than_the_limit_blocks_nothing():
    found = [search(chains(4), wide(alpha=2, no_repeat_ngram=n)) for n in (0, 9)]
    np.testing.assert_equal(*found)


def test_forced_tokens_are_free_and_a_forced_end_is_not_finished():
    model, config = chains(4), wide(first_token=3, force_end=True)
    sequences = [s for s in oracles.finished_sequences(4, IDS.end, config) if s[0] == 3]
    log_probs = [model.log_probs(s[:4]) - model.log_probs(s[:1]) for s in sequences]
    tokens, scores = zip(
        *(oracles.exhaustive(sequences, x, config) for x in np.transpose(log_probs)), strict=True
    )
    best = search(model, config)
    assert oracles.found_tokens(best) == list(tokens)
    np.testing.assert_allclose(best.score_B, scores, rtol=1e-5)
    assert best.finished_B.tolist() == [len(found) < 4 for found in tokens]
    assert set(best.finished_B.tolist()) == {True, False}


def test_a_first_token_outside_the_vocabulary_is_refused():
    with pytest.raises(InputError, match="first_token must be an id below 4"):
        search(chains(4), wide(first_token=4))


def test_the_rules_of_hugging_face_equal_a_plain_version_and_differ_from_each_other():
    model, results = chains(11, favour={IDS.end: 1}), set()
    for width, stopping in [(3, "_early"), (3, ""), (3, "_never"), (1, "_never")]:
        config = SearchConfig(beam_size=width, max_length=9, stopping=f"hugging_face{stopping}")
        steps = (functools.partial(model.next_log_probs, row) for row in range(ROWS))
        expected = [oracles.hugging_face_search(step, IDS.end, config) for step in steps]
        best = search(model, config)
        found = list(zip(oracles.found_tokens(best), best.finished_B.tolist(), strict=True))
        assert found == expected
        results.add(tuple(found))
    assert len(results) == 4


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
        {"no_repeat_ngram": -1},
        {"first_token": -1},
    ],
)
def test_limits_that_cannot_work_are_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SearchConfig(**settings)
