"""`sumlab check_device` checks and times the models on the accelerator at hand."""

import contextlib
import datetime
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from absl import flags

from sumlab.base.errors import InputError, unknown
from sumlab.base.formats import read_record, write_record
from sumlab.runs.workspace import code_version

from ..cli import launch
from ..device_check.models import MODELS
from ..device_check.plan import PARTS, TIMINGS, Check
from ..device_check.table import describe
from . import shared_flags

_SPARE = 0.03  # The share of the time that is left for starting and for tidying up.


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", "device-check.json", "The results file.", flag_values=values)
    text = "Any of: resume (kills a training), compare (with the CPU) and speed."
    flags.DEFINE_list("parts", ",".join(PARTS), text, flag_values=values)
    text = f"Compare and time only these, of: {', '.join(MODELS)}."
    flags.DEFINE_list("models", None, text, flag_values=values)
    text = "The time limit. A check that it cuts short counts as failed."
    flags.DEFINE_float("minutes", 8, text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    output = _read_output(values)
    parts, models = _chosen(values.parts, "part", PARTS), _chosen(values.models, "model", MODELS)
    if not 0 < values.minutes < math.inf:
        raise InputError(f"--minutes must be above 0; got {values.minutes:g}.")
    if parts == ["speed"] and not {name for name, _ in TIMINGS}.intersection(models):
        raise InputError("Only pegasus, bart and pointer are timed. Add one to --models.")
    if sys.platform == "win32":
        raise InputError("check_device needs SIGKILL, which Windows lacks. Run it under WSL.")
    started = time.monotonic()
    record: dict[str, Any] = {
        "passed": False,  # Until every check has.
        "finished": False,
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "code": code_version(),
        "parts": parts,
        "models": models,
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
        "machine": {},
        "checks": [],
    }

    def save(**facts: Any) -> None:
        record.update(facts, seconds=round(time.monotonic() - started, 1))
        write_record(output, _plain(record))

    save()
    with tempfile.TemporaryDirectory(prefix="sumlab-check-") as folder:
        check = Check(Path(folder), parts, models, 60 * values.minutes * (1 - _SPARE))
        with contextlib.closing(check.results()) as results:
            for result in results:
                save(machine=check.machine, checks=[*record["checks"], result])
    save(passed=all(one["verdict"] == "passed" for one in record["checks"]), finished=True)
    print(*describe(record), f"The results are in {output}.", sep="\n", flush=True)
    if not record["passed"]:
        sys.exit(1)


def _plain(record: dict[str, Any]) -> dict[str, Any]:
    """With four digits to a figure, and null for NaN and infinity, which JSON lacks."""
    return json.loads(
        json.dumps(record),
        parse_float=lambda text: float(f"{float(text):.4g}"),
        parse_constant=lambda name: None,
    )


def _chosen(names: list[str] | None, kind: str, known: Collection[str]) -> list[str]:
    for name in names or ():
        if name not in known:
            raise unknown(kind, name, known)
    return [name for name in known if not names or name in names]


def _read_output(values: flags.FlagValues) -> Path:
    """Only the results of an earlier check are replaced."""
    output = shared_flags.required_path(values, "output")
    if output.is_file() and output.stat().st_size:
        with contextlib.suppress(InputError):
            if "checks" in read_record(output):
                return output
        raise InputError(f"--output={output} would replace a file of another kind. Choose another.")
    return output


if __name__ == "__main__":
    launch(__spec__)
