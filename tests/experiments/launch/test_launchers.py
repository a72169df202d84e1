"""sumlab run --launcher"""

import json
import os
import pickletools
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from experiments.launch import slurm
from experiments.launch.slurm import Resources
from sumlab.base.errors import TrainingError
from sumlab.runs.train import Train

# A vocabulary, a training and a decoding, on the folder that `_beside_the_data` provides.
STUDY = Path(__file__).with_name("one_cell.py")
ONE_CELL = ["run", f"--study={STUDY}", "--scale=test", "--data=news"]
FIVE_CELLS = ["run", "--study=pointer_generator", "--scale=test", "--data=news"]
SLURM = "--launcher=slurm"
AWKWARD = """a b 'c' "d" $(touch made) `touch made` $HOME 5% %x %% #e ;é"""


@pytest.fixture(autouse=True)
def _beside_the_data(news, monkeypatch):
    monkeypatch.chdir(news.parent)


@pytest.mark.slow
def test_the_local_executor_gives_the_same_table(cli, shared_workdir, tmp_path):
    expected = cli(*ONE_CELL, f"--workdir={shared_workdir}").out
    workdir = tmp_path / f"{AWKWARD}\n"
    assert cli(*ONE_CELL, f"--workdir={workdir}", "--launcher=processes").out == expected
    ours, theirs = (root / "one_cell" / "results.json" for root in (workdir, shared_workdir))
    assert ours.read_bytes() == theirs.read_bytes()

    logs = list(workdir.glob("jobs/*/*_log.out"))
    assert sorted(log.parent.name.split("-")[0] for log in logs) == ["predict", "train", "vocab"]
    for path in workdir.glob("jobs/*/*_submitted.pkl"):
        words = {word for _, word, _ in pickletools.genops(path.read_bytes())}
        assert not [word for word in words if str(word).startswith("sumlab.")]


def test_ctrl_c_reaches_a_local_job_as_sigterm_only(cli, tmp_path, monkeypatch):
    """A terminal signals the whole group, and submitit's controller would answer with SIGKILL."""
    script = "import signal, sys; sys.exit(signal.getsignal(signal.SIGINT) != signal.SIG_IGN)"
    statuses = []

    def submit(*_):
        statuses.append(subprocess.run([sys.executable, "-c", script]).returncode)
        raise KeyboardInterrupt

    monkeypatch.setattr("submitit.LocalExecutor.submit", submit)
    before = signal.getsignal(signal.SIGINT)
    cli(*ONE_CELL, f"--workdir={tmp_path}", "--launcher=processes", check=False)
    assert (statuses, signal.getsignal(signal.SIGINT)) == ([0], before)


def test_jobs_wait_for_their_parents_and_the_tables_for_all(cli, cluster, tmp_path):
    flags = ["--partition=gpu", "--cpu_partition=cpu", "--time=60", "--gpus=4", "--nodes=2"]
    flags += ["--sbatch=mem=64G", "--sbatch=--exclusive", f"--sbatch=comment={AWKWARD}"]
    printed = cli(*FIVE_CELLS, f"--workdir={tmp_path}", SLURM, *flags).out
    jobs = [(int(job), name) for job, name, *_ in map(str.split, printed.splitlines())]
    assert [(name, cluster.options(job).get("dependency")) for job, name in jobs] == [
        ("predict", None),
        ("vocab", None),
        ("seq2seq", "afterok:102"),
        ("predict", "afterok:103"),
        ("vocab", None),
        ("seq2seq", "afterok:105"),
        ("predict", "afterok:106"),
        ("pointer", "afterok:102"),
        ("predict", "afterok:108"),
        ("coverage", "afterok:108"),
        ("predict", "afterok:110"),
        ("scores", "afterany:101:102:103:104:105:106:107:108:109:110:111"),
    ]
    everywhere = {"time": "60", "mem": "64G", "exclusive": "", "comment": AWKWARD, "requeue": ""}
    everywhere |= {"signal": "USR2@180", "kill-on-invalid-dep": "yes", "ntasks-per-node": "1"}
    for job, _ in jobs:
        options = cluster.options(job)
        assert options.items() >= everywhere.items()
        size = [options.get(name) for name in ("partition", "nodes", "gpus-per-node")]
        assert size == (["cpu", "1", None] if job in (101, 102, 105, 112) else ["gpu", "2", "4"])


