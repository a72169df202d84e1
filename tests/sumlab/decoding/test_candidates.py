"""Candidates, samples and given summaries, on a toy chain and on tiny real models."""

import functools
import itertools
import json
import types
from pathlib import Path

import jax
import numpy as np
import pytest

import sumlab
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.grid import Grid, Phrases
from sumlab.decoding.search import beam_search
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, weights_of
from sumlab.systems.models import read_weights
from tests.pegasus_gsg import tiny as pegasus
from tests.pgen_jax import tiny as pointer
from tests.sumlab.decoding import oracles
from tests.sumlab.decoding.chains import IDS, ROWS, Markov, chains
from tests.sumlab.nn.random_weights import random_model

STORED = Path(__file__).parents[2] / "stored" / "v1"
CHAINS = chains(4)
TEXTS = ["Cats like zed .", "dog", "We saw the quux .", "Rain fell . the cat ran"]


def test_with_a_grid_every_one_of_them_holds_the_phrase():
    grid, batch = Grid(Phrases.of([[[3, 2]]] * ROWS)), {"source_length": np.ones(ROWS)}
    config = SearchConfig(beam_size=3, max_length=4)
    pool = jax.device_get(beam_search(CHAINS, batch, config, IDS, grid, several=True))
    found = oracles.found_tokens(jax.tree.map(lambda x: x[np.isfinite(pool.score_B)], pool))
    assert len(found) >= 3 * ROWS and all((3, 2) in itertools.pairwise(own) for own in found)


def test_a_wide_beam_gives_the_n_best_of_exhaustive_search():
    config = SearchConfig(beam_size=18, min_length=1, max_length=4, alpha=0.7)
    batch = {"source_length": np.ones(ROWS)}
    pool = jax.device_get(beam_search(CHAINS, batch, config, IDS, several=True))
    sequences = oracles.finished_sequences(4, IDS.end, config)
    score_BK = np.stack([CHAINS.log_probs(own) / len(own) ** 0.7 for own in sequences], axis=1)
    for row, score_K in enumerate(score_BK):
        best = np.argsort(-score_K)[:6]
        found = oracles.found_tokens(jax.tree.map(lambda x, row=row: x[row, :6], pool))
        assert found == [sequences[index][:-1] for index in best]
        np.testing.assert_allclose(pool.score_B[row, :6], score_K[best], rtol=1e-5)


class ByNumber(Markov):
    """A source is the number of its chain."""

    def start(self, batch, hypotheses, max_length):
        return Markov(self.table_BHV[batch["source"][:, 0]]).start(batch, hypotheses, max_length)


def toy(**search):
    """Token 0 prints nothing, so several sequences spell each text."""
    return sumlab.BeamSummarizer(
        ByNumber(CHAINS.table_BHV),
        types.SimpleNamespace(start_id=IDS.start, end_id=IDS.end, unknown_id=0, size=4),
        SearchConfig(**search),
        trained_source_length=1,
        encode=lambda example: list(map(int, example.text.split())),
        render=lambda example, ids: "".join(str(id_) for id_ in ids if id_),
        encode_summary=lambda example, text: list(map(int, text)),
    )


@pytest.mark.slow
def test_the_beam_widens_until_texts_differ_and_says_where_too_few_exist(caplog):
    found, none = toy(beam_size=1, max_length=2, force_end=True).summarize(["7", ""], candidates=4)
    assert (sorted(one.summary for one in found), none) == (["", "2", "3"], [])
    assert "only 3 different candidates" in caplog.text
    for text, log_prob in found:  # The forced end token counts as the model rates it.
        assert log_prob == pytest.approx(CHAINS.log_probs([*map(int, text), IDS.end])[7])


@pytest.mark.slow
def test_samples_depend_only_on_the_seed_and_the_text():
    texts, search = [str(n) for n in range(8)], {"temperature": 2, "max_length": 9, "min_length": 5}
    first = toy(**search).summarize(texts)
    assert toy(**search, batch_size=2).summarize(texts[::-1]) == first[::-1]
    assert toy(**search, seed=1).summarize(texts) != first
    for own, candidates in zip(first, toy(**search).summarize(texts, candidates=2), strict=True):
        assert own in dict(candidates) and len(dict(candidates)) == 2
    with pytest.raises(sumlab.InputError, match="Sampling cannot force phrases"):
        toy(**search).summarize([sumlab.Example(id="0", documents=("1",), include=("2",))])


@functools.cache
def real(tiny, **search):
    search = {"beam_size": 4, "max_length": 8, "source_length": 6, "batch_size": 8} | search
    task = tiny.make_task({f"search.{name}": value for name, value in search.items()})
    weights = weights_of(random_model(task.init)[0])
    if tiny is pegasus:
        weights["embedding.embedding"][2:105] = 0  # The reserved ids print nothing.
    network = Blueprint(task.init).build(weights)
    return task, network, task.summarizer(network)


