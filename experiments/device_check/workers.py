"""Runs jobs in other processes, so that a crash or a hang costs only its own result.

The parent never loads JAX: a TPU admits one process, and JAX takes most of a GPU's memory.
"""

import concurrent.futures
import contextlib
import functools
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.errors import lacks_memory
from sumlab.base.files import read_json, write_json

Result = dict[str, Any]

_STARTS = 3  # A device may stay busy for a moment after the process that held it was killed.
_PAUSE_SECONDS = 2
_LOG_LINES = 12
_ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "SUMLAB_HOSTS": "", "SUMLAB_DATA_DIR": ""}


class Job(NamedTuple):
    """A call of `function(folder, *arguments)`. It returns figures, and any `problems`."""

    function: str  # MODULE:NAME, where the module may be relative to this package.
    arguments: Sequence[str] = ()

    def file(self, folder: Path, ending: str) -> Path:
        return folder / "-".join([self.function.partition(":")[2], *self.arguments, ending])


class Work:
    """Starts the jobs in one process, and replaces that process if it dies.

    If a `platform` is given, JAX must be using it. With `pretend`, the layers are told that a CPU
    is an accelerator.
    """

    def __init__(
        self,
        folder: Path,
        jobs: Sequence[Job],
        environment: Mapping[str, str] | None = None,
        *,
        threads: int = 1,
        platform: str | None = None,
        pretend: bool = False,
    ) -> None:
        self._folder, self._jobs = folder, jobs
        self._options = {"threads": threads, "platform": platform, "pretend": pretend}
        path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._environment = {**os.environ, **_ENVIRONMENT, **path, **(environment or {})}
        self._log = jobs[0].file(folder, "log")
        self._start(jobs)

    def finish(self, deadline: float) -> list[Result]:
        """Each job's result, with a verdict. `deadline` is a time of the monotonic clock."""
        barren = 0
        with contextlib.closing(self):
            while (status := self._wait(deadline)) is not None and (left := self._unfinished()):
                begun = [job for job in left if job.file(self._folder, "begun").exists()]
                barren = 0 if begun else barren + 1
                if len(begun) > 1:  # Only taking them one by one will show which is at fault.
                    self._options["threads"] = 1
                else:
                    for job in left if barren == _STARTS else begun:
                        write_json(job.file(self._folder, "result"), self._death(status))
                if left := self._unfinished():
                    time.sleep(_PAUSE_SECONDS * barren)
                    self._start(left)
        late = {"verdict": "out of time", "problems": [], "log": self.last_lines()}
        files = (job.file(self._folder, "result") for job in self._jobs)
        return [read_json(file) if file.exists() else dict(late) for file in files]

    def last_lines(self) -> list[str]:
        return _tail(self._log.read_text(errors="replace"))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _start(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            job.file(self._folder, "begun").unlink(missing_ok=True)
        order = json.dumps({"folder": str(self._folder), "jobs": jobs, **self._options})
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, order],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _wait(self, deadline: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(max(0, deadline - time.monotonic()))
        return None

    def _unfinished(self) -> list[Job]:
        return [job for job in self._jobs if not job.file(self._folder, "result").exists()]

    def _death(self, status: int) -> Result:
        lines = self.last_lines()
        cause = f"signal {signal.Signals(-status).name}" if status < 0 else f"status {status}"
        problem = f"Its process ended with {cause}. {''.join(lines[-1:])}".strip()
        return {"verdict": "failed", "problems": [problem], "status": status, "log": lines}


def _serve(folder: str, jobs: list[Any], threads: int, platform: str | None, pretend: bool) -> None:
    if platform:
        import jax

        if jax.default_backend() != platform:  # Else the CPU would pass in the device's place.
            sys.exit(f"JAX fell back from the {platform} to the {jax.default_backend()}.")
        if pretend:
            jax.default_backend = lambda: "tpu"
    do = functools.partial(_do, Path(folder))
    todo = [Job(*job) for job in jobs]
    if threads == 1:  # The trainer wants the main thread, for its signals.
        for job in todo:
            do(job)
            gc.collect()  # Frees the device's memory for the next.
        return
    importlib.import_module(todo[0].function.partition(":")[0], __package__)
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        list(pool.map(do, todo))


def _do(folder: Path, job: Job) -> None:
    job.file(folder, "begun").touch()
    module, _, name = job.function.partition(":")
    started = time.monotonic()
    try:
        function = getattr(importlib.import_module(module, __package__), name)
        result = {"problems": []} | function(folder, *job.arguments)
        verdict = "failed" if result["problems"] else "passed"
    except Exception as error:
        verdict = "out of memory" if lacks_memory(error) else "failed"
        problem = f"{type(error).__name__}: {error}".splitlines()[0][:300]
        result = {"problems": [problem], "log": _tail(traceback.format_exc())}
    seconds = round(time.monotonic() - started, 1)
    write_json(job.file(folder, "result"), {"verdict": verdict, **result, "seconds": seconds})


def _tail(text: str) -> list[str]:
    return [line[:300] for line in text.splitlines() if line.strip()][-_LOG_LINES:]


if __name__ == "__main__":
    _serve(**json.loads(sys.argv[1]))
