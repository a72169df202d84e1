"""The order of the check's parts, their processes and their shares of the time."""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Collection, Generator, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from .models import MODELS
from .workers import Job, Result, Work

logger = logging.getLogger("sumlab.check_device")

# Each part must end by this share of the time, so that one which hangs leaves some for the rest.
PARTS = {"resume": 0.35, "compare": 0.7, "speed": 1.0}
TIMINGS = [
    ("pegasus", "training"),
    ("pointer", "training"),
    ("bart", "search"),
    ("pointer", "search"),
]
_THREADS = min(8, os.cpu_count() or 1)  # They compile side by side. Tracing takes turns.
_ONE_CPU = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
_DETERMINISTIC = "--xla_gpu_deterministic_ops=true"
_UNTUNED = "--xla_gpu_autotune_level=0"  # Trying out kernels for dozens of programs takes minutes.


class Check:
    """One process at a time holds the devices. Only the CPU's references are made beside them."""

    def __init__(
        self, folder: Path, parts: Collection[str], models: Collection[str], seconds: float
    ) -> None:
        self._folder, self._started, self._seconds = folder, time.monotonic(), seconds
        self._parts = [part for part in PARTS if part in parts]
        self._models = [name for name in MODELS if name in models]
        self.machine: Result = {}

    def results(self) -> Generator[Result, None, None]:
        """Fills `machine`, and then gives each result when it is known."""
        with contextlib.ExitStack() as stack:
            if "compare" in self._parts:
                jobs = [Job(".compare:reference", [name]) for name in self._models]
                environment = _ONE_CPU | _quick_cpu()
                self._references = Work(self._folder, jobs, environment, threads=_THREADS)
                stack.callback(self._references.close)
            probe = Work(self._folder, [Job(".speed:machine")])
            [found] = probe.finish(self._deadline(self._parts[0]))
            if found["verdict"] != "passed":
                yield {"part": "start", "name": "JAX", **found}
                return
            # If JAX has passed over a GPU, it has said why.
            self.machine = found["machine"] | {"messages": probe.last_lines()}
            logger.info("Checking %(devices)d × %(device)s.", self.machine)
            steps = {"resume": self._resume, "compare": self._compare, "speed": self._speed}
            for part in self._parts:
                logger.info("%3.0f s: %s", time.monotonic() - self._started, part)
                yield from ({"part": part, **one} for one in steps[part](self._deadline(part)))

    def _resume(self, deadline: float) -> Iterator[Result]:
        modes = {"default": ("exact", "")}
        if self.machine["platform"] == "gpu":
            modes = {"deterministic": ("exact", _DETERMINISTIC), "default": ("drifting", "")}
        for name, (mode, flag) in modes.items():
            # Its three trainings share what is compiled, as the attempts in one workdir do.
            environment = self._for_small_models(flag) | {
                "JAX_COMPILATION_CACHE_DIR": str(self._folder / f"{mode}-compiled"),
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            }
            [result] = self._do([Job(".resume:interrupted", [mode])], deadline, environment)
            if result.get("status") == -signal.SIGKILL:
                [result] = self._do([Job(".resume:resumed", [mode])], deadline, environment)
            yield {"name": name, **result}

    def _compare(self, deadline: float) -> Iterator[Result]:
        # If the references run late, the device still gets time for those that are done.
        references = self._references.finish((time.monotonic() + 2 * deadline) / 3)
        on_cpu, several = self.machine["platform"] == "cpu", self.machine["devices"] > 1
        precisions = ["float32"] + ["bfloat16"] * (on_cpu or self.machine["bfloat16"])
        jobs = []
        for name, reference in zip(self._models, references, strict=True):
            if reference["verdict"] != "passed":
                yield {"name": name, "precision": "on the CPU", "layout": None, **reference}
                continue
            layouts = ["data_parallel"] + ["fully_sharded"] * (several and MODELS[name].split)
            jobs += [Job(".compare:check", [name, p, way]) for way in layouts for p in precisions]
        if jobs:
            environment = self._for_small_models(_UNTUNED)
            results = self._do(jobs, deadline, environment, threads=_THREADS, pretend=on_cpu)
            for job, result in zip(jobs, results, strict=True):
                name, precision, layout = job.arguments
                yield {"name": name, "precision": precision, "layout": layout, **result}

    def _speed(self, deadline: float) -> Iterator[Result]:
        scale = "demo" if self.machine["platform"] == "cpu" else "paper"
        if timings := [(name, what) for name, what in TIMINGS if name in self._models]:
            jobs = [Job(f".speed:{what}", [name, scale]) for name, what in timings]
            for (name, what), result in zip(timings, self._do(jobs, deadline, {}), strict=True):
                yield {"name": name, "of": what, "scale": scale, **result}

    def _do(
        self, jobs: list[Job], deadline: float, environment: dict[str, str], **options: Any
    ) -> list[Result]:
        work = Work(self._folder, jobs, environment, platform=self.machine["platform"], **options)
        return work.finish(deadline)

    def _for_small_models(self, gpu_flag: str) -> dict[str, str]:
        if self.machine["platform"] == "cpu":
            return _quick_cpu()
        return _with_flags(gpu_flag) if self.machine["platform"] == "gpu" else {}

    def _deadline(self, part: str) -> float:
        return self._started + self._seconds * PARTS[part] / PARTS[self._parts[-1]]


def _quick_cpu() -> dict[str, str]:
    """Small models spend their time compiling, which on a CPU these make several times quicker."""
    known = metadata.version("jaxlib").startswith("0.10.")  # XLA aborts on a flag that it lacks.
    older = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    return {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"} | _with_flags(older if known else "")


def _with_flags(flags: str) -> dict[str, str]:
    return {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} {flags}".strip()}
