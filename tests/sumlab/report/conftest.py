"""One real study, in which every name and text is out to be taken for markup."""

import json
import shutil
from unittest import mock

import pytest

from sumlab.base.errors import TrainingError
from sumlab.data.jsonl import write_rows
from sumlab.runs.train import Train
from tests.sumlab.report.hostile import DATASET, FILLER, HOSTILE, NEEDLE, SYSTEMS

STUDY = f'''
import dataclasses

import sumlab
from experiments.recipes import RECIPES


def hostile(setup):
    """{HOSTILE}"""
    (data,) = setup.datasets
    pointer = RECIPES["pointer"]("test", data)
    broken = dataclasses.replace(RECIPES["seq2seq"]("test", data), name="broken")
    for name, model in zip({SYSTEMS!r}, ("lead1", "lead3", pointer, broken)):
        yield sumlab.Cell(system=name, result=sumlab.evaluate(model, data))
'''


@pytest.fixture(scope="session")
def study(cli, news, pointer_model, tmp_path_factory):
    """The study's folder, with a full report. Copy its parent before changing anything."""

    def train(stage, folder, workspace):
        if stage.name == "broken":
            raise TrainingError(HOSTILE)
        own = shutil.ignore_patterns("stage.json", "complete.json")
        shutil.copytree(pointer_model, folder, ignore=own, dirs_exist_ok=True)

    root = tmp_path_factory.mktemp("page")
    data = shutil.copytree(news, root / DATASET)
    rows = map(json.loads, (data / "test.jsonl").read_text().splitlines())
    marked = [{key: f"🙂 {HOSTILE} {text}" for key, text in row.items()} for row in rows]
    for row in marked:  # About 2,000 words each.
        row["document"] += "".join(f"\n{FILLER} {number}." for number in range(200))
    marked[3]["document"] += f" {NEEDLE}"
    write_rows(data / "test.jsonl", marked)
    (root / "hostile.py").write_text(STUDY)
    flags = [f"--study={root}/hostile.py", f"--data={data}", f"--workdir={root}/runs"]
    with mock.patch.object(Train, "run", train):
        outcome = cli("run", *flags, "--scale=test", "--full_report", check=False)
    assert "1 of 4 cells failed" in outcome.err, outcome.err
    return root / "runs" / "hostile"
