"""Kills, signals and failed writes: each run must end as an unbroken one does, to the bit."""

import contextlib
import json
import logging
import resource
import shutil
import signal

import orbax.checkpoint as ocp
import pytest

from experiments.commands import train as train_command
from sumlab.base.errors import InputError, Terminated, TrainingError, outcome
from sumlab.base.formats import read_record
from sumlab.training import checkpoints, steps
from sumlab.training.checkpoints import Checkpoints
from tests.sumlab.training.layouts import Toy, logged


def saved(folder):
    return sorted(path.name for path in (folder / "checkpoints").iterdir())


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A run that saves after every step, and copies of its folder as kills would leave it."""
    root = tmp_path_factory.mktemp("faults")
    run, write, save = root / "run", checkpoints.write_record, Checkpoints.save

    def write_and_copy(path, record):
        if "latest" not in record:  # A checkpoint's checksums, and not the index.
            return write(path, record)
        shutil.copytree(run, root / f"uncommitted-{record['latest']}", dirs_exist_ok=True)
        write(path, record)
        shutil.copytree(run, root / f"unpruned-{record['latest']}", dirs_exist_ok=True)

    def save_also_as_before(self, index, state):
        if index.latest == 6:
            shutil.copytree(run, root / "old", ignore=shutil.ignore_patterns("checkpoints*"))
            options = ocp.CheckpointManagerOptions(best_fn=lambda m: m["loss"], best_mode="min")
            with ocp.CheckpointManager(root / "old" / "checkpoints", options=options) as manager:
                arguments = ocp.args.StandardSave(state._asdict())
                manager.save(6, args=arguments, metrics=index.best_metrics)
        save(self, index, state)

    run.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "write_record", write_and_copy)
        patch.setattr(Checkpoints, "save", save_also_as_before)
        return root, Toy(run).train(checkpoint_seconds=0)


@pytest.fixture
def finishes(unbroken, caplog):
    def check(folder, step):
        caplog.set_level(logging.INFO, "sumlab")
        assert Toy(folder).train().tobytes() == unbroken[1].tobytes()
        assert f"resuming from step {step}" in caplog.messages
        assert logged(folder) == logged(unbroken[0] / "run")
        assert saved(folder) == saved(unbroken[0] / "run")

    return check


def test_a_checkpoint_saved_by_time_is_never_the_best(unbroken):
    found = [read_record(unbroken[0] / f"unpruned-{n}" / "checkpoints.json") for n in (2, 5)]
    assert [(index["latest"], index["best"]) for index in found] == [(2, 0), (5, 3)]
    assert saved(unbroken[0] / "unpruned-5") == ["3", "4", "5"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "is missing"),
        ({"latest": 7}, "names step 7"),
        ({"validated": None}, "no usable 'validated'"),
        ({"best_metrics": {"loss": "low"}}, "no loss"),
    ],
)
def test_a_damaged_index_costs_no_checkpoint(unbroken, tmp_path, change, message):
    folder = shutil.copytree(unbroken[0] / "unpruned-5", tmp_path / "run")
    index = folder / "checkpoints.json"
    if change:
        index.write_text(json.dumps(json.loads(index.read_text()) | change))
    else:
        index.unlink()
    with pytest.raises(InputError, match=message):
        Toy(folder).train()
    assert saved(folder) == ["3", "4", "5"]


@pytest.mark.parametrize(("moment", "step"), [("uncommitted-6", 5), ("unpruned-8", 8), ("old", 6)])
def test_a_killed_or_older_run_continues(unbroken, finishes, tmp_path, moment, step):
    folder = shutil.copytree(unbroken[0] / moment, tmp_path / "run")
    if moment != "old":  # Half written in one case, and half deleted in the other.
        shutil.rmtree(folder / "checkpoints" / ("6" if step == 5 else "7") / "default" / "d")
    finishes(folder, step)


@pytest.mark.parametrize(
    ("number", "step", "status"), [(signal.SIGINT, 4, 130), (signal.SIGTERM, 6, 143)]
)
def test_a_signal_saves_first_and_leaves_a_validation_for_later(
    finishes, tmp_path, number, step, status
):
    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt) as caught:
        Toy(tmp_path, {step: lambda: signal.raise_signal(number)}).train()
    assert isinstance(caught.value, Terminated) == (number == signal.SIGTERM)
    assert outcome(caught.value)[0] == status
    assert [row["step"] for row in logged(tmp_path) if row["split"] == "validation"] == [3]
    assert signal.getsignal(number) == handler
    finishes(tmp_path, step)


@contextlib.contextmanager
def small_files_only():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_write_that_really_fails_gives_one_line_and_keeps_the_last_checkpoint(
    cli, unbroken, finishes, tmp_path, monkeypatch, caplog
):
    folder = shutil.copytree(unbroken[0] / "unpruned-8", tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", small_files_only()(Checkpoints.save))
        patch.setattr(train_command, "run", lambda _: Toy(folder).train())
        status, _, errors = cli("train", check=False)
    resuming, validation, message = errors.splitlines()
    assert (resuming, validation.split(":")[0]) == ("resuming from step 8", "step 9 validation")
    assert message.startswith(f"sumlab: Cannot write {folder}/checkpoints/9: File too large.")
    assert (status, caplog.records) == (1, [])
    finishes(folder, 8)


def test_weights_that_overflow_on_a_finite_gradient_are_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "make_optimizer", lambda *_: steps.optax.sgd(3e38))
    with pytest.raises(TrainingError, match="weights are not finite at step 1"):
        Toy(tmp_path).train(checkpoint_seconds=0)
    assert saved(tmp_path) == []


def test_a_zeroed_block_in_a_checkpoint_is_noticed(unbroken, tmp_path):
    folder = shutil.copytree(unbroken[0] / "unpruned-8", tmp_path / "run")
    files = (path for path in (folder / "checkpoints/8/default").rglob("d/*") if path.is_file())
    path = max(files, key=lambda path: path.stat().st_size)
    path.write_bytes(path.read_bytes()[:16] + bytes(16) + path.read_bytes()[32:])
    with pytest.raises(InputError, match=r"checkpoints/8: the checksum of .* does not match"):
        Toy(folder).train()
