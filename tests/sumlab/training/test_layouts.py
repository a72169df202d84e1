"""The same numbers on one device, on four, and from two processes."""

import functools
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from sumlab.nn.weights import Blueprint
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import read_weights
from tests.sumlab.training import layouts
from tests.sumlab.training.layouts import logged
from tests.sumlab.training.workers import ON_FOUR_DEVICES, TRAIN

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
on_one_device = functools.cache(layouts.gradients)


def launch(*arguments, hosts=1, devices):
    """The exit status, output and errors of each process."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    variables = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    variables |= {"JAX_NUM_CPU_DEVICES": str(devices), "SUMLAB_HOSTS": str(hosts)}
    with tempfile.TemporaryDirectory() as name:
        streams = [[Path(name, f"{n}.{kind}") for kind in ("out", "err")] for n in range(hosts)]
        processes = []
        try:
            for index, (out, err) in enumerate(streams):
                own = {"SUMLAB_HOST_INDEX": str(index), "JAX_COORDINATOR_ADDRESS": address}
                command = [sys.executable, "-m", "tests.sumlab.training.workers", *arguments]
                with out.open("w") as stdout, err.open("w") as stderr:
                    processes.append(
                        subprocess.Popen(
                            command, cwd=ROOT, env=variables | own, stdout=stdout, stderr=stderr
                        )
                    )
            statuses = [process.wait(500) for process in processes]  # So that no failure hangs.
        finally:
            for process in processes:
                process.kill()
        return [(s, *map(Path.read_text, pair)) for s, pair in zip(statuses, streams, strict=True)]


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=2e-6, err_msg=name)


def assert_same_rows(found, expected):
    assert found == [pytest.approx(row, abs=1e-5) for row in expected]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return layouts.Toy(folder).train(), logged(folder)


def assert_finishes(folder, step, unbroken, caplog):
    caplog.set_level(logging.INFO, "sumlab")
    weights = []
    Workspace(folder).ensure(folder / "toy", lambda toy: weights.append(layouts.Toy(toy).train()))
    assert f"resuming from step {step}" in caplog.messages
    np.testing.assert_allclose(weights[0], unbroken[0], atol=1e-5)
    assert_same_rows(logged(folder / "toy"), unbroken[1])


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    folder = tmp_path_factory.mktemp("four")
    with pytest.raises(KeyboardInterrupt, match="Step 2 is saved"):
        layouts.Toy(folder / "toy", {2: lambda: signal.raise_signal(signal.SIGINT)}).train()
    ((status, _, errors),) = launch("four_devices", folder, devices=4)
    assert status == -signal.SIGKILL, errors
    return folder


@pytest.fixture(scope="module")
def two(tmp_path_factory, news):
    folder = tmp_path_factory.mktemp("two")
    processes = launch("two_hosts", folder, news, hosts=2, devices=2)
    assert [status for status, _, _ in processes] == [143, 143], processes
    return folder, processes


def test_accumulation_weighs_targets_of_2_and_20_tokens_as_one_batch_does():
    assert_close(layouts.gradients("toy", microbatches=4), on_one_device("toy"))


@pytest.mark.parametrize(("family", "layout", "microbatches"), ON_FOUR_DEVICES)
def test_four_devices_give_the_loss_and_gradients_of_one(four, family, layout, microbatches):
    found = np.load(four / f"{family}-{layout}-{microbatches}.npz")
    assert_close(dict(found), on_one_device(family))


def test_four_devices_in_the_forms_of_a_gpu_give_the_same(four):
    assert_close(dict(np.load(four / "as-gpu.npz")), on_one_device("pegasus"))


def test_sharded_weights_start_as_unsharded_ones_do(four):
    facts = json.loads((four / "facts.json").read_text())
    assert (facts["devices"], facts["shards"]) == (4, [[1, 4]] * 4)
    whole = Blueprint(layouts.ToyTask(shape=(4, 4)).init).initialize(7)["values"]
    np.testing.assert_allclose(facts["fresh"], whole, rtol=1e-6)


@pytest.mark.parametrize("family", ["pointer", "pegasus"])
def test_four_devices_decode_five_examples_as_one_does(four, family):
    expected = layouts.summaries(family)
    assert [row["id"] for row in expected] == list("01234")
    assert len({row["summary"] for row in expected}) > 1
    assert_same_rows(json.loads((four / "facts.json").read_text())[family], expected)


def test_a_run_goes_from_one_device_to_four_is_killed_and_ends_on_one(four, unbroken, caplog):
    assert sorted(path.name for path in (four / "toy" / "checkpoints").iterdir())[-2:] == ["6", "9"]
    assert_finishes(four, 6, unbroken, caplog)


@pytest.mark.parametrize("leader", [True, False])
def test_two_processes_give_the_loss_and_gradients_of_one(two, leader):
    assert_close(dict(np.load(two[0] / f"gradients-{leader}.npz")), on_one_device("toy"))


def test_two_processes_train_as_one_and_the_leader_prints(two, cli, news, shared_workdir):
    alone = Path(cli(*TRAIN, f"--data={news}", f"--workdir={shared_workdir}").out.strip())
    folder, ((_, printed, _), (_, silence, _)) = two
    (model,) = printed.splitlines()
    assert (model, silence) == (str(folder / "stages" / alone.name), "")
    assert_close(read_weights(Path(model)), read_weights(alone))
    assert_same_rows(logged(Path(model)), logged(alone))


def test_a_signal_to_one_host_stops_both_at_one_saved_step(two, unbroken, caplog):
    folder, processes = two
    for _, _, errors in processes:
        assert "Terminated. Step 5 is saved" in errors.splitlines()[-1]
    assert len(processes[1][2].splitlines()) == 1
    assert_finishes(folder, 5, unbroken, caplog)


def test_an_error_on_one_host_ends_both(tmp_path):
    assert launch("one_host_fails", tmp_path, hosts=2, devices=1) == [
        (2, "", "sumlab: Host 1: The second host has a fault.\n"),
        (2, "", "sumlab: The second host has a fault.\n"),
    ]
    assert not (tmp_path / "stage" / "complete.json").exists()
