"""Which systems score higher than which, and how sure that is."""

import dataclasses
import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumlab.errors import InputError, unknown
from sumlab.metrics import caveats, rouge, significance
from sumlab.metrics.example_scores import ExampleScores
from sumlab.metrics.predictions import name_ids

Row = dict[str, Any]
Systems = Mapping[str, Sequence[ExampleScores]]  # By name, the scores of each training seed.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Group:
    """Systems that were scored on the same examples. No pair is drawn from two groups."""

    systems: Systems
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Such as the dataset.


def compare(
    groups: Sequence[Group],
    *,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    resamples: int = 10_000,
    seed: int = 0,
) -> dict[str, Any]:
    """Each system's means and each pair's differences, with Holm's correction over all groups."""
    plans = [(group, _pairs(group, baseline), _check(group.systems, metrics)) for group in groups]
    means: list[Row] = []
    tests: list[Row] = []
    for group, pairs, chosen in plans:
        scores = {
            (name, metric): np.mean([_by_id(run, metric) for run in runs], axis=0)
            for name, runs in group.systems.items()
            for metric in chosen
        }
        means += _describe_systems(group, scores, resamples, seed)
        tests += _test_pairs(group, scores, list(itertools.product(pairs, chosen)), resamples, seed)
    for test, adjusted in zip(tests, significance.holm([t["p"] for t in tests]), strict=True):
        test["p_holm"] = adjusted
    if len(tests) / (resamples + 1) > 1 - significance.CONFIDENCE:
        caveats.warn(
            f"With {len(tests)} tests and {resamples} resamples, no corrected p can be below 0.05. "
            "Raise --resamples, or test less with --baseline or --metrics."
        )
    method = f"ci:percentile-95|test:paired-randomization|adjust:holm|n:{resamples}|seed:{seed}"
    return {"systems": means, "comparisons": tests, "test_signature": method}


def _describe_systems(
    group: Group, scores: Mapping[tuple[str, str], np.ndarray], resamples: int, seed: int
) -> list[Row]:
    rows = []
    intervals = significance.bootstrap_intervals(scores.values(), resamples, seed)
    for ((name, metric), values), (low, high) in zip(scores.items(), intervals, strict=True):
        runs = group.systems[name]
        row: Row = {**group.labels, "system": name, "metric": metric}
        row |= {"mean": statistics.fmean(values), "low": low, "high": high}
        row |= {"count": len(values), "signature": runs[0].signature}
        if len(runs) > 1:
            by_seed = [statistics.fmean(run.scores[metric]) for run in runs]
            row |= {"seeds": len(runs), "seed_deviation": statistics.stdev(by_seed)}
        if any(run.oracle for run in runs):
            row["oracle"] = True
        row |= caveats.field(list(dict.fromkeys(text for run in runs for text in run.warnings)))
        rows.append(row)
    return rows


def _test_pairs(
    group: Group,
    scores: Mapping[tuple[str, str], np.ndarray],
    tests: Sequence[tuple[tuple[str, str], str]],
    resamples: int,
    seed: int,
) -> list[Row]:
    # Three generators, since all the differences at once would grow with the systems squared.
    for_means, for_intervals, for_tests = (
        (scores[system, metric] - scores[baseline, metric] for (baseline, system), metric in tests)
        for _ in range(3)
    )
    return [
        {**group.labels, "system": system, "baseline": baseline, "metric": metric}
        | {"difference": mean, "low": low, "high": high, "p": p}
        for ((baseline, system), metric), mean, (low, high), p in zip(
            tests,
            map(statistics.fmean, for_means),
            significance.bootstrap_intervals(for_intervals, resamples, seed),
            significance.paired_p_values(for_tests, resamples, seed),
            strict=True,
        )
    ]


def _pairs(group: Group, baseline: str | None) -> list[tuple[str, str]]:
    if len(group.systems) < 2:
        place = f" on {', '.join(group.labels.values())}" if group.labels else ""
        raise InputError(
            f"{next(iter(group.systems))!r} is the only system{place}. Give two or more to compare."
        )
    if baseline is None:
        return list(itertools.combinations(group.systems, 2))
    if baseline not in group.systems:
        raise unknown("baseline", baseline, group.systems)
    return [(baseline, name) for name in group.systems if name != baseline]


def _check(systems: Systems, metrics: Sequence[str]) -> list[str]:
    """Refuses scores that measure different things, and returns the metrics to compare."""
    runs = [(name, run) for name, members in systems.items() for run in members]
    first_name, first = runs[0]
    for name, run in runs[1:]:
        if unshared := sorted(set(run.ids) ^ set(first.ids)):
            has, lacks = (name, first_name) if unshared[0] in run.ids else (first_name, name)
            raise InputError(
                f"The ids differ at {name_ids(unshared)}: {has!r} has it and {lacks!r} does not.\n"
                "Score every system on the same examples."
            )
        if rouge.comparable(run.signature) != rouge.comparable(first.signature):
            raise InputError(
                f"{first_name!r} has the signature {first.signature}, but {name!r} has "
                f"{run.signature}.\nScore them with the same settings."
            )
        if run.references != first.references:
            raise InputError(
                f"{first_name!r} and {name!r} were scored against different references.\n"
                "Give them the same ones, with --data or --references."
            )
    shared = [metric for metric in first.scores if all(metric in run.scores for _, run in runs)]
    for metric in metrics:
        if metric not in shared:
            raise unknown("metric", metric, shared)
    return list(dict.fromkeys(metrics)) or shared


def _by_id(run: ExampleScores, metric: str) -> np.ndarray:
    return run.scores[metric][sorted(range(len(run.ids)), key=run.ids.__getitem__)]
