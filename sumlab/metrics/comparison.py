"""Tells which systems score higher than which, and how sure that is.

It uses bootstrap intervals, paired randomization tests and Holm's correction. A sample is one
number for each example: a system's scores, or the differences between two systems' scores. The
result for a sample depends only on its values and the seed, and not on the order of the values or
on the other samples.
"""

import dataclasses
import itertools
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sumlab.base.errors import InputError, unknown
from sumlab.metrics import reading, rouge
from sumlab.metrics.example_scores import ExampleScores
from sumlab.metrics.predictions import name_ids

CONFIDENCE = 0.95
_CELLS = 1 << 21  # No array holds more numbers than this, unless a single row has to.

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
    for test, adjusted in zip(tests, holm([t["p"] for t in tests]), strict=True):
        test["p_holm"] = adjusted
    if len(tests) / (resamples + 1) > 1 - CONFIDENCE:
        reading.warn(
            f"With {len(tests)} tests and {resamples} resamples, no corrected p can be below 0.05. "
            "Raise --resamples, or test less with --baseline or --metrics."
        )
    method = f"ci:percentile-95|test:paired-randomization|adjust:holm|n:{resamples}|seed:{seed}"
    return {"systems": means, "comparisons": tests, "test_signature": method}


def bootstrap_intervals(
    samples: Iterable[np.ndarray], resamples: int, seed: int
) -> Iterator[tuple[float, float]]:
    """The percentile interval of each sample's mean. The samples are of one length."""
    tail = (1 - CONFIDENCE) / 2
    for values_KN, signs_K in _blocks(samples, resamples):
        size = values_KN.shape[1]
        random = np.random.default_rng([seed, 0])
        sums = []
        for rows in _chunks(resamples, size):
            drawn_RN = random.integers(size, size=(len(rows), size))
            drawn_RN += size * np.arange(len(rows))[:, None]
            counts_RN = np.bincount(drawn_RN.ravel(), minlength=drawn_RN.size).reshape(-1, size)
            sums.append(counts_RN.astype(float) @ values_KN.T)
        means_RK = np.concatenate(sums) * signs_K / size
        lows, highs = np.quantile(means_RK, [tail, 1 - tail], axis=0) + 0.0  # No minus zero.
        yield from zip(lows.tolist(), highs.tolist(), strict=True)


def paired_p_values(
    differences: Iterable[np.ndarray], resamples: int, seed: int
) -> Iterator[float]:
    """For each sample, how often swapping the systems on random examples gives as large a gap.

    The test is two-sided. If there are no more ways to swap than `resamples`, it tries them all.
    Otherwise the observed way counts as one more draw, so that p is never 0.
    """
    for values_KN, _ in _blocks(differences, resamples):
        size = values_KN.shape[1]
        exact = size < resamples.bit_length()
        draws = 2**size if exact else resamples
        random = np.random.default_rng([seed, 1])
        # Scores tie often, and rounding must not make an equal gap look smaller.
        observed_K = np.abs(values_KN.sum(axis=1)) - 1e-10 * np.abs(values_KN).sum(axis=1)
        extreme_K = np.zeros(len(values_KN), int)
        for rows in _chunks(draws, size):
            if exact:
                swapped_RN = np.array(rows)[:, None] >> np.arange(size) & 1
            else:
                swapped_RN = random.integers(2, size=(len(rows), size), dtype=bool)
            extreme_K += (np.abs((1.0 - 2.0 * swapped_RN) @ values_KN.T) >= observed_K).sum(axis=0)
        yield from (extreme_K / draws if exact else (extreme_K + 1) / (draws + 1)).tolist()


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values (Holm 1979), which bound the chance of any false finding among them."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted.tolist()


def _describe_systems(
    group: Group, scores: Mapping[tuple[str, str], np.ndarray], resamples: int, seed: int
) -> list[Row]:
    rows = []
    intervals = bootstrap_intervals(scores.values(), resamples, seed)
    for ((name, metric), values), (low, high) in zip(scores.items(), intervals, strict=True):
        runs = group.systems[name]
        row: Row = {**group.labels, "system": name, "metric": metric}
        row |= {"mean": statistics.fmean(values), "low": low, "high": high}
        row |= {"count": len(values), "signature": runs[0].signature_of(metric)}
        if len(runs) > 1:
            by_seed = [statistics.fmean(run.scores[metric]) for run in runs]
            row |= {"seeds": len(runs), "seed_deviation": statistics.stdev(by_seed)}
        if any(run.oracle for run in runs):
            row["oracle"] = True
        warnings = dict.fromkeys(text for run in runs for text in run.warnings)
        rows.append(row | reading.warnings_field(list(warnings)))
    return rows


def _test_pairs(
    group: Group,
    scores: Mapping[tuple[str, str], np.ndarray],
    tests: Sequence[tuple[tuple[str, str], str]],
    resamples: int,
    seed: int,
) -> list[Row]:
    def differences() -> Iterator[np.ndarray]:
        """Made anew for each use, since holding them all would grow with the systems squared."""
        return (scores[system, metric] - scores[base, metric] for (base, system), metric in tests)

    means = map(statistics.fmean, differences())
    intervals = bootstrap_intervals(differences(), resamples, seed)
    p_values = paired_p_values(differences(), resamples, seed)
    found = zip(tests, means, intervals, p_values, strict=True)
    return [
        {**group.labels, "system": system, "baseline": baseline, "metric": metric}
        | {"difference": mean, "low": low, "high": high, "p": p}
        for ((baseline, system), metric), mean, (low, high), p in found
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
    chosen = list(dict.fromkeys(metrics)) or shared
    for metric, (name, run) in itertools.product(chosen, runs):
        if (ours := run.signatures.get(metric)) != (theirs := first.signatures.get(metric)):
            raise InputError(
                f"{first_name!r} has the signature {theirs}, but {name!r} has {ours}.\n"
                f"Score them with the same settings, or leave {metric} out of --metrics."
            )
    return chosen


def _by_id(run: ExampleScores, metric: str) -> np.ndarray:
    return run.scores[metric][sorted(range(len(run.ids)), key=run.ids.__getitem__)]


def _blocks(
    samples: Iterable[np.ndarray], resamples: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields a few samples at a time, each sorted and signed to sum to 0 or more, with the signs.

    This gives a − b the same draws as b − a, whatever the order of the examples.
    """
    remaining = iter(samples)
    for first in remaining:
        more = max(0, _CELLS // max(len(first), resamples) - 1)
        values_KN = np.sort(np.array([first, *itertools.islice(remaining, more)], float))
        signs_K = np.where(values_KN.sum(axis=1) < 0, -1.0, 1.0)
        yield np.sort(values_KN * signs_K[:, None]), signs_K


def _chunks(count: int, width: int) -> Iterator[range]:
    step = max(1, _CELLS // width)
    return (range(start, min(count, start + step)) for start in range(0, count, step))
