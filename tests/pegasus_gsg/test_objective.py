"""What an epoch draws from a stored document: gaps, visible sentences and masked words."""

import collections

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pegasus_gsg import GapConfig, make_gaps
from pegasus_gsg.objective import WordMasker
from sumlab.base.config import override
from sumlab.base.example import Example
from sumlab.nn.batch import Shape
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.pipeline import measure_truncation, training_batches, validation_batches
from sumlab.training.task import featurized
from tests.pegasus_gsg.tiny import TEXT, make_task, tokenizer
from tests.sumlab.nn.random_weights import random_model

END, SENTENCE_MASK, WORD_MASK = 1, 2, 3
LONG = " ".join([TEXT] * 4)


def task_for(**gaps):
    return make_task({"gaps": True, **{f"gaps.{name}": value for name, value in gaps.items()}})


def stored(task, text=LONG):
    return task.featurize(Example(id="0", documents=(text,)))


def store_of(task, folder, texts):
    examples = (Example(id=str(n), documents=(text,)) for n, text in enumerate(texts))
    store_features(folder, featurized(task, examples))
    return FeatureFiles(folder)


@pytest.mark.parametrize(
    "fields", [{"preset": "mixed"}, {"preset": "mixed_released"}, {"strategy": "random"}], ids=str
)
@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 99), st.integers(0, 99))
def test_a_draw_is_what_make_gaps_shows_and_fits_the_stored_bounds(fields, seed, epoch):
    task = task_for(**fields)
    features = stored(task)
    drawn = task.draw(features, seed, epoch)
    gaps = make_gaps(LONG, override(GapConfig(), fields), seed=seed, epoch=epoch)
    pieces = [tokenizer().encode(part) for part in gaps.input.split("<mask_1>")]
    source = [id_ for ids in pieces for id_ in (*ids, SENTENCE_MASK)][:-1]
    assert drawn == {"source": [*source, END], "target": [*tokenizer().encode(gaps.target), END]}
    for name in ("source", "target"):
        assert len(drawn[name]) <= features[f"{name}_length"][0]


def test_masking_follows_the_shares_of_bert():
    masker, random = WordMasker(tokenizer(), GapConfig(mlm_ratio=0.15)), np.random.default_rng(0)
    source = np.array([SENTENCE_MASK, *[110] * 100, END])
    fates = collections.Counter()
    for _ in range(400):
        corrupted, positions = masker.mask(source, random)
        assert len(positions) == 15
        np.testing.assert_array_equal(np.delete(corrupted, positions), np.delete(source, positions))
        assert set(source[positions]) == {110}
        assert set(corrupted[positions]) <= {WORD_MASK, *tokenizer().ordinary_ids}
        fates.update({WORD_MASK: "mask", 110: "same"}.get(n, "other") for n in corrupted[positions])
    shares = {fate: count / 6000 for fate, count in fates.items()}
    assert shares == pytest.approx({"mask": 0.8, "other": 0.1, "same": 0.1}, abs=0.015)


def test_whole_words_are_masked_whole():
    words = [tokenizer().encode(word) for word in LONG.split()]
    word_of = np.repeat(np.arange(len(words)), [len(ids) for ids in words])
    masker = WordMasker(tokenizer(), GapConfig(mlm_ratio=0.25, mlm_whole_words=True))
    corrupted, positions = masker.mask(np.concatenate(words), np.random.default_rng(0))
    chosen = set(word_of[positions])
    assert len(chosen) == 10 < len(positions)
    assert positions.tolist() == [n for n, word in enumerate(word_of) if word in chosen]
    assert all(len(set(corrupted[word_of == word] == WORD_MASK)) == 1 for word in chosen)


def test_masks_fall_within_the_source_limit_and_their_answers_restore_the_input():
    task = make_task({"gaps": True, "gaps.mlm_ratio": 0.3, "training.source_length": 20})
    drawn, plain = task.draw(stored(task), 0, 0), stored(task_for())
    assert drawn["masked_position"].max() < 20
    restored = np.array(drawn["source"])
    restored[drawn["masked_position"]] = drawn["masked"]
    assert (restored.tolist(), drawn["target"]) == (plain["source"], plain["target"])
    assert drawn["source"] != plain["source"]


