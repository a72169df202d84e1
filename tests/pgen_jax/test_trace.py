import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgen_jax import decoder
from pgen_jax.decoder import locate
from pgen_jax.extended_vocab import ExtendedVocab
from pgen_jax.mixture import all_log_probs
from sumlab.text.detokenize import detokenize
from sumlab.text.words import tokenize
from tests.pgen_jax import reference
from tests.pgen_jax.tiny import TOKENIZER, example, make_task
from tests.sumlab.nn.random_weights import random_model

# Two batches, of which the last is not full. The second article is cut.
ARTICLES = ["Zed saw  the cat (Quux).", "ann saw bob . the cat saw ann . cyd ran", "🙂 Eve"]
SEARCH = {"beam_size": 3, "min_length": 5, "max_length": 7, "source_length": 9, "batch_size": 2}


@pytest.mark.parametrize("initial_attention", [False, True])
def test_a_trace_is_what_the_search_computed_for_its_summary(initial_attention, monkeypatch):
    computed, outputs = [], []

    def spy(logits_BNV, gate_BN, log_attention_BNS, *rest):
        p_gen_BN1 = jax.nn.sigmoid(gate_BN)[..., None]
        step_BNS = jax.numpy.concatenate([p_gen_BN1, jax.numpy.exp(log_attention_BNS)], -1)
        jax.debug.callback(lambda step_BNS: computed.extend(np.vstack(step_BNS)), step_BNS)
        return all_log_probs(logits_BNV, gate_BN, log_attention_BNS, *rest)

    monkeypatch.setattr(decoder, "all_log_probs", spy)
    search = SEARCH | {"initial_attention": initial_attention}
    task = make_task({"model.coverage": True} | {f"search.{k}": v for k, v in search.items()})
    render = task._render
    task._render = lambda example, ids: outputs.append(ids) or render(example, ids)
    model, weights = random_model(task.init)
    summarizer, examples = task.summarizer(model), [example(text) for text in ARTICLES]
    summaries = list(summarizer.predict(examples))
    jax.effects_barrier()
    searched_KS = np.array(computed)
    outputs.clear()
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
