import functools
import typing

import jax
import numpy as np
import pytest

from pegasus_gsg.gaps import GapConfig
from sumlab.config import flatten, override
from sumlab.data.example import Example
from sumlab.training.batch import Shape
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
    return task.featurize(example(TEXT))


def cache_key(task):
    return task.feature_settings()


FLAGS = {
    "label_smoothing": (0.1, loss),
    "model.heads": (4, loss),
    "model.dropout": (0, training_loss),
    "model.sinusoids": ("original", loss),
    "model.layer_norm_epsilon": (0.1, loss),
    "model.start_vector": ("zero", loss),
    "gaps": (False, features),
    "gaps.ratio": (0.5, features),
    "gaps.max_words": (5, features),
}
SIZES = {
    "model.preset",
    "model.encoder_layers",
    "model.decoder_layers",
    "model.dim",
    "model.feedforward_dim",
}


@functools.cache
def unchanged(observe):
    return observe(make_task({"gaps": True}))


def test_no_setting_is_left_out():
    # The search is shared with the pointer-generator, whose ablations cover all of its fields.
    paths = flatten(override(SYSTEM, GAPS)).keys()
    own = {path for path in paths if not path.startswith(("training.", "search."))}
    has_choice = len(typing.get_args(typing.get_type_hints(GapConfig)["strategy"])) > 1
    assert own == FLAGS.keys() | SIZES | (set() if has_choice else {"gaps.strategy"})


@pytest.mark.parametrize("path", FLAGS)
def test_a_flag_changes_the_result(path):
    value, observe = FLAGS[path]
    task, before = make_task({"gaps": True, path: value}), unchanged(observe)
    if observe is features:
        assert features(task) != before
        assert cache_key(task) != unchanged(cache_key)
    else:
        assert observe(task) != pytest.approx(before, rel=1e-4)
