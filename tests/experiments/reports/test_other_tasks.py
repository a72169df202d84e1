"""The tables of the studies that score more than ROUGE-1, -2 and -L."""

import csv
import shutil

import pytest

from sumlab.data.jsonl import write_rows
from sumlab.data.questions import answer_fields
from sumlab.data.rows import to_row
from sumlab.data.synthetic.questions import compose
from sumlab.report import tables, verdicts
from sumlab.runs.predict import PREDICTIONS, Predict

_PREDICT = Predict.run


def _answer(stage, folder, workspace):
    """Every answer is right. QFE has both facts, and the baseline one."""
    facts = 2 if stage.model.config.model.extractor == "recurrent" else 1
    rows = (
        {"id": e.id, "summary": "Some."} | answer_fields(e.answer, e.evidence[:facts])
        for e in stage.config.examples(workspace.dataset(stage.data))
    )
    write_rows(folder / PREDICTIONS, rows)


def test_evidence_has_hotpotqas_columns_beside_the_leaderboards(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Predict, "run", _answer)
    for split in ("train", "test"):
        rows = (to_row(compose(split, index)) for index in range(8))
        write_rows(tmp_path / "hotpotqa" / f"{split}.jsonl", rows)
    _, results = run(f"--data={tmp_path}/hotpotqa", study="evidence")

    table = tables.build(results)
    assert table.header[2:8] == ["Ans EM", "Ans F1", "Sup EM", "Sup F1", "Joint EM", "Joint F1"]
    assert table.blocks[0][0][2:8] == ["100.00", "100.00", "0.00", "66.67", "0.00", "66.67"]
    beside, intervals, *_ = table.more
    assert beside.header[8:11] == ["Sup EM", "Paper", "Diff"]
    assert beside.blocks[0][1][8:11] == ["100.00", "57.75", "+42.25"]
    assert "not public" in beside.notes[0]
    assert "ROUGE" not in beside.notes[0]
    assert intervals.blocks[0][0][5] == "[66.67, 66.67]"
    with (tmp_path / "runs" / "evidence" / "table.csv").open(encoding="utf-8-sig") as file:
        assert [line["paper_support_em"] for line in csv.DictReader(file)] == ["20.32", "57.75"]

    claim = verdicts.Claim("", "", "QFE", "independent classifier", "support_em")
    (verdict,) = verdicts.judge(claim, results)
    assert (verdict.outcome, verdict.difference) == ("supported", [100, 100, 100])


@pytest.fixture
def clusters(run, news, tmp_path):
    """Runs the study on stand-ins for its own datasets."""
    folder = tmp_path / "data"
    shutil.copytree(news, folder / "multi_news")
    rows = [
        {"id": key, "documents": ["Cats sleep.", "Dogs bark."], "summary": "Cats nap."}
        for key in "ab"
    ]
    write_rows(folder / "duc2004_task2" / "test.jsonl", rows)
    flags = ["--data=duc2004_task2", f"--data_dir={folder}"]
    return lambda check=True: run(*flags, study="multi_document", check=check)


def test_the_authors_outputs_are_scored_as_ours_are_if_at_hand(clusters, tmp_path):
    _, results = clusters()
    assert "the authors' outputs" not in [row["system"] for row in results["rows"]]
    assert any("lacks outputs/duc2004_dpp_capsnet" in note for note in results["notes"])

    path = tmp_path / "data" / "outputs" / "duc2004_dpp_capsnet" / "test.jsonl"
    write_rows(path, [{"id": "b", "outputs": {"dpp": "Cats nap."}}])
    assert "no summary for id 'a'" in clusters(check=False)[0].err

    texts = {"b": "Cats nap.", "a": "Cats fly."}
    write_rows(path, [{"id": key, "outputs": {"dpp": text}} for key, text in texts.items()])
    _, results = clusters()
    assert {row["signature"] for row in results["rows"]} == {
        "rouge:perl|stem:wordnet+porter|tok:ascii|sent:auto|refs:pooled|agg:mean-f1|words:30"
    }
    table = tables.build(results)
    assert (table.header[6], table.blocks[0][-1][:3]) == (
        "R-SU4",
        ["the authors' outputs", "duc2004_task2", "75.00"],
    )
    assert table.more[0].header[2::3] == ["R-1", "R-2", "R-SU4", "Comparable"]
    assert table.more[0].blocks[0][-1][2:4] == ["75.00", "38.26"]
