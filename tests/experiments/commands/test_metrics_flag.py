"""--metrics, in `score`, `compare`, `run` and the Python API."""

import csv
import json

import pytest

import sumlab
from sumlab import Cell, evaluate
from sumlab.data.jsonl import read_rows, write_rows

CODE = """
import dataclasses
import sumlab

def words(summary, example):
    return len(summary.split())

@dataclasses.dataclass(frozen=True, kw_only=True)
class Excess(sumlab.Metric):
    higher_is_better = False
    limit: int = 10

    def measure(self, summaries, examples):
        return [len(text.split()) - self.limit for text in summaries]

def nan(summary, example): return float("nan")
def broken(summary, example): return 1 / 0
def lonely(summary): return 1
def count(summary, example): return 1
"""


@pytest.fixture
def here(cli, news, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(CODE)
    for model in ("lead1", "lead3"):
        cli("summarize", f"--model={model}", f"--data={news}", f"--output={model}.jsonl")
    return tmp_path


def lengths(path):
    return [len(row["summary"].split()) for _, row in read_rows(path)]


def test_score_adds_fields_and_writes_each_example(cli, news, here):
    flags = ["--predictions=lead1.jsonl", f"--data={news}", "--json", "--per_example=each.jsonl"]
    (plain,) = cli("score", *flags).rows
    metrics = "--metrics=mine.py:words,mine.py:Excess,absent_names"
    (scores,) = cli("score", *flags, metrics, "--Excess.limit=3").rows
    rows, expected = [row for _, row in read_rows("each.jsonl")], lengths("lead1.jsonl")

    assert scores.items() >= plain.items()
    assert [(row["words"], row["Excess"], row["absent"]) for row in rows] == [
        (n, n - 3, []) for n in expected
    ]
    for name in ("rouge2", "words", "Excess", "absent_names"):
        assert scores[name] == pytest.approx(sum(row[name] for row in rows) / 7)
    assert scores["Excess_signature"].startswith("metric:Excess|limit:3|code:")
    assert scores["Excess_signature"].endswith("|better:lower")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--metrics=bertscor", "Choose from: absent_names"),
        ("--metrics=mine.py:nan", "must return a finite number, and returned nan for id"),
        ("--metrics=mine.py:broken", "mine.py, line 17: ZeroDivisionError"),
        ("--metrics=mine.py:lonely", "two arguments"),
        ("--metrics=mine.py:count", "cannot be named count"),
        ("--bertscore.layers=2", "Add --metrics=bertscore"),
        ("--per_example=lead1.jsonl", "--per_example=lead1.jsonl would replace the file"),
    ],
)
def test_a_mistake_gets_its_cause(cli, news, here, flag, message):
    outcome = cli("score", "--predictions=lead1.jsonl", f"--data={news}", flag, check=False)
    assert outcome.status == 2 and message in outcome.err


def test_a_metric_that_lacks_its_input_is_refused():
    with pytest.raises(sumlab.InputError, match="absent_names reads the source"):
        sumlab.score(["A cat."], ["A dog."], metrics=["absent_names"])
    with pytest.raises(sumlab.InputError, match="corrected_rouge needs references"):
        sumlab.score(["A cat."], documents=["A dog."], metrics=["corrected_rouge"])
    scores = sumlab.score(["5 cats."] * 2, documents=["5 cats.", ""], metrics=["absent_numbers"])
    assert scores["absent_numbers"] == 50 and "blank at id '1'" in scores["warnings"][0]


def letters(summary, example):
    return len(summary) - len(example.reference)


def test_python_takes_functions():
    assert sumlab.score(["abc", "abcde"], ["a", "a"], metrics=[letters])["letters"] == 3
    found = sumlab.compare({"a": ["a", "b"], "b": ["abc", "bcd"]}, ["a", "c"], metrics=[letters])
    assert [(row["metric"], row["difference"]) for row in found.rows] == [("letters", 2)]
    found = sumlab.compare({"a": ["a"], "b": ["b"]}, ["a b"], metrics=["rouge", letters])
    assert [row["metric"] for row in found.rows][-2:] == ["rougeLsum", "letters"]


