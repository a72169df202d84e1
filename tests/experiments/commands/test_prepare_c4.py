"""From nothing to pretraining on C4 in two commands, against a stand-in for the Hub."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from experiments.recipes import pegasus
from sumlab.base.formats import read_record
from sumlab.corpus.prepared import open_features
from sumlab.data.dataset import _lot
from sumlab.data.jsonl import write_rows
from sumlab.data.prepared import prepared_from
from sumlab.data.sources import open_dataset
from sumlab.runs import preparations
from sumlab.runs.stage import configure
from sumlab.text.vocab import load_tokenizer
from tests.sumlab.data import c4_hub
from tests.sumlab.data.remote import server as server

# The steps read 48 examples, and four files have 44 that are usable.
FLAGS = ["--scale=test", "--set=training.max_examples=none", "--set=training.steps=12"]
PREPARE = ["prepare", "--data=c4", "--shard_rows=5", *FLAGS]
ORDER = sorted(range(1024), key=lambda number: _lot(str(number)))
FILES = [c4_hub.shard("en", "train", number) for number in ORDER[:5]]
VALIDATION = c4_hub.shard("en", "validation", 0)


@pytest.fixture(autouse=True)
def hub(server, monkeypatch):
    c4_hub.serve_c4(server)
    monkeypatch.setattr(preparations, "MOST_IN_PROCESS", 10)
    monkeypatch.setattr("experiments.commands.prepare._cores", lambda: 1)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def stages(workdir):
    return [read_record(path) for path in workdir.glob("stages/*/stage.json")]


@pytest.mark.slow
def test_two_commands_reach_a_trained_model_and_the_second_needs_no_hub(
    cli, server, tmp_path, shared_workdir
):
    train = ["train", "--recipe=pegasus_pretrain", "--data=c4", f"--workdir={shared_workdir}"]
    refused = cli(*train, *FLAGS, check=False)
    command = ["prepare", "--data=c4", "--recipe=pegasus_pretrain", *FLAGS]
    assert (refused.status, server.asked) == (2, [])
    assert shlex.split(refused.err.splitlines()[-1]) == ["sumlab", *command]

    outcome = cli(*command, "--shard_rows=5")
    folder = Path(outcome.out.strip())
    assert folder.parent == tmp_path / "home" / ".cache" / "sumlab-prepared"
    assert (
        "train: 48 of 53 rows kept, 5 unusable, 0 excluded for overlap; shards: 13" in outcome.err
    )
    assert set(c4_hub.fetched(server)) == {*FILES, VALIDATION}
    assert not list((tmp_path / "huggingface").rglob("*.gz"))

    server.asked.clear()
    model = Path(cli(*train, *FLAGS).out.splitlines()[-1])
    result = read_record(model / "training.json")
    assert (result["steps"], result["examples"], server.asked) == (12, 48, [])
    assert cli(*command).out.strip() == str(folder)
    for more in ("--set=training.steps=13", "--set=gaps.strategy=seq_orig", "--set=vocab.size=140"):
        assert more in cli(*train, *FLAGS, more, check=False).err


@pytest.mark.slow
def test_it_survives_a_kill_and_gives_the_same_folder(cli, server, tmp_path):
    whole = Path(cli(*PREPARE, f"--data_dir={tmp_path}/whole").out.strip())
    answer, reached, released = (
        server.pages[f"/cdn/{FILES[4]}"],
        threading.Event(),
        threading.Event(),
    )

    def hang(request):
        reached.set()
        released.wait()
        return 404, {}, b""

    server.pages[f"/cdn/{FILES[4]}"] = hang
    hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
    command = [*PREPARE, f"--data_dir={tmp_path}/data"]
    with contextlib.ExitStack() as stack:
        stack.callback(released.set)
        process = subprocess.Popen(
            [sys.executable, "-m", "sumlab", *command, "--workers=2"], env=os.environ | hub
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        while not reached.wait(0.1):
            assert process.poll() is None
        assert "Another `sumlab prepare` is writing" in cli(*command, check=False).err
        workers = psutil.Process(process.pid).children()
        process.kill()
        while any(map(is_alive, workers)):  # They must not go on without their launcher.
            time.sleep(0.05)

    [folder] = (tmp_path / "data" / "sumlab-prepared").iterdir()
    assert len(workers) >= 2
    assert not (folder / "prepared.json").exists()
    finished = {FILES[n] for n in range(4) if any(folder.glob(f"train-{ORDER[n]:05}-00002.done"))}
    server.pages[f"/cdn/{FILES[4]}"] = answer
    server.asked.clear()
    resumed = cli(*command).err
    assert "resuming after" in resumed
    assert "Learning the vocabulary" not in resumed
    assert len(finished) >= 3
    assert finished.isdisjoint(c4_hub.fetched(server))
    assert (folder.name, files_in(folder)) == (whole.name, files_in(whole))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def exam(news, tmp_path):
    """Data to fine-tune on, whose validation split has one of C4's pages and a part of another."""
    pages = c4_hub.texts(FILES[0])
    rows = [json.loads(line) for line in (news / "validation.jsonl").read_text().splitlines()]
    rows[0]["document"], rows[1]["document"] = pages[0], pages[1][:200]
    write_rows(tmp_path / "exam" / "validation.jsonl", rows)
    (tmp_path / "exam" / "train.jsonl").write_bytes((news / "train.jsonl").read_bytes())
    return tmp_path / "exam"


