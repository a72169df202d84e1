"""The check's results, for people to read."""

import itertools
from collections.abc import Iterator, Sequence

from .workers import Result

_PAPER_NAMES = {"pegasus": "PEGASUS-base", "bart": "BART-large", "pointer": "See et al."}
_ON_A_CPU = (
    "No accelerator was checked.",
    "On a CPU, the layers' forms for an accelerator are compared with their forms for a CPU.",
)


def describe(record: Result) -> Iterator[str]:
    machine, checks = record["machine"], record["checks"]
    if machine:
        yield f"{machine['devices']} × {machine['device']}, JAX {machine['versions']['jax']}"
        if machine["platform"] == "cpu":
            yield from (*machine["messages"], *_ON_A_CPU)
    sections = {"compare": _comparisons, "resume": _resumptions, "speed": _timings}
    for part, rows in sections.items():
        if own := [check for check in checks if check["part"] == part]:
            yield ""
            yield from _aligned(list(rows(own)))
    yield ""
    for check in checks:
        fields = (check.get(field) for field in ("part", "name", "of", "precision", "layout"))
        for problem in check["problems"]:
            yield f"{' '.join(filter(None, fields))}: {problem}"
    if late := sorted({check["part"] for check in checks if check["verdict"] == "out of time"}):
        yield f"Time ran out in {' and '.join(late)}. Raise --minutes, or choose fewer --parts."
    passed = sum(check["verdict"] == "passed" for check in checks)
    yield f"{passed} of {len(checks)} checks passed in {record['seconds']:.0f} s."


def _comparisons(checks: Sequence[Result]) -> Iterator[list[str]]:
    """A row for each model and layout, with the precisions side by side."""
    headings = ["loss", "gradient", "summaries"]
    yield ["Against the CPU", "float32", "", "", "bfloat16", "", "", "cuDNN", ""]
    yield ["", *headings, *headings, "attention", ""]
    for (name, layout), group in itertools.groupby(checks, lambda c: (c["name"], c["layout"])):
        own = {check["precision"]: check for check in group}
        row = [f"{name}, sharded" if layout == "fully_sharded" else name]
        for precision in ("float32", "bfloat16"):
            check = own.get(precision, {})
            for figure in ("loss_error", "gradient_error"):
                row.append(_error(check[figure]) if figure in check else "-")
            row.append(
                "{equal}/{settled}".format(**check["summaries"]) if "summaries" in check else "-"
            )
        used = any(check.get("cudnn_attention") for check in own.values())
        faults = sorted({check["verdict"] for check in own.values()} - {"passed"})
        yield [*row, "yes" if used else "no", ", ".join(faults).upper() or "passed"]


def _resumptions(checks: Sequence[Result]) -> Iterator[list[str]]:
    yield ["Killed and resumed", "against an unbroken training", ""]
    for check in checks:
        found = "-"
        if "exact" in check:
            drift = f"not exact; losses off by {_error(check['loss_error'])}"
            found = "the same, bit for bit" if check["exact"] else drift
        yield [f"{check['name']} operations", found, _verdict(check)]


def _timings(checks: Sequence[Result]) -> Iterator[list[str]]:
    paper = checks[0]["scale"] == "paper"
    yield ["Speed" if paper else "Speed, small shapes", "batch", "", "rate", "utilisation", ""]
    for check in checks:
        name = f"{_PAPER_NAMES[check['name']] if paper else check['name']} {check['of']}"
        if "utilisation" not in check:
            yield [name, "-", "", "-", "-", _verdict(check)]
            continue
        shape = "{batch_size} × {source_length}/{target_length}".format(**check)
        unit = "steps" if check["of"] == "training" else "articles"
        rate = f"{check[f'{unit}_per_second']:,.2f} {unit}/s"
        if "hours" in check:
            rate += f", {check['steps']:,} in {check['hours']:,.1f} h"
        share = f"{check['utilisation']:.1%} of {check['peak_tflops']:.3g} TFLOP/s"
        yield [name, shape, check["precision"], rate, share, _verdict(check)]


def _error(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-") if error else "0"


def _verdict(check: Result) -> str:
    return "passed" if check["verdict"] == "passed" else check["verdict"].upper()


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
