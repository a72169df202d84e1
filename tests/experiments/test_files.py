"""The files that commands read, and where they may write."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import pytest

from sumlab.base.errors import InputError
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.data.sources import open_dataset

LEAD = ("summarize", "--model=lead1")


@pytest.fixture(autouse=True)
def _folder(news, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(news, "news")
    files = "ours/model.json ours/weights.safetensors ours/metrics.jsonl stage/stage.json"
    files += " hub/config.json hub/model.safetensors texts/a.txt pool/a.jsonl far/a.jsonl"
    for name in files.split():
        write_rows(Path(name), [{"document": "It rained."}])
    Path("linked").mkdir()
    Path("linked/test").symlink_to("../far")
    Path("flags.txt").write_text("--split=test\n")


@pytest.mark.parametrize("command", [LEAD, ("gaps",), ("data",)])
@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("news", "news/test.jsonl"),
        ("news", "news/test_lead1.jsonl"),
        ("news", "news/out/test.jsonl"),
        ("news", "flags.txt"),
        ("news/*.jsonl", "news/train2.jsonl"),
        ("news/test.jsonl", "news/test_lead1.jsonl"),
        ("split:pool", "pool/out.jsonl"),
        ("mix:news,pool=2", "pool/out.jsonl"),
        ("texts", "texts/out.jsonl"),
        ("linked", "far/out.jsonl"),
        ("news", "ours/model.json"),
        ("news", "ours/metrics.jsonl"),
        ("news", "hub/tokenizer.json"),
        ("news", "stage/predictions.jsonl"),
    ],
)
def test_a_harmful_output_is_refused_before_writing(cli, command, data, output):
    before = Path(output).exists() and Path(output).read_bytes()
    split = ["--split=train"] * data.startswith("mix:")
    flags = [f"--data={data}", "--flagfile=flags.txt", *split, f"--output={output}"]
    assert f"--output={output} would" in cli(*command, *flags, check=False).err
    assert (Path(output).exists() and Path(output).read_bytes()) == before


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("news", "x.csv.out.jsonl"),
        ("news", "test.jsonl"),
        ("news", "news/lead1.jsonl"),
        ("news", "ours/test.jsonl"),
        ("pool/a*", "pool/out.jsonl"),
        ("pool/a.jsonl", "pool/out.jsonl"),
    ],
)
def test_a_harmless_output_is_written_and_written_again(cli, data, output):
    for _ in range(2):
        cli("data", f"--data={data}", "--split=test", f"--output={output}")
    assert open_dataset(output).count_examples("test") == open_dataset(data).count_examples("test")


@pytest.mark.parametrize("suffix", ["zst", "gz", "xz", "bz2"])
def test_a_cut_or_damaged_output_is_never_misread(suffix):
    noise = random.Random(0)
    rows = [{"id": noise.randbytes(12).hex()} for _ in range(5)]
    write_rows(path := Path(f"a.jsonl.{suffix}"), rows)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(InputError):
            list(read_rows(path))
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        with contextlib.suppress(InputError):  # A few bits of a header mean nothing.
            assert [row for _, row in read_rows(path)] == rows


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_flag_file_from_notepad(cli, encoding):
    shutil.copy("pool/a.jsonl", "café.jsonl")
    Path("a.flags").write_bytes("--data=café.jsonl \r\n  # Note\r\n--flagfile=b".encode(encoding))
    Path("b").write_bytes("--model=lead1\r\n".encode(encoding))
    assert cli("summarize", "--flagfile", "a.flags").rows[0]["summary"] == "It rained."


def test_a_flag_file_may_not_include_itself(cli):
    Path("a").write_text("--flagfile=a")
    assert "includes itself" in cli("list", "--flagfile=a", check=False).err


@pytest.mark.parametrize("command", [("gaps",), ("data", "--output=-")])
def test_a_limit_is_the_seeded_sample(cli, command):
    rows = cli(*command, "--data=news", "--split=train", "--limit=5").rows
    assert [row["id"] for row in rows] == [e.id for e in open_dataset("news").sample("train", 5)]
    assert len(cli(*command, "--data=-", "--limit=5", stdin="It rained. It shut.").rows) == 1


@pytest.mark.parametrize("flags", [[], ["--summary_column=summary1", "--summary_column=summary2"]])
def test_numbered_references_all_count(cli, flags):
    write_rows(Path("a.jsonl"), [{"dialogue": "A: Hi.", "summary1": "Shut.", "summary2": "Open."}])
    Path("p.txt").write_text("Shut.\n")
    scores = cli("score", "--predictions=p.txt", "--data=a.jsonl", "--json", *flags).out
    assert json.loads(scores)["rouge1"] == 100


def test_alternatives_stop_only_what_needs_them(cli):
    write_rows(Path("a.jsonl"), [{"source": ["It shut.", "Bad."], "target": ["No.", "It shut."]}])
    cli(*LEAD, "--data=a.jsonl", "--output=p.jsonl")
    score = ["score", "--predictions=p.jsonl", "--data=a.jsonl", "--json"]
    assert "--references_column=target" in cli(*score, check=False).err
    assert json.loads(cli(*score, "--references_column=target").out)["rouge1"] == 100


def test_one_chat_is_one_row(cli):
    turns = [{"role": "user", "content": "It rained."}, {"role": "assistant", "content": "Wet."}]
    write_rows(Path("a.jsonl"), [{"messages": turns}])
    rows = cli("data", "--data=a.jsonl", "--output=-").rows
    assert rows == [{"id": "0", "document": "It rained.", "summary": "Wet."}]
