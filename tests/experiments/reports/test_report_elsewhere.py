"""`sumlab report --output` leaves the workdir as it is."""

import os
import shutil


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
