"""Inputs that could give a wrong score without a word, through the commands."""

import json
from pathlib import Path

import pytest

import sumlab


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, numbers, **fields):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = (
        {"document": f"Gate g{n} fell. It rained.", "summary": f"Gate g{n} fell."} for n in numbers
    )
    Path(name).write_text("".join(json.dumps(row | fields) + "\n" for row in rows))


def test_a_sample_meets_its_own_lines_of_the_references(cli):
    Path("test.source").write_text("".join(f"Gate g{n} fell. It rained.\n" for n in range(20)))
    lines = [f"Gate g{n} fell.\n" for n in range(20)]
    Path("test.target").write_text("".join(lines))
    Path("first.txt").write_text("".join(lines[:5]))
    cli("summarize", "--model=lead1", "--data=test.source", "--limit=5", "--output=out.jsonl")
    score = ["score", "--predictions=out.jsonl", "--limit=5", "--json"]
    found = json.loads(cli(*score, "--references=test.target").out)
    assert (found["rouge1"], found["count"]) == (100, 5)
    assert "skips row numbers" in cli(*score, "--references=first.txt", check=False).err


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train/0/a": [0], "train/1/a": [1], "test/0/a": [1], "test/1/a": [0]}, "or folds"),
        ({"test_1": [0, 1], "test_2": [0, 1]}, "the same row"),
        ({"data_2023": [0, 1], "data_2024": [0, 1, 2]}, "the same row"),
        ({"test-000": [0], "test-002": [1]}, "lacks its shard 001"),
    ],
)
def test_folds_versions_and_gaps_are_not_joined(cli, files, cause):
    for name, numbers in files.items():
        write(f"data/{name}.jsonl", numbers)
    outcome = cli("data", "--data=data", check=False)
    assert (outcome.status, cause in outcome.err) == (2, True)


@pytest.mark.parametrize(("column", "marks"), [("split", "01"), ("dataset", ["train", "test"])])
def test_a_column_of_splits_is_obeyed_under_other_names(cli, column, marks):
    for number, mark in enumerate(marks):
        write(f"rows/part-00{number}.jsonl", [number], **{column: mark})
    rows = cli("data", "--data=rows", f"--split={marks[1]}", "--output=-").out.splitlines()
    assert [json.loads(row)["summary"] for row in rows] == ["Gate g1 fell."]


def test_a_document_or_reference_that_may_lie_elsewhere_is_not_guessed(cli):
    write("two.jsonl", range(3), target="The gate came down at last.")
    assert "--summary_column" in cli("data", "--data=two.jsonl", check=False).err
    said = {"system": "The gate fell. " * 9, "user": "Sum it up.", "assistant": "The gate fell."}
    turns = [{"role": role, "content": text} for role, text in said.items()]
    Path("chat.jsonl").write_text(json.dumps({"messages": turns}))
    assert "the system's" in cli("data", "--data=chat.jsonl", check=False).err


def test_summaries_replace_neither_a_split_of_other_data_nor_a_record(cli):
    for name in (
        "mine.jsonl",
        "data/train.jsonl",
        "data/test.json",
        "w/plan.json",
        "w/results.json",
    ):
        write(name, [0])
    for output in ("data/test.jsonl", "w/results.json"):
        flags = ["--model=lead1", "--data=mine.jsonl", f"--output={output}"]
        assert "Choose a file elsewhere" in cli("summarize", *flags, check=False).err


@pytest.mark.parametrize("mark", [" <sep> ", " <extra_id_0> ", "\\n", " \\n "])
def test_more_marks_between_sentences_are_no_words(mark):
    found = sumlab.score([f"it rained.{mark}gates fell."], ["gates fell.\nit rained."])
    assert (found["rouge1"], found["rougeLsum"]) == (100, 100)
