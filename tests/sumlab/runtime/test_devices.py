"""Devices as a plan names them, and as a job finds them."""

from types import SimpleNamespace

import jax
import pytest

from sumlab.base.errors import InputError
from sumlab.runtime import devices


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("h100:8", ("h100", 8, 60e9, True)),  # JAX takes three quarters of a card.
        (" A100_40 ", ("a100-40", 1, 30e9, True)),
        ("tpu-v5e:16", ("tpu-v5e", 16, 16e9, True)),
        ("v100-16:2", ("v100-16", 2, 12e9, False)),
    ],
)
def test_a_spec_names_devices(spec, expected):
    assert devices.described(spec)[:4] == expected


def test_cores_make_one_device():
    one, four = devices.described("cpu"), devices.described("cpu:4")
    assert (four.number, four.kind.tflops) == (1, 4 * one.kind.tflops)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        *((spec, "takes KIND:COUNT") for spec in ("", "h100:0", "h100:x", "h100:8:2", "h100:-1")),
        ("a100:8", "Unknown device 'a100'. Choose from: a100-40, a100-80"),
    ],
)
def test_a_wrong_spec_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        devices.described(spec)


@pytest.mark.parametrize(
    ("platform", "name", "capability", "bfloat16", "kind"),
    [
        ("gpu", "NVIDIA H100 80GB HBM3", "9.0", True, "h100"),
        ("gpu", "NVIDIA B200", "10.0", True, None),
        ("gpu", "Tesla T4", "7.5", False, "t4"),
        ("gpu", "AMD Instinct", "gfx90a", False, None),
        ("tpu", "TPU v5 lite", None, True, "tpu-v5e"),
    ],
)
def test_the_smallest_device_decides(monkeypatch, platform, name, capability, bfloat16, kind):
    fields = {"platform": platform, "device_kind": name, "compute_capability": capability}
    local = [SimpleNamespace(**fields, memory_stats=lambda n=n: {"bytes_limit": n}) for n in (9, 7)]
    monkeypatch.setattr(jax, "local_devices", lambda: local)
    assert devices.found() == (name, 2, 7, bfloat16, devices.KINDS.get(kind))
