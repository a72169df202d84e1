"""Queues a study's jobs on Slurm, and returns without waiting for them."""

import dataclasses
import getpass
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from sumlab.base.errors import InputError
from sumlab.runs import states
from sumlab.runs.estimates import number_stages
from sumlab.runs.stage import Stage, digest, planned_key
from sumlab.runs.study import Cell
from sumlab.runs.workspace import Workspace

from ..cli import launch
from .jobs import (
    STOPPED,
    TABLES,
    WARNING_SIGNAL,
    all_jobs,
    import_submitit,
    job_folder,
    unfinished_jobs,
    work,
)

_WARNING_SECONDS = 180  # Before the time limit. Slurm may send the signal up to a minute earlier.
_ENDING_SECONDS = 90  # How long a launch waits for jobs that Slurm is stopping.

Options = dict[str, str | int | bool]

_OWN_FLAGS = {"partition": "partition", "time": "time", "nodes": "nodes", "gpus-per-node": "gpus"}
_RESERVED = {
    *("array", "dependency", "error", "job-name", "kill-on-invalid-dep", "no-requeue", "ntasks"),
    *("ntasks-per-node", "open-mode", "output", "parsable", "quiet", "requeue", "signal", "wait"),
    "wrap",
}
# submitit quotes for a shell, but sbatch reads these lines itself. It ends one at a line break,
# drops backslashes even in quotes, and takes two words, anywhere, for the start of another job.
_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|hetjob|packjob", re.IGNORECASE)
# Some versions of srun do not inherit the job's CPUs. Its output goes to the job's log.
_SRUN = 'srun --unbuffered ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"}'
# To preempt or requeue a job, Slurm sends SIGTERM to all of its processes, and SIGKILL after
# KillWait. If the script died of the first, srun would go with it, and with srun the log's end.
_OUTLAST_SIGTERM = "trap : TERM"
# The batch script requeues a job that has saved and stopped, so that this happens once however many
# hosts stop. It leaves alone a job that Slurm no longer counts as running, which is cancelled or
# being requeued already. The cap on restarts ends a job that never gets far enough to save.
_REQUEUE = f"""\
status=$?
if [ "$status" = {STOPPED} ] && [ "${{SLURM_RESTART_COUNT:-0}}" -lt 100 ] &&
   [ "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)" = RUNNING ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resources:
    """What jobs ask of Slurm. Only jobs that run a network get several nodes, or GPUs.

    Each node runs one process.
    """

    minutes: int
    nodes: int = 1
    gpus: int = 0  # On each node.
    partition: str | None = None
    cpu_partition: str | None = None
    extra: Mapping[str, str | bool] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("partition", "cpu_partition"):
            _check_writable(f"--{name}", getattr(self, name) or "")

    def options(self, network: bool) -> Options:
        options: Options = {"time": self.minutes, "nodes": self.nodes if network else 1}
        if partition := self.partition if network else self.cpu_partition or self.partition:
            options["partition"] = partition
        if network and self.gpus:
            options["gpus-per-node"] = self.gpus
        extra = {k: v for k, v in self.extra.items() if network or not _asks_for_gpus(k, v)}
        return {**options, **extra}

    @property
    def gpus_on_a_node(self) -> int:
        """From --gpus, or else from the --sbatch option that asks for them."""
        if self.gpus:
            return self.gpus
        if found := re.search(
            r"\bgpu(?::[^:,]*?)??(?::(\d+))?(?:,|$)", str(self.extra.get("gres"))
        ):
            return int(found[1] or 1)
        for name, shares in (("gpus-per-task", 1), ("gpus", self.nodes)):
            if (count := str(self.extra.get(name)).rpartition(":")[2]).isdecimal():
                return int(count) // shares
        return 0

    def environment(self, network: bool) -> dict[str, str | None]:
        if not network or self.nodes == 1:
            return {"SUMLAB_HOSTS": None}
        # Left to itself, JAX would take one GPU for each process.
        devices = ",".join(map(str, range(self.gpus_on_a_node)))
        return {"SUMLAB_HOSTS": "slurm", **({"JAX_LOCAL_DEVICE_IDS": devices} if devices else {})}


def _asks_for_gpus(name: str, value: str | bool) -> bool:
    return "gpu" in name or (name == "gres" and "gpu" in str(value))


def read_extra(items: Sequence[str]) -> dict[str, str | bool]:
    """The values of --sbatch: NAME=VALUE, or NAME for a switch."""
    extra: dict[str, str | bool] = {}
    for item in items:
        name, equals, value = item.removeprefix("--").partition("=")
        name = name.replace("_", "-")
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name) or (equals and not value):
            raise InputError(f"--sbatch takes a long option, as in --sbatch=mem=64G; got {item!r}.")
        for taken in (*_OWN_FLAGS, *sorted(_RESERVED)):
            # sbatch takes abbreviations, unless they are the whole name of another option.
            if name == "gpus" or not taken.startswith(name):
                continue
            if taken in _OWN_FLAGS:
                raise InputError(f"Give --{_OWN_FLAGS[taken]} in place of --sbatch={name}.")
            raise InputError(f"The launcher has to control sbatch's --{taken}. Drop it.")
        _check_writable(f"--sbatch={name}", value)
        extra[name] = value or True
    return extra


def describe_jobs(cells: Sequence[Cell], resources: Resources | None) -> Iterator[str]:
    """The lines of a dry run. Jobs are named by their stages' numbers in the plan."""
    numbered = number_stages(cell.result for cell in cells)

    def number(stage: Stage) -> str:
        return str(numbered[planned_key(stage)][0])

    def spell(network: bool) -> str:
        options = resources.options(network) if resources else {}
        words = (f"--{k}" if v is True else f"--{k}={v}" for k, v in options.items())
        return f": {shlex.join(words)}" if options else ""

    yield "Jobs, of which a launch leaves out those that are finished or queued:"
    for job in all_jobs(cells, number):
        after = "".join(f", after {name} succeeds" for name in job.after)
        yield f"  job {job.name}, {job.describe()}{after}{spell(job.stage.on_devices)}"
    yield f"  scores and tables, after all have ended{spell(network=False)}"


