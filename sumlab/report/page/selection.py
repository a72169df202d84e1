"""Chooses the examples that report.html holds, and says how they stand among all of them.

Scores come as an array of [M metrics, S systems, N examples], in which higher is better and NaN
stands for a metric that a system lacks. A last system that scores 0 throughout is added here, so
that a system's own best and worst examples are its biggest wins and losses against that one.
"""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from more_itertools import roundrobin

SEED = 0

_Ranking = tuple[int, int, int]  # A metric, the system that wins, and the one that loses.


class Selection(NamedTuple):
    examples: list[int]  # The most wanted first, so that any beginning of it is a fair selection.
    sample: list[int]  # A random order of examples, whose beginning is among them.


def select(scores_MSN: np.ndarray, pair: Sequence[int], capacity: int) -> Selection:
    """Takes examples from four lists in turn.

    They are a random sample, the biggest margins between the `pair` of systems in the first metric,
    the pair's extremes in every metric, and those of the other systems.
    """
    metrics, zero, count = scores_MSN.shape
    scores_MSN = _with_zero(scores_MSN)
    sample = random.Random(SEED).sample(range(count), min(capacity, count))

    def heads(rankings: Iterable[_Ranking]) -> Iterator[int]:
        def head(metric: int, winner: int, loser: int) -> Iterator[int]:
            margins_N = scores_MSN[metric, winner] - scores_MSN[metric, loser]
            yield from np.argsort(-margins_N, kind="stable")[:capacity].tolist()

        return roundrobin(*itertools.starmap(head, rankings))

    def both_ways(systems: Iterable[int], metrics: Iterable[int]) -> list[_Ranking]:
        return [(m, *two) for m in metrics for two in itertools.permutations(systems, 2)]

    # Neighbours in the study come first, in case there are more pairs than places.
    others = sorted(both_ways(range(zero), [0]), key=lambda ranking: abs(ranking[1] - ranking[2]))
    others += [r for s in range(zero) for r in both_ways((zero, s), range(metrics))]
    lists = (both_ways(pair, [0]), both_ways((zero, *pair), range(metrics)), others)
    chosen: dict[int, None] = {}
    fresh = ((i for i in found if i not in chosen) for found in (*map(heads, lists), sample))
    for index in itertools.islice(roundrobin(*fresh), capacity):
        chosen[index] = None
    return Selection(list(chosen), sample)


def standings(scores_MSN: np.ndarray, held: Iterable[int]) -> list[Any]:
    """By metric, winner and loser: the number of wins, and the biggest margin that is not held.

    An example with a bigger margin than that has the same rank on the page as among all examples.
    """
    scores_MSN = _with_zero(scores_MSN)
    absent = np.setdiff1d(np.arange(scores_MSN.shape[-1]), list(held))

    def against_all(own_N: np.ndarray, scores_SN: np.ndarray) -> list[tuple[int, float | None]]:
        margins_SN = own_N - scores_SN
        wins = np.count_nonzero(margins_SN > 0, axis=1).tolist()
        biggest = margins_SN[:, absent].max(axis=1, initial=-np.inf).tolist()
        return [(n, x if np.isfinite(x) else None) for n, x in zip(wins, biggest, strict=True)]

    return [[against_all(own_N, scores_SN) for own_N in scores_SN] for scores_SN in scores_MSN]


def _with_zero(scores_MSN: np.ndarray) -> np.ndarray:
    return np.pad(scores_MSN, ((0, 0), (0, 1), (0, 0)))
