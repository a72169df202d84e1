"""Retrieval, the two rerankers and BiSET's gates against worked values."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.base.errors import InputError
from sumlab.nn.batch import Shape
from sumlab.nn.layers import Dropout
from sumlab.text.word_vocab import WordTokenizer
from sumlab_zoo.templates.config import Re3SumSystem, RerankerConfig, RewriterConfig
from sumlab_zoo.templates.library import Library, LibraryConfig, write_library
from sumlab_zoo.templates.ranking import Reranker, best_matches, saliency_loss
from sumlab_zoo.templates.rewriter import BiSet, Encoded, Re3Sum
from tests.pgen_jax import tiny
from tests.sumlab.nn.random_weights import random_model
from tests.sumlab_zoo.stepping import log_probs_by_steps

ROWS = [
    tiny.example("cats saw dogs", "the cat saw"),
    tiny.example("cat cat ran far away", "cat ran"),
    tiny.example("Cats saw dogs!", "a copy's summary"),
    tiny.example("the dog barked", "the dog ran"),
    tiny.example("owls hoot", "owls"),
    tiny.example("a cat", "the cat saw"),
]
ONE_WIDE = RewriterConfig(embedding_dim=2, hidden_dim=2, layers=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_library(folder := tmp_path_factory.mktemp("library"), ROWS, LibraryConfig())
    return folder


@pytest.fixture(scope="module")
def task(folder):
    model = RewriterConfig(embedding_dim=3, hidden_dim=4, layers=2)
    system = Re3SumSystem(model=model, template_length=4, candidates=4, ranked=2)
    return system.task(tiny.TOKENIZER, library=folder)


def encoded(states, vector):
    states = jnp.array([states], float)
    return Encoded(states, jnp.ones(states.shape[:2], bool), [(None, jnp.array(vector, float))])


def test_hits_are_in_the_order_of_lucenes_bm25(folder):
    terms = ["cat saw dog", "cat cat ran far away", "cat saw dog", "dog bark", "owl hoot", "cat"]
    terms = [text.split() for text in terms]

    def bm25(own):
        norm = 1.2 * (0.25 + 0.75 * len(own) / np.mean([len(other) for other in terms]))
        return sum(
            math.log(1 + (6 - having + 0.5) / (having + 0.5)) * own.count(t) / (own.count(t) + norm)
            for t, having in (("cat", 4), ("dog", 3))
        )

    expected = sorted((row for row in range(6) if bm25(terms[row])), key=lambda r: -bm25(terms[r]))
    assert Library(folder).search("The cat and 2 dogs", 9) == expected == [0, 2, 3, 5, 1]
    assert Library(folder).search("The cat and 2 dogs", 1) == [0]
    assert Library(folder).search("zebras", 9) == []


def test_only_an_articles_first_words_are_indexed_and_searched_for(tmp_path):
    write_library(tmp_path, ROWS, LibraryConfig(words=1))
    library = Library(tmp_path)
    assert list(map(library.summary, library.search("owl cat", 9))) == ["owls"]
    assert library.search("hoot", 9) == []


@pytest.mark.parametrize("how", ["first", "random", "oracle"])
def test_no_article_gets_its_own_summary_or_a_copys(task, how):
    for own, chosen in zip(({0, 2}, {1}, {0, 2}, {3}), task.choose(None, ROWS, how), strict=False):
        assert len(chosen) == 1 and not own & set(chosen)


def test_training_also_drops_the_same_summary_of_another_article(task):
    assert task.hits(ROWS[0]) == [3, 5, 1]
    features = task.featurize(ROWS[0])
    assert features["templates"] == [3, 1]
    np.testing.assert_allclose(features["saliency"], [1 / 3, 0.4])  # ROUGE-1 plus ROUGE-2.
    assert {task.draw(features, 0, epoch)["templates"][0] for epoch in range(8)} == {1}


def test_gigawords_marks_are_one_unknown_token_even_if_the_vocabulary_spells_them(task, folder):
    spelling = task.system.task(WordTokenizer(["<", "unk", ">", "cat"]), library=folder)
    pair = spelling.pair(tiny.example("UNK cat", "cat <unk> <"))
    assert pair == {"source": [0, 7], "target": [7, 0, 4, 3]}


def test_a_library_needs_a_summary(tmp_path):
    with pytest.raises(InputError, match="no templates"):
        write_library(tmp_path, [tiny.example("cats")], LibraryConfig())


def test_re3sums_saliency_is_bilinear_and_its_decoder_reads_both_texts():
    model = Re3Sum(ONE_WIDE, 5, rngs=nnx.Rngs(0))
    model.saliency_kernel[...], model.saliency_bias[...] = (
        jnp.array([[1.0, 2], [3, 4]]),
        jnp.ones(1),
    )
    article, templates = encoded([[1, 2]], [[1, -1]]), encoded([[3, 4]], [[1, 0], [0, 2]])
    assert model.compare(article, templates).tolist() == [[-1 + 1, -2 + 1]]
    assert model.fuse(article, templates)[0].tolist() == [[[1, 2], [3, 4]]]


def test_the_saliency_loss_is_a_mean_cross_entropy_over_real_candidates():
    batch = {
        "template_length": np.array([[2, 1, 0], [0, 0, 0]]),
        "saliency": np.array([[0.25, 1, 1], [0, 0, 0]]),
        "source_length": np.array([3, 0]),
    }
    expected = -(0.25 * math.log(0.75) + 0.75 * math.log(0.25) + math.log(0.5)) / 2
    found = saliency_loss(jnp.array([[math.log(3), 0, -9], [5, 5, 5]]), batch)
    assert found == pytest.approx((expected, 1))


def test_bisets_two_gates():
    model = BiSet(ONE_WIDE, 5, rngs=nnx.Rngs(0))
    for layer, factor in ((model.word_gate, 1), (model.template_gate, 2), (model.trust, 1)):
        layer.kernel[...] = factor * jnp.eye(2)
    template = encoded([[9, 9]], [[0.5, 0]])
    found, _ = model.fuse(encoded([[-1, 2]], [[2 * math.log(3), 7]]), template)
    gate, trust = np.array([0.5, 1 / (1 + math.exp(-2))]), 0.75
    np.testing.assert_allclose(found[0, 0], (trust * gate + 1 - trust) * np.array([-1, 2]), 1e-6)


@pytest.mark.slow
def test_a_scaled_model_is_the_plain_one_with_three_matrices_rescaled():
    plain = RewriterConfig(embedding_dim=9, hidden_dim=4, layers=1)
    model, same = (
        random_model(lambda rngs, c=config: BiSet(c, 5, rngs=rngs))[0]
        for config in (dataclasses.replace(plain, scaled=True), plain)
    )
    same.embedding.embedding[...] *= 3
    same.key.kernel[...] /= 2
    same.trust.kernel[...] /= 2
    batch = {
        "source": jnp.array([[4, 1, 3]]),
        "source_length": jnp.array([3]),
        "templates": jnp.array([[[3, 2]]]),
        "template_length": jnp.array([[2]]),
    }
    found, expected = (
        each.force(*each.read(batch, Dropout()), jnp.array([[1, 4]]), Dropout())
        for each in (model, same)
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_scaling_leaves_a_tied_output_layer_alone():
    config = dataclasses.replace(ONE_WIDE, tied_output=True, scaled=True)
    model = BiSet(config, 5, rngs=nnx.Rngs(0))
    np.testing.assert_allclose(model.output_layer(jnp.eye(2)), model.embedding.embedding[...].T)


@pytest.mark.parametrize("seed", range(3))
def test_an_untrained_reranker_prefers_the_template_that_shares_more_words(seed):
    model = Reranker(RerankerConfig(dim=64, blocks=1), 12, rngs=nnx.Rngs(seed))
    batch = {
        "source": jnp.array([[1, 2, 3, 4, 5, 6]]),
        "source_length": jnp.array([6]),
        "templates": jnp.array([[[8, 9, 10, 11], [1, 2, 10, 11], [1, 2, 3, 4]]]),
        "template_length": jnp.array([[4, 4, 4]]),
    }
    assert model.saliency(batch)[0].argsort().tolist() == [0, 1, 2]


def test_the_rerankers_block_is_a_gated_convolution_that_padding_does_not_reach():
    model = Reranker(RerankerConfig(dim=1, blocks=1), 5, rngs=nnx.Rngs(0))
    model.embedding.embedding[...] = jnp.arange(5.0)[:, None]
    model.blocks[0].kernel[...] = jnp.array([[1.0, 0], [0, 0], [10, 0]])  # So σ(B) is a half.
    found = model.encode(jnp.array([[1, 2, 4]]), jnp.array([[True, True, False]]))
    assert found[0, :, 0].tolist() == [1 + 20 / 2, 2 + 1 / 2, 0]


def test_the_reranker_keeps_the_best_matches_of_the_articles_words():
    article, template = jnp.array([[[3.0], [0], [1]]]), jnp.array([[[[1.0], [2], [0]]]])
    mask = jnp.array([[True, True, False]])
    found = best_matches(article * 1.5, mask, template, mask[None], 4)
    np.testing.assert_allclose(found[0, 0], [math.exp(-1), math.exp(-(2.5**2)), 0, 0], 1e-5)


@pytest.mark.slow
def test_re3sums_loss_is_the_searchs_log_probability_plus_the_saliencys(task):
    model = random_model(task.init)[0]
    rows = [task.draw(task.featurize(row), 0, 0) for row in (ROWS[0], ROWS[3], ROWS[4])]
    batch = task.collate(rows, Shape(4, 6, 5))
    assert batch["template_length"].tolist()[2:] == [[0, 0], [0, 0]]  # Nothing is like the owls.
    losses = jax.tree.map(float, jax.jit(task.loss)(model, batch, None))
    steps = np.concatenate(log_probs_by_steps(model, batch, tiny.TOKENIZER.start_id))
    assert losses["loss"] == pytest.approx((losses["saliency"][0] - steps.sum(), 3), rel=1e-5)


def test_the_reranked_template_has_the_highest_saliency_whatever_the_reference(task):
    model = random_model(task.init)[0]
    batch = task.collate([{**task.pair(ROWS[0]), "templates": [], "saliency": []}], Shape(1, 6, 5))
    hits = task.hits(ROWS[0])
    batch |= task.template_arrays([list(map(task.library.summary, hits))], 1, len(hits))
    best = hits[int(jax.jit(type(model).saliency)(model, batch).argmax())]
    alike = [dataclasses.replace(ROWS[0], references=r) for r in ((), ("cat ran",), ("dog",))]
    assert task.choose(model, alike, "reranked") == [[best]] * 3
