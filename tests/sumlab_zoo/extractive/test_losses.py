"""Each loss against a value worked by hand. The last row of each batch only fills it."""

import math

import jax
import numpy as np
import pytest

from sumlab_zoo.bertext.task import extraction_loss
from sumlab_zoo.matchsum.task import margin_losses
from sumlab_zoo.strass.task import normalized_similarity, selection_loss


def means(losses):
    return {name: float(total / weight) for name, (total, weight) in losses.items()}


def test_bertext_sums_over_sentences_and_averages_over_documents():
    logits = np.float32([[0, math.log(3), 9], [math.log(3), 9, 9], [9, 9, 9]])
    labels = np.float32([[1, 0, 0], [1, 0, 0], [0, 0, 0]])
    losses = jax.jit(extraction_loss)(logits, labels, np.array([2, 1, 0]))
    assert means(losses) == pytest.approx({"loss": -math.log(1 / 2 * 1 / 4 * 3 / 4) / 2})


def test_matchsum_averages_each_rank_gap_apart():
    scores = np.float32([[0.5, 0.7, 0.6, 9], [0.8, 9, 9, 9], [9, 9, 9, 9]])
    gold = np.float32([0.6, 0.1, 0])
    losses = jax.jit(margin_losses)(scores, gold, np.array([3, 1, 0]), 0.05, 0.01)
    over_gold = (0 + 0.15 + 0.05) / 3 + 0.75
    gap_1, gap_2 = (0.21 + 0) / 2, 0.12  # One mean over the three pairs would be 0.11.
    expected = {"gold_loss": over_gold / 2, "rank_loss": (gap_1 + gap_2) / 2}
    assert means(losses) == pytest.approx(expected | {"loss": sum(expected.values())})


# Against (1, 0), the first document's cosines are 1, 0 and -1. The second says one thing twice.
VECTORS = np.float32([[[1, 0], [0, 1], [-1, 0]], [[0, 1], [0, 1], [0, 0]], [[0, 0]] * 3])
WORDS = np.float32([[2, 4, 2], [3, 1, 0], [0, 0, 0]])
ANCHORS = np.float32([[5, 0], [1, 1], [0, 0]])


def test_strass_standardises_cosines_and_gives_the_best_sentence_1():
    ours = jax.jit(normalized_similarity)(VECTORS, WORDS, ANCHORS)
    relative = 0.5 + np.array([1, 0, -1]) / math.sqrt(2 / 3)
    np.testing.assert_allclose(ours[0], relative / relative[0], rtol=1e-6)
    np.testing.assert_array_equal(ours[1, :2], 1)


def test_strass_weighs_compression_against_the_distance_from_the_reference():
    selected = np.float32([[1, 0.5, 0.25], [0.5, 0.5, 1], [1, 1, 1]])
    losses = jax.jit(selection_loss)(selected, VECTORS, WORDS, ANCHORS, 0.3)
    compression = (4.5 / 8 + 2 / 4) / 2
    distance = (1 - 0.6 + 1 - math.sqrt(0.5)) / 2  # The soft summaries are (1.5, 2) and (0, 2).
    loss = 0.3 * compression + 0.7 * distance
    assert means(losses) == pytest.approx(
        {"loss": loss, "compression": compression, "distance": distance}
    )


def test_equal_sentences_and_padding_add_nothing_to_the_gradient_of_strass():
    def loss(anchors):
        selected = jax.nn.sigmoid(normalized_similarity(VECTORS, WORDS, anchors) - 0.8)
        return selection_loss(selected, VECTORS, WORDS, ANCHORS, 0.3)["loss"][0]

    gradient = np.array(jax.jit(jax.grad(loss))(ANCHORS))
    assert abs(gradient[0, 1]) > 1e-3
    np.testing.assert_array_equal(gradient[1:], 0)


def test_matchsums_length_term_ranks_candidates_and_leaves_the_gold_loss_alone():
    scores, gold, count = np.array([[0.5, 0.7]]), np.array([0.6]), np.array([2])
    losses = margin_losses(scores, gold, count, 0, 0.01, np.array([[0.15, 0]]))
    found = [float(losses[name][0]) for name in ("gold_loss", "rank_loss")]
    assert found == pytest.approx([0.1 / 2, 0.7 - 0.65 + 0.01], abs=1e-6)
