"""How the environment is read. Nothing here connects to anything."""

import os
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
