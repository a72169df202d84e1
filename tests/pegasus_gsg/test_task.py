import collections
import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pegasus_gsg import GapConfig, make_gaps
from pegasus_gsg.examples import WordMasker
from sumlab.base.config import flatten, override
from sumlab.base.example import Example
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.pipeline import measure_truncation, training_batches, validation_batches
from sumlab.training.task import featurized
from tests.pegasus_gsg import reference
from tests.pegasus_gsg.tiny import MODEL, SYSTEM, TEXT, make_task, tokenizer
from tests.sumlab.nn.random_weights import random_model

END, MASK = 1, 2
GAPS = {"gaps": True, "gaps.ratio": 0.5}
ROWS = [
    {"source": [110, 2, 120, 111, END], "target": [115, 116, 115, END]},
    {"source": [108, END], "target": [END]},
    {"source": [*range(106, 116), END], "target": [*range(120, 128), END]},
]
SHAPE = Shape(rows=4, source_length=7, target_length=5)  # Cuts the third row, and adds a filler.


def example(text, summary="We left."):
    return Example(id="0", documents=(text,), references=(summary,))


def encode(*sentences):
    return [id_ for sentence in sentences for id_ in tokenizer().encode(sentence)]


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_loss_equals_the_reference(smoothing):
    task = make_task({"label_smoothing": smoothing})
    model, weights = random_model(task.init, scale=0.5)
    losses = jax.jit(task.loss)(model, task.collate(ROWS, SHAPE), None)

    for name, share in (("loss", smoothing), ("nll", 0)):
        total = 0
        for row in ROWS:
            source, target = row["source"][:7], row["target"][:5]
            logits_TV = reference.logits(weights, MODEL, source, target)
            total += reference.cross_entropy(logits_TV, target, share)
        np.testing.assert_allclose(losses[name], (total, 4 + 1 + 5), rtol=1e-5)


def test_bits_per_byte_counts_the_text_of_the_target():
    task = make_task()
    model, _ = random_model(task.init, scale=0.5)
    batch = task.collate([task.featurize(example(TEXT, "We left. Rain fell."))], Shape(1, 7, 20))
    losses = jax.jit(task.loss)(model, batch, None)
    expected = (losses["nll"][0] / np.log(2), len(" We left. Rain fell."))
    np.testing.assert_allclose(losses["bits_per_byte"], expected, rtol=1e-6)


def test_a_cut_source_can_keep_its_end_token():
    batch = make_task({"keep_source_end": True}).collate(ROWS, SHAPE)
    assert batch["source"][:, -1].tolist() == [0, 0, END, 0]


def as_lists(features):
    return {name: values.tolist() for name, values in features.items()}


def test_each_gap_gets_its_own_mask_and_both_sides_end():
    assert as_lists(make_task(GAPS).featurize(example(TEXT))) == {
        "source": [*encode("Rain fell."), MASK, MASK, *encode("We left."), END],
        "target": [*encode("Cats like dogs.", "Dogs like cats."), END],
    }


def test_fine_tuning_reads_the_document_and_writes_the_reference():
    features = make_task().featurize(example(TEXT))
    assert features == {"source": [*encode(TEXT), END], "target": [*encode("We left."), END]}


@pytest.mark.parametrize(
    ("settings", "text", "summary"),
    [(GAPS, "Rain fell.", "Rain."), (GAPS, " \n", "Rain."), ({}, " \n", "Rain."), ({}, TEXT, " ")],
)
def test_an_example_with_nothing_to_read_or_to_write_is_dropped(settings, text, summary):
    assert make_task(settings).featurize(example(text, summary)) is None


def test_pretraining_needs_no_reference():
    task = make_task(GAPS)
    alone = Example(id="0", documents=(TEXT,))
    assert as_lists(task.featurize(alone)) == as_lists(task.featurize(example(TEXT)))


def loss(task, key=None):
    model, _ = random_model(task.init, scale=0.5)
    return float(jax.jit(task.loss)(model, task.collate(ROWS, SHAPE), key)["loss"][0])


def training_loss(task):
    return loss(task, jax.random.key(0))


def features(task):
    stored = task.featurize(example(TEXT))
    return str([task.draw(stored, seed=0, epoch=epoch) for epoch in range(9)]) if stored else None


def first_batch(task):
    return str(task.collate(ROWS, SHAPE))


