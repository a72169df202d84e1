"""A study whose training fails in some cells."""

import csv
import html
import json

import pytest

from sumlab.base.errors import TrainingError
from sumlab.report import tables
from sumlab.runs.train import Train

CAUSE = "Not finite at step 3, on examples <a>."


def test_the_other_cells_go_on_and_every_file_says_why(cli, news, tmp_path, monkeypatch):
    attempts = []

    def fail(stage, folder, workspace):
        attempts.append(stage.name)
        raise TrainingError(f"{CAUSE}\nTry a lower rate.")

    monkeypatch.setattr(Train, "run", fail)
    flags = ["--study=pointer_generator", "--scale=test", f"--data={news}", f"--workdir={tmp_path}"]
    outcome = cli("run", *flags, check=False)
    assert outcome.status == 1
    assert outcome.err.splitlines()[-1].startswith("sumlab: 4 of 5 cells failed")
    assert attempts == ["seq2seq", "seq2seq", "pointer"]  # Coverage starts from the last.

    folder = tmp_path / "pointer_generator"
    results = json.loads((folder / "results.json").read_text())
    assert [row["system"] for row in results["rows"]] == ["lead-3"]
    assert [(cell["position"], cell["system"], cell["stage"]) for cell in results["failed"]] == [
        (1, "seq2seq", "seq2seq"),
        (2, "seq2seq, 3× vocabulary", "seq2seq"),
        (3, "pointer", "pointer"),
        (4, "pointer + coverage", "pointer"),
    ]
    assert {cell["cause"] for cell in results["failed"]} == {f"{CAUSE}\nTry a lower rate."}

    shown = [(folder / name).read_text() for name in ("table.md", "table.tex", "report.html")]
    for text in (outcome.out, *shown):
        assert text.count("failed") == 4 * 4 + 1  # Each cell's scores, and the note.
        assert " ".join(text.split()).count("Not finite at step 3") == 3
    assert html.escape(CAUSE) in shown[-1]
    lines = list(csv.DictReader((folder / "table.csv").read_text().splitlines()))
    assert [bool(line["rouge1"]) for line in lines] == [True] + [False] * 4
    assert (lines[0]["failure"], lines[4]["failure"]) == ("", f"pointer: {CAUSE} Try a lower rate.")

    cli("run", *flags, check=False)
    assert attempts == ["seq2seq", "seq2seq", "pointer"] * 2


@pytest.mark.parametrize("position", [0, 1])
def test_one_failed_seed_leaves_a_system_without_a_mean(position):
    scores = dict.fromkeys(tables.ROUGE_HEADERS, 30.0) | {"dataset": "news", "count": 5}
    rows = [scores | {"system": system, "seed": 0} for system in ("first", "second")]
    cell = {"system": "first", "dataset": "news", "seed": 1, "position": position}
    failed = [cell | {"stage": "train", "folder": "train-0", "cause": CAUSE}]
    study = {"study": "s", "title": "S", "scale": "test"}
    table = tables.build(study | {"rows": rows, "failed": failed})
    assert [line[:3] for line in table.blocks[0]] == [
        ["first", "news", "failed"],
        ["second", "news", "30.00"],
    ]
    assert table.notes == [f"Failed in train (first on news, seed 1): {CAUSE}"]
