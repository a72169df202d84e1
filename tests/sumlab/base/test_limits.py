"""Absurd sizes are refused at once, and damaged weights are noticed."""

import shutil
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import psutil
import pytest

import sumlab
from experiments.recipes import RECIPES, SCALES
from sumlab.runs.stage import lineage
from sumlab.runs.study import evaluate
from sumlab.systems import system
from sumlab.systems.models import WEIGHTS, read_weights, write_weights

STORED = Path(__file__).parents[2] / "stored/v1/pointer_coverage"


@pytest.fixture(autouse=True)
def _small_machine(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=8e9))


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("pointer", "search.beam_size=100000000", "beam_size must be at most 1,024"),
        ("pointer", "model.hidden_dim=60000", "The model and its gradients need at least"),
        ("pointer", "training.batch_size=1000000 training.source_length=9000", "token ids"),
        (
            "pointer",
            "training.batch_size=999999 training.source_length=999 training.microbatches=1",
            "Raise training.microbatches",
        ),
        ("pegasus_finetune", "model.encoder_layers=100000", "layers must be at most 256"),
        ("pegasus_finetune", "training.source_length=500000", "A batch of training needs"),
        ("bertext", "model.layers=100000", "layers must be at most 256"),
        ("qfe", "model.dim=1000000", "dim must be at most 65,536"),
    ],
)
def test_an_absurd_size_is_refused_before_any_stage_runs(cli, tmp_path, recipe, settings, message):
    flags = [f"--recipe={recipe}", "--scale=test", "--data=synthetic", f"--workdir={tmp_path}"]
    outcome = cli("train", *flags, *(f"--set={s}" for s in settings.split()), check=False)
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "stages").exists()


def test_a_search_that_cannot_fit_is_refused_before_a_study_trains(cli, tmp_path):
    settings = {"search.beam_size": 1000, "search.batch_size": 1_000_000}
    with pytest.raises(sumlab.InputError, match="The search needs at least"):
        sumlab.load(STORED, settings)
    flags = [f"--set={path}={value}" for path, value in settings.items()]
    outcome = cli(
        "run", "--study=coverage", "--scale=test", f"--workdir={tmp_path}", *flags, check=False
    )
    assert "The search needs" in outcome.err and not (tmp_path / "stages").exists()


@pytest.mark.parametrize("scale", SCALES)
def test_the_recipes_fit_the_machines_that_they_are_for(scale, monkeypatch):
    monkeypatch.setattr(system, "_on_accelerators", lambda: 8 * 80e9 * (scale == "paper"))
    for recipe in RECIPES.values():
        for stage in lineage(evaluate(recipe(scale, "absent"), "absent")):
            stage.check_memory()


def test_a_zeroed_block_of_weights_is_noticed(tmp_path):
    model = shutil.copytree(STORED, tmp_path / "model")
    write_weights(model, read_weights(model))  # The release stored no checksum.
    whole = (model / WEIGHTS).read_bytes()
    for start in (0, len(whole) // 2, len(whole) - 512):
        (model / WEIGHTS).write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
        with pytest.raises(sumlab.InputError, match=rf"{WEIGHTS} is .*damaged"):
            sumlab.load(model)


def test_arrays_of_any_shape_and_type_pass_their_checksum(tmp_path):
    arrays = {
        "scalar": np.array(2, np.float32),
        "empty": np.zeros((0, 3), np.int32),
        "turned": np.arange(6).reshape(2, 3).T,
        "narrow": np.ones(3, ml_dtypes.bfloat16),
    }
    write_weights(tmp_path, arrays)
    np.testing.assert_equal(read_weights(tmp_path), arrays)