def test_only_a_job_on_several_nodes_joins_hosts():
    resources = Resources(minutes=60, nodes=2, gpus=2)
    assert resources.environment(True) == {"SUMLAB_HOSTS": "slurm", "JAX_LOCAL_DEVICE_IDS": "0,1"}
    assert resources.environment(False) == {"SUMLAB_HOSTS": None}


def test_a_second_launch_queues_only_what_is_missing(cli, cluster, tmp_path):
    command = [*ONE_CELL, f"--workdir={tmp_path}/runs", SLURM]
    cli(*command)
    assert cli(*command, "--time=30").out.count("already queued") == 4
    assert not cluster.script(105).exists()

    cluster.drop(103)  # The decoding is cancelled.
    assert cli(*command).out.count("already queued") == 2
    assert cluster.options(105)["dependency"] == "afterok:102"
    assert cluster.options(106)["dependency"] == "afterany:101:102:105:104"
    assert "already" not in cli(*ONE_CELL, f"--workdir={tmp_path}/other", SLURM).out


def test_a_launch_replaces_a_job_that_is_being_cancelled(cli, cluster, tmp_path, monkeypatch):
    command = [*ONE_CELL, f"--workdir={tmp_path}", SLURM]
    cli(*command)
    queue = cluster.spool / "queue"
    queue.write_text(queue.read_text().replace("102 PENDING", "102 COMPLETING"))
    with monkeypatch.context() as patch:
        patch.setattr(slurm, "_ENDING_SECONDS", 0)
        assert "still stopping job 102, so nothing was queued" in cli(*command, check=False).err

    monkeypatch.setattr(slurm.time, "sleep", lambda seconds: cluster.drop(102))
    assert cli(*command).out.count("already queued") == 1
    assert cluster.options(106)["dependency"] == "afterok:105"  # 103 waits for 102 in vain.
    assert cli(*command).out.splitlines()[2] == "106 predict on news (already queued)"