# Each is a value, what to observe, and the settings without which it has nothing to act on.
FLAGS = {
    "label_smoothing": (0.1, loss, {}),
    "keep_source_end": (True, first_batch, {}),
    "model.heads": (4, loss, {}),
    "model.dropout": (0, training_loss, {}),
    "model.attention_dropout": (0, training_loss, {}),
    "model.activation_dropout": (0, training_loss, {}),
    "model.share_dropout_masks": (False, training_loss, {}),
    "model.sinusoids": ("original", loss, {}),
    "model.layer_norm_epsilon": (0.1, loss, {}),
    "model.start_vector": ("zero", loss, {}),
    "model.start_id": (1, loss, {}),
    "model.norm": ("post", loss, {}),
    "model.scale_embedding": (False, loss, {}),
    "model.activation": ("gelu", loss, {}),
    "model.rotary": (True, loss, {}),
    "model.shifted_heads": (1, loss, {}),
    "model.relative_max_distance": (3, loss, {"model.relative_buckets": 4}),
    "model.scale_attention": (False, loss, {}),
    "model.scale_output": (True, loss, {}),
    "model.final_dropout": (True, training_loss, {}),
    "gaps": (False, features, {}),
    "gaps.preset": ("mixed", features, {}),
    "gaps.strategy": ("lead", features, {}),
    "gaps.ratio": (0.5, features, {}),
    "gaps.min_ratio": (0.1, features, {"gaps.ratio": 0.5}),
    "gaps.max_words": (5, features, {}),
    "gaps.visible": (0.5, features, {}),
    "gaps.noise": (0.5, features, {}),
    "gaps.noise_kind": ("normal", features, {"gaps.noise": 0.5}),
    "gaps.seq_candidates": (2, features, {"gaps.strategy": "seq_orig"}),
    "gaps.mlm_ratio": (0.15, features, {}),
    "gaps.mlm_whole_words": (True, features, {"gaps.mlm_ratio": 0.15}),
}
# These give the model other weights.
SHAPES = {
    "model.encoder_layers": 2,
    "model.decoder_layers": 2,
    "model.dim": 4,
    "model.feedforward_dim": 4,
    "model.embedding_norm": True,
    "model.learned_positions": 500,
    "model.attention_bias": True,
    "model.logits_bias": True,
    "model.norm_kind": "rms",
    "model.relative_buckets": 4,
    "model.head_dim": 6,
    "model.gated_feedforward": True,
    "model.feedforward_bias": False,
    "model.tied_output": False,
}
TESTED_ELSEWHERE = {
    "model.preset",
    "gaps.scoring",
    "gaps.splitter",
    "model.position_offset",
    "model.init",
    "model.source_prefix",
    "model.positions",
}


@functools.cache
def unchanged(observe, *settings):
    return observe(make_task({"gaps": True, **dict(settings)}))


def test_no_setting_is_left_out():
    # The search is shared with the pointer-generator, whose ablations cover all of its fields.
    paths = flatten(override(SYSTEM, GAPS)).keys()
    own = {path for path in paths if not path.startswith(("training.", "search."))}
    assert own == FLAGS.keys() | SHAPES.keys() | TESTED_ELSEWHERE


@pytest.mark.parametrize("path", FLAGS)
def test_a_flag_changes_the_result(path):
    value, observe, others = FLAGS[path]
    task, before = (
        make_task({"gaps": True, **others, path: value}),
        unchanged(observe, *others.items()),
    )
    assert observe(task) != (
        pytest.approx(before, rel=1e-4) if isinstance(before, float) else before
    )
    if observe is features:
        assert task.feature_settings() != make_task({"gaps": True, **others}).feature_settings()


@pytest.mark.parametrize("path", SHAPES)
def test_a_flag_changes_the_weights(path):
    assert (
        Blueprint(make_task({path: SHAPES[path]}).init).shapes != Blueprint(make_task().init).shapes
    )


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
    assert as_lists(drawn) == {
        "source": [*source, END],
        "target": [*tokenizer().encode(gaps.target), END],
    }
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
    np.testing.assert_equal((restored, drawn["target"]), (plain["source"], plain["target"]))
    assert drawn["source"].tolist() != plain["source"].tolist()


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
    assert batches[3].batch["target"][0, : len(target)].tolist() == target.tolist()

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
