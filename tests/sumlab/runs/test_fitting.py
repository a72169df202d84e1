"""Choosing how a training fits its devices, by formula and by the compiler."""

import logging
import math

import jax
import numpy as np
import pytest

from experiments.recipes import pegasus
from experiments.recipes.pointer_generator import pointer
from sumlab.base.errors import InputError, OutOfMemoryError
from sumlab.base.formats import read_record
from sumlab.runs.fitting import chosen, find_fit, memory_of, plan_fit
from sumlab.runs.stage import configure
from sumlab.runs.workspace import Workspace
from sumlab.runtime import devices
from sumlab.systems.models import read_system, read_weights
from sumlab.training.steps import Steps
from sumlab.training.trainer import Trainer

IDS = 96_103
BASE = pegasus.pretrain("paper", "c4")
H100 = devices.described("h100")


def needs(stage, number=1):
    return sum(memory_of(stage, IDS, number).values())


def planned(spec, settings=()):
    return plan_fit(configure(BASE, dict(settings)), IDS, devices.described(spec))


@pytest.mark.parametrize("spec", ["h100:1", "a100-40:8", "tpu-v5e:16", "v100-32:4"])
def test_a_plan_has_the_fewest_microbatches_that_fit(spec):
    found, fit = devices.described(spec), planned(spec)
    assert fit.choice.precision == ("float32" if "v100" in spec else "bfloat16")
    assert fit.memory == needs(chosen(BASE, fit.choice), found.number) <= 0.9 * found.memory
    for fewer in range(1, fit.choice.microbatches // 2 + 1):
        larger = chosen(BASE, fit.choice._replace(microbatches=fewer))
        assert needs(larger, found.number) > 0.9 * found.memory
    assert 256 % (fit.choice.microbatches * found.number) == 0


def test_large_weights_are_split_and_long_examples_recomputed():
    assert planned("h100:8").choice.layout == "data_parallel"
    large = {"model.preset": "large", "training.optimizer.kind": "adam"}
    assert planned("tpu-v5e:8", large).choice[1::2] == ("fully_sharded", False)
    fit = planned("tpu-v5e:8", large | {"training.source_length": 4096})
    assert fit.fits and fit.choice.rematerialize


def test_what_is_set_is_kept_and_named_if_it_cannot_fit():
    given = {"precision": "float32", "layout": "fully_sharded", "microbatches": 2}
    stage = configure(BASE, {f"training.{name}": value for name, value in given.items()})
    assert plan_fit(stage, IDS, H100).choice == (*given.values(), True)
    message = "pretrain does not fit 1 device .*\nLeave training.precision and training.microb"
    with pytest.raises(InputError, match=message):
        find_fit(stage, IDS, H100, lambda candidate: 1e12)


@pytest.mark.parametrize("factor", [0.5, 1, 3, 10])
def test_the_compiler_has_the_last_word_after_a_few_tries(factor):
    tried = []

    def compiled(candidate):
        tried.append(candidate.config.training.choice)
        return factor * needs(candidate)

    fit = find_fit(BASE, IDS, H100, compiled)
    assert tried[0] == planned("h100").choice
    assert len(tried) == 1 + (factor > 1)
    assert fit.memory == factor * needs(chosen(BASE, fit.choice)) <= 54e9


def test_a_compiler_that_gives_up_gets_a_leaner_step():
    def compiled(candidate):
        return 1e9 if candidate.config.training.microbatches >= 64 else math.inf

    assert find_fit(BASE, IDS, H100, compiled).choice == ("bfloat16", "data_parallel", 64, False)


@pytest.mark.slow
def test_a_training_continues_on_a_smaller_device(news, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "sumlab")
    # Adam would blow the rounding of a tiny gradient up to a whole step.
    settings = {"training.validate_every": 2, "training.optimizer.kind": "adagrad"}
    stage = configure(pointer("test", str(news)), settings)
    whole = Workspace(tmp_path / "whole").complete(stage)
    real = Steps.train

    def train(self, state, batch, step):
        if step == 3:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: No room for 9 bytes.\nDetails")
        return real(self, state, batch, step)

    with monkeypatch.context() as patch:
        patch.setattr(Steps, "train", train)
        message = "pointer ran out of memory. No room for 9 bytes.\n.* training.memory_gb"
        with pytest.raises(OutOfMemoryError, match=message):
            Workspace(tmp_path).complete(configure(stage, {"training.memory_gb": 1}))
    [record] = tmp_path.glob("stages/train-*/hardware.json")
    [first] = read_record(record)["attempts"]

    smaller = {"training.memory_gb": 0.99 * first["memory_per_device_gb"]}
    folder = Workspace(tmp_path).complete(configure(stage, smaller))
    second = read_record(record)["attempts"][1]
    assert folder == record.parent and folder.name == whole.name
    assert (first["from_step"], first["microbatches"], second["from_step"]) == (0, 1, 2)
    assert second["microbatches"] > 1
    assert second["memory_per_device_gb"] <= smaller["training.memory_gb"]
    assert f"1 device (cpu): float32, data_parallel, {second['microbatches']} micro" in caplog.text
    assert read_system(folder).training.microbatches is None
    for name, value in read_weights(whole).items():
        np.testing.assert_allclose(read_weights(folder)[name], value, atol=1e-7)


def test_other_faults_are_not_taken_for_want_of_memory(news, tmp_path, monkeypatch):
    def run(*_):
        raise jax.errors.JaxRuntimeError("INTERNAL: a fault")

    monkeypatch.setattr(Trainer, "run", run)
    with pytest.raises(jax.errors.JaxRuntimeError):
        Workspace(tmp_path).complete(pointer("test", str(news)))


def test_a_search_that_runs_out_of_memory_gets_its_cure(cli, monkeypatch):
    def generate(*_):
        raise MemoryError

    monkeypatch.setattr("sumlab_zoo.baselines.Lead.summarizer", generate)
    outcome = cli("summarize", "--model=lead3", "--data=synthetic", "--limit=1", check=False)
    assert outcome.status == 1
    assert "ran out of memory" in outcome.err and "search.batch_size" in outcome.err
