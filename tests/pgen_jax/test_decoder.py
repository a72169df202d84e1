"""The search's steps and traces against teacher forcing and a reference in NumPy."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgen_jax import decoder
from pgen_jax.decoder import PointerGeneratorDecoder, locate
from pgen_jax.mixture import ExtendedVocab, first_positions, next_word
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.rules import SpecialIds
from sumlab.decoding.sampling import keys_for
from sumlab.decoding.search import Hypothesis, beam_search, mean_p_gen, sample
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, weights_of
from sumlab.text.detokenize import detokenize
from sumlab.text.words import tokenize
from tests.pgen_jax import reference
from tests.pgen_jax.tiny import PAIRS, TOKENIZER, example, make_batch, make_task
from tests.sumlab.decoding.oracles import shuffled_steps
from tests.sumlab.nn.random_weights import random_model


def decode(pointer, initial_attention):
    """Three targets for each article, stepwise: its own, and two rotations of it."""
    task = make_task({"model.pointer": pointer, "model.coverage": True})
    model, weights = random_model(task.init)
    batch = make_batch(task)
    target_BNT = np.stack([np.roll(batch["target"], n, axis=1) for n in range(3)], axis=1)
    decoder = PointerGeneratorDecoder(model, initial_attention=initial_attention)
    log_prob_BNTV = np.asarray(shuffled_steps(decoder, batch, TOKENIZER.start_id, target_BNT))
    return model, weights, batch, target_BNT, log_prob_BNTV


@pytest.mark.parametrize("pointer", [False, True])
def test_stepwise_equals_teacher_forcing_while_hypotheses_are_reordered(pointer):
    model, _, batch, target_BNT, log_prob_BNTV = decode(pointer, initial_attention=False)
    stepwise_BNT = np.take_along_axis(log_prob_BNTV, target_BNT[..., None], -1)[..., 0]
    force = jax.jit(lambda model, y: model(batch["source"], batch["source_length"], y).log_prob_BT)
    for n in range(3):
        np.testing.assert_allclose(stepwise_BNT[:, n], force(model, target_BNT[:, n]), atol=2e-5)


@pytest.mark.parametrize("initial_attention", [False, True])
def test_the_whole_distribution_equals_the_reference_and_sums_to_one(initial_attention):
    _, weights, batch, target_BNT, log_prob_BNTV = decode(True, initial_attention)
    np.testing.assert_allclose(np.exp(log_prob_BNTV).sum(-1), 1, atol=1e-5)
    for row, n in np.ndindex(len(PAIRS), 3):
        source = batch["source"][row, : batch["source_length"][row]]
        steps = reference.run(
            weights, source, target_BNT[row, n], initial_attention=initial_attention
        )
        expected_TV = np.array([step.probabilities for step in steps])
        found_TV = np.exp(log_prob_BNTV[row, n, :, : expected_TV.shape[1]])
        np.testing.assert_allclose(found_TV, expected_TV, rtol=1e-4)


def test_wide_attention_scores_several_hypotheses_as_it_does_one():
    model, _ = random_model(make_task({"model.coverage": True, "model.attention_dim": 96}).init)
    random, mask_BS = np.random.default_rng(0), np.array([[True] * 5, [True] * 2 + [False] * 3])
    shapes = (2, 3, 8), (2, 5, 96), (2, 3, 5)
    state_BND, keys_BSD, coverage_BNS = (random.random(shape, np.float32) for shape in shapes)
    attend = jax.jit(lambda state, coverage: model.attention(state, keys_BSD, coverage, mask_BS))
    apart = [attend(state_BND[:, [n]], coverage_BNS[:, [n]]) for n in range(3)]
    np.testing.assert_allclose(attend(state_BND, coverage_BNS), np.hstack(apart), atol=1e-5)


def test_a_word_gets_the_attention_of_all_its_positions():
    source_BS = np.array([[2, 1, 2, 3]])  # Ids 2 and 3 are the article's own.
    attention_BNS = np.log([[[0.3, 0.1, 0.2, 0.4]]])
    found = jax.jit(lambda *x: next_word(*x).log_probs())(
        np.log([[[0.2, 0.8]]]),
        np.log([[0.25 / 0.75]]),
        attention_BNS,
        source_BS,
        first_positions(source_BS),
    )
    expected = [0.25 * 0.2, 0.25 * 0.8 + 0.75 * 0.1, 0.75 * (0.3 + 0.2), 0.75 * 0.4, 0, 0]
    np.testing.assert_allclose(np.exp(found)[0, 0], expected, rtol=1e-5)


def test_a_repeated_unknown_word_wins_and_is_printed_as_spelled():
    task = make_task({"search.max_length": 1, "search.beam_size": 1})
    weights = weights_of(random_model(task.init)[0])
    # Only copying, with even attention: the word that occurs twice has twice the probability.
    weights["switch.bias"] -= 100
    weights["attention.score"] *= 0
    summarizer = task.summarizer(Blueprint(task.init).build(weights))
    articles = ["The cat saw McZed and McZed ran.", "Quux saw Ångström, and Ångström ran."]
    assert summarizer.summarize(articles) == ["McZed", "Ångström"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["beam", "forced_end", "sample"])
def test_mean_p_gen_covers_each_output_and_the_end_token_that_it_chose(kind):
    task, initial = make_task({"model.coverage": True}), kind == "beam"
    weights = weights_of(random_model(task.init)[0])
    weights["output_bias"] = jax.numpy.asarray(weights["output_bias"]).at[TOKENIZER.end_id].add(2)
    decoder = PointerGeneratorDecoder(
        Blueprint(task.init).build(weights), initial_attention=initial
    )
    batch = make_batch(task, PAIRS[:2], Shape(2, 8, 6))
    config = SearchConfig(beam_size=12, max_length=2, force_end=kind == "forced_end")
    ids = SpecialIds(TOKENIZER.start_id, TOKENIZER.end_id, TOKENIZER.unknown_id)
    if kind == "sample":
        pool = sample(decoder, batch, config, ids, np.stack([keys_for(x, 0, 8) for x in "ab"]))
    else:
        pool = beam_search(decoder, batch, config, ids, several=True)
    endings = set()
    for row, own in enumerate(map(Hypothesis, *jax.device_get(pool))):
        source = batch["source"][row, : batch["source_length"][row]]
        for one, found in zip(map(Hypothesis, *own), mean_p_gen(batch, own), strict=True):
            if one.score_B > -np.inf:
                target = one.tokens_BT[: one.length_B + one.finished_B]
                steps = reference.run(weights, source, target, initial_attention=initial)
                assert found == pytest.approx(np.mean([step.p_gen for step in steps]), rel=1e-5)
                endings.add(bool(one.finished_B))
    assert endings == {False, True}


@pytest.mark.slow
@pytest.mark.parametrize("pointer", [False, True])
def test_only_a_pointer_model_reports_p_gen(pointer):
    task = make_task({"model.pointer": pointer, "search.max_length": 2})
    weights = weights_of(random_model(task.init)[0])
    weights = {name: 0 * x if name.startswith("switch") else x for name, x in weights.items()}
    (summary,) = task.summarizer(Blueprint(task.init).build(weights)).predict([example("eve ran")])
    assert summary.to_row().get("p_gen") == (0.5 if pointer else None)


# Two batches, of which the last is not full. The second article is cut.
ARTICLES = ["Zed saw  the cat (Quux).", "ann saw bob . the cat saw ann . cyd ran", "🙂 Eve"]
SEARCH = {"beam_size": 3, "min_length": 5, "max_length": 7, "source_length": 9, "batch_size": 2}


@pytest.mark.slow
@pytest.mark.parametrize("initial_attention", [False, True])
def test_a_trace_is_what_the_search_computed_for_its_summary(initial_attention, monkeypatch):
    computed, outputs = [], []

    def spy(logits_BNV, gate_BN, log_attention_BNS, *rest):
        p_gen_BN1 = jax.nn.sigmoid(gate_BN)[..., None]
        step_BNS = jax.numpy.concatenate([p_gen_BN1, jax.numpy.exp(log_attention_BNS)], -1)
        jax.debug.callback(lambda step_BNS: computed.extend(np.vstack(step_BNS)), step_BNS)
        return next_word(logits_BNV, gate_BN, log_attention_BNS, *rest)

    monkeypatch.setattr(decoder, "next_word", spy)
    search = SEARCH | {"initial_attention": initial_attention}
    task = make_task({"model.coverage": True} | {f"search.{k}": v for k, v in search.items()})
    model, weights = random_model(task.init)
    summarizer, examples = task.summarizer(model), [example(text) for text in ARTICLES]
    summaries = list(summarizer.predict(examples))
    jax.effects_barrier()
    searched_KS = np.array(computed)
    spell = summarizer._spell
    summarizer._spell = lambda example, ids: outputs.append(ids) or spell(example, ids)
    traces = list(summarizer.trace(examples))

    assert [trace.text for trace in traces] == [summary.text for summary in summaries]
    for article, ids, trace in zip(ARTICLES, outputs, traces, strict=True):
        vocab = ExtendedVocab(TOKENIZER, article)
        assert [article[a:b].lower() for a, b in trace.source] == tokenize(article)[:9]
        spelled = [trace.text[a:b].lower() for a, b in trace.words]
        assert spelled == [word.lower() for word in vocab.decode(ids)] != []

        # The search also computed other hypotheses' steps, so the reference says which these are.
        steps = reference.run(weights, vocab.source[:9], ids, initial_attention=initial_attention)
        steps = [step for step, id_ in zip(steps, ids, strict=True) if vocab.decode([id_])]
        traced_TS = np.column_stack([trace.p_gen_T, trace.attention_TS])
        np.testing.assert_allclose(traced_TS, [[s.p_gen, *s.attention] for s in steps], atol=1e-5)
        errors_TKS = traced_TS[:, None] - searched_KS[:, : traced_TS.shape[1]]
        assert np.abs(errors_TKS).max(-1).min(-1).max() < 1e-5


@pytest.mark.parametrize(
    ("tokens", "text", "spellings"),
    [
        ("he ca n't go .", "He can't go.", ["He", "ca", "n't", "go", "."]),
        ('" no " ( u.s. ) .', "“No” (U.S.).", ["“", "No", "”", "(", "U.S.", ")", "."]),
        ("in the u.s. . so", "In the U.S.\nSo", ["In", "the", "U.S.", "", "So"]),
        ("a -- [UNK]", "A—[UNK]", ["A", "—", "[UNK]"]),
        ("a b", "other text", ["", ""]),
    ],
)
def test_tokens_are_found_as_they_are_spelled(tokens, text, spellings):
    assert [text[start:end] for start, end in locate(tokens.split(), text)] == spellings


SOURCE = 'Dr. O’Neil said: “We can’t—not in the U.S.” It’s $5.2m (12%)… <script>=SUM(A1) "İz"'


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*tokenize(SOURCE), "."]), min_size=1, max_size=12))
def test_every_word_of_any_summary_is_found(tokens):
    text = detokenize(tokens, SOURCE)
    spellings = [text[start:end] for start, end in locate(tokens, text)]
    assert "".join(spellings) == "".join(text.split())
    assert all(spelling or token == "." for spelling, token in zip(spellings, tokens, strict=True))
