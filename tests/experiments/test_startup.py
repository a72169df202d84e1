"""What only a fresh process can show."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REPORT_JAX = """
import sys
from experiments.cli import main
status = main(sys.argv[1:])
sys.exit("JAX was imported." if "jax" in sys.modules else status)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "train --help",
        "list --data_dir=NEWS",
        "score --data=NEWS --predictions=NEWS/test.jsonl",
        "gaps --data=NEWS --limit=1",
        "data --data=NEWS",
        "summarize --model=lead3 --data=NEWS",
        "run --study=compare --scale=paper --dry_run",
        "train --recipe=pegasus_finetune --data=absent --dry_run",
    ],
)
def test_a_command_that_runs_no_model_does_not_import_jax(news, command):
    process = python("-c", REPORT_JAX, *(w.replace("NEWS", str(news)) for w in command.split()))
    assert process.returncode == 0, process.stderr
    assert process.stdout


def test_a_mistake_ends_the_process_with_one_line():
    process = python("-m", "experiments.cli", "run", "--study=absent")
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith("sumlab: Unknown study 'absent'.")
    assert len(process.stderr.splitlines()) == 1