def leads(setup):
    for name in ("lead1", "lead3"):
        yield Cell(system=name, result=evaluate(name, setup.datasets[0]))


@pytest.mark.slow
def test_a_study_redoes_only_its_scores_and_tests_them_as_compare_does(cli, news, here):
    def run(**flags):
        return sumlab.run(leads, scale="test", data=news, **flags)

    before = run().rows
    outcome = cli("compare", "--workdir=runs", "--study=leads", "--metrics=bertscore", check=False)
    assert "Run it again with --metrics=bertscore" in outcome.err
    results = run(metrics=["mine.py:Excess"], settings={"Excess.limit": 3})
    for old, new in zip(before, results.rows, strict=True):
        assert new["stages"]["predict"] == old["stages"]["predict"]
        assert new["stages"]["score"] != old["stages"]["score"]
        assert new["Excess"] == pytest.approx(sum(lengths(f"{new['system']}.jsonl")) / 7 - 3)

    files = {name: f"{name}.jsonl" for name in ("lead1", "lead3")}
    flags = {"metrics": "mine.py:Excess", "settings": {"Excess.limit": 3}}
    (test,) = sumlab.compare(files, data=news, **flags).rows
    (pair,) = results["pairs"]
    assert pair["Excess"] == pytest.approx(
        [test[k] for k in ("difference", "low", "high")], abs=1e-4
    )
    assert (
        pair["p"]["Excess"] == test["p"] == sumlab.compare(results, metrics="Excess").rows[0]["p"]
    )
    assert f"Signature of Excess: {results.rows[0]['Excess_signature']}" in repr(results)
    row = next(csv.DictReader((results.folder / "table.csv").read_text().splitlines()))
    assert [float(row["Excess_low"]), float(row["Excess_high"])] == results.rows[0]["interval"][
        "Excess"
    ]

    scored = results.rows[0]["stages"]
    assert run(metrics=["mine.py:Excess"]).rows[0]["stages"] != scored
    (here / "mine.py").write_text(CODE.replace("- self.limit", "+ self.limit"))
    assert run(**flags).rows[0]["Excess"] == pytest.approx(results.rows[0]["Excess"] + 6)
    assert run().rows == before


def test_scores_with_other_settings_are_not_paired(news, here):
    grid = {"Excess.limit": [1, 2]}
    results = sumlab.run(leads, scale="test", data=news, metrics="mine.py:Excess", grid=grid)
    assert sum("Excess" in pair for pair in results["pairs"]) == 2
    with pytest.raises(sumlab.InputError, match="leave Excess out of --metrics"):
        sumlab.compare(results)


def test_metric_agreement_reads_summevals_layout(cli, tmp_path):
    systems = [f"M{n}" for n in range(24)]
    words = [f"w{n}" for n in range(24)]
    row = {"document": " ".join(words), "references": [" ".join(words), "w0"]}
    row["outputs"] = {name: " ".join(words[: n + 1]) for n, name in enumerate(systems)}
    row["human_scores"] = {
        name: {"coherence": -n, "consistency": 5, "fluency": n, "relevance": n}
        for n, name in enumerate(systems)
    }
    write_rows(tmp_path / "rated.jsonl", [row | {"id": "a"}])
    flags = ["--study=metric_agreement", "--scale=test", f"--workdir={tmp_path}/runs"]
    assert "UniEval" in cli("run", *flags, f"--data={tmp_path}/rated.jsonl").out
    results = json.loads((tmp_path / "runs/metric_agreement/results.json").read_text())
    found = results["agreement"][0]["correlations"]["rouge1"]
    assert found == {"coherence": [-1] * 3, "fluency": [1] * 3, "relevance": [1] * 3}

    write_rows(tmp_path / "rated.jsonl", [row | {"id": "a", "human_scores": {}}])
    outcome = cli("run", *flags, f"--data={tmp_path}/rated.jsonl", check=False)
    assert "lacks the summary or the ratings of M0" in outcome.err