@pytest.mark.slow
def test_scripts_run_with_awkward_paths(cli, cluster, news, tmp_path, monkeypatch):
    python = tmp_path / f"{AWKWARD}\n#SBATCH --mem=1 \\ python"
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    data = shutil.copytree(news, tmp_path / f"{AWKWARD}\n%j\\")
    monkeypatch.chdir(tmp_path)
    command = [*ONE_CELL[:-1], f"--workdir={AWKWARD}", f"--data={data.name}"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        cli(*command, SLURM)
    assert "mem" not in cluster.options(101)
    assert cluster.log(101).is_relative_to(tmp_path / AWKWARD / "jobs")

    assert cluster.run(101, SLURM_CPUS_PER_TASK="2") == 0, cluster.log(101).read_text()
    assert len(list((tmp_path / AWKWARD).glob("stages/vocab-*/complete.json"))) == 1
    cluster.drop(102, 103)  # As if the training had run out of memory.
    assert cluster.run(104) == 1
    results = json.loads((tmp_path / AWKWARD / "one_cell" / "results.json").read_text())
    (cell,) = results["failed"]
    assert cell["cause"] == f"Its job did not finish. Its log is in {cluster.log(102).parent}."
    assert not [*tmp_path.rglob("made"), *cluster.spool.rglob("made")]
    assert (cluster.spool / "control").read_text() == ""

    assert cli(*command, SLURM).out.split()[:2] == ["105", "pointer"]
    assert "dependency" not in cluster.options(105)


def test_the_tables_give_the_cause_that_a_job_left(cli, cluster, tmp_path, monkeypatch):
    def fail(*_):
        raise TrainingError("Not finite.")

    command = [*ONE_CELL, f"--workdir={tmp_path}"]
    cli(*command, SLURM)
    monkeypatch.setattr(Train, "run", fail)
    assert cli(*command, f"--job={cluster.log(102).parent.name}", check=False).status == 1
    outcome = cli(*command, "--job=tables", check=False)
    assert "Failed in pointer (pointer on news, seed 0): Not finite." in outcome.out
    assert "changed after the launch" in cli(*command, "--job=train-0", check=False).err


@pytest.mark.slow
def test_a_finished_study_queues_nothing(cli, cluster, shared_workdir):
    command = [*ONE_CELL, f"--workdir={shared_workdir}"]
    assert cli(*command).out == cli(*command, SLURM).out
    assert not cluster.script(101).exists()


@pytest.mark.slow
def test_the_warning_makes_the_trainer_save_and_the_job_return(cli, cluster, tmp_path):
    settings = ["--set=training.steps=1000000", "--set=training.validate_every=1000000"]
    cli(*ONE_CELL, f"--workdir={tmp_path}", *settings, "--set=training.log_every=1", SLURM)
    folder = tmp_path / "stages" / cluster.log(102).parent.name
    metrics = folder / "metrics.jsonl"
    with cluster.start(102) as job:
        try:
            while job.poll() is None and not (metrics.exists() and metrics.stat().st_size):
                time.sleep(0.05)
        finally:
            if job.poll() is None:
                os.kill(int((cluster.spool / "task").read_text()), signal.SIGUSR2)
    assert job.returncode == 143, cluster.log(102).read_text()
    assert (cluster.spool / "control").read_text() == "requeue 102\n"
    last = json.loads(metrics.read_text().splitlines()[-1])["step"]
    saved = [path.name for path in (folder / "checkpoints").rglob("[0-9]*") if path.is_dir()]
    assert str(last) in saved


@pytest.mark.parametrize(
    ("status", "state", "restarts", "requeued"),
    [
        (143, "RUNNING", "99", True),
        (143, "COMPLETING", "0", False),
        (143, "RUNNING", "100", False),
        (1, "RUNNING", "0", False),
    ],
)
def test_a_cancelled_or_failed_job_stays_away(
    cli, cluster, tmp_path, status, state, restarts, requeued
):
    cli(*ONE_CELL, f"--workdir={tmp_path}", SLURM)
    (cluster.spool / "srun").write_text(f"#!/bin/sh\nexit {status}\n")
    (cluster.spool / "state").write_text(f"{state}\n")
    assert cluster.run(102, SLURM_RESTART_COUNT=restarts) == status
    assert (cluster.spool / "control").read_text() == "requeue 102\n" * requeued


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--workdir=a\ntouch made", r"cannot hold '\n'"),
        ("--workdir=a\\b", r"cannot hold '\\'"),
        ("--workdir=my-hetjob", "cannot hold 'hetjob'"),
        ("--workdir=100%a", "in place of %a"),
        ("--partition=a\nb", "Give --partition a value without it"),
        ("--sbatch=comment=a\nb", "Give --sbatch=comment a value without it"),
        ("--sbatch=mem 4G", "takes a long option"),
        ("--sbatch=depend=afterok:1", "has to control sbatch's --dependency"),
        ("--sbatch=time=5", "Give --time"),
        ("--sbatch=dependency=afterok:1", "has to control"),
        ("--force", "does not go with --launcher=slurm"),
    ],
)
def test_what_slurm_cannot_take_is_refused(cli, cluster, tmp_path, monkeypatch, flag, message):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*ONE_CELL, "--workdir=runs", SLURM, flag, check=False)
    assert (outcome.status, len(outcome.err.splitlines())) == (2, 1)
    assert message in outcome.err
    assert list(tmp_path.iterdir()) == []


def test_a_cluster_that_is_absent_or_unwilling_is_reported(cli, cluster, tmp_path, monkeypatch):
    def complaint(*flags):
        return cli(*ONE_CELL, f"--workdir={tmp_path}", *flags, check=False).err

    assert "--gpus is for Slurm" in complaint("--gpus=1")
    (cluster.spool / "refuse").touch()
    assert "sbatch refused a job: sbatch: error: invalid partition" in complaint(SLURM)
    (cluster.spool / "queue").unlink()
    assert "squeue failed, so nothing was queued" in complaint(SLURM)
    monkeypatch.setattr(slurm.shutil, "which", lambda name: None)
    assert "no sbatch on the PATH" in complaint(SLURM)


def test_without_submitit_the_message_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    outcome = cli(*ONE_CELL, f"--workdir={tmp_path}", SLURM, check=False)
    assert outcome.status == 2
    assert "needs the package submitit" in outcome.err and "[slurm]" in outcome.err


def test_a_dry_run_shows_the_jobs_without_a_cluster(cli, tmp_path):
    flags = ["--data=absent", f"--workdir={tmp_path}/runs", "--gpus=8", "--dry_run"]
    assert cli(*ONE_CELL[:-1], SLURM, *flags).out.splitlines()[-4:] == [
        "  job 1, vocab on absent: --time=1440 --nodes=1",
        "  job 2, pointer on absent, after 1 succeeds: --time=1440 --nodes=1 --gpus-per-node=8",
        "  job 3, predict on absent, after 2 succeeds: --time=1440 --nodes=1 --gpus-per-node=8",
        "  scores and tables, after all have ended: --time=1440 --nodes=1",
    ]
    assert list(tmp_path.iterdir()) == []
