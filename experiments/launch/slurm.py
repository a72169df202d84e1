"""Queues a study's jobs on Slurm, and returns without waiting for them."""

import getpass
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from sumlab.errors import InputError
from sumlab.results import failures
from sumlab.stages.plans import number_stages
from sumlab.stages.stage import Stage, digest, planned_key
from sumlab.stages.study import Cell
from sumlab.stages.workspace import Workspace

from .executors import import_submitit
from .jobs import TABLES, all_jobs, job_folder, unfinished_jobs
from .sbatch import Options, Resources, check_writable, fixed_options
from .worker import STOPPED, work

# Some versions of srun do not inherit the job's CPUs. Its output goes to the job's log.
_SRUN = 'srun --unbuffered ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"}'
# In the script, so that it happens once however many hosts stop. A job that Slurm no longer counts
# as running is cancelled or being requeued. One that never gets to save must not return for ever.
_REQUEUE = f"""\
status=$?
if [ "$status" = {STOPPED} ] && [ "${{SLURM_RESTART_COUNT:-0}}" -lt 100 ] &&
   [ "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)" = RUNNING ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
"""


def describe_jobs(cells: Sequence[Cell], resources: Resources | None) -> Iterator[str]:
    """Jobs by the numbers of their stages in the plan. Reads no data."""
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
        yield f"  job {job.name}, {job.describe()}{after}{spell(job.runs_a_network)}"
    yield f"  scores and tables, after all have ended{spell(network=False)}"


def check_cluster(root: Path) -> None:
    """Refuses what would fail later, and less clearly."""
    check_writable("--workdir", str(root.absolute()))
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
        options = {**resources.options(network), **fixed_options(f"{label}-{suffix}", folder)}
        if dependency:
            options["dependency"] = dependency
        command = [*arguments, f"--job={name}"]
        return _submit(folder, options, command, resources.environment(network))

    with filelock.FileLock(root / "jobs" / ".launch.lock"):
        queued = _queued()  # First, so that a job that ends just now counts as one or the other.
        ids: dict[str, str] = {}
        fresh = False
        for job in unfinished_jobs(cells, workspace):
            if found := queued.get(f"{job.name}-{suffix}"):
                ids[job.name] = found[-1]
                yield f"{found[-1]} {job.describe()} (already queued)"
                continue
            failures.forget(root, job.name)
            dependency = _dependency("afterok", [ids[name] for name in job.after])
            ids[job.name] = submit(job.name, job.name, job.runs_a_network, dependency)
            fresh = True
            yield f"{ids[job.name]} {job.describe()}"

        label = f"{TABLES}-{digest(sorted(arguments))}"
        earlier = queued.get(f"{label}-{suffix}", [])
        if earlier and not fresh:
            yield f"{earlier[-1]} scores and tables (already queued)"
        else:  # An earlier one does not wait for the new jobs, and must not have the last word.
            dependency = _dependency("afterany", [*ids.values(), *earlier])
            yield f"{submit(TABLES, label, False, dependency)} scores and tables"


def _dependency(kind: str, ids: Sequence[str]) -> str:
    return ":".join([kind, *ids]) if ids else ""


def _queued() -> dict[str, list[str]]:
    """The ids of this user's unfinished jobs, by name."""
    query = ["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%i %j"]
    answer = subprocess.run(query, capture_output=True, text=True, errors="replace")
    if answer.returncode:
        raise InputError(
            f"squeue failed, so nothing was queued: {' '.join(answer.stderr.split())}\n"
            "Run the command again once it answers."
        )
    queued: dict[str, list[str]] = {}
    for line in answer.stdout.splitlines():
        number, _, name = line.strip().partition(" ")
        queued.setdefault(name, []).append(number)
    return queued


def _submit(
    folder: Path,
    options: Options,
    arguments: Sequence[str],
    environment: dict[str, str | None],
) -> str:
    submitit = import_submitit(folder)
    executor = submitit.SlurmExecutor(folder, python=f"{_SRUN} {shlex.quote(sys.executable)}")
    # Its own srun would take the log's path unescaped. Some clusters refuse its default wckey.
    executor.update_parameters(
        use_srun=False,
        stderr_to_stdout=True,
        wckey=None,
        job_name=None,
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
