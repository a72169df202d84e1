"""The processes of a job that spans several hosts. With one process, JAX is never imported.

Every process runs the same code. They talk through the key-value store of JAX's coordination
service: unlike a collective, a wait there may last for hours and can be interrupted.

The environment variable SUMLAB_HOSTS says how to connect them. Without it, no cluster is detected.
"""

import contextlib
import itertools
import json
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

from sumlab.base.errors import InputError, TrainingError, outcome
from sumlab.runtime import interrupts

logger = logging.getLogger(__name__)

T = TypeVar("T")

_HOSTS, _INDEX, _ADDRESS = "SUMLAB_HOSTS", "SUMLAB_HOST_INDEX", "JAX_COORDINATOR_ADDRESS"
_LOOPBACK = ("localhost", "127.", "[::1]")
_POLL_SECONDS = 0.2
_FAREWELL_SECONDS = 5  # How long the coordinator waits for the others to exit after a failure.

_job: "_Job | None" = None


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Makes this process one of a job's, if the environment says so (see docs/clusters.md)."""
    global _job
    if _job or (connection := _connect()) is None:
        yield
        return
    import jax

    _job = _Job(connection, jax.process_index(), jax.process_count())
    try:
        with _without_greetings(), failing_together():
            yield
    finally:
        with failing_together():
            barrier("the end")
        _job.finish()
        _job = None
        jax.distributed.shutdown()


def count() -> int:
    """The processes that are running this code."""
    return 1 if _job is None or _job.alone else _job.count


def is_leader() -> bool:
    """Whether this is the one process that writes files and prints results."""
    return _job is None or _job.index == 0


def barrier(name: str) -> None:
    """Waits until every process has reached the barrier of this name."""
    if _job and not _job.alone:
        for index, other in enumerate(_job.exchange(name)):
            if other != name:
                raise InputError(
                    f"Host {_job.index} has reached {name}, but host {index} {other}. "
                    "Give every host the same command, data and version of sumlab."
                )


def from_leader(function: Callable[[], T]) -> T:
    """Runs `function` in the leader alone, and gives every process its result, by way of JSON."""
    if _job is None or _job.alone:
        return function()
    with alone():
        value = function() if is_leader() else None
    return _job.exchange(value)[0]


def publish(name: str, function: Callable[[], T]) -> T:
    """Like `from_leader`, but the leader waits for nobody: the others ask later, or never."""
    if _job and not is_leader():
        return _job.get(f"published/{name}")
    value = function()
    if _job:
        _job.put(f"published/{name}", value)
    return value


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """For work that the other processes skip. Inside, this one acts as a job of its own."""
    if _job is None or _job.alone:
        yield
        return
    _job.alone = True
    try:
        with failing_together():
            yield
    finally:
        _job.alone = False


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Ends all processes if this one fails, since the others would otherwise wait forever."""
    try:
        yield
    except BaseException as error:
        if _job is None or (isinstance(error, TrainingError) and not _job.alone):
            raise
        _job.fail(error)


class _Job:
    """This process's connection to the others. A thread watches for the failure of any."""

    def __init__(self, connection: Any, index: int, count: int) -> None:
        self.index, self.count = index, count
        self.alone = False
        self._client = connection.client
        self._rounds = itertools.count()
        # The process that runs the service. On a TPU slice, it need not be the leader.
        self._coordinator = self.exchange(connection.service is not None).index(True)
        self._ending = threading.Lock()
        self._finished = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def put(self, key: str, value: Any, *, replace: bool = True) -> None:
        self._client.key_value_set(f"sumlab/{key}", json.dumps(value), allow_overwrite=replace)

    def get(self, key: str) -> Any:
        pause = 0.002
        while (text := self._peek(key)) is None:
            time.sleep(pause := min(1.5 * pause, _POLL_SECONDS))
        return json.loads(text)

    def exchange(self, value: Any) -> list[Any]:
        """Every process's value."""
        number = next(self._rounds)
        self.put(f"round/{number}/{self.index}", value)
        return [self.get(f"round/{number}/{index}") for index in range(self.count)]

    def finish(self) -> None:
        self._finished.set()
        self._watcher.join()

    def fail(self, error: BaseException) -> NoReturn:
        """Ends every process. The others may be inside a collective, where nothing can unwind."""
        status, message = outcome(error) or (1, "".join(traceback.format_exception(error)).strip())
        failure = (self.index, status, message)
        with contextlib.suppress(RuntimeError):
            # The first failure is the cause, and later ones may be its effects.
            with contextlib.suppress(RuntimeError):
                self.put("failure", failure, replace=False)
            failure = self.get("failure")
        self._exit(*failure)

    def _peek(self, key: str) -> str | None:
        try:
            return self._client.key_value_try_get(f"sumlab/{key}")
        except RuntimeError as error:
            if "NOT_FOUND" in str(error):
                return None
            raise

    def _watch(self) -> None:
        while not self._finished.wait(_POLL_SECONDS):
            try:
                failure = self._peek("failure")
            except RuntimeError:
                self._exit(self._coordinator, 1, "It no longer answers.")
            if failure:
                self._exit(*json.loads(failure))

    def _exit(self, origin: int, status: int, message: str) -> NoReturn:
        self._ending.acquire()  # Whichever thread comes second waits here for the end.
        try:
            where = "" if origin == self.index else f"Host {origin}: "
            print(f"sumlab: {where}{message}", file=sys.stderr, flush=True)
            self.put(f"left/{self.index}", True)
            # JAX aborts a process that outlives the coordinator.
            deadline = time.monotonic() + _FAREWELL_SECONDS
            while self.index == self._coordinator and time.monotonic() < deadline:
                everyone = all(self._peek(f"left/{index}") for index in range(self.count))
                time.sleep(_POLL_SECONDS)
                if everyone:
                    break
        finally:
            os._exit(status)