def check_cluster(root: Path) -> None:
    """Refuses a workdir, a Python or a machine with which the launch would fail less clearly."""
    _check_writable("--workdir", str(root.absolute()))
    if re.search(r"\r|[\ud800-\udfff]", sys.executable):
        raise InputError(f"A Slurm script cannot name {sys.executable!r}. Move this Python.")
    import_submitit(root)
    for command in ("sbatch", "srun", "squeue"):
        if not shutil.which(command):
            raise InputError(
                f"There is no {command} on the PATH. Launch from a Slurm cluster's login node, "
                "or use --launcher=processes."
            )


def queue_jobs(
    arguments: Sequence[str], cells: Sequence[Cell], workspace: Workspace, resources: Resources
) -> Iterator[str]:
    """Yields a line for each job. Slurm's own queue is the record of what is queued."""
    root = workspace.root.absolute()
    (root / "jobs").mkdir(parents=True, exist_ok=True)
    suffix = digest(str(root.resolve()))[:8]  # Another workdir has stages of the same names.

    def submit(name: str, label: str, network: bool, dependency: str) -> str:
        folder = job_folder(root, name)
        options = {**resources.options(network), **_fixed_options(f"{label}-{suffix}", folder)}
        if dependency:
            options["dependency"] = dependency
        command = [*arguments, f"--job={name}"]
        return _submit(folder, options, command, resources.environment(network))

    with filelock.FileLock(root / "jobs" / ".launch.lock"):
        # The queue is read before the workdir, or a job that ends in between would be in neither.
        queued = _queued(suffix)
        ids: dict[str, str] = {}
        fresh: set[str] = set()
        for job in unfinished_jobs(cells, workspace):
            # A job that waits for a lost parent will never start, though Slurm may list it still.
            if (found := queued.get(job.name)) and fresh.isdisjoint(job.after):
                ids[job.name] = found[-1]
                yield f"{found[-1]} {job.describe()} (already queued)"
                continue
            states.forget_failure(root, job.name)
            dependency = _dependency("afterok", [ids[name] for name in job.after])
            ids[job.name] = submit(job.name, job.name, job.stage.on_devices, dependency)
            fresh.add(job.name)
            yield f"{ids[job.name]} {job.describe()}"

        label = f"{TABLES}-{digest(sorted(arguments))}"
        earlier = queued.get(label, [])
        if earlier and not fresh:
            yield f"{earlier[-1]} scores and tables (already queued)"
        else:  # An earlier job for the tables does not wait for the new jobs, so one must follow.
            dependency = _dependency("afterany", [*ids.values(), *earlier])
            yield f"{submit(TABLES, label, False, dependency)} scores and tables"


