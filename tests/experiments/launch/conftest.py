"""A stand-in for Slurm: commands on the PATH that keep a queue, and a way to run its scripts."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
COMMANDS = {
    "sbatch": """
        [ -e "$SPOOL/refuse" ] && { echo "sbatch: error: invalid partition" >&2; exit 1; }
        id=$((101 + $(ls "$SPOOL" | grep -c '[.]sh$')))
        cp "$1" "$SPOOL/$id.sh"
        echo "$id PENDING $(sed -n 's/^#SBATCH --job-name=//p' "$1")" >> "$SPOOL/queue"
        echo "Submitted batch job $id"
    """,
    "squeue": 'case "$*" in *--jobs=*) cat "$SPOOL/state";; *) cat "$SPOOL/queue";; esac',
    "scontrol": 'echo "$*" >> "$SPOOL/control"',
    "srun": """
        while [ "${1#--}" != "$1" ]; do shift; done
        echo $$ > "$SPOOL/task"
        exec "$@"
    """,
}


class Cluster:
    def __init__(self, spool):
        self.spool = spool

    def script(self, job):
        return self.spool / f"{job}.sh"

    def options(self, job):
        """As sbatch reads them: quotes group, # starts a comment, and a command ends the list."""
        found = {}
        for line in self.script(job).read_text().split("\n"):
            if line.strip() and not line.startswith("#"):
                break
            if line.startswith("#SBATCH"):
                assert "\\" not in line  # Here sbatch and the shell disagree.
                (word,) = shlex.split(line.removeprefix("#SBATCH"), comments=True)
                name, _, value = word.removeprefix("--").partition("=")
                assert name not in found
                found[name] = value
        return found

    def log(self, job):
        symbols = {"%%": "%", "%j": str(job)}
        return Path(re.sub("%.", lambda tag: symbols[tag[0]], self.options(job)["output"]))

    def start(self, job, **environment):
        slurm = {"SLURM_JOB_ID": str(job), "SLURM_PROCID": "0", **environment}
        with self.log(job).open("ab") as log:
            return subprocess.Popen(
                ["bash", self.script(job)],
                env=os.environ | slurm,
                cwd=self.spool,
                stdout=log,
                stderr=log,
            )

    def run(self, job, **environment):
        status = self.start(job, **environment).wait()
        self.drop(job)
        return status

    def drop(self, *jobs):
        lines = (self.spool / "queue").read_text().splitlines(keepends=True)
        left = [line for line in lines if int(line.split()[0]) not in jobs]
        (self.spool / "queue").write_text("".join(left))


@pytest.fixture(autouse=True)
def _jobs_import_this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    spool = tmp_path_factory.mktemp("slurm")
    for name, text in COMMANDS.items():
        (spool / name).write_text(f"#!/bin/sh\n{text}\n")
        (spool / name).chmod(0o755)
    for name, text in {"queue": "", "control": "", "state": "RUNNING\n"}.items():
        (spool / name).write_text(text)
    monkeypatch.setenv("PATH", f"{spool}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SPOOL", str(spool))
    return Cluster(spool)
