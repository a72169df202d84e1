import json
import logging
import struct

import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboardX.proto.event_pb2 import Event

from sumlab.base.config import override
from sumlab.base.errors import TrainingError
from sumlab.nn.weights import Blueprint
from sumlab.training.checkpoints import CHECKPOINTS
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab.training.pipeline import training_batches, validation_batches
from sumlab.training.steps import Steps
from sumlab.training.trainer import Trainer

# Epochs end after steps 3, 6 and 9, the first phase after 5, and checkpoints follow 2, 4, 6...
CONFIG = TrainingConfig(
    steps=10,
    batch_size=4,
    source_length=4,
    target_length=2,
    schedule="2/1:5",
    optimizer=OptimizerConfig(learning_rate=0.3, decay="linear"),
    validate_every=2,
    log_every=1,
)
PAIRS = [([1, n + 2, 1, 15 - n], [5, 5 + n % 3]) for n in range(10)]
# Entry 1 climbs towards 5, passing 1 at step 4: the loss on these falls and then rises.
OVERSHOT = [([1], [1])]


@pytest.fixture(scope="module")
def train(toy_task, make_store):
    def run(folder, config=CONFIG, *, pairs=PAIRS, validation=PAIRS[:5], die_at_validation=None):
        seen = []

        def inspect(model):
            seen.append(np.array(model.values[...]))
            if len(seen) == die_at_validation:
                raise KeyboardInterrupt
            return {"entry": float(seen[-1][1])}

        stores = make_store(pairs), make_store(validation)
        trainer = Trainer(toy_task(dropout=0.3), config, *stores, folder, inspect)
        return trainer.run(trainer.blueprint.initialize(0)), seen

    return run


@pytest.fixture(scope="module")
def unbroken(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return folder, train(folder)[0]


def read_log(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{name: x for name, x in row.items() if "_per_second" not in name} for row in rows]


def saved_steps(folder):
    return sorted(path.name for path in (folder / CHECKPOINTS).iterdir())


def assert_same_run(folder, trained, unbroken):
    assert trained.weights["values"].tobytes() == unbroken[1].weights["values"].tobytes()
    assert (trained.step, trained.validation) == (unbroken[1].step, unbroken[1].validation)
    assert read_log(folder) == read_log(unbroken[0])


def test_each_step_is_logged_once_and_validation_improves(unbroken):
    folder, trained = unbroken
    log = read_log(folder)
    assert [row["step"] for row in log if row["split"] == "train"] == list(range(1, 11))
    assert [row["step"] for row in log if row["split"] == "validation"] == [2, 4, 6, 8, 10]
    assert log[-1] == {"step": 10, "split": "validation", **trained.validation}


def test_validation_is_a_mean_over_tokens_without_dropout(unbroken):
    values = np.asarray(unbroken[1].weights["values"])
    errors = [values[source].mean() - n for source, target in PAIRS[:5] for n in target]
    assert unbroken[1].validation["loss"] == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("validation", [1, 2, 4])
def test_resumed_equals_uninterrupted(train, unbroken, tmp_path, validation):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, die_at_validation=validation)
    trained, seen = train(tmp_path)
    assert len(seen) == 6 - validation  # Starting over would give the same weights too.
    assert_same_run(tmp_path, trained, unbroken)


def test_a_half_written_checkpoint_and_log_line_are_ignored(train, unbroken, tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, die_at_validation=3)
    partial = tmp_path / CHECKPOINTS / "6.orbax-checkpoint-tmp"
    partial.mkdir()
    (partial / "_CHECKPOINT_METADATA").write_text('{"item_hand')
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 6, "spl')
    with caplog.at_level(logging.INFO, "sumlab"):
        trained, _ = train(tmp_path)
    assert "resuming from step 4" in caplog.text
    assert_same_run(tmp_path, trained, unbroken)


