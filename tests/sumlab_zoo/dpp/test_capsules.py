import dataclasses
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import sumlab
from experiments.recipes.dpp import SCALES
from sumlab.base.example import Example
from sumlab.data import synthetic
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, weights_of
from sumlab.systems.models import read_weights, restore
from sumlab_zoo.dpp.capsules import mine_triples
from sumlab_zoo.dpp.task import FEATURES, JITTER, DppTask, Quality

ARTICLE = Example(
    id="a",
    documents=("The river rose on Monday. Zorvan closed the bridge. Prices fell.",),
    references=("Zorvan shut the bridge.\nNothing alike.\nA river rose.",),
)


@pytest.fixture(scope="module")
def folder(cli, shared_workdir, tmp_path_factory):
    """A copy, away from the stages that made it."""
    flags = ["--recipe=dpp", "--scale=test", "--data=synthetic", f"--workdir={shared_workdir}"]
    trained = Path(cli("train", *flags).out.splitlines()[-1])
    return shutil.copytree(trained, tmp_path_factory.mktemp("dpp") / "model")


@pytest.fixture(scope="module")
def capsule(folder):
    return restore(folder / "parts" / "capsule")


def test_the_loss_of_two_sentences_has_its_worked_value():
    task, model = DppTask(SCALES["test"].dpp, None), Quality()
    model.weights[...] = np.log(2) * np.eye(len(FEATURES), dtype=np.float32)[0]
    features = np.zeros((2, len(FEATURES)))
    features[0, 0] = 1  # So q is 2 and 1, and L is [[4, 1], [1, 1]].
    cosine = np.array([1, 0.5 / (1 - JITTER), 0.5 / (1 - JITTER), 1])
    rows = [{"features": features.ravel(), "cosine": cosine, "target": t} for t in ([0], [1, 0])]
    total, weight = jax.jit(task.loss)(model, task.collate(rows, Shape(3, 4, 2)), None)["loss"]
    assert (total, weight) == (pytest.approx(-np.log(4 / 9) - np.log(3 / 9), rel=1e-5), 2)


def test_a_summary_sentence_is_paired_with_its_best_match_and_with_another():
    (first, best, other), (second, match, _) = mine_triples(ARTICLE)
    assert (first, best) == ("Zorvan shut the bridge.", "Zorvan closed the bridge.")
    assert other in ("The river rose on Monday.", "Prices fell.")
    assert (second, match) == ("A river rose.", "The river rose on Monday.")


@pytest.mark.slow
def test_the_loss_of_a_pair_has_its_worked_value(capsule):
    task, trained = capsule
    weights = {name: np.zeros_like(value) for name, value in weights_of(trained).items()}
    weights["logit.bias"] += np.log(3)  # Every pair is alike with probability 3/4.
    features = {name: np.asarray(value) for name, value in task.featurize(ARTICLE).items()}
    rows = [task.draw(features, 0, epoch) for epoch in range(2)]
    assert {len(row["target"]) for row in rows} == {5, 4}  # Each epoch has another triple.
    model = Blueprint(task.init).build(weights)
    losses = jax.jit(task.loss)(model, task.collate(rows, Shape(3, 8, 8)), None)
    means = {name: total / weight for name, (total, weight) in losses.items()}
    uniform = np.log(len(weights["output.bias"]))
    expected = -np.log(3 / 4 * 1 / 4) / 2 + 5e-5 * 2 * uniform
    assert means == pytest.approx({"loss": expected, "accuracy": 0.5, "reconstruction": uniform})


def squash(z):
    norm = np.linalg.norm(z, axis=-1, keepdims=True)
    return z * norm / (1 + norm**2)


