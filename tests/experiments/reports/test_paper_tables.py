"""A real study's table.tex beside `sumlab compare`, and the flags that shape it."""

import json

import pytest

from sumlab.base.formats import read_record
from sumlab.report.choice import Choice
from sumlab.report.paper import sheets
from sumlab.runs import records


@pytest.mark.slow
def test_the_marks_are_those_of_compare_also_for_older_results(cli, run, tmp_path):
    results = run("--set=predict.limit=16")[1]
    path = tmp_path / "runs/pointer_generator/results.json"
    older = [{key: pair[key] for key in pair if key != "p"} for pair in results["pairs"]]
    records.write(path, results | {"pairs": older})
    flags = ["--study=pointer_generator", f"--workdir={tmp_path}/runs", "--baseline=pointer"]
    choice = ["--columns=R-2,rouge1", "--rows=pointer + coverage,lead-3", "--nofull_report"]
    assert "System              Dataset      R-2    R-1\n" in cli("report", *flags, *choice).out
    assert read_record(path) == results
    text = path.with_name("table.tex").read_text()
    assert "System & R-2 & R-1 \\\\\n\\midrule\npointer + coverage & " in text
    assert "than “pointer”" in text

    tests = json.loads(cli("compare", *flags, "--json").out)["comparisons"]
    stored = {frozenset((p["system"], p["baseline"])): p["p"] for p in results["pairs"]}
    for test in tests:
        assert stored[frozenset((test["system"], "pointer"))][test["metric"]] == test["p"]
    (section,) = sheets(results, Choice(baseline="pointer"))[0].sections
    marks = [e.mark for name, *line in section.lines if name.text != "pointer" for e in line]
    assert marks == [("*" if t["difference"] > 0 else "†") * (t["p_holm"] < 0.05) for t in tests]
    assert any(marks)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rows=a", "Add --study, with one of: one, two."),
        ("--study=one --rows=lead", "no row 'lead'. The nearest is 'lead-3'."),
        ("--study=one --columns=", "--columns is empty"),
        ("--study=one --baseline=lead-3 --nomarks", "drop --nomarks"),
    ],
)
def test_a_wrong_choice_writes_no_table(cli, tmp_path, flags, message):
    rows = [{"system": "lead-3", "dataset": "news"}]
    for name in ("one", "two"):
        results = {"study": name, "title": name, "scale": "test", "rows": rows}
        records.write(tmp_path / name / "results.json", results)
    outcome = cli("report", f"--workdir={tmp_path}", *flags.split(), check=False)
    assert (outcome.status, message in outcome.err) == (2, True)
    assert not list(tmp_path.glob("*/table*"))
