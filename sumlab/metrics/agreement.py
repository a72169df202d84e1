"""How well metrics agree with people, as summary-level Spearman correlations.

On each example, the systems are ranked by a metric and by a rating, and the two rankings are
correlated. The result is the mean over examples.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumlab.metrics.comparison import bootstrap_intervals
from sumlab.metrics.example_scores import ExampleScores
from sumlab.metrics.metric import LOWER_IS_BETTER

Ratings = Mapping[str, Sequence[float]]  # By aspect, in the order of the scores' ids.


def measure(
    systems: Sequence[ExampleScores], ratings: Sequence[Ratings], resamples: int, seed: int
) -> dict[str, Any]:
    """Each metric's correlation with each aspect, and the two ends of its interval.

    A metric for which lower is better is negated. An aspect on which people never tell the systems
    apart is left out, and so is a metric that the systems do not all have with one signature.
    """
    first = systems[0]
    found: dict[str, dict[str, list[float]]] = {}
    for metric in first.scores:
        signature = first.signatures.get(metric)
        if any(metric not in s.scores or s.signatures.get(metric) != signature for s in systems):
            continue
        sign = -1 if LOWER_IS_BETTER in (signature or "") else 1
        values_KN = sign * np.array([system.scores[metric] for system in systems])
        found[metric] = {}
        for aspect in ratings[0]:
            each = spearman(values_KN, np.array([own[aspect] for own in ratings]))
            if len(each):
                bounds = next(bootstrap_intervals([each], resamples, seed))
                found[metric][aspect] = [round(float(x), 4) for x in (each.mean(), *bounds)]
    return {"systems": len(systems), "count": len(first.ids), "correlations": found}


def spearman(values_KN: np.ndarray, ratings_KN: np.ndarray) -> np.ndarray:
    """The correlation over K systems, for each example on which their ratings differ.

    It is 0 where the metric tells none of them apart.
    """
    ours_KN, theirs_KN = _centred_ranks(values_KN), _centred_ranks(ratings_KN)
    norms_N = np.linalg.norm(ours_KN, axis=0) * np.linalg.norm(theirs_KN, axis=0)
    each_N = (ours_KN * theirs_KN).sum(axis=0) / np.where(norms_N, norms_N, 1)
    return each_N[theirs_KN.any(axis=0)]


def _centred_ranks(x_KN: np.ndarray) -> np.ndarray:
    """Ties share the mean of their ranks."""
    return np.sign(x_KN[:, None] - x_KN).sum(axis=1) / 2
