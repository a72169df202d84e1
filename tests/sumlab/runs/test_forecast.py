"""What a dry run says of memory, hours, disk and data."""

import functools
import json
import os
from pathlib import Path

import pytest

from experiments.recipes import pegasus
from experiments.recipes.pointer_generator import pointer, pointer_coverage
from experiments.studies import STUDIES
from sumlab.runs.estimates import estimate
from sumlab.runs.forecast import describe, forecast
from sumlab.runs.stage import configure
from sumlab.runs.study import Setup, plan
from sumlab.runs.workspace import Workspace
from sumlab.runtime import devices

PRETRAIN = ["train", "--recipe=pegasus_pretrain", "--scale=paper", "--data=c4", "--dry_run"]


@pytest.fixture(autouse=True)
def no_data(monkeypatch):
    monkeypatch.delenv("SUMLAB_DATA_DIR", raising=False)


@functools.cache
def results(study, scale):
    return [cell.result for cell in plan(STUDIES[study], Setup(scale=scale))]


def on(spec, stages):
    return forecast(stages, Workspace(Path(os.devnull)), devices.described(spec))


@pytest.mark.parametrize("study", STUDIES)
def test_every_paper_study_fits(study):
    for spec, room in {"h100:1": 54, "a100-40:8": 27, "tpu-v5e:16": 14.4}.items():
        found = on(spec, results(study, "paper"))
        trainings = [row for row in found["stages"] if row["kind"] == "train"]
        assert found["totals"]["fits"] and (found["totals"]["memory_per_device_gb"] or 0) <= room
        assert all(row["fits"] and row["hours"] > 0 for row in trainings)


def test_the_gap_ratios_take_one_gpu_under_a_day():
    assert 12 < on("h100:1", results("gsr", "gpu"))["totals"]["hours"] < 24


def test_hours_are_arithmetic_at_the_assumed_share_of_the_peak(cli):
    found = json.loads(cli(*PRETRAIN, "--device=h100:8", "--json").out)
    row = found["stages"][-1]
    assert (row["name"], row["precision"], row["layout"]) == (
        "pretrain",
        "bfloat16",
        "data_parallel",
    )
    assert row["flops"] == estimate(pegasus.pretrain("paper", "c4")).flops
    assert row["hours"] == pytest.approx(row["flops"] / (8 * 0.35 * 989e12) / 3600)
    assert row["utilisation"] == pytest.approx(0.35)
    assert found["totals"]["device_hours"] == pytest.approx(8 * row["hours"])
    assert row["checkpoints_gb"] == pytest.approx(3 * 4 * 272_175_360 / 1e9)
    assert not row["data_ready"] and row["data_command"].startswith("sumlab prepare ")


def test_a_recurrent_model_waits_for_its_steps():
    stage = configure(pointer("paper", "cnn_dailymail"), {"training.schedule": ""})
    [_, one], [_, eight] = (on(spec, [stage])["stages"] for spec in ("h100:1", "h100:8"))
    assert one["hours"] == eight["hours"] == pytest.approx(230_000 * 3 * 500 * 20e-6 / 3600)
    assert one["utilisation"] < 0.01


def test_a_plan_that_does_not_fit_says_so_with_the_cure(cli):
    printed = cli(*PRETRAIN, "--device=t4", "--training.microbatches=1").out
    assert "It does not fit. Each has room for 10.8 GB" in printed
    assert "Leave training.microbatches unset" in printed
    assert "stage 2 does not fit" in printed


def test_the_total_counts_a_shared_stage_once():
    first, second = pointer("paper", "absent"), pointer_coverage("paper", "absent")
    total = estimate(first).flops + estimate(second).flops
    line = f"Total: {total:.1e} FLOPs of training in 2 stages".replace("e+", "e")
    assert line in "".join(describe(on("h100", [first, second, second])))


def test_pegasus_large_can_be_planned_for_no_device(cli):
    printed = cli(*PRETRAIN, "--set=model.preset=large").out
    assert "568,503,296 parameters; " in printed
    assert "(weights 2.27 GB, " in printed
    assert "--device=KIND:COUNT" in printed and "utilisation" not in printed


@pytest.mark.parametrize("flag", ["--device=h100:8", "--json"])
def test_a_run_takes_no_planning_flags(cli, tmp_path, flag):
    outcome = cli(*PRETRAIN[:-1], f"--workdir={tmp_path}", flag, check=False)
    assert outcome.status == 2 and "Add --dry_run" in outcome.err


@pytest.mark.parametrize("study", ["gsr", "objective", "pegasus_vocab", "corpus"])
def test_the_papers_ablations_decode_greedily(study):
    models = (result.predictions.model for result in results(study, "paper"))
    assert {model.config.search.beam_size for model in models if hasattr(model, "config")} == {1}
