"""How the environment is read, and how processes on loopback end together."""

import os
import socket
import subprocess
import sys
from unittest import mock

import pytest

from sumlab.base.errors import InputError
from sumlab.runtime import hosts

EXPLICIT = {"SUMLAB_HOSTS": "2", "SUMLAB_HOST_INDEX": "1", "JAX_COORDINATOR_ADDRESS": "127.0.0.1:9"}


def initialized_with(variables):
    with (
        mock.patch("jax.distributed.initialize") as initialize,
        mock.patch("jax.devices"),
        mock.patch.dict(os.environ, variables, clear=True),
    ):
        hosts._connect()
    return initialize.call_args and initialize.call_args.kwargs


@pytest.mark.parametrize("variables", [{}, {"SUMLAB_HOSTS": ""}, {"SUMLAB_HOSTS": "1"}])
def test_nothing_is_detected_unasked(variables):
    assert initialized_with({"SLURM_STEP_NODELIST": "a", "TPU_WORKER_ID": "0", **variables}) is None


def test_explicit_settings_switch_detection_off_and_keep_to_loopback():
    assert initialized_with(EXPLICIT) == {
        "coordinator_address": "127.0.0.1:9",
        "coordinator_bind_address": "127.0.0.1:9",
        "num_processes": 2,
        "process_id": 1,
        "cluster_detection_method": "deactivate",
    }


@pytest.mark.parametrize(
    ("variables", "method"),
    [
        ({"SUMLAB_HOSTS": "slurm", "SLURM_STEP_NODELIST": "a"}, "slurm"),
        ({"SUMLAB_HOSTS": "tpu"}, "gcetpu"),
        ({"SUMLAB_HOSTS": "tpu", "TPU_WORKER_HOSTNAMES": "a"}, "gketpu"),
    ],
)
def test_only_the_named_kind_of_cluster_is_detected(variables, method):
    assert initialized_with(variables) == {"cluster_detection_method": method}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"SUMLAB_HOSTS": "many"}, "number of processes, slurm or tpu"),
        ({"SUMLAB_HOSTS": "0"}, "number of processes, slurm or tpu"),
        ({"SUMLAB_HOSTS": "slurm"}, "srun"),
        ({"SUMLAB_HOST_INDEX": "2"}, "from 0 to 1"),
        ({"JAX_COORDINATOR_ADDRESS": "127.0.0.1"}, "HOST:PORT"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        initialized_with(EXPLICIT | change)


# A TPU slice numbers its hosts by their places in it, so the coordinator may get any number.
RENUMBERED = """
import os, time, jax
from sumlab.base.errors import InputError
from sumlab.runtime import hosts

jax.process_index = lambda: 1 - int(os.environ["SUMLAB_HOST_INDEX"])
with hosts.joined():
    hosts.barrier("the start")
    if hosts.is_leader():
        time.sleep(100)
    raise InputError("No data.")
"""


@pytest.mark.slow
def test_the_coordinator_leaves_last_even_if_it_is_not_host_0():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    variables = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    variables |= EXPLICIT | {"JAX_COORDINATOR_ADDRESS": address}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", RENUMBERED],
            env=variables | {"SUMLAB_HOST_INDEX": index},
            stderr=subprocess.PIPE,
            text=True,
        )
        for index in "01"
    ]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [
        ("sumlab: No data.\n", 2),
        ("sumlab: Host 1: No data.\n", 2),
    ]
