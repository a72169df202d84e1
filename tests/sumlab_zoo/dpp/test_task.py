import itertools

import jax
import numpy as np
import pytest

from sumlab_zoo.dpp.task import (
    FEATURES,
    JITTER,
    as_similarity,
    greedy_order,
    log_probability,
    read_cluster,
)

SIZE = 5


def draw(seed):
    """Features, weights, similarities and the kernel L."""
    random = np.random.default_rng(seed)
    features, weights, vectors = (random.normal(size=s) for s in ((SIZE, 3), 3, (SIZE, 6)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    similarity, quality = vectors @ vectors.T, np.exp(features @ weights / 2)
    kernel = np.outer(quality, quality) * ((1 - JITTER) * similarity + JITTER * np.eye(SIZE))
    return features, weights / 2, similarity, kernel


def minor(kernel, members):
    return np.linalg.det(kernel[np.ix_(members, members)])


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_probabilities_are_those_of_enumeration_whatever_the_padding_holds(backend, monkeypatch):
    monkeypatch.setattr("sumlab_zoo.dpp.task.jax.default_backend", lambda: backend)
    features, weights, similarity, kernel = draw(0)
    subsets = np.array(list(itertools.product([False, True], repeat=SIZE)))
    minors = np.array([minor(kernel, subset) for subset in subsets])
    arrays = (
        np.pad(features @ weights, (0, 2), constant_values=3),
        np.pad(similarity, (0, 2), constant_values=0.5),
        np.arange(SIZE + 2) < SIZE,
    )
    quality, padded, real = (np.stack([array] * len(subsets)) for array in arrays)
    chosen = np.pad(subsets, ((0, 0), (0, 2)))
    found = jax.jit(lambda: log_probability(quality, padded, chosen, real))()
    np.testing.assert_allclose(np.exp(found), minors / minors.sum(), rtol=1e-3)


def test_the_gradient_is_the_extracts_features_less_their_expectation():
    features, weights, similarity, kernel = draw(1)
    chosen = np.array([True, False, False, True, False])

    def objective(weights):
        arrays = (features @ weights, similarity, chosen, np.ones(SIZE, bool))
        return log_probability(*(array[None] for array in arrays))[0]

    marginals = np.diag(kernel @ np.linalg.inv(kernel + np.eye(SIZE)))
    expected = 2 * (features[chosen].sum(0) - marginals @ features)
    np.testing.assert_allclose(jax.jit(jax.grad(objective))(weights), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_each_greedy_choice_has_the_largest_determinant(seed):
    features, weights, similarity, kernel = draw(seed)
    expected = []
    while left := [i for i in range(SIZE) if i not in expected]:
        expected.append(max(left, key=lambda i: minor(kernel, [*expected, i])))
    assert list(greedy_order(features @ weights, similarity)) == expected


def test_a_copy_of_a_chosen_sentence_is_never_taken():
    similarity = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    assert list(greedy_order(np.array([9.0, 9.0, -9.0]), similarity)) == [0, 2]


def test_scores_become_a_similarity_and_one_that_is_stays():
    # 0 is like 1 and like 2, which are unlike: no vectors can be so.
    found = as_similarity(np.array([[0.2, 1, 0.9], [0.9, 0.7, 0], [1, 0.1, 0.4]]))
    np.testing.assert_allclose(found, found.T)
    np.testing.assert_allclose(found.diagonal(), 1)
    assert np.linalg.eigvalsh(found)[0] == pytest.approx(0, abs=1e-9)
    similarity = draw(2)[2]
    np.testing.assert_allclose(as_similarity(similarity), similarity, atol=1e-9)


def test_the_cosine_is_of_stems_without_stop_words_weighed_by_rarity():
    cluster = read_cluster(["The cats sleep. It is so.", "A cat eats."], limit=10)
    assert cluster.sentences == ["The cats sleep.", "A cat eats.", "It is so."]
    shared, own = 1 + np.log(4 / 3), 1 + np.log(4 / 2)
    cosine = shared**2 / (shared**2 + own**2)
    np.testing.assert_allclose(cluster.cosine_SS, [[1, cosine, 0], [cosine, 1, 0], [0, 0, 1]])
    features = dict(zip(FEATURES, cluster.features_SF.T, strict=True))
    assert features["early"] == pytest.approx([1, 1, 2**-0.5])
    np.testing.assert_allclose(features["centrality"], np.array([1, 1, -2]) / np.sqrt(2))


def test_a_limit_drops_the_ends_of_documents():
    cluster = read_cluster(["One here. Two here. Three here.", "Four here."], limit=3)
    assert (cluster.sentences, cluster.total) == (["One here.", "Four here.", "Two here."], 4)