def _connect() -> Any | None:
    """JAX's state, with its coordination `client` and `service`. None for a job of one process."""
    if (arguments := _arguments(os.environ.get(_HOSTS, "").strip())) is None:
        return None
    import jax
    from jax._src import distributed  # JAX has no public way to its key-value store.

    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    logger.info("Waiting for the other hosts, for up to five minutes.")
    try:
        with interrupts.fatal():
            jax.distributed.initialize(**arguments)
            jax.devices()  # Finding them takes every host, so it cannot wait for their first use.
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot join the other hosts with {_HOSTS}={os.environ[_HOSTS]}: "
            f"{str(error).splitlines()[0]}\nStart the command on every host, or unset {_HOSTS}."
        ) from error
    return distributed.global_state


@contextlib.contextmanager
def _without_greetings() -> Iterator[None]:
    """Hides the line that Gloo, which connects CPUs, prints among the results for each connection.

    Python's standard output moves to a new descriptor, and descriptor 1 goes to the null device.
    """
    import jax

    stream = sys.__stdout__
    if jax.default_backend() != "cpu" or stream is None or sys.stdout is not stream:
        yield
        return
    stream.flush()
    moved = os.fdopen(os.dup(1), "w", 1, stream.encoding, stream.errors)
    with moved, contextlib.redirect_stdout(moved):
        os.dup2(nowhere := os.open(os.devnull, os.O_WRONLY), 1)
        os.close(nowhere)
        try:
            yield
        finally:
            os.dup2(moved.fileno(), 1)


def _arguments(hosts: str) -> dict[str, Any] | None:
    if hosts in ("", "1"):
        return None
    if hosts == "slurm":
        if "SLURM_STEP_NODELIST" not in os.environ:
            raise InputError(f"{_HOSTS}=slurm, but this is no Slurm step. Start it with srun.")
        return {"cluster_detection_method": "slurm"}
    if hosts == "tpu":
        kubernetes = os.environ.keys() & {"TPU_WORKER_HOSTNAMES", "TPU_PROCESS_ADDRESSES"}
        return {"cluster_detection_method": "gketpu" if kubernetes else "gcetpu"}
    if not hosts.isdecimal() or int(hosts) < 1:
        raise InputError(f"{_HOSTS} must be the number of processes, slurm or tpu; got {hosts!r}.")
    index, address = os.environ.get(_INDEX, ""), os.environ.get(_ADDRESS, "")
    if not index.isdecimal() or int(index) >= int(hosts):
        raise InputError(f"{_INDEX} must be a number from 0 to {int(hosts) - 1}; got {index!r}.")
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"{_ADDRESS} must be HOST:PORT of the host with index 0; got {address!r}.")
    return {
        "coordinator_address": address,
        "num_processes": int(hosts),
        "process_id": int(index),
        "cluster_detection_method": "deactivate",
        # JAX listens on every interface, which processes of one machine have no need of.
        "coordinator_bind_address": address if host.startswith(_LOOPBACK) else None,
    }
