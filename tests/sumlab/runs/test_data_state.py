import pytest

from experiments.recipes import pegasus
from sumlab.runs import preparations
from sumlab.runs.data_state import DataState, data_state
from sumlab.runs.stage import configure
from sumlab.runs.workspace import Workspace
from tests.sumlab.data.remote import server as server


@pytest.fixture
def workspace(tmp_path, server):
    (folder := tmp_path / "my data").mkdir()
    yield Workspace(tmp_path, str(folder), prepare_command="PREPARE")
    assert server.asked == []


def test_ratios_share_a_place_and_vocabularies_do_not(workspace):
    changes = [{}, {"gaps.ratio": 0.6}, {"vocab.size": 32_000}, {"training.steps": 250_000}]
    stages = [configure(pegasus.pretrain("paper", "c4"), change) for change in changes]
    usual, ratio, vocab, half = (data_state(stage, workspace) for stage in stages)
    assert (usual.ready, usual.command, usual.disk_bytes) == (False, "PREPARE", 2 * half.disk_bytes)
    assert usual == ratio != vocab
    assert data_state(stages[0].vocab, workspace) == DataState(False, "PREPARE")


@pytest.mark.parametrize(
    ("data", "command"),
    [
        ("xsum", "sumlab data --data=xsum '--data_dir=FOLDER'"),
        ("newsroom", "sumlab data --data=newsroom '--data_dir=FOLDER'  # It says what you have"),
        ("absent.csv", "# There is no file or folder absent.csv"),
        ("mix:synthetic,gigaword", "sumlab data --data=gigaword"),
    ],
)
def test_data_from_elsewhere_names_what_fetches_it(workspace, data, command):
    state = data_state(pegasus.finetune("paper", data), workspace)
    assert not state.ready
    assert state.command.startswith(command.replace("FOLDER", workspace.data_dir))


def test_local_data_is_ready_unless_it_is_too_large_to_featurize(workspace, news, monkeypatch):
    stage = pegasus.finetune("paper", str(news))
    assert data_state(stage, workspace).ready
    assert data_state(stage.init, workspace).ready
    monkeypatch.setattr(preparations, "VAST_BYTES", 1)
    assert data_state(stage, workspace).ready
    assert data_state(stage.init, workspace).command == "PREPARE"
    assert data_state(configure(stage.init, {"training.max_examples": 1000}), workspace).ready


def test_an_edit_of_local_files_parts_them_from_what_was_prepared(cli, news, tmp_path):
    (path := tmp_path / "web.jsonl").write_bytes((news / "train.jsonl").read_bytes())
    [folder] = cli(
        "prepare", "--scale=test", f"--data={path}", f"--data_dir={tmp_path}"
    ).out.split()

    def found():
        stage = pegasus.pretrain("test", f"split:{path}")  # As `train` asks for one table.
        return preparations.find_prepared(stage, Workspace(tmp_path, str(tmp_path)), ())

    assert str(found().folder) == folder
    path.write_bytes(path.read_bytes().swapcase().replace(b"DOCUMENT", b"document"))
    assert found() is None
