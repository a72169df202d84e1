"""An interrupted decode ends with the file that an unbroken one writes."""

import itertools
import json
import logging
import random

import pytest

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.jsonl import read_rows
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.resume import Journal, open_journal, write_summaries
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.runs.predict import Predict, PredictConfig
from sumlab.runs.workspace import Workspace
from sumlab_zoo.oracle import Oracle

EXAMPLES = [Example(id=f"e{n}", documents=(f"text\u2028{n} \ud800",)) for n in range(70)]


class Toy(Summarizer):
    """Reads `window` examples at a time, and stops the program at the text `fatal`."""

    def __init__(self, window, fatal=None):
        self.window, self.fatal, self.seen = window, fatal, []

    def generate(self, examples):
        numbered = enumerate(examples)
        while window := list(itertools.islice(numbered, self.window)):
            company = sum(len(example.text) for _, example in window)
            for position, example in window:
                if example.id == self.fatal:
                    raise KeyboardInterrupt
                self.seen += [example.id] * bool(example.text)
                yield Summary(
                    id=example.id, text=self.say(position, example), p_gen=1 / (1 + company)
                )

    def say(self, position, example):
        return f"{position} {example.text}"


class Drawing(Toy):
    """Its output depends on every text before."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.random = random.Random(0)

    def say(self, position, example):
        return example.text and str(self.random.random())


def write(path, load, made_from="same"):
    write_summaries(path, load, lambda: EXAMPLES, made_from=made_from)
    return path.read_bytes()


def interrupt(path, load):
    with pytest.raises(KeyboardInterrupt):
        write(path, load)
    (journal,) = path.parent.glob(".resume-*")
    return journal


@pytest.fixture(autouse=True)
def _information(caplog):
    caplog.set_level(logging.INFO, "sumlab")


@pytest.mark.parametrize(("window", "done"), [(1, 45), (8, 40), (32, 32), (100, 0)])
def test_only_the_rest_is_decoded_and_the_bytes_are_the_same(tmp_path, caplog, window, done):
    expected = write(tmp_path / "whole" / "out.jsonl", lambda: Toy(window))
    path = tmp_path / "out.jsonl"
    interrupt(path, lambda: Toy(window, "e45"))
    assert not path.exists()

    second = Toy(window)
    assert write(path, lambda: second) == expected
    assert [json.loads(line)["id"] for line in expected.splitlines()] == [e.id for e in EXAMPLES]
    assert second.seen == [example.id for example in EXAMPLES[max(0, done - 16) :]]
    assert caplog.messages == [f"resuming after {done} summaries"] * bool(done)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out.jsonl", "whole"]


def test_a_journal_may_be_cut_at_any_byte(tmp_path):
    path = tmp_path / "out.jsonl.gz"
    expected = write(path, lambda: Toy(8))
    journal = interrupt(path, lambda: Toy(8, "e69"))
    assert path.read_bytes() == expected  # The old file stays until the new one is whole.
    stored = journal.read_bytes()
    ends = [index + 1 for index, byte in enumerate(stored) if byte == ord("\n")]
    cuts = {0, *ends, *(end - 1 for end in ends), *random.Random(0).sample(range(len(stored)), 8)}
    for cut, padding in zip(sorted(cuts), itertools.cycle([b"", b"", b"\0\0\0\n"]), strict=False):
        path.unlink()
        journal.write_bytes(stored[:cut] + padding)
        assert write(path, lambda: Toy(8)) == expected


def test_a_system_with_a_stream_of_draws_starts_afresh(tmp_path, caplog):
    expected = write(tmp_path / "whole.jsonl", lambda: Drawing(1))
    interrupt(tmp_path / "out.jsonl", lambda: Drawing(1, "e45"))
    assert write(tmp_path / "out.jsonl", lambda: Drawing(1)) == expected
    assert "do not come out as they did" in caplog.text


def test_one_file_has_one_writer(tmp_path):
    with open_journal(tmp_path / "out.jsonl", "same"):
        with pytest.raises(InputError, match="Another process is writing"):
            write(tmp_path / "out.jsonl", lambda: Toy(1))
        assert len(list(tmp_path.iterdir())) == 2


def test_a_mistake_in_the_input_leaves_nothing(tmp_path):
    def read():
        yield from EXAMPLES
        raise InputError("A bad row.")

    with pytest.raises(InputError, match="A bad row"):
        write_summaries(tmp_path / "new" / "out.jsonl", lambda: Toy(1), read, made_from="same")
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_cannot_be_read_for_a_moment_loses_no_rows(tmp_path, caplog):
    def read():
        yield from EXAMPLES[:50]
        yield from read_rows(tmp_path / "absent.jsonl")

    caplog.set_level("INFO", "sumlab")
    with pytest.raises(InputError, match="absent"):
        write_summaries(tmp_path / "out.jsonl", lambda: Toy(1), read, made_from="same")
    write_summaries(tmp_path / "out.jsonl", lambda: Toy(1), lambda: EXAMPLES, made_from="same")
    assert caplog.messages[0] == "resuming after 50 summaries"
    assert [row["id"] for _, row in read_rows(tmp_path / "out.jsonl")] == [e.id for e in EXAMPLES]


@pytest.fixture
def stop_after(monkeypatch):
    """Interrupts, once, when the journal has been added to so many times."""

    def arm(count):
        append, calls = Journal.append, itertools.count(1)

        def stopping(self, rows):
            append(self, rows)
            if next(calls) == count:
                raise KeyboardInterrupt

        monkeypatch.setattr(Journal, "append", stopping)

    return arm


def test_beam_search_resumes_into_a_short_last_window(
    cli, pointer_model, tmp_path, stop_after, monkeypatch
):
    command = ["summarize", f"--model={pointer_model}", "--data=synthetic", "--limit=65"]
    expected, path = cli(*command).out, tmp_path / "out.jsonl"
    stop_after(1)
    assert cli(*command, f"--output={path}", check=False).status == 130

    searched, predict = [], BeamSummarizer.predict
    monkeypatch.setattr(
        BeamSummarizer,
        "predict",
        lambda self, examples: predict(self, (searched.append(e.text) or e for e in examples)),
    )
    assert "resuming after 64 summaries" in cli(*command, f"--output={path}").err
    assert path.read_text() == expected
    assert '"p_gen"' in expected
    assert sum(map(bool, searched)) == 16 + 1


@pytest.mark.parametrize(
    ("change", "resumes"),
    [
        ("--split=test", True),
        ("--model=lead3", False),
        ("--set=seed=1", False),
        ("--limit=6", False),
        ("--split=validation", False),
    ],
)
def test_only_the_same_command_continues(cli, news, tmp_path, stop_after, change, resumes):
    command, path = ["summarize", "--model=random", f"--data={news}"], tmp_path / "out.jsonl"
    stop_after(3)
    cli(*command, f"--output={path}", check=False)
    said = cli(*command, change, f"--output={path}").err
    assert ("resuming after 3" in said, "Starting afresh" in said) == (resumes, not resumes)
    assert path.read_text() == cli(*command, change).out


def test_the_predict_stage_resumes(cli, tmp_path, stop_after):

    stage = Predict(model=Oracle(), data="synthetic", config=PredictConfig(limit=20))
    stop_after(18)
    with pytest.raises(KeyboardInterrupt):
        Workspace(tmp_path).complete(stage)
    stop_after(3)  # Only two are left.
    folder = Workspace(tmp_path).complete(stage)
    expected = cli("summarize", "--model=oracle", "--data=synthetic", "--limit=20").out
    assert (folder / "predictions.jsonl").read_text() == expected
    assert not list(folder.glob(".*"))
