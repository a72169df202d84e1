"""Models by name, from a stand-in for huggingface_hub's two calls."""

import shutil
import types
from pathlib import Path

import huggingface_hub
import pytest

import sumlab
from pegasus_gsg.hugging_face.files import hub_files
from sumlab.systems.models import open_model
from tests.pegasus_gsg.hugging_face.ours import CHECKPOINTS

COMMIT = "c" * 40


class Hub:
    def __init__(self, cache):
        self.snapshot, self.asked, self.online = cache / COMMIT, [], True
        self.snapshot.mkdir(parents=True)

    def download(self, repository, name, revision=None):
        self.asked.append(name)
        if repository != "owner/bart" or not (self.online or (self.snapshot / name).exists()):
            raise huggingface_hub.errors.LocalEntryNotFoundError("No connection.")
        assert revision == (None if name == "config.json" else COMMIT)
        return shutil.copy(CHECKPOINTS / "bart" / name, self.snapshot)

    def model_info(self, repository, revision):
        if not self.online:
            raise ConnectionError
        names = [path.name for path in (CHECKPOINTS / "bart").iterdir()] + ["pytorch_model.bin"]
        return types.SimpleNamespace(siblings=[types.SimpleNamespace(rfilename=n) for n in names])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "cache")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda: hub)
    monkeypatch.chdir(tmp_path)
    yield hub
    hub_files.cache_clear()


def test_only_the_files_needed_are_fetched_and_then_serve_offline(hub):
    sumlab.load("owner/bart")
    needed = ["config.json", "generation_config.json", "vocab.json", "merges.txt"]
    assert hub.asked == [*needed, "model.safetensors"]
    hub_files.cache_clear()
    hub.online = False
    stored = open_model(Path("owner/bart"))
    assert stored.system() == open_model(CHECKPOINTS / "bart").system()
    assert stored.read()[0].size == 341
    assert stored.fingerprint().endswith(COMMIT)


def test_a_dry_run_fetches_no_weights(hub, cli):
    flags = ["--recipe=pegasus_finetune", "--scale=test", "--data=absent", "--init=owner/bart"]
    assert "finetune" in cli("train", *flags, "--dry_run").out
    assert hub.asked == ["config.json", "generation_config.json"]
    hub_files.cache_clear()
    hub.online = False
    with pytest.raises(sumlab.InputError, match=r"out of reach\) has no"):
        sumlab.load("owner/bart")


@pytest.mark.parametrize(
    "path", ["runs/typo", "./owner/bart", "owner/bart/", "a/b/c", "typo", Path("owner/bart")]
)
def test_a_mistyped_path_never_reaches_the_hub(hub, path):
    Path("runs").mkdir()
    with pytest.raises(sumlab.InputError, match="there is no such folder"):
        sumlab.load(path)
    assert not hub.asked


def test_a_name_that_could_be_either_says_both(hub):
    with pytest.raises(sumlab.InputError, match="no such folder, and the Hugging Face Hub could"):
        sumlab.load("rnus/model")


def test_a_prefix_reaches_the_hub_past_a_folder_of_the_owners_name(hub):
    Path("owner").mkdir()
    assert open_model(Path("hf:owner/bart")).system().model.norm == "post"
