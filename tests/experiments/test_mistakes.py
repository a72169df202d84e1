"""A user's mistake gives one or two lines that name it. A traceback would fail these tests."""

import pytest

from sumlab.data.jsonl import write_rows

RUN = "run --study=gsr --scale=test --workdir=runs"
TRAIN = "train --recipe=pointer --scale=test --data=data.jsonl --workdir=runs"
SUMMARIZE = "summarize --model=lead3 --data=data.jsonl"

MISTAKES = {
    "trian": "Unknown command 'trian'",
    "list extra": "Unexpected argument 'extra'",
    "list --data_dir=absent": "no folder absent",
    "list --flagfile=absent": "absent",
    "run": "--study is required",
    "run --study=gsr": "--workdir is required",
    f"{RUN} --study=gsx": "Unknown study 'gsx'",
    f"{RUN} --scale=huge": "test|demo|cpu|gpu|paper",
    f"{RUN} --wokdir=runs": "Did you mean: workdir",
    f"{RUN} --workdir=data.jsonl": "is a file",
    f"{RUN} --seeds=a": "--seeds takes whole numbers",
    f"{RUN} --seeds=99999999999": "seed must be below",
    f"{RUN} --set=training.steps": "has no value",
    f"{RUN} --set=training.step=5": "'training.steps'",
    f"{RUN} --grid=training.steps=": "steps must be a whole number",
    f"{RUN} --set=model.heads=3": "heads must divide dim",
    f"{RUN} --scale=cpu": "give a local copy with --data or --data_dir",
    f"{RUN} --study=coverage --corpus=data.jsonl": "pretrains nothing",
    f"{TRAIN} --recipe=pointr": "Unknown recipe 'pointr'",
    f"{TRAIN} --data=absent/data.jsonl": "no file or folder absent/data.jsonl",
    f"{TRAIN} --init=": "--init is required",
    f"{TRAIN} --init=absent": "absent is not a trained model",
    f"{TRAIN} --set=gaps.ratio=0.5": "Unknown setting 'gaps.ratio'",
    f"{TRAIN} --set=training.schedule=fast": "schedule must look like",
    f"{TRAIN} --recipe=pegasus_finetune --init=MODEL": "is a pointer_generator model",
    f"{TRAIN} --set=vocab.kind=bpe": "needs vocab.kind to be word",
    f"{TRAIN} --init=MODEL --set=model.hidden_dim=4": "starts from a model with 8",
    f"{TRAIN} --init=~nobody-at-all/model": "is not a trained model",
    f"{RUN} --set=vocab.kind=word": "needs vocab.kind to be unigram or bpe",
    f"{RUN} --set=pretrain.model.heads=4": "model.heads=2, but starts from a model with 4",
    f"{RUN} --set=model.preset=huge": "Choose from: base, large",
    f"{RUN} --set=gaps=false": "switched off",
    f"{RUN} --grid=pretrain.search.beam_size=1,4": "changes nothing",
    f"{RUN} --study=coverage --corpus=synthetic": "pretrains nothing",
    f"{SUMMARIZE} --split=tset": "no split 'tset'",
    f"{SUMMARIZE} --output=out.csv": "writes JSON Lines",
    "summarize --data=data.jsonl": "--model is required",
    f"{SUMMARIZE} --model=lead": "lead is not a trained model",
    f"{SUMMARIZE} --model=MODEL --set=training.steps=9": "fixed by training",
    f"{SUMMARIZE} --model=MODEL --set=search.min_length=99": "min_length must be below",
    f"{SUMMARIZE} --limit=0": "--limit",
    f"{SUMMARIZE} --data=broken.jsonl": "broken.jsonl, line 1",
    f"{SUMMARIZE} --document_column=prose": "one of: id, document, summary",
    f"{SUMMARIZE} --encoding=klingon": "not a text encoding",
    f"{SUMMARIZE} --data=synthetic --split=tset": "no split 'tset'",
    f"{SUMMARIZE} --output=data.jsonl": "would replace the data",
    f"{SUMMARIZE} --output=.": "it is a folder",
    "score --data=data.jsonl --predictions=absent.jsonl": "Cannot read absent.jsonl",
    "score --data=data.jsonl --predictions=other.jsonl": "no prediction for id 'a'",
    "gaps --data=data.jsonl --ratio=30": "ratio must lie strictly between 0 and 1",
    "gaps --data=data.jsonl --strategy=best": "Unknown strategy 'best'",
    "data --data=synthetic --output=out.jsonl": "--output takes one split",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "data.jsonl", [{"id": "a", "document": "One. Two.", "summary": "One."}])
    write_rows(tmp_path / "other.jsonl", [{"id": "b", "summary": "One."}])
    (tmp_path / "broken.jsonl").write_text("{not json\n")


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_is_named_and_changes_no_file(cli, pointer_model, tmp_path, command):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    arguments = [word.replace("MODEL", str(pointer_model)) for word in command.split()]
    outcome = cli(*arguments, check=False)
    assert (outcome.status, outcome.out) == (2, "")
    assert MISTAKES[command] in outcome.err
    assert len(outcome.err.splitlines()) <= 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (
            "--recipe=pegasus_pretrain --set=vocab.size=90000 --set=vocab.flexible=false",
            2,
            "Lower vocab.size",
        ),
        ("--workdir=data.jsonl/runs", 1, "Not a directory"),
    ],
)
def test_a_mistake_found_during_the_work_is_its_last_line(cli, news, flags, status, message):
    outcome = cli(*TRAIN.split(), f"--data={news}", *flags.split(), check=False)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err.splitlines()[-1]
