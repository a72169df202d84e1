import dataclasses
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pegasus_gsg.system import PegasusSystem
from pgen_jax.config import CoverageConfig, PointerGeneratorSystem
from sumlab.base.config import (
    flatten,
    from_dict,
    keyed_values,
    override,
    override_known,
    unusual_values,
)
from sumlab.base.errors import InputError
from sumlab.training.config import OptimizerConfig, TrainingConfig

SYSTEM = PointerGeneratorSystem()


@pytest.mark.parametrize(
    ("path", "text", "value"),
    [
        ("training.steps", " 12 ", 12),
        ("training.optimizer.learning_rate", "3e-4", 3e-4),
        ("training.optimizer.clip_norm", "2", 2.0),
        ("training.optimizer.kind", "adagrad", "adagrad"),
        ("training.schedule", "10/5:20%", "10/5:20%"),
        ("model.pointer", "False", False),
    ],
)
def test_an_override_is_parsed_by_type_and_changes_nothing_else(path, text, value):
    changed = flatten(override(SYSTEM, {path: text}))
    assert changed == flatten(SYSTEM) | {path: value}
    assert type(changed[path]) is type(value)


def test_none_clears_an_optional_value():
    assert override(OptimizerConfig(clip_norm=2), {"clip_norm": "none"}) == OptimizerConfig()


def test_an_optional_section_switches_on_and_off():
    on = override(SYSTEM, {"model.coverage.loss_weight": "2", "model.coverage": "true"})
    assert on.model.coverage == CoverageConfig(loss_weight=2)
    assert override(on, {"model.coverage": "true"}) == on
    assert override(on, {"model.coverage": "false"}) == SYSTEM


def test_a_setting_in_a_section_that_is_off_is_refused_or_passed_over():
    change = {"model.coverage.loss_weight": "2"}
    with pytest.raises(InputError, match=r"'model\.coverage'"):
        override(SYSTEM, change)
    assert override_known(SYSTEM, change) == SYSTEM


def test_limits_that_depend_on_each_other_are_checked_together():
    search = override(SYSTEM, {"search.min_length": 200, "search.max_length": 300}).search
    assert (search.min_length, search.max_length) == (200, 300)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("training.step", "training.steps"),
        ("beam_size", "search.beam_size"),
        ("training.learning_rate", "training.optimizer.learning_rate"),
    ],
)
def test_an_unknown_path_gets_the_nearest_one(typed, meant):
    with pytest.raises(InputError, match=f"'{typed}'.*nearest.*'{meant}'"):
        override(SYSTEM, {typed: "1"})


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("training.steps", "1.5", "steps must be a whole number"),
        ("training.steps", "none", "steps must be a whole number"),
        ("training.steps", "0", "steps must be at least 1"),
        ("training.seed", "-1", "seed must be at least 0"),
        ("training.optimizer.learning_rate", "nan", "learning_rate must be finite"),
        ("training.optimizer.kind", "sgd", "adafactor, adagrad, adam"),
        ("model.pointer", "maybe", "pointer must be true or false"),
        ("search.min_length", "120", "min_length must be below max_length"),
    ],
)
def test_a_bad_value_is_named(path, text, message):
    with pytest.raises(InputError, match=message):
        override(SYSTEM, {path: text})


def test_unusual_values_leave_out_defaults_and_what_cannot_change_a_result():
    harmless = {"training.log_every": 1, "training.sample_examples": 4, "search.beam_size": 9}
    assert unusual_values(override(SYSTEM, harmless)) == unusual_values(SYSTEM)
    assert unusual_values(OptimizerConfig(kind="adam", warmup_steps=3)) == {"warmup_steps": 3}


def test_a_section_that_is_on_with_its_defaults_is_keyed():
    on = override(PegasusSystem(), {"gaps": True})
    assert unusual_values(on) != unusual_values(PegasusSystem())


def test_a_whole_number_and_its_float_share_a_key():
    assert json.dumps(unusual_values(OptimizerConfig(learning_rate=1))) == '{"learning_rate": 1.0}'


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            "gaps": st.booleans(),
            "label_smoothing": st.floats(0, 0.9),
            "training.max_examples": st.none() | st.integers(1, 10**9),
            "training.optimizer.learning_rate": st.floats(1e-12, 10),
            "search.length_penalty": st.sampled_from(["power", "gnmt", "see"]),
        },
    )
)
def test_a_config_survives_json_and_its_own_flattening(changes):
    system = override(PegasusSystem(), changes)
    assert from_dict(PegasusSystem, json.loads(json.dumps(dataclasses.asdict(system)))) == system
    assert override(PegasusSystem(), flatten(system)) == system


def test_stored_configs_may_lack_a_field_but_not_have_an_unknown_one():
    assert from_dict(OptimizerConfig, {"kind": "adagrad"}) == OptimizerConfig(kind="adagrad")
    with pytest.raises(InputError, match=r"'momentum'.*upgrade"):
        from_dict(OptimizerConfig, {"momentum": 0.9})


def test_keyed_values_hold_the_defaults_too_and_not_what_cannot_change_a_result():
    values = keyed_values(TrainingConfig(log_every=1))
    assert (values["steps"], values["optimizer"]["kind"]) == (1000, "adam")
    assert "log_every" not in values
