"""The launcher under a real Slurm. pytest passes this file over, and `make slurm-test` runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    "SUMLAB_SLURM_INSIDE" not in os.environ, reason="Only for the Slurm of .ci/with-slurm."
)

# A user's own study. While the file `slow` exists, each step takes three seconds, so that a
# training lasts until it is interrupted and then needs some time to save.
STUDY = '''
import pathlib, sys, time
import sumlab
from sumlab_experiments.recipes import RECIPES

if "/jobs/train-" in sys.argv[-1]:
    from sumlab.training.checkpoints import Pauses

    def slowly(self, poll=Pauses.poll):
        if pathlib.Path("slow").exists():
            pathlib.Path("stepping").touch()
            time.sleep(3)
        return poll(self)

    Pauses.poll = slowly

def own(setup):
    """One pointer-generator."""
    model = RECIPES["pointer"](setup.scale, "synthetic")
    yield sumlab.Cell(system="pointer", result=sumlab.evaluate(model, "synthetic", "validation"))
'''
BASELINE = """
import dataclasses
import sumlab_zoo.baselines

@dataclasses.dataclass(frozen=True, kw_only=True)
class Opening(sumlab_zoo.baselines.Lead):
    pass
"""
RUN = ["run", "--study=study.py:own", "--scale=test", "--training.steps=24"]
RUN += ["--training.validate_every=24", "--training.log_every=5"]
LAUNCH = [*RUN, "--workdir=queued", "--launcher=slurm"]


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.py").write_text(STUDY)
    Path("baseline.py").write_text(BASELINE)
    Path("slow").touch()
    yield
    call("scancel", "--me")
    wait_until(lambda: not call("squeue", "--noheader"))


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def sumlab(*arguments, through=()):
    return call(*through, sys.executable, "-m", "sumlab", *arguments)


def launch(*flags):
    """The ids of the jobs, by the first word of their descriptions. Of several, the last."""
    lines = sumlab(*LAUNCH, *flags).splitlines()
    return {name: job for job, name, *_ in map(str.split, lines)}


def log(job):
    return "".join(path.read_text() for path in Path("queued/jobs").glob(f"*/{job}.log"))


def state(job):
    return call("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, f"{call('squeue', '--states=all')}\n{log('*')}"
        time.sleep(0.5)


def wait_for_a_step(job):
    Path("stepping").unlink(missing_ok=True)
    wait_until(lambda: Path("stepping").exists() or state(job) in ("FAILED", "CANCELLED"))
    assert state(job) == "RUNNING", log("*")


def near_the_time_limit(job):
    call("scontrol", "update", f"JobId={job}", "TimeLimit=3")


def requeue(job):
    call("scontrol", "requeue", job)


def preempt(job):
    call("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")


def interrupt_and_finish(jobs, interruptions):
    """Each interruption must save a later step, and the next attempt start from that step."""
    job = jobs["pointer"]
    for interrupt in interruptions:
        wait_for_a_step(job)
        interrupt(job)
        wait_until(lambda: state(job) not in ("RUNNING", "COMPLETING"))
        assert state(job) == "PENDING", log(job)
        call("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    Path("slow").unlink()
    wait_until(lambda: not call("squeue", "--noheader"))
    print(log(job))
    assert {state(job) for job in jobs.values()} == {"COMPLETED"}, log("*")
    saved = sorted({int(step) for step in re.findall(r"Step (\d+) is saved", log(job))})
    assert len(saved) == len(interruptions)
    assert re.findall(r"resuming from step (\d+)", log(job)) == list(map(str, saved))


def outputs(workdir):
    """All that the study made, without the timings."""
    (metrics,) = Path(workdir).glob("stages/train-*/metrics.jsonl")
    rows = map(json.loads, metrics.read_text().splitlines())
    names = ("stages/*/weights.safetensors", "stages/*/predictions.jsonl", "own/results.json")
    files = [path for name in names for path in Path(workdir).glob(name)]
    assert len(files) >= len(names)
    losses = [(row["step"], row["loss"]) for row in rows]
    return losses, {path.relative_to(workdir): path.read_bytes() for path in files}


def test_a_study_that_is_requeued_in_three_ways_gives_the_uninterrupted_result():
    own = "--model=baseline.py:Opening"
    interrupt_and_finish(launch(own), [near_the_time_limit, requeue, preempt])
    sumlab(*RUN, own, "--workdir=unbroken")
    assert outputs("queued") == outputs("unbroken")


def test_two_tasks_save_together_and_give_the_uninterrupted_result(tmp_path, monkeypatch):
    # This cluster has one node, so a job for two nodes becomes two tasks on it.
    wrapper = tmp_path / "bin" / "sbatch"
    wrapper.parent.mkdir()
    wrapper.write_text(
        "#!/bin/sh\n"
        'grep -qs -e --nodes=2 -- "$1" && set -- --nodes=1 --ntasks-per-node=2 "$@"\n'
        f'exec {shutil.which("sbatch")} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    jobs = launch("--nodes=2")
    interrupt_and_finish(jobs, [near_the_time_limit, preempt])
    assert "Waiting for the other hosts" in log(jobs["pointer"])

    srun = ["env", "SUMLAB_HOSTS=slurm", "srun", "--ntasks=2"]
    table = sumlab(*RUN, "--workdir=unbroken", through=srun)
    assert table and log(jobs["scores"]).count(table) == 1
    assert outputs("queued") == outputs("unbroken")


def test_a_cancelled_job_stays_away_and_a_new_launch_continues_it():
    first = launch("--partition=graceful")
    wait_for_a_step(first["pointer"])
    call("scancel", first["pointer"])
    second = launch("--partition=graceful")  # At once, while the cancelled job is still saving.
    assert second.keys() == {"pointer", "predict", "scores"}
    assert not {*second.values()} & {*first.values()}

    wait_for_a_step(second["pointer"])
    preempt(second["pointer"])  # With a grace time, the job has to requeue itself.
    wait_until(lambda: state(second["pointer"]) not in ("RUNNING", "COMPLETING"))
    assert [state(job) for job in second.values()] == ["PENDING"] * 3
    assert [state(first[name]) for name in ("pointer", "predict")] == ["CANCELLED"] * 2
    (saved,) = re.findall(r"Step (\d+) is saved", log(first["pointer"]))
    assert re.search(rf"(?s)resuming from step {saved}\n.*is saved", log(second["pointer"]))
