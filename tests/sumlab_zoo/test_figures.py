"""A system's own figure, from its summaries' details to the tables."""

from importlib import metadata

import pytest

from sumlab.base import plugins
from sumlab.base.example import Example
from sumlab.data.jsonl import write_rows
from sumlab.decoding.summarizer import Summary
from sumlab.metrics.outputs import analyze
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.predictions import SystemFigure, system_figures
from sumlab.report import tables
from sumlab.report.formats import spreadsheet

DEPTH = SystemFigure(row_field="depth", result_field="mean_depth", title="Depth", legend="Levels")


@pytest.fixture
def another_package(monkeypatch):
    entry = metadata.EntryPoint("depth", f"{__name__}:DEPTH", "sumlab.figures")
    entries = {entry.name: entry, **plugins.entries("figures")}
    monkeypatch.setattr(plugins, "entries", lambda group: entries)
    system_figures.cache_clear()
    yield
    system_figures.cache_clear()


def figures_of(path, *details):
    summaries = [Summary(id=str(i), text="a", details=own) for i, own in enumerate(details)]
    write_rows(path, (summary.to_row() for summary in summaries))
    examples = [
        Example(id=summary.id, documents=("a",), references=("a",)) for summary in summaries
    ]
    listing = read_predictions(path)
    return analyze(dict(zip(listing.ids, listing.items, strict=True)), examples)[0]


def test_details_become_fields_and_never_replace_the_summary():
    summary = Summary(id="1", text="a", details={"template": "b", "none": None, "summary": "c"})
    assert summary.to_row() == Summary(id="1", text="a").to_row() | {"template": "b"}


def test_the_rate_is_the_mean_of_the_rows_that_have_it(tmp_path):
    found = figures_of(tmp_path / "out.jsonl", {"inconsistency": 0.5}, {}, {"inconsistency": 0})
    assert found["inconsistency_rate"] == 25


@pytest.mark.parametrize("value", [7, "high", "nan"])
def test_another_tools_column_of_that_name_is_ignored(tmp_path, caplog, value):
    found = figures_of(tmp_path / "out.jsonl", {"inconsistency": 0.5}, {"inconsistency": value})
    assert "inconsistency_rate" not in found
    assert "`inconsistency` is not as sumlab writes it" in caplog.text


@pytest.mark.usefixtures("another_package")
def test_each_figure_gets_a_table_and_a_column(tmp_path):
    details = {"depth": 3, "inconsistency": 0.125}, {"depth": -2}
    row = {"system": "s", "dataset": "d"} | figures_of(tmp_path / "out.jsonl", *details)
    results = {"study": "x", "title": "X", "scale": "test", "rows": [row]}
    assert [(t.title, t.header[2:], t.blocks) for t in tables.build(results).more] == [
        ("Depth", ["Mean"], [[["s", "d", "0.5"]]]),
        ("Inconsistency", ["Rate"], [[["s", "d", "12.5"]]]),
    ]
    header, values = (line.split(",") for line in spreadsheet(results).splitlines())
    assert header[-4:-2] == ["mean_depth", "inconsistency_rate"]
    assert values[-4:-2] == ["0.5", "12.5"]