def _fixed_options(name: str, folder: Path) -> Options:
    return {
        "job-name": name,
        "ntasks-per-node": 1,
        "output": str(folder).replace("%", "%%") + "/%j.log",  # Slurm reads it as a pattern.
        "requeue": True,
        "signal": f"{WARNING_SIGNAL}@{_WARNING_SECONDS}",
        # Or a job whose parent has failed would wait for ever, and the tables with it.
        "kill-on-invalid-dep": "yes",
    }


def _check_writable(flag: str, value: str) -> None:
    if found := _UNWRITABLE.search(value):
        raise InputError(
            f"An #SBATCH line cannot hold {found[0]!r}, which is in {value!r}. "
            f"Give {flag} a value without it."
        )


def _dependency(kind: str, ids: Sequence[str]) -> str:
    return ":".join([kind, *ids]) if ids else ""


def _queued(suffix: str) -> dict[str, list[str]]:
    """The ids of a workdir's unfinished jobs, oldest first, by their names without the suffix."""
    deadline = time.monotonic() + _ENDING_SECONDS
    while True:
        jobs = [job for job in _squeue() if job[-1].endswith(f"-{suffix}")]
        # A cancelled job and a requeued one look alike until their processes have ended.
        ending = [number for number, state, _ in jobs if state == "COMPLETING"]
        if not ending:
            break
        if time.monotonic() > deadline:
            raise InputError(
                f"Slurm is still stopping job {ending[0]}, so nothing was queued. "
                "Run the command again once squeue no longer shows it as CG."
            )
        time.sleep(2)
    queued: dict[str, list[str]] = {}
    for number, _, name in sorted(jobs, key=lambda job: int(job[0])):
        queued.setdefault(name.removesuffix(f"-{suffix}"), []).append(number)
    return queued


def _squeue() -> list[list[str]]:
    """The id, state and name of each of this user's jobs."""
    query = ["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%i %T %j"]
    answer = subprocess.run(query, capture_output=True, text=True, errors="replace")
    if answer.returncode:
        raise InputError(
            f"squeue failed, so nothing was queued: {' '.join(answer.stderr.split())}\n"
            "Run the command again once it answers."
        )
    return [line.strip().split(" ", 2) for line in answer.stdout.splitlines()]


def _submit(
    folder: Path,
    options: Options,
    arguments: Sequence[str],
    environment: dict[str, str | None],
) -> str:
    submitit = import_submitit(folder)
    executor = submitit.SlurmExecutor(folder, python=f"{_SRUN} {shlex.quote(sys.executable)}")
    # submitit's own srun line would not escape the log's path, and some clusters refuse its wckey.
    executor.update_parameters(
        use_srun=False,
        stderr_to_stdout=True,
        wckey=None,
        job_name=None,
        setup=[_OUTLAST_SIGTERM],
        teardown=[_REQUEUE],
        additional_parameters=options,
    )
    errors = submitit.core.utils
    try:
        return executor.submit(work, list(arguments), str(Path.cwd()), environment).job_id
    except (errors.FailedJobError, errors.FailedSubmissionError) as error:
        raise InputError(
            f"sbatch refused a job: {' '.join(str(error).split())}\n"
            "Mend the flags and run the command again; what is queued stays."
        ) from None


if __name__ == "__main__":
    launch(__spec__)
