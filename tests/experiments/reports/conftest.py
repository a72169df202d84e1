"""Real studies whose networks are stand-ins, so that any scale takes a moment."""

import json

import pytest

from sumlab.base.formats import read_record, write_record
from sumlab.data.jsonl import write_rows
from sumlab.runs.predict import PREDICTIONS, Predict
from sumlab.runs.train import RESULT, Train

_PREDICT = Predict.run


def _train(stage, folder, workspace):
    steps = stage.config.training.steps
    lines = [{"step": steps, "split": "train", "loss": 2.5, "steps_per_second": 1.0}]
    lines += [{"step": steps, "split": "validation", "loss": 3.0}]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    facts = {"parameters": 1234, "examples": 32, "dropped": 0, "target_truncated": 0.0}
    write_record(folder / RESULT, facts | {"validation": {"loss": 3.0}})


def _predict(stage, folder, workspace):
    """The article's first words, of which a later seed has more. The pointer says them twice."""
    if not isinstance(stage.model, Train):
        return _PREDICT(stage, folder, workspace)
    count, times = 8 + stage.model.config.training.seed, 1 + (stage.model.name == "pointer")
    rows = (
        {"id": example.id, "summary": " ".join(example.documents[0].split()[:count] * times)}
        for example in stage.config.examples(workspace.dataset(stage.data))
    )
    write_rows(folder / PREDICTIONS, ({**row, "p_gen": 0.25} for row in rows))


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a study in tmp_path/runs, and gives what it printed and its results, if any."""
    monkeypatch.setattr(Train, "run", _train)
    monkeypatch.setattr(Predict, "run", _predict)

    def run(*flags, study="pointer_generator", scale="test", check=True):
        where = [f"--study={study}", f"--scale={scale}", f"--workdir={tmp_path}/runs"]
        outcome = cli("run", *where, "--nofull_report", *flags, check=check)
        paths = list((tmp_path / "runs").glob("*/results.json"))
        return outcome, read_record(paths[0]) if paths else None

    return run