@pytest.mark.slow
def test_the_best_checkpoint_is_returned_also_after_a_resume(train, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    best, seen = train(whole, validation=OVERSHOT)
    assert best.step == 4
    np.testing.assert_array_equal(best.weights["values"], seen[1])
    assert saved_steps(whole) == ["10", "4"]

    with pytest.raises(KeyboardInterrupt):
        train(broken, validation=OVERSHOT, die_at_validation=5)
    for validations_left in (1, 0):
        trained, seen = train(broken, validation=OVERSHOT)
        assert len(seen) == validations_left
        assert_same_run(broken, trained, (whole, best))


def test_only_the_best_weights_so_far_are_kept(toy_task, make_store, tmp_path):
    kept = []
    stores = make_store(PAIRS), make_store(OVERSHOT)
    trainer = Trainer(
        toy_task(dropout=0.3),
        CONFIG,
        *stores,
        tmp_path,
        keep=lambda w: kept.append(np.array(w["values"])),
    )
    best = trainer.run(trainer.blueprint.initialize(0))
    assert (best.step, len(kept)) == (4, 2)
    np.testing.assert_array_equal(kept[-1], best.weights["values"])


def test_a_failed_save_fails_the_job_and_a_rerun_recovers(train, unbroken, tmp_path, monkeypatch):
    async def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, die_at_validation=4)
    with monkeypatch.context() as patch:
        patch.setattr(ocp.StandardCheckpointHandler, "async_save", disk_full)
        with pytest.raises(OSError, match="No space left"):
            train(tmp_path)
    trained, seen = train(tmp_path)
    assert len(seen) == 2
    assert_same_run(tmp_path, trained, unbroken)


@pytest.mark.parametrize("log_every", [1, 50])
def test_a_non_finite_update_is_named_and_not_saved(
    train, toy_task, make_store, tmp_path, log_every
):
    config = override(CONFIG, {"log_every": log_every})
    third = list(training_batches(toy_task(), make_store(PAIRS), config, 0))[2].indices
    pairs = [(s, [99, 99] if n == third[0] else t) for n, (s, t) in enumerate(PAIRS)]
    ids = ", ".join(f"é{index}" for index in third)
    with pytest.raises(TrainingError, match=rf"step 3, on examples {ids}\."):
        train(tmp_path, config, pairs=pairs)
    assert saved_steps(tmp_path) == ["2"]
    assert read_log(tmp_path)[-1]["step"] == 2


def test_a_non_finite_validation_loss_is_not_saved(train, tmp_path):
    with pytest.raises(TrainingError, match="validation loss is not finite at step 2"):
        train(tmp_path, validation=[([1], [99])])
    assert saved_steps(tmp_path) == []


def one_step(task, store, step=1, seed=0):
    blueprint = Blueprint(task.init)
    steps = Steps(task, blueprint, override(CONFIG, {"seed": seed}))
    batch = validation_batches(task, store, CONFIG)[0]
    state, _ = steps.train(steps.initial_state(blueprint.initialize(0)), batch, step)
    return (state.weights["values"] - blueprint.initialize(0)["values"]).tolist()


def test_a_non_finite_update_is_not_applied(toy_task, make_store):
    assert one_step(toy_task(), make_store([([1], [99])])) == [0] * 16


def test_dropout_depends_on_the_seed_and_the_step(toy_task, make_store):
    task, store = toy_task(dropout=0.5), make_store(PAIRS)
    first = one_step(task, store)
    assert one_step(task, store) == first
    assert one_step(task, store, step=2) != first
    assert one_step(task, store, seed=1) != first


def test_tensorboard_gets_what_the_log_gets(unbroken):
    (path,) = (unbroken[0] / "tensorboard").iterdir()
    stored, found = path.read_bytes(), {}
    while stored:  # A record is a length of 8 bytes, a checksum of 4, an event and a checksum.
        (length,) = struct.unpack_from("<Q", stored)
        event = Event.FromString(stored[12 : 12 + length])
        found |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
        stored = stored[16 + length :]
    for row in read_log(unbroken[0]):
        assert found[f"{row['split']}/loss", row["step"]] == pytest.approx(row["loss"])
