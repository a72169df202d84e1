"""Times sumlab beside its peers on the same work. docs/speed.md gives the method.

Each device and precision has its own results file and its own section of that page. New results
replace those of the same contestant. A row loses its older results when its work changes, and a
file starts afresh on another machine. --device=cuda needs sumlab's `cuda` extra and a CUDA build of
PyTorch, and has never been run. Some peers lack bfloat16 on a CPU, and are then reported as failed.
"""

import argparse
import dataclasses
import datetime
import fnmatch
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.job import Job, cores
from benchmarks.rows import ROWS, Contestant, Row
from sumlab.base.formats import read_record, write_record
from sumlab.runs.workspace import code_version

_ROOT = Path(__file__).parents[1]


class WorkerError(Exception):
    pass


def call(contestant: Contestant, job: Job, *, one_core: bool = False) -> dict[str, Any]:
    """Runs a function in a fresh process of its own environment."""
    python = Path(sys.executable)
    if contestant.environment:
        python = _ROOT / contestant.environment / "bin" / "python"
        if not python.exists():
            raise WorkerError(f"There is no {contestant.environment}; `make bench` builds it.")
    command = [python, "-m", "benchmarks.worker", f"benchmarks.{contestant.function}"]
    command += [json.dumps(dataclasses.asdict(job), default=str), *["one_core"] * one_core]
    # A stored compilation would hide the time that compiling takes.
    switches = {"JAX_PLATFORMS": job.device, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    ended = subprocess.run(
        command, cwd=_ROOT, env=os.environ | switches, capture_output=True, text=True, check=False
    )
    if ended.returncode:
        raise WorkerError(f"It ended with status {ended.returncode}.\n{ended.stderr[-4000:]}")
    return job.read("result")


def run_row(
    row: Row, names: list[str], job: Job, stored: dict[str, Any], run: dict[str, str]
) -> tuple[dict[str, Any], bool]:
    """The row's record, and whether every contestant finished."""
    work = call(Contestant(row.prepare), job)
    # Earlier figures stay only if they are for this very work.
    results = dict(stored["contestants"]) if stored.get("work") == work else {}
    if dropped := [
        name for name in stored.get("contestants", ()) if name not in (*results, *names)
    ]:
        _say(f"{row.title}: the work has changed, so the figures of {', '.join(dropped)} go.")
    for name in names:
        results.pop(name, None)
        try:
            results[name] = call(row.contestants[name], job, one_core=row.one_core) | run
            _say(f"{row.title}, {name}: {tables.rate(results[name]):,.2f} {row.unit} a second")
        except WorkerError as error:
            _say(f"{row.title}, {name} failed. {error}")
    return {"work": work, "contestants": results}, results.keys() >= set(names)


def describe_machine(device: str) -> dict[str, Any]:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    machine = {
        "processor": named[1] if named else platform.machine(),
        "cores": cores(),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9),
        "system": platform.system(),
    }
    if device == "cuda":
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        try:
            machine["gpu"] = subprocess.check_output(query, text=True).splitlines()[0]
        except (OSError, subprocess.CalledProcessError):
            sys.exit("nvidia-smi finds no GPU. Use --device=cpu.")
    return machine


def parse_options() -> tuple[argparse.Namespace, dict[str, list[str]]]:
    """The options, and the chosen contestants by row."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rows", default=",".join(ROWS), help="Default: %(default)s.")
    parser.add_argument("--only", default="*", help="Contestants, such as sumlab or 'sumlab*'.")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--passes", type=int, help="Timed passes. Default: 1 to 15, by their time.")
    parser.add_argument("--quick", action="store_true", help="Tiny sizes, to see that it works.")
    parser.add_argument("--output", type=Path, help="Merge into this file and leave docs/ alone.")
    parser.add_argument("--table", action="store_true", help="Time nothing; redo the table.")
    options = parser.parse_args()
    if options.passes is not None and options.passes < 1:
        parser.error("--passes must be at least 1.")
    rows, patterns = options.rows.split(","), options.only.split(",")
    if unknown := [row for row in rows if row not in ROWS]:
        parser.error(f"There is no row {unknown[0]!r}. Choose from: {', '.join(ROWS)}.")
    known = list(dict.fromkeys(name for row in rows for name in ROWS[row].contestants))
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(known, pattern)]:
        parser.error(f"These rows have no {unknown[0]!r}. Choose from: {', '.join(known)}.")
    wanted = {name for pattern in patterns for name in fnmatch.filter(known, pattern)}
    chosen = {row: [name for name in ROWS[row].contestants if name in wanted] for row in rows}
    return options, {row: names for row, names in chosen.items() if names and not options.table}


def main() -> None:
    options, chosen = parse_options()
    label = options.device + ("" if options.precision == "float32" else f"-{options.precision}")
    published = not (options.output or options.quick)
    path = _ROOT / "docs" / f"speed-{label}.json" if published else options.output
    record = read_record(path) if path and path.exists() else {}
    if options.table and not record:
        sys.exit(f"There are no results in {path}. Run without --table first.")

    folder = os.environ.get("SUMLAB_DATA_DIR")
    data = "cnn_dailymail" if folder and Path(folder, "cnn_dailymail").exists() else "synthetic"
    setting = {
        "machine": record["machine"] if options.table else describe_machine(options.device),
        "device": options.device,
        "precision": options.precision,
    }
    if not options.table and any(record.get(key) != value for key, value in setting.items()):
        if record:
            _say(f"{path} is for another machine or precision, so it starts afresh.")
        record = setting | {"rows": {}}

    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    run, complete = {"run": now, "code": code_version()}, True
    passes = options.passes or (1 if options.quick else None)
    for name, names in chosen.items():
        with tempfile.TemporaryDirectory(prefix="sumlab-benchmark-") as scratch:
            job = Job(Path(scratch), data, options.device, options.precision, options.quick, passes)
            stored = record["rows"].get(name, {})
            try:
                record["rows"][name], finished = run_row(ROWS[name], names, job, stored, run)
            except WorkerError as error:
                _say(f"{ROWS[name].title} could not be prepared. {error}")
                finished = False
        complete &= finished
        if path:
            write_record(path, record)

    report = tables.render(record)
    print(report)
    if published:
        tables.rewrite(_ROOT / "docs" / "speed.md", label, report)
    sys.exit(0 if complete else 1)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
