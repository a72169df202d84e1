"""The comparison with the CPU: what it lets pass, and what it catches."""

import math

import jax
import numpy as np
import pytest

from experiments.device_check import compare
from experiments.device_check.models import MODELS
from sumlab.systems.system import Trainable, find_system, system_names

EXPECTED = {"loss": np.array([2.0]), "large": np.full(16, 5.0), "small": np.full(9, 1e-9)}
LIMITS = dict.fromkeys([*EXPECTED, "gradient"], 1e-3)


def test_every_trainable_system_has_a_model():
    trainable = {kind for kind in map(find_system, system_names()) if issubclass(kind, Trainable)}
    assert {type(model.stage().config) for model in MODELS.values()} == trainable


@pytest.mark.parametrize("name", ["bart", "t5", "pegasus_pointer"])
def test_some_transformers_have_the_shapes_that_cudnn_takes(name):
    model = MODELS[name].stage().config.model
    assert (model.head_size % 8, model.attention_dropout) == (0, 0)


def test_an_error_is_relative_to_its_array_unless_that_is_next_to_nothing():
    found = {"loss": np.array([2.5]), "large": np.full(16, 5.5), "small": np.full(9, 0.004)}
    assert compare.errors(found, EXPECTED) == pytest.approx(
        {"loss": 0.25, "large": 0.1, "small": 0.01, "gradient": math.hypot(2, 0.012) / 20}
    )


def test_a_gradient_that_is_not_a_number_fails():
    assert compare.judge_gradients(EXPECTED, EXPECTED, LIMITS)["problems"] == []
    result = compare.judge_gradients(EXPECTED | {"small": np.full(9, np.nan)}, EXPECTED, LIMITS)
    assert result["problems"][-1] == "The gradient of small is off by inf, and may be by 0.001."


@pytest.mark.parametrize(
    ("texts", "settled", "problem"),
    [
        ("abcd??", "abcd", None),  # The last two were ties on the CPU.
        ("ab?def", "abcd", None),
        ("a??def", "abcd", "2 of 4 summaries differ, such as '?' for 'b'."),
        ("abcdef", "a", "Nearly all the CPU's summaries are ties, so the search went unchecked."),
    ],
)
def test_only_settled_summaries_count(texts, settled, problem):
    result = compare.judge_summaries(list(texts), list(enumerate(settled)), "bfloat16")
    assert result["problems"] == ([problem] if problem else [])


@pytest.mark.slow
def test_a_fused_attention_that_reads_the_padding_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "_SHAKES", 1)
    monkeypatch.delitem(compare.TOLERANCES, "bfloat16")
    compare.reference(tmp_path, "t5")
    fused = jax.nn.dot_product_attention

    def careless(*inputs, key_value_seq_lengths, **options):
        return fused(*inputs, **options)

    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(jax.nn, "dot_product_attention", careless)
    result = compare.check(tmp_path, "t5", "float32", "data_parallel")
    assert result["gradient_error"] > 10 * result["gradient_limit"]
    assert result["summaries"]["settled"] == 32
    assert "summaries differ" in result["problems"][-1]
