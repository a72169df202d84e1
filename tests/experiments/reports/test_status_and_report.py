"""sumlab status and sumlab report"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sumlab.base.errors import TrainingError
from sumlab.base.formats import read_record
from sumlab.report import tables
from sumlab.runs import results as uncertainty
from sumlab.runs import status as curves
from sumlab.runs.predict import Predict
from sumlab.runs.train import Train

# Its stages are vocab, pointer, coverage, predict and score, and then the lead's last two.
ONE_MODEL = ["--set=system=pointer + coverage", "--grid=training.source_length=16"]
ONE_CELL = [*ONE_MODEL, "--set=training.schedule="]


@pytest.fixture
def workdir(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def status(cli, workdir):
    def status(*flags):
        (found,) = cli("status", f"--workdir={workdir}", "--json", *flags).rows
        return found["stages"]

    return status


@pytest.fixture
def report(cli, workdir):
    return lambda *flags: cli("report", f"--workdir={workdir}", "--nofull_report", *flags)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_a_training_is_running_and_then_interrupted(cli, run, status, workdir, monkeypatch):
    seen = {}

    def train(stage, folder, workspace):
        lines = [
            {"step": 10, "split": "train", "loss": 5, "steps_per_second": 0.01},  # Compiling.
            {"step": 10, "split": "validation", "loss": 4.0},
            {"step": 20, "split": "train", "loss": 4, "steps_per_second": 2},
            {"step": 20, "split": "validation", "loss": 4.5},
        ]
        text = "".join(json.dumps(line) + "\n" for line in lines)
        (folder / "metrics.jsonl").write_text(text + '{"step": 3')
        before = contents(workdir)
        seen.update(first=status(), second=status(), steps=stage.config.training.steps)
        seen.update(
            text=cli("status", f"--workdir={workdir}").out, same=contents(workdir) == before
        )
        raise KeyboardInterrupt

    monkeypatch.setattr(Train, "run", train)
    flags = ["--set=training.steps=100", "--set=training.schedule=4/4:50"]
    run(*ONE_MODEL, *flags, study="truncation", check=False)
    assert [stage["state"] for stage in seen["first"]] == ["done", "running", *["planned"] * 5]
    assert (seen["second"], seen["same"]) == (seen["first"], True)
    # 30 steps at 2 a second, and the rest on three times the tokens.
    expected = {"step": 20, "steps": seen["steps"], "best_validation_loss": 4.0, "best_step": 10}
    expected["seconds_left"] = round(30 / 2 + (seen["steps"] - 50) * 3 / 2)
    assert seen["first"][1].items() >= expected.items()
    assert "truncation: 1 done, 1 running, 5 planned" in seen["text"]
    assert f"20/{seen['steps']}  4.000 at 10" in seen["text"]
    assert status()[1] == seen["first"][1] | {"state": "interrupted"}


def test_a_decoding_counts_its_stored_rows(run, status, monkeypatch):
    def predict(stage, folder, workspace):
        (folder / ".resume-0-predictions.jsonl").write_text('{}\n[{}, {}]\n[{}]\n[{}, {"i')
        raise KeyboardInterrupt

    monkeypatch.setattr(Predict, "run", predict)
    run(*ONE_CELL, study="truncation", check=False)
    assert [status()[3][field] for field in ("state", "step", "steps")] == ["interrupted", 3, 8]


def test_a_job_is_queued_until_it_has_a_log_and_a_redone_parent_undoes_a_child(
    run, status, workdir
):
    run(*ONE_CELL, study="truncation")
    train = status()[1]["folder"]
    shutil.rmtree(workdir / "stages" / train)
    (job := workdir / "jobs" / train).mkdir(parents=True)
    (job / "7_submitted.pkl").touch()
    states = ["done", "queued", *["planned"] * 3, "done", "done"]
    assert [stage["state"] for stage in status()] == states
    (job / "7.log").touch()
    assert status()[1]["state"] == "planned"


def test_stages_of_a_replaced_plan_are_listed_apart(run, status, workdir):
    run(*ONE_CELL, study="truncation")
    run(*ONE_CELL, "--set=search.beam_size=1", study="truncation")
    assert [stage["study"] for stage in status()] == ["truncation"] * 7 + ["truncation.1"] * 7
    shutil.rmtree(workdir / "truncation.1")
    assert [stage["study"] for stage in status()] == ["truncation"] * 7 + [None] * 2
    assert len(status("--study=truncation")) == 7


@pytest.mark.slow
def test_an_unfinished_study_has_failed_and_missing_cells(
    run, status, report, workdir, monkeypatch
):
    succeed = Train.run

    def train(stage, folder, workspace):
        if stage.name == "seq2seq":
            raise TrainingError("Not finite.\nTry a lower rate.")
        if stage.name == "coverage" and stage.config.training.seed == 1:
            raise KeyboardInterrupt
        succeed(stage, folder, workspace)

    monkeypatch.setattr(Train, "run", train)
    assert run("--seeds=0,1", check=False)[1] is None
    assert {s["cause"] for s in status() if s["state"] == "failed"} == {
        "Not finite.\nTry a lower rate."
    }
    printed = report().out
    results = read_record(workdir / "pointer_generator/results.json")
    scores = [line[2] for line in tables.build(results).blocks[0]]
    assert [scores[1], scores[2], scores[4]] == ["failed", "failed", "missing"]
    assert "1 of 10 cells are unfinished" in printed
    assert [(pair["system"], pair["baseline"]) for pair in results["pairs"]] == [
        ("pointer", "lead-3")
    ]
    assert "missing" in (workdir / "pointer_generator/table.csv").read_text().splitlines()[-1]

    monkeypatch.setattr(Train, "run", succeed)
    assert len(run("--seeds=0,1")[1]["rows"]) == 10
    assert {stage["state"] for stage in status()} == {"done"}


def test_report_rebuilds_the_same_files_without_the_data(run, report, news, workdir, tmp_path):
    data = shutil.copytree(news, tmp_path / "news")
    printed = run(f"--data={data}", "--set=training.steps=9", "--seeds=0,1")[0].out
    folder = workdir / "pointer_generator"
    expected = {path: path.read_bytes() for path in folder.iterdir()}
    shutil.rmtree(data)
    for path in set(expected) - {folder / "plan.json", folder / "run.flags"}:
        path.unlink()
    assert report().out == printed
    assert {path: path.read_bytes() for path in folder.iterdir()} == expected

    for gone in (next(workdir.glob("stages/train-*")), workdir / "stages"):
        shutil.rmtree(gone)
        assert "its stages are gone" in report().err
    (folder / "plan.json").unlink()
    assert report("--study=pointer_generator").out == printed
    assert (folder / "results.json").read_bytes() == expected[folder / "results.json"]


@pytest.mark.slow
def test_intervals_are_those_of_compare_and_are_drawn_once(cli, run, workdir, monkeypatch):
    results = run("--seeds=0,1")[1]
    flags = ["--study=pointer_generator", f"--workdir={workdir}", "--metrics=rouge1", "--json"]
    rows = {row["system"]: row for row in results["rows"]}
    for system in json.loads(cli("compare", *flags).out)["systems"]:
        expected = pytest.approx([system["low"], system["high"]], abs=1e-4)
        assert rows[system["system"]]["mean_interval"]["rouge1"] == expected

    def mean(system, *fields):
        values = [row[f] for row in results["rows"] if row["system"] == system for f in fields]
        return sum(values) / len(values)

    assert len(results["pairs"]) == 10
    for pair in results["pairs"]:
        for measure, fields in (("rouge", uncertainty.ROUGE_PARTS), ("duplicate_trigrams",) * 2):
            fields = [fields] if isinstance(fields, str) else fields
            difference = mean(pair["system"], *fields) - mean(pair["baseline"], *fields)
            assert pair[measure][0] == pytest.approx(difference, abs=1e-4)
            assert pair[measure][1] <= pair[measure][0] <= pair[measure][2]

    monkeypatch.setattr(uncertainty, "bootstrap_intervals", None)
    assert run("--seeds=0,1")[1] == results


def test_a_long_curve_keeps_its_ends_and_its_best(tmp_path):
    (tmp_path / "train-a").mkdir()
    lines = ({"step": s, "split": "validation", "loss": abs(s - 777)} for s in range(1, 5001))
    (tmp_path / "train-a/metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    (curve,) = curves.read_curves(tmp_path, {"train-a": "pointer", "train-b": "later"}).values()
    assert len(curve["validation"]) == 101
    assert {1, 777, 5000} <= {step for step, _ in curve["validation"]}


@pytest.mark.slow
def test_neither_command_imports_jax(run, workdir):
    run(*ONE_CELL, study="truncation")
    script = (
        "import sys; from experiments.cli import main; where = '--workdir=' + sys.argv[1]\n"
        "assert main(['status', where]) == main(['report', where, '--nofull_report']) == 0\n"
        "assert not {'jax', 'matplotlib'} & set(sys.modules)"
    )
    command, root = [sys.executable, "-c", script, workdir], Path(__file__).parents[3]
    process = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("status --workdir=absent", "There is no folder absent"),
        ("status --workdir=old", "has no stages"),
        ("status --workdir=old --study=gsr", "Run the study again"),
        ("report --workdir=old --study=gs", "has no study 'gs'. Choose from: gsr."),
        ("report --workdir=.", "has no study."),
        ("report --workdir=new", "format version 99"),
        ("status --workdir=bad", "plan.json has no 'study'"),
        (r"run --study=gsr --scale=test --workdir=a\b", "Orbax"),
        (r"train --recipe=pointer --scale=test --data=synthetic --workdir=a\b/c", "Orbax"),
        ("run --study=gsr --scale=test --workdir=runs --init=", "--init is required"),
        ("run --study=gap_sentences --workdir=runs --init=model", "no use for --init"),
    ],
)
def test_a_mistake_is_one_line(cli, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    for path, version in {"old/gsr/results": 1, "new/gsr/plan": 99, "bad/gsr/plan": 1}.items():
        Path(path).parent.mkdir(parents=True)
        Path(f"{path}.json").write_text(json.dumps({"format_version": version}))
    outcome = cli(*command.split(), check=False)
    assert (outcome.status, len(outcome.err.splitlines())) == (2, 1)
    assert message in outcome.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad", "new", "old"]


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def test_a_read_only_workdir_is_reported_elsewhere(cli, run, news, tmp_path, monkeypatch):
    printed, _ = run(f"--data={news}", "--grid=system=lead-3", study="compare")
    workdir, output = tmp_path / "runs", tmp_path / "out"
    before = snapshot(workdir)
    monkeypatch.setattr(os, "access", lambda path, *_, **__: workdir not in path.parents)
    assert "as --output" in cli("report", f"--workdir={workdir}", check=False).err
    monkeypatch.undo()
    monkeypatch.setattr("sumlab.report.plots.write_plots", lambda *_, **__: [])
    for _ in range(2):
        assert cli("report", f"--workdir={workdir}", f"--output={output}").out == printed.out
    assert snapshot(workdir) == before
    for name in ("results.json", "table.md", "table.csv"):
        assert (output / "compare" / name).read_text() == (workdir / "compare" / name).read_text()
    assert "lead-3" in (page := (output / "compare/report.html").read_text())
    assert "No examples" not in page and "Examples were left out" not in page

    shutil.copytree(news, tmp_path / "data/compare")
    refused = cli("report", f"--workdir={workdir}", f"--output={tmp_path}/data", check=False)
    assert "holds other files" in refused.err
