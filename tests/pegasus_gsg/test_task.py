import functools

import jax
import numpy as np
import pytest

from sumlab.base.config import flatten, override
from sumlab.base.example import Example
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint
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


def test_each_gap_gets_its_own_mask_and_both_sides_end():
    assert make_task(GAPS).featurize(example(TEXT)) == {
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
    assert task.featurize(Example(id="0", documents=(TEXT,))) == task.featurize(example(TEXT))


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