@pytest.mark.slow
@pytest.mark.parametrize("tiny", [pointer, pegasus], ids=["pointer", "pegasus"])
def test_candidates_differ_and_have_the_log_probs_of_their_texts(tiny):
    task, network, model = real(tiny)
    found = model.summarize(TEXTS, candidates=2)
    assert [len(dict(own)) for own in found] == [2] * len(TEXTS)
    texts = [text for text, own in zip(TEXTS, found, strict=True) for _ in own]
    summaries, log_probs = zip(*(one for own in found for one in own), strict=True)
    assert model.log_prob(texts, summaries) == pytest.approx(log_probs, rel=1e-5)

    # "Yonder" is in no vocabulary, and the pointer's source is cut before it.
    text, summary = "Zed saw the cat . We left Yonder", "Zed saw Yonder."
    batch = task.collate([task.featurize(pointer.example(text, summary))], Shape(1, 6, 32))
    total, weight = jax.jit(task.loss)(network, batch, None)["nll"]
    loss = float(total / weight * batch["target_length"][0])
    assert model.log_prob([text], [summary]) == pytest.approx([-loss], rel=1e-5)


@pytest.mark.parametrize("tiny", [pointer, pegasus], ids=["pointer", "pegasus"])
def test_a_printed_unknown_token_is_read_back_as_one(tiny):
    requester = real(tiny)[2]._request
    [ids] = requester.targets(requester.plain(pointer.example("dog")), "dog [UNK] dog")
    assert requester.names(requester.plain(pointer.example("dog")), ids)[1].count("[UNK]") == 1


def test_line_breaks_need_not_have_been_written():
    requester, tokenizer = real(pegasus)[2]._request, pegasus.tokenizer()
    targets = requester.targets(requester.plain(pointer.example("dog")), "We left.\nRain fell.")
    assert list(map(tokenizer.decode, targets)) == ["We left.\nRain fell.", "We left. Rain fell."]


@pytest.mark.slow
def test_the_pointers_attention_is_that_of_its_forward_pass():
    _, network, model = real(pointer)
    [found] = model.attention(["Zed saw the cat"], ["Zed ran yak"])
    assert (found.source, found.tokens) == (
        ["zed", "saw", "the", "cat"],
        ["zed", "ran", "[UNK]", "[STOP]"],
    )
    inputs = np.array([[10, 7, 4, 5]]), np.array([4]), np.array([[10, 8, 0, 3]])
    forced = jax.jit(type(network).__call__)(network, *inputs)
    np.testing.assert_allclose(found.attention, forced.attention_BTS[0], atol=1e-5)
    np.testing.assert_allclose(found.p_gen, forced.p_gen_BT[0], atol=1e-5)
    np.testing.assert_allclose(found.log_probs, forced.log_prob_BT[0], atol=1e-5)
    np.testing.assert_equal(*map(jax.device_get, map(weights_of, (model.module, network))))


@pytest.mark.slow
def test_a_wrapped_system_writes_candidates_that_python_scores_alike(cli, tmp_path):
    model, output = STORED / "biset", tmp_path / "out.jsonl"
    data = ["--data=synthetic", "--limit=2"]
    cli("summarize", f"--model={model}", *data, "--candidates=2", f"--output={output}")
    rows = list(map(json.loads, output.read_text(encoding="utf-8").splitlines()))
    assert all(row["summary"] == row["candidates"][0]["summary"] for row in rows)
    listed = [one for row in rows for one in row["candidates"]]
    examples = [example for example in sumlab.examples("synthetic", limit=2) for _ in range(2)]
    again = sumlab.load(model).log_prob(examples, [one["summary"] for one in listed])
    assert again == pytest.approx([one["log_prob"] for one in listed], rel=1e-5)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: sumlab.load("lead3").summarize(["a"], candidates=2), "has no candidates"),
        (lambda: sumlab.load("lead3").log_prob(["a"], ["a"]), "has no log-probabilities"),
        (lambda: sumlab.load("lead3").attention(["a"]), "has no attention"),
        (lambda: sumlab.load("lead3").module, "has no Flax module"),
        (lambda: toy().attention(["1"]), "does not show its attention"),
        (lambda: toy().summarize(["1"], candidates=0), "1 to 128 candidates"),
        (lambda: toy().log_prob("1", "2"), r"log_prob\(\[text\]\)"),
        (lambda: toy().log_prob(["1"], "2"), "must be a list"),
        (lambda: toy().log_prob(["1"], ["2", "3"]), "repeat the text"),
        (lambda: toy().log_prob(["1", " "], ["2", "3"]), "Text 1 is empty"),
    ],
)
def test_mistakes_are_named(use, message):
    with pytest.raises(sumlab.InputError, match=message):
        use()


@pytest.mark.parametrize("name", ["pegasus_finetune", "unified"])
def test_the_module_has_the_stored_weights(name):
    weights = jax.device_get(weights_of(sumlab.load(STORED / name).module))
    np.testing.assert_equal(weights, read_weights(STORED / name))