@pytest.mark.parametrize("strategy", ["ind_orig", "none"])
def test_the_loss_pools_target_and_masked_tokens(strategy):
    task = task_for(strategy=strategy, mlm_ratio=0.2)
    model, _ = random_model(task.init, scale=0.5)
    row = task.draw(stored(task, TEXT), 0, 0)
    batch = task.collate([row], Shape(rows=2, source_length=24, target_length=32))
    losses = jax.jit(task.loss)(model, batch, None)

    encoded_SD = model.encode(batch["source"], batch["source_length"], None)[0]
    log_prob_SV = jax.nn.log_softmax(model.logits(encoded_SD))
    answers = [p for p in zip(row["masked_position"], row["masked"], strict=True) if p[0] < 24]
    mlm = (-sum(log_prob_SV[answer] for answer in answers), len(answers))
    np.testing.assert_allclose(losses["mlm"], mlm, rtol=1e-5)
    gaps = losses["nll"] if strategy != "none" else (0, 0)
    assert gaps[1] == len(row["target"])
    np.testing.assert_allclose(losses["loss"], np.add(mlm, gaps), rtol=1e-5)


def test_masked_words_alone_keep_one_sentence_and_give_the_decoder_the_encoders_weights():
    task = task_for(preset="mlm")
    assert len(task.draw(stored(task, "Rain"), 0, 0)["masked"]) == 1
    _, weights = random_model(task.init, scale=0.5)
    finished = task.finish(weights)
    for name, value in finished.items():
        own = "cross" in name or not name.startswith("decoder")
        assert value is weights[name if own else name.replace("decoder", "encoder")]
    assert task_for(mlm_ratio=0.15).finish(weights) is weights


def test_epochs_differ_resuming_is_exact_and_validation_ignores_the_seed(tmp_path):
    task = task_for(preset="mixed", mlm_ratio=0.15)
    store = store_of(task, tmp_path, [LONG])
    config = TrainingConfig(steps=4, batch_size=1)
    batches = list(training_batches(task, store, config, 0))
    assert len({planned.batch["source"].tobytes() for planned in batches}) == 4
    np.testing.assert_equal(list(training_batches(task, store, config, 2)), batches[2:])
    target = task.draw(stored(task), 0, 3)["target"]
    assert batches[3].batch["target"][0, : len(target)].tolist() == target

    other = override(config, {"seed": 1})
    assert next(training_batches(task, store, other, 0)).batch["source"].tobytes() != (
        batches[0].batch["source"].tobytes()
    )
    np.testing.assert_equal(*(validation_batches(task, store, each) for each in (config, other)))


@pytest.mark.parametrize("fields", [{}, {"preset": "mixed"}], ids=str)
def test_truncation_is_that_of_the_examples_as_drawn(tmp_path, fields):
    task = task_for(**fields)
    store = store_of(task, tmp_path, [TEXT, LONG])
    short, long = (len(task.draw(store[n], 0, 0)["source"]) for n in range(2))
    assert measure_truncation(task, store, TrainingConfig(source_length=short)) == {
        "source_truncated": 50,
        "source_tokens_cut": pytest.approx(100 * (long - short) / (long + short)),
        "target_truncated": 0,
        "target_tokens_cut": 0,
    }


@pytest.mark.parametrize(("keep_end", "answers"), [(False, [111, 113]), (True, [111])])
def test_a_masked_word_that_gives_way_to_the_end_token_has_no_loss(keep_end, answers):
    task = make_task({"gaps": True, "gaps.mlm_ratio": 0.5, "keep_source_end": keep_end})
    row = {
        "source": [110, WORD_MASK, 112, WORD_MASK, WORD_MASK, END],
        "target": [END],
        "masked_position": np.array([1, 3, 4]),
        "masked": np.array([111, 113, 114]),
    }
    batch = task.collate([row], Shape(rows=1, source_length=4, target_length=1))
    assert batch["masked"][0, : batch["masked_length"][0]].tolist() == answers


@pytest.mark.parametrize(("fields", "warned"), [({"preset": "mlm"}, True), ({}, False)])
def test_summarizing_after_masked_words_alone_warns(caplog, fields, warned):
    task = task_for(**fields)
    task.summarizer(random_model(task.init)[0])
    assert ("masked words alone" in caplog.text) == warned