@pytest.mark.slow
def test_a_study_finds_one_folder_for_all_its_ratios(cli, server, exam, tmp_path):
    run = ["run", "--study=gsr", "--corpus=c4", f"--data={exam}", f"--data_dir={tmp_path}", *FLAGS]
    plan = json.loads(cli(*run, "--dry_run", "--json").out)
    run.append(f"--workdir={tmp_path}/runs")
    command = cli(*run, check=False).err.splitlines()[-1].strip()
    assert {row["data_command"] for row in plan["stages"] if not row["data_ready"]} == {command}
    assert server.asked == []

    outcome = cli(*shlex.split(command)[1:])
    [folder] = outcome.out.splitlines()
    assert "2 excluded for overlap" in outcome.err
    assert json.loads(cli(*run, "--dry_run", "--json").out)["totals"]["data_ready"]
    server.asked.clear()
    assert "ratio 0.45" in cli(*run).out
    first = [(s["name"], s["data"]) for s in stages(tmp_path / "runs") if s["data"] != str(exam)]
    assert sorted(first) == [("pretrain", folder), ("pretrain", folder), ("vocab", folder)]
    assert server.asked == []


def test_each_vocabulary_gets_a_folder_and_masked_words_share_their_vocabulary(cli, tmp_path):
    flags = [*PREPARE, f"--data_dir={tmp_path}"]
    folders = cli(*flags, "--study=pegasus_vocab", "--grid=vocab.size=150").out.split()
    kinds = [open_dataset(folder).record["vocab"]["kind"] for folder in folders]
    assert kinds == ["unigram", "bpe"]
    flags.append("--set=controls=false")
    outcome = cli(*flags, "--study=objective")
    assert "Learning the vocabulary" not in outcome.err
    gaps, masked = outcome.out.split()
    assert gaps == folders[0]
    system = configure(pegasus.pretrain("test", "c4"), {"gaps.preset": "mlm"}).config
    store = open_features(open_dataset(masked), system, load_tokenizer(Path(gaps)), "train", None)
    assert [store.id(row) for row in range(5)] == [f"{ORDER[0]}/{row}" for row in range(5)]
    refused = cli(*flags, "--study=objective", f"--output={tmp_path}/one", check=False)
    assert "These rows need 2 folders" in refused.err


def test_the_corpus_study_reads_the_news_part_too(cli, server, tmp_path):
    c4_hub.serve_c4(server, ["realnewslike"])
    corpora = "--grid=corpus=hf:allenai/c4/realnewslike,c4"
    flags = ["--study=corpus", "--scale=test", corpora, f"--data_dir={tmp_path}"]
    news, web = (open_dataset(folder) for folder in cli("prepare", *flags).out.split())
    assert (news.name, web.name) == ("c4/realnewslike", "c4")
    assert prepared_from(str(news.folder)) == "hf:allenai/c4/realnewslike"
    assert news.record["made_by"] == web.record["made_by"]
    # Of each, two files for the vocabulary, two for training and one for validation.
    assert len(set(c4_hub.fetched(server))) == 10


def test_a_short_training_streams_just_its_own_rows(cli, server, monkeypatch, shared_workdir):
    monkeypatch.setattr(preparations, "MOST_IN_PROCESS", 48)
    train = ["train", "--recipe=pegasus_pretrain", "--data=c4", f"--workdir={shared_workdir}"]
    model = Path(cli(*train, *FLAGS).out.splitlines()[-1])
    assert read_record(model / "training.json")["examples"] == 44
    # The first 200 rows show whether the columns are right.
    first = [c4_hub.shard("en", "train", number) for number in range(17)]
    assert {path for path in c4_hub.fetched(server) if "train" in path} == {*FILES[:4], *first}


@pytest.mark.parametrize("scale", ["paper", "gpu"])
def test_a_large_training_is_refused_before_anything_is_fetched(cli, server, tmp_path, scale):
    refused = cli("run", "--study=gsr", f"--scale={scale}", f"--workdir={tmp_path}", check=False)
    assert refused.err.endswith(f"first run:\n  sumlab prepare --study=gsr --scale={scale}\n")
    assert server.asked == []


def test_a_study_takes_no_folder_that_may_hold_its_evaluation_text(cli, exam, tmp_path):
    flags = [f"--data_dir={tmp_path}", *FLAGS]
    plain = cli("prepare", "--data=c4", *flags).out
    run = ["run", "--study=gsr", "--corpus=c4", f"--data={exam}", *flags]
    assert not json.loads(cli(*run, "--dry_run", "--json").out)["totals"]["data_ready"]
    refused = cli(*run, f"--workdir={tmp_path}/runs", check=False)
    outcome = cli(*shlex.split(refused.err.splitlines()[-1])[1:])
    assert "2 excluded for overlap" in outcome.err
    assert outcome.out != plain
