"""`sumlab compare` tests the differences between systems, from their files or from a study."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from sumlab.base.errors import InputError
from sumlab.base.files import split_label, user_path
from sumlab.data import layout
from sumlab.metrics import metric, reading
from sumlab.metrics.comparison import Group, compare
from sumlab.metrics.rouge import METRICS
from sumlab.report.text import render_comparison
from sumlab.runs.records import warning_notes
from sumlab.runs.score import read_study

from ..cli import launch
from . import scoring_flags, shared_flags

_FOR_STUDIES = ("workdir", "study", "baseline", "metrics", "resamples", "seed", "json")


def define(values: flags.FlagValues) -> None:
    text = f"{scoring_flags.PREDICTIONS_HELP} Repeat it for each system; NAME=FILE names one."
    flags.DEFINE_multi_string("predictions", [], text, flag_values=values)
    text = f"{scoring_flags.COLUMN_HELP} Repeat it for each file, or for one file's systems."
    flags.DEFINE_multi_string("prediction_column", [], text, flag_values=values)
    flags.DEFINE_string("workdir", None, "Where --study was run.", flag_values=values)
    text = "A finished study whose systems to compare, in place of --predictions."
    flags.DEFINE_string("study", None, text, flag_values=values)
    text = "The system to test the others against. Default: test every pair."
    flags.DEFINE_string("baseline", None, text, flag_values=values)
    text = (
        "The metrics to test, such as rouge2,rougeLsum. Default: all of ROUGE, or all that a study "
        f"has. Others are computed: {scoring_flags.METRICS_HELP}"
    )
    flags.DEFINE_list("metrics", [], text, flag_values=values)
    text = "Random draws for each interval and test."
    flags.DEFINE_integer("resamples", 10_000, text, 100, 1_000_000, flag_values=values)
    flags.DEFINE_integer("seed", 0, "The seed of those draws.", 0, flag_values=values)
    scoring_flags.define(values)


def run(values: flags.FlagValues) -> None:
    result = execute(values)
    print(json.dumps(result) if values.json else render_comparison(result))


def execute(values: flags.FlagValues) -> dict[str, Any]:
    groups, notes = _read_study(values) if values.workdir or values.study else _score_files(values)
    specs = [one for spec in values.metrics for one in (METRICS if spec == "rouge" else [spec])]
    metrics = list(map(metric.name_of, specs))
    stored = {
        name for group in groups for runs in group.systems.values() for name in runs[0].scores
    }
    for name, spec in zip(metrics, specs, strict=True):
        if name not in stored and (name in metric.names() or name != spec):
            raise InputError(
                f"The study was scored without {name}. Run it again with --metrics={spec}; its "
                "models and summaries are reused."
            )
    with reading.collect_warnings() as warnings:
        result = compare(
            groups,
            baseline=values.baseline,
            metrics=metrics,
            resamples=values.resamples,
            seed=values.seed,
        )
    return result | {"notes": notes + warnings}


def _read_study(values: flags.FlagValues) -> tuple[list[Group], list[str]]:
    for name in values:
        if values[name].present and name not in _FOR_STUDIES:
            raise InputError(
                f"--{name} does not apply to --study, whose scores are stored.\n"
                "To score a study another way, run it again with, say, --set=score.rouge=perl."
            )
    workdir = shared_flags.required_path(values, "workdir")
    return read_study(workdir, shared_flags.required(values, "study"))


def _score_files(values: flags.FlagValues) -> tuple[list[Group], list[str]]:
    files = _name_files(values.predictions, values.prediction_column)
    with reading.collect_warnings() as notes:
        inputs = scoring_flags.Inputs(values, list(files.values()))
    systems = {name: [inputs.score(index)] for index, name in enumerate(files)}
    rows = ({"system": name, "warnings": runs[0].warnings} for name, runs in systems.items())
    return [Group(systems=systems)], notes + warning_notes(rows)


def _name_files(specs: Sequence[str], columns: Sequence[str]) -> dict[str, tuple[Path, str | None]]:
    """Each system's path and column, under the name given or the shortest that sets it apart."""
    count = max(len(specs), len(columns))
    if not specs or count < 2:
        raise InputError(
            "There is nothing to compare. Give --predictions for each of two or more systems, "
            "or --workdir and --study."
        )
    if len(specs) not in (1, count) or len(columns) not in (0, 1, count):
        raise InputError(
            f"There are {len(specs)} --predictions and {len(columns)} --prediction_column. "
            "Give one of either, or as many of each."
        )
    given, paths = zip(*map(_split_name, list(specs) * (count // len(specs))), strict=True)
    chosen: list[str | None] = [*columns] * (count // len(columns)) if columns else [None] * count
    for defaults in (
        [column or "" for column in chosen] if len(set(paths)) == 1 else [],
        [path.name if path.is_dir() else layout.uncompressed(path).stem for path in paths],
        [str(path) for path in paths],
        [
            f"{path}:{column}" if column else str(path)
            for path, column in zip(paths, chosen, strict=True)
        ],
    ):
        names = [name or default for name, default in zip(given, defaults, strict=False)]
        if all(names) and len(set(names)) == count:
            return dict(zip(names, zip(paths, chosen, strict=True), strict=True))
    twice = next(name for name in names if names.count(name) > 1)
    raise InputError(f"Two systems are named {twice!r}. Name each, as in --predictions=NAME=FILE.")


def _split_name(spec: str) -> tuple[str, Path]:
    name, path = split_label(spec)
    if not path:
        raise InputError(f"--predictions={spec} names no file. Write FILE or NAME=FILE.")
    return name, user_path(path)


if __name__ == "__main__":
    launch(__spec__)
