"""What a job asks of Slurm."""

import pytest

from experiments.launch.slurm import Resources, read_extra


@pytest.mark.parametrize(
    ("option", "devices"),
    [
        ("gres=gpu:4", "0,1,2,3"),
        ("gres=gpu:a100:2", "0,1"),
        ("gres=gpu:2,tmp:10G", "0,1"),
        ("gres=gpu:a100", "0"),
        ("gres=gpu", "0"),
        ("gpus=6", "0,1,2"),
        ("gpus-per-task=h100:2", "0,1"),
    ],
)
def test_gpus_asked_of_sbatch_are_all_used_and_only_by_networks(option, devices):
    resources = Resources(minutes=10, nodes=2, extra=read_extra([option, "mem=8G"]))
    name, _, value = option.partition("=")
    assert resources.environment(network=True)["JAX_LOCAL_DEVICE_IDS"] == devices
    assert resources.options(network=True)[name] == value
    assert resources.options(network=False) == {"time": 10, "nodes": 1, "mem": "8G"}
