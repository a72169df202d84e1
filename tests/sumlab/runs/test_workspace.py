import concurrent.futures
import json
import logging
import threading

import pytest

from experiments.recipes.pointer_generator import pointer
from sumlab.base.errors import InputError
from sumlab.base.formats import FORMAT_VERSION, read_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.runs import workspace as workspace_module
from sumlab.runs.predict import PredictConfig
from sumlab.runs.study import evaluate
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace, code_version
from sumlab.systems.system import System
from sumlab.text.vocab import VocabConfig
from sumlab_zoo.baselines import Lead


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO, "sumlab")


def test_a_folder_records_its_config_data_and_code(tmp_path, news):
    stage = Vocab(config=VocabConfig(size=20), data=str(news))
    workspace = Workspace(tmp_path)
    folder = workspace.complete(stage)
    assert folder == tmp_path / "stages" / f"vocab-{workspace.key(stage)}"
    record = read_record(folder / "stage.json")
    assert record["settings"] | {"file": None} == record["config"]  # The file is keyed by content.
    assert (record["settings"]["size"], record["settings"]["kind"]) == (20, "word")
    assert record["fingerprints"] == {"train": workspace.dataset(str(news)).fingerprint("train")}
    assert read_record(folder / "complete.json")["code"] == code_version()


def test_a_complete_folder_is_reused_in_silence(tmp_path, caplog):
    made = []
    for _ in range(2):
        Workspace(tmp_path).ensure(tmp_path / "a", made.append)
    assert made == [tmp_path / "a"]
    assert not caplog.messages


def test_an_interrupted_folder_is_continued_with_its_files(tmp_path):
    def die(folder):
        (folder / "progress").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Workspace(tmp_path).ensure(tmp_path / "a", die)
    found = []
    Workspace(tmp_path).ensure(tmp_path / "a", lambda folder: found.extend(folder.iterdir()))
    assert found == [tmp_path / "a" / "progress"]


def test_work_of_other_code_is_reused_with_one_notice(tmp_path, monkeypatch, caplog):
    made = []
    for version in (code_version(), "newer"):
        monkeypatch.setattr(workspace_module, "code_version", lambda version=version: version)
        workspace = Workspace(tmp_path)
        for name in "ab":
            workspace.ensure(tmp_path / name, made.append)
    assert len(made) == 2
    (notice,) = caplog.messages
    assert code_version() in notice
    assert "--force" in notice


def test_force_starts_from_an_empty_folder_once(tmp_path):
    Workspace(tmp_path).ensure(tmp_path / "a", lambda folder: (folder / "stale").touch())
    forced, found = Workspace(tmp_path, force=True), []
    for _ in range(2):
        forced.ensure(tmp_path / "a", lambda folder: found.append(list(folder.iterdir())))
    assert found == [[]]


def test_a_second_writer_waits_and_then_reuses_the_firsts_work(tmp_path, monkeypatch):
    waiting, made, second = threading.Event(), [], []
    monkeypatch.setattr(workspace_module.logger, "info", lambda *_: waiting.set())

    def first(folder):
        second.append(pool.submit(Workspace(tmp_path).ensure, folder, made.append))
        assert waiting.wait(timeout=60)  # The limit only keeps a failure from hanging.
        assert not second[0].done()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        Workspace(tmp_path).ensure(tmp_path / "a", first)
    assert second[0].result() == tmp_path / "a"
    assert made == []


@pytest.mark.parametrize(
    ("version", "message"), [(FORMAT_VERSION + 1, "Upgrade sumlab"), (None, "no format_version")]
)
def test_a_newer_or_foreign_record_is_refused(tmp_path, version, message):
    made = []
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "complete.json").write_text(json.dumps({"format_version": version}))
    with pytest.raises(InputError, match=message):
        Workspace(tmp_path).ensure(tmp_path / "a", made.append)
    assert made == []


def test_a_stage_is_redone_when_its_parent_was(tmp_path, news):
    score = evaluate(Lead(), str(news), PredictConfig())
    right = read_record(Workspace(tmp_path).complete(score) / "scores.json")

    predictions = Workspace(tmp_path, force=True).complete(score.predictions) / "predictions.jsonl"
    write_rows(predictions, [row | {"summary": "Zzz."} for _, row in read_rows(predictions)])
    redone = read_record(Workspace(tmp_path).complete(score) / "scores.json")
    assert right["scores"]["rouge1"] > redone["scores"]["rouge1"] == 0


def test_a_systems_version_is_part_of_the_key(tmp_path, news, monkeypatch):
    stages = [evaluate(Lead(), str(news), PredictConfig()), pointer("test", str(news))]
    before = {Workspace(tmp_path).key(stage) for stage in stages}
    monkeypatch.setattr(System, "version", System.version + 1)
    assert before.isdisjoint(Workspace(tmp_path).key(stage) for stage in stages)