def literal_score(weights, config, ids, flags):
    """The paper's network for one pair, step by step."""

    def dense(name, x):
        return x @ weights[f"{name}.kernel"] + weights[f"{name}.bias"]

    def convolve(embedded, index, width):
        padded = np.pad(embedded, (((width - 1) // 2, width // 2), (0, 0)))
        windows = [padded[i : i + width].ravel() for i in range(len(embedded))]
        return dense(f"convolutions.{index}", np.array(windows))

    a, b = (
        np.hstack([convolve(weights["words.embedding"][side], i, i + 3) for i in range(5)])
        for side in ids
    )
    shared = np.vstack(np.split(weights["votes.kernel"], 2, axis=1))
    votes = (squash(np.hstack([a, b])) @ shared).reshape(len(a), config.capsules, -1)
    logits = np.zeros(votes.shape[:2])
    for _ in range(config.routings):
        shares = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        outputs = squash(np.einsum("ij,ijd->jd", shares, votes))
        logits += np.einsum("jd,ijd->ij", outputs, votes)
    u, v = a.max(0), b.max(0)
    inputs = np.concatenate([outputs.max(0), u, v, u * v, abs(u - v), *flags])
    return 1 / (1 + np.exp(-dense("logit", dense("hidden", inputs).clip(0))[0]))


@pytest.mark.slow
def test_scores_in_blocks_are_those_of_the_literal_network(capsule, folder):
    task, trained = capsule
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(0, 0.4, value.shape).astype(np.float32)
        for name, value in weights_of(trained).items()
    }
    weights["hidden.bias"] += 1  # So that the ReLU passes something on.
    sentences = ["the zorvan , said", *["filler"] * 16, "zorvan qux the ,"]
    found = task.scores(Blueprint(task.init).build(weights), sentences, 16)

    words = ["[UNK]", "[PAD]", "[START]", "[STOP]"]
    words += (folder / "parts" / "capsule" / "words.txt").read_text().split()
    ids = [
        [2, *(words.index(w) if w in words else 0 for w in text.split()), 3, 1, 1, 1, 1]
        for text in (sentences[0], sentences[-1])
    ]
    flags = [np.eye(8)[1], np.eye(8)[0]]  # Not a stop word, a mark, or another unknown word.
    config = SCALES["test"].capsule.model
    assert found.shape == (18, 18)
    assert found[0, -1] == pytest.approx(literal_score(weights, config, ids, flags), rel=1e-4)
    swapped = literal_score(weights, config, ids[::-1], flags[::-1])
    assert found[-1, 0] == pytest.approx(swapped, rel=1e-4)
    assert abs(found[0, -1] - swapped) > 1e-3


@pytest.mark.slow
def test_references_do_not_change_a_summary(folder):
    examples = [synthetic.generate("test", index) for index in range(4)]
    summarizer = sumlab.load(folder)
    expected = list(summarizer.generate(examples))  # `predict` would hide them.
    assert all(len(summary.text.split()) == 30 for summary in expected)
    for others in ([()] * 4, [example.references for example in examples[::-1]]):
        pairs = zip(examples, others, strict=True)
        changed = [dataclasses.replace(example, references=texts) for example, texts in pairs]
        assert list(summarizer.generate(changed)) == expected


@pytest.mark.slow
def test_raw_text_of_any_shape_gets_a_summary(folder):
    assert read_weights(folder)["weights"].any()
    summarizer = sumlab.load(folder, {"search.max_words": 5})
    texts = ["", "...", "It is.", "Cats sleep. Cats sleep.", "One two three four five six."]
    expected = ["", "...", "It is.", "Cats sleep.", "One two three four five"]
    assert summarizer.summarize(texts) == expected
    found = summarizer.predict(Example(id="0", documents=(text,)) for text in texts)
    assert [s.ending for s in found] == ["empty_input", "stop", "stop", "stop", "length_limit"]


@pytest.mark.slow
def test_the_capsule_network_alone_is_refused(folder):
    with pytest.raises(sumlab.InputError, match="only compares sentences"):
        sumlab.load(folder / "parts" / "capsule")
