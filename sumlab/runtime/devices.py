"""The devices that a job has, or that a plan is made for. Only `found` imports JAX."""

import math
import re
from typing import NamedTuple

import psutil

from sumlab.base.errors import InputError
from sumlab.runtime import hosts

CPU = "cpu"
_GPU_SHARE = 0.75  # Of a card's memory, JAX takes this much unless it is told otherwise.


class Kind(NamedTuple):
    """One JAX device, by its maker's figures."""

    memory_gb: float
    tflops: float  # The dense peak, in bfloat16 if it has that and else in float32.
    terabytes_per_second: float  # The bandwidth of its memory.
    names: tuple[str, ...] = ()  # What JAX gives as its `device_kind`.
    bfloat16: bool = True


KINDS = {
    "a100-40": Kind(40, 312, 1.55, ("NVIDIA A100-SXM4-40GB", "NVIDIA A100-PCIE-40GB")),
    "a100-80": Kind(80, 312, 1.94, ("NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe")),
    "h100": Kind(80, 989, 3.35, ("NVIDIA H100 80GB HBM3",)),
    "h100-nvl": Kind(94, 835, 3.9, ("NVIDIA H100 NVL",)),
    "h100-pcie": Kind(80, 756, 2.0, ("NVIDIA H100 PCIe",)),
    "h200": Kind(141, 989, 4.8, ("NVIDIA H200",)),
    "l4": Kind(24, 121, 0.3, ("NVIDIA L4",)),
    "l40s": Kind(48, 362, 0.86, ("NVIDIA L40S",)),
    "rtx4090": Kind(24, 165, 1.0, ("NVIDIA GeForce RTX 4090",)),
    "t4": Kind(16, 8.1, 0.3, ("Tesla T4",), bfloat16=False),
    "v100-16": Kind(16, 15.7, 0.9, ("Tesla V100-SXM2-16GB",), bfloat16=False),
    "v100-32": Kind(32, 15.7, 0.9, ("Tesla V100-SXM2-32GB",), bfloat16=False),
    "tpu-v3": Kind(16, 61.5, 0.45, ("TPU v3",)),  # One of a chip's two cores.
    "tpu-v4": Kind(32, 275, 1.2, ("TPU v4",)),
    "tpu-v5e": Kind(16, 197, 0.82, ("TPU v5 lite",)),
    "tpu-v5p": Kind(95, 459, 2.77, ("TPU v5", "TPU v5p")),
    "tpu-v6e": Kind(32, 918, 1.64, ("TPU v6 lite",)),
}
_CORE = Kind(0, 0.075, 0.015, bfloat16=False)  # As measured on a server's core with AVX2.


class Devices(NamedTuple):
    name: str
    number: int
    memory: float  # The bytes that JAX has on each.
    bfloat16: bool  # Whether they multiply in it.
    kind: Kind | None  # None for an unlisted device, whose speed is not known.

    def __str__(self) -> str:
        return f"{self.number} device{'s' if self.number > 1 else ''} ({self.name})"


def described(spec: str) -> Devices:
    """The devices of KIND:COUNT. For `cpu` the count is of cores, which make one device."""
    if not (match := re.fullmatch(r"([\w-]+)(?::([1-9][0-9]{0,4}))?", spec.strip().lower())):
        raise InputError(f"--device takes KIND:COUNT, such as h100:8; got {spec!r}.")
    name, number = match[1].replace("_", "-"), int(match[2] or 1)
    if name == CPU:
        cores = _CORE._replace(tflops=number * _CORE.tflops)
        return Devices(CPU, 1, psutil.virtual_memory().total, False, cores)
    if name not in KINDS:
        raise InputError(f"Unknown device {name!r}. Choose from: {', '.join([*KINDS, CPU])}.")
    kind = KINDS[name]
    share = 1 if name.startswith("tpu") else _GPU_SHARE
    return Devices(name, number, share * kind.memory_gb * 1e9, kind.bfloat16, kind)


def unlimited(number: int) -> Devices:
    """Stands in for devices of which a plan knows only the number."""
    return Devices("any", number, math.inf, False, None)


def found() -> Devices:
    """This job's devices. Every host calls it, and gets the leader's answer."""
    import jax

    local = jax.local_devices()
    number, first = jax.device_count() if hosts.count() > 1 else len(local), local[0]
    # A CPU reports no limit, and simulated devices share the machine's memory.
    shared = psutil.virtual_memory().total / len(local)
    memory = min((device.memory_stats() or {}).get("bytes_limit", shared) for device in local)
    # NVIDIA's cards multiply in bfloat16 from Ampere on. AMD's give a name in place of a number.
    capability = re.match(r"\d+", str(getattr(first, "compute_capability", "")))
    bfloat16 = first.platform == "tpu" or bool(capability and int(capability[0]) >= 8)
    memory, bfloat16 = hosts.from_leader(lambda: [memory, bfloat16])
    return Devices(first.device_kind, number, memory, bfloat16, kind_of(first.device_kind))


def kind_of(device_kind: str) -> Kind | None:
    return next((kind for kind in KINDS.values() if device_kind in kind.names), None)
