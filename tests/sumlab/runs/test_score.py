import statistics

from experiments.studies import STUDIES
from sumlab.base.config import flatten
from sumlab.base.formats import read_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.metrics.rouge import RougeConfig
from sumlab.runs.predict import PredictConfig
from sumlab.runs.score import Score
from sumlab.runs.stage import configure, paths_of
from sumlab.runs.study import Setup, evaluate
from sumlab.runs.workspace import Workspace
from sumlab_zoo.baselines import Lead


def test_the_stage_stores_what_the_command_prints_and_each_examples_score(cli, news, tmp_path):
    stage = evaluate(Lead(), str(news), PredictConfig())
    path = Workspace(tmp_path).complete(stage.predictions) / "predictions.jsonl"
    write_rows(path, [row | {"p_gen": 0.25, "oracle": True} for _, row in list(read_rows(path))])
    folder = Workspace(tmp_path).complete(stage)

    record = read_record(folder / "scores.json")
    scores = record["scores"]
    assert (scores["mean_p_gen"], scores["oracle"], scores["copied_sentences"]) == (0.25, True, 100)
    assert (scores["cutoff_rate"], scores["source_truncated"], scores["unknown_rate"]) == (0, 0, 0)
    (printed,) = cli("score", f"--predictions={path}", f"--data={news}", "--analyze", "--json").rows
    assert printed == scores | {f"reference_{k}": v for k, v in record["references"].items()}

    stored = read_record(folder / "example_scores.json")
    assert stored["ids"] == [row["id"] for _, row in read_rows(news / "test.jsonl")]
    assert stored["signature"] == scores["signature"]
    assert statistics.fmean(stored["scores"]["rougeLsum"]) == scores["rougeLsum"]


def test_a_rouge_setting_or_an_older_version_redoes_the_score_alone(news, tmp_path, monkeypatch):
    stage, key = evaluate(Lead(), str(news), PredictConfig()), Workspace(tmp_path).key
    perl = configure(stage, {"score.rouge": "perl"})
    assert perl.settings() == stage.settings() | {"rouge": "perl"} != stage.settings()
    assert key(perl.predictions) == key(stage.predictions)
    keys = {key(stage), key(perl)}
    monkeypatch.setattr(Score, "version", 1)  # That one stored no example's score.
    assert len(keys | {key(stage)}) == 3


def test_no_other_stage_has_a_setting_of_the_same_path():
    for study in STUDIES.values():
        for cell in study(Setup(scale="test")):
            assert paths_of(cell.result.predictions).isdisjoint(flatten(RougeConfig()))
