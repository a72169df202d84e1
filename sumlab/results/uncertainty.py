"""Intervals over examples, for each row and for the difference between each two systems."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from sumlab.metrics import answers, rouge
from sumlab.metrics.example_scores import ExampleScores
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.repetition import ngrams, words_of
from sumlab.metrics.significance import bootstrap_intervals
from sumlab.results.stored import Record
from sumlab.stages.predict import PREDICTIONS
from sumlab.stages.score import EXAMPLE_SCORES

ROUGE_PARTS = ("rouge1", "rouge2", "rougeLsum")  # The measure `rouge` is their mean.
MEASURES = ("rouge", "duplicate_trigrams", "support_em", "answer_f1")
FIELDS = (*rouge.METRICS, "rougeSU4", *answers.METRICS)  # A row has some of these scores.

_RESAMPLES, _SEED = 10_000, 0  # As in `sumlab compare`, which therefore gives the same intervals.
_MOST_PAIRED = 24  # Systems on one dataset. Their pairs grow with the square.

_Samples = dict[str, np.ndarray]  # By field or measure, a number for each example.


def add_intervals(
    rows: Sequence[Record], stages: Path, incomplete: Collection[tuple[str, str]]
) -> list[Record]:
    """Gives each row its intervals, and returns the paired differences.

    A system in `incomplete`, by dataset and name, lacks a seed, and so has no mean to compare.
    """
    groups: dict[tuple[str, str, str], dict[str, list[tuple[Record, _Samples]]]] = {}
    for row in rows:
        folders = {folder.partition("-")[0]: stages / folder for folder in row["stages"].values()}
        scores = ExampleScores.read(folders["score"] / EXAMPLE_SCORES)
        alike = row["dataset"], scores.references, rouge.comparable(scores.signature)
        systems = groups.setdefault(alike, {})
        systems.setdefault(row["system"], []).append((row, _samples(scores, folders["predict"])))

    pairs: list[Record] = []
    for (dataset, *_), systems in groups.items():
        wanted = [([row], "interval", one) for runs in systems.values() for row, one in runs]
        means = {}
        for system, runs in systems.items():
            if (dataset, system) not in incomplete:
                means[system] = _mean([samples for _, samples in runs])
                if len(runs) > 1:
                    wanted.append(([row for row, _ in runs], "mean_interval", means[system]))
        found = _intervals(samples[f] for *_, samples in wanted for f in FIELDS if f in samples)
        for holders, name, samples in wanted:
            intervals = {field: next(found) for field in FIELDS if field in samples}
            for row in holders:
                row[name] = intervals
        if len(means) <= _MOST_PAIRED:
            pairs += _pairs(dataset, means)
    return pairs


def paired(
    pairs: Sequence[Record], dataset: str, systems: tuple[str, str], measure: str
) -> list[float] | None:
    """The first system's lead over the second, with the two ends of its interval."""
    for stored in pairs:
        if measure not in stored:
            continue
        mean, low, high = stored[measure]
        if (stored["dataset"], stored["system"], stored["baseline"]) == (dataset, *systems):
            return [mean, low, high]
        if (stored["dataset"], stored["baseline"], stored["system"]) == (dataset, *systems):
            return [-mean, -high, -low]
    return None


def _pairs(dataset: str, means: dict[str, _Samples]) -> Iterator[Record]:
    shared = {
        (a, b): [measure for measure in MEASURES if measure in means[a] and measure in means[b]]
        for a, b in itertools.combinations(means, 2)
    }
    found = _intervals(means[b][m] - means[a][m] for a, b in shared for m in shared[a, b])
    for (baseline, system), measures in shared.items():
        pair: Record = {"dataset": dataset, "system": system, "baseline": baseline}
        for measure in measures:
            difference = float(np.mean(means[system][measure] - means[baseline][measure]))
            pair[measure] = [round(difference, 4), *next(found)]
        yield pair


def _samples(scores: ExampleScores, predict: Path) -> _Samples:
    order = sorted(range(len(scores.ids)), key=scores.ids.__getitem__)
    samples = {field: scores.scores[field][order] for field in FIELDS if field in scores.scores}
    samples["rouge"] = np.mean([samples[field] for field in ROUGE_PARTS], axis=0)

    predictions = read_predictions(predict / PREDICTIONS).join(scores.ids, predict.name)
    trigrams = (list(ngrams(words_of(predictions[scores.ids[index]].text), 3)) for index in order)
    total, distinct = np.array([(len(found), len(set(found))) for found in trigrams]).T
    # Each example's share of the pooled rate, so that their mean is the rate in the tables.
    samples["duplicate_trigrams"] = 100 * (total - distinct) / (total.mean() or 1)
    return samples


def _mean(runs: Sequence[_Samples]) -> _Samples:
    return {name: np.mean([samples[name] for samples in runs], axis=0) for name in runs[0]}


def _intervals(samples: Iterator[np.ndarray]) -> Iterator[list[float]]:
    for low, high in bootstrap_intervals(samples, _RESAMPLES, _SEED):
        yield [round(low, 4), round(high, 4)]
