"""sumlab run"""

import csv
import json
import shutil

import pytest

from experiments.studies import STUDIES
from experiments.studies.common import held_out
from sumlab.base.formats import read_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.runs.study import Cell, evaluate
from sumlab.training.trainer import Trainer
from sumlab_zoo.baselines import Lead
from sumlab_zoo.oracle import Oracle

FILES = [
    "plan.json",
    "report.html",
    "results.json",
    "run.flags",
    "table.csv",
    "table.md",
    "table.tex",
]
POINTER_SYSTEMS = ["lead-3", "seq2seq", "pointer", "pointer + coverage"]
SCORE_FIELDS = ["rouge1", "rouge2", "rougeL", "rougeLsum", "count", "signature"]


@pytest.fixture(scope="module")
def run(cli):
    def run(workdir, study, *flags):
        outcome = cli("run", f"--study={study}", "--scale=test", f"--workdir={workdir}", *flags)
        return outcome, json.loads((workdir / study / "results.json").read_text())

    return run


@pytest.fixture(scope="module")
def compared(run, shared_workdir):
    return run(shared_workdir, "compare")


@pytest.fixture
def no_training(compared, monkeypatch):
    monkeypatch.setattr(Trainer, "run", lambda *_: pytest.fail("A model was trained again."))


@pytest.mark.slow
def test_compare_prints_its_table_and_writes_its_files(compared, shared_workdir):
    outcome, results = compared
    systems = [*POINTER_SYSTEMS, "Transformer", "Transformer + GSG"]
    assert [row["system"] for row in results["rows"]] == systems
    for row in results["rows"]:
        assert (row["dataset"], row["seed"], row["count"]) == ("synthetic", 0, 8)
        assert set(SCORE_FIELDS) <= set(row)
        assert row["system"] in outcome.out
    assert "Synthetic data" in outcome.out
    assert "validation:" not in outcome.out

    folder = shared_workdir / "compare"
    assert sorted(p.name for p in folder.iterdir() if not p.match("table-*.tex")) == FILES
    table = csv.DictReader((folder / "table.csv").read_text().splitlines())
    assert [row["system"] for row in table] == systems


@pytest.mark.parametrize("system", ["lead-3", "pointer + coverage", "Transformer + GSG"])
def test_a_row_equals_summarize_and_then_score(cli, compared, shared_workdir, tmp_path, system):
    (row,) = (row for row in compared[1]["rows"] if row["system"] == system)
    trained = [name for name in row["stages"].values() if name.startswith("train-")]
    model = shared_workdir / "stages" / trained[-1] if trained else "lead3"
    data, path = ["--data=synthetic", "--limit=8"], tmp_path / "predictions.jsonl"
    cli("summarize", f"--model={model}", *data, f"--output={path}")
    (scores,) = cli("score", f"--predictions={path}", *data, "--json").rows
    assert scores == {field: row[field] for field in SCORE_FIELDS}


@pytest.mark.usefixtures("no_training")
def test_a_second_run_does_nothing_even_in_a_moved_workdir(run, compared, shared_workdir, tmp_path):
    moved = shutil.copytree(shared_workdir, tmp_path / "moved")
    shutil.rmtree(moved / "compare")
    before = {path: path.stat().st_mtime_ns for path in (moved / "stages").rglob("*")}
    outcome, results = run(moved, "compare")
    assert (outcome.out, results) == (compared[0].out, compared[1])
    assert {path: path.stat().st_mtime_ns for path in (moved / "stages").rglob("*")} == before


