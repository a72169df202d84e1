"""Whether our results support a paper's claim.

A claim says that some rows measure higher than others. A pair of rows differs only if the 95%
interval of their paired difference over the examples leaves out 0, and the difference exceeds the
seed margin: twice the standard error that the spread over training seeds gives it. The claim is
contradicted if any pair differs the wrong way, supported if every pair differs the right way, and
otherwise not resolved.
"""

import dataclasses
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from sumlab.report import cells
from sumlab.report.cells import Row
from sumlab.runs.results import ROUGE_PARTS, paired

Results = dict[str, Any]

# A claim takes the first of these that any of its pairs has.
OUTCOMES = ("contradicted", "not tested", "not resolved", "supported")
CONTRADICTED, UNTESTED, UNRESOLVED, SUPPORTED = OUTCOMES
_STANDARD_ERRORS = 2


@dataclasses.dataclass(frozen=True)
class Claim:
    text: str
    source: str
    # Patterns for whole labels. Each row of the first is set against each of the second, in which
    # {0} stands for the first one's first group.
    higher: str
    lower: str
    measure: Literal["rouge", "duplicate_trigrams", "support_em", "answer_f1"] = "rouge"
    datasets: tuple[str, ...] = ()  # Empty for any of the catalog.
    also: tuple[str, ...] = ()  # Data that is no public dataset as published, by its exact spec.

    def is_about(self, results: Results, dataset: str) -> bool:
        if known := known_name(results, dataset):
            return not self.datasets or known in self.datasets
        data = results.get("data", {}).get(dataset, {})
        return data.get("spec") in self.also and not data.get("options")

    def pairs(self, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
        for label in labels:
            if found := re.fullmatch(self.higher, label):
                lower = self.lower.format(*map(re.escape, found.groups()))
                yield from ((label, b) for b in labels if b != label and re.fullmatch(lower, b))


class Verdict(NamedTuple):
    """A claim's outcome on a dataset, with the pair of rows that agrees least with the claim."""

    outcome: str
    dataset: str
    pair: tuple[str, str] | None = None
    difference: Sequence[float] | None = None  # With the two ends of its interval.
    margin: float | None = None  # None if no run shows the spread over seeds.


def judge(claim: Claim, results: Results, others: Sequence[Results] = ()) -> Iterator[Verdict]:
    """A verdict for each dataset that the claim is about. `others` may lend their seeds."""
    repeated = repeated_rows(results, others)
    for dataset, systems in cells.group(results).items():
        if not claim.is_about(results, dataset):
            continue
        verdicts = []
        for pair in claim.pairs(list(systems)):
            difference = paired(results.get("pairs", ()), dataset, pair, claim.measure)
            if difference is None:
                verdicts.append(Verdict(UNTESTED, dataset, pair))
                continue
            margin = seed_margin([systems[label] for label in pair], claim.measure, repeated)
            outcome = _outcome(difference, margin)
            verdicts.append(Verdict(outcome, dataset, pair, difference, margin))
        yield min(
            verdicts,
            key=lambda verdict: (OUTCOMES.index(verdict.outcome), verdict.difference or ()),
            default=Verdict(UNTESTED, dataset),
        )


def repeated_rows(results: Results, others: Sequence[Results]) -> list[list[Row]]:
    """The systems with several seeds on a public dataset, at the scale of `results`."""
    return [
        rows
        for lender in (results, *others)
        if lender["scale"] == results["scale"]
        for rows in cells.each_system(cells.group(lender))
        if len(rows) > 1 and not cells.gap(rows) and known_name(lender, rows[0]["dataset"])
    ]


def known_name(results: Results, dataset: str) -> str | None:
    return results.get("data", {}).get(dataset, {}).get("known")


def _outcome(difference: Sequence[float], margin: float | None) -> str:
    mean, low, high = difference
    if low <= 0 <= high or abs(mean) <= (margin or 0):
        return UNRESOLVED
    return SUPPORTED if mean > 0 else CONTRADICTED


def seed_margin(
    pair: Sequence[list[Row]], measure: str, repeated: Sequence[list[Row]]
) -> float | None:
    """The difference that seeds alone could make, or None if no run shows their spread."""
    variance = 0.0
    for rows in pair:
        if (deviation := _deviation(rows, measure, repeated)) is None:
            return None
        variance += deviation**2 / len(rows)
    return _STANDARD_ERRORS * math.sqrt(variance)


def _deviation(rows: list[Row], measure: str, repeated: Sequence[list[Row]]) -> float | None:
    """The standard deviation over seeds. A row with one seed borrows the largest among the
    `repeated` rows of the same model, on the same dataset if there are any."""
    if len(rows) > 1:
        parts = ROUGE_PARTS if measure == "rouge" else (measure,)
        return statistics.stdev(statistics.fmean(row[part] for part in parts) for row in rows)
    if "cost" not in rows[0]:  # It trains nothing.
        return 0
    alike = [lender for lender in repeated if lender[0].get("model") == rows[0].get("model")]
    alike = [lender for lender in alike if measure == "rouge" or measure in lender[0]]
    alike = [lender for lender in alike if lender[0]["dataset"] == rows[0]["dataset"]] or alike
    return max((_deviation(lender, measure, ()) or 0 for lender in alike), default=None)