@pytest.mark.usefixtures("no_training")
def test_another_study_and_another_search_reuse_the_models(run, compared, shared_workdir):
    _, results = run(shared_workdir, "pretraining")
    *models, lead = results["rows"]
    assert models == compared[1]["rows"][4:]
    assert (lead["system"], lead["rouge1"]) == ("lead-3", compared[1]["rows"][0]["rouge1"])
    _, results = run(shared_workdir, "gsr", "--grid=gaps.ratio=0.3", "--set=search.beam_size=1")
    assert "Changed: search.beam_size=1" in results["notes"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "flags", "rows"),
    [
        ("gsr", [], [("ratio 0.3", 0), ("ratio 0.45", 0)]),
        (
            "truncation",
            [
                "--set=system=pointer + coverage",
                "--grid=training.source_length=16",
                "--set=training.schedule=8/8:50%",
                "--seeds=0,1",
            ],
            [("pointer + coverage, 16 tokens, after 8/8:50%", seed) for seed in (0, 1)],
        ),
    ],
)
def test_a_sweep_trains_a_model_for_each_row(run, news, shared_workdir, study, flags, rows):
    corpus = [] if study == "truncation" else [f"--corpus={news}"]
    found = run(shared_workdir, study, f"--data={news}", *corpus, *flags)[1]["rows"]
    leads = [("lead-3", seed) for seed in sorted({seed for _, seed in rows})]
    assert [(row["system"], row["seed"]) for row in found] == rows + leads
    assert {(r["dataset"], r["split"], r["count"]) for r in found} == {("news", "validation", 6)}
    assert len({row["validation_loss"] for row in found[: len(rows)]}) == len(rows)


def test_one_file_is_split_and_other_commands_get_the_same_rows(cli, run, news, tmp_path):
    data, workdir = shutil.copy(news / "train.jsonl", tmp_path / "mine.jsonl"), tmp_path / "runs"
    flags = [f"--data={data}", "--set=predict.split=test", "--set=system=pointer + coverage"]
    flags += ["--set=training.source_length=16", "--set=training.schedule="]
    outcome, results = run(workdir, "truncation", *flags)
    report = "divides 32 of its rows into 26 train, 3 validation, 3 test."
    assert outcome.err.count(report) == sum(report in note for note in results["notes"]) == 1

    row, _lead = results["rows"]
    folders = {name: workdir / "stages" / folder for name, folder in row["stages"].items()}
    assert read_record(folders["pointer"] / "training.json")["examples"] == 26
    assert {read_record(f / "stage.json")["data"] for f in folders.values()} == {f"split:{data}"}
    test = cli("data", f"--data=split:{data}", "--split=test", "--output=-").rows
    predictions = read_rows(folders["predict"] / "predictions.jsonl")
    assert [found["id"] for _, found in predictions] == [example["id"] for example in test]

    shutil.rmtree(workdir / "cache")
    assert run(workdir, "truncation", *flags)[1] == results
    assert not (workdir / "cache").exists()


def test_a_table_marks_oracles_and_an_incomplete_split(run, news, tmp_path, monkeypatch):
    def bounds(setup):
        for name, model in (("lead", Lead()), ("greedy", Oracle()), ("best (oracle)", Oracle())):
            yield Cell(system=name, result=evaluate(model, str(data), held_out(setup, "test")))

    data = shutil.copytree(news, tmp_path / "xsum")
    monkeypatch.setitem(STUDIES, "bounds", bounds)
    outcome, results = run(tmp_path / "runs", "bounds")
    assert [(row["system"], row.get("oracle")) for row in results["rows"]] == [
        ("lead", None),
        ("greedy (oracle)", True),
        ("best (oracle)", True),
    ]
    assert "greedy (oracle)" in outcome.out
    assert results["notes"][1:] == [
        "Scored on a random sample of at most 8 examples, the same for every system "
        "(predict.sample_seed=0).",
        "Incomplete test split: 7 examples of xsum were scored, and the official one has 11,334.",
    ]


@pytest.mark.parametrize("study", STUDIES)
def test_a_dry_run_reads_and_writes_nothing(cli, tmp_path, study):
    flags = [f"--data={tmp_path}/absent", f"--workdir={tmp_path}/runs", "--dry_run"]
    outcome = cli("run", f"--study={study}", "--scale=paper", *flags)
    assert f"score on {tmp_path}/absent" in outcome.out
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("absent", "no file or folder"),
        ("test.jsonl", "no train split, only test"),
        ("few.jsonl", "at least 3 different documents"),
        ("news", "Two datasets are named news"),
    ],
)
def test_bad_data_stops_a_study_before_any_work(cli, news, tmp_path, second, message):
    shutil.copy(news / "train.jsonl", tmp_path / "test.jsonl")
    write_rows(tmp_path / "few.jsonl", [{"document": "Rain fell.", "summary": "Rain."}])
    shutil.copytree(news, tmp_path / "news")
    flags = [f"--data={news}", f"--data={tmp_path / second}", f"--workdir={tmp_path}/runs"]
    outcome = cli("run", "--study=pointer_generator", "--scale=test", *flags, check=False)
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "runs").exists()
