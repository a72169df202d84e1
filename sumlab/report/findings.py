"""Says in words who won a study, by how much, and whether that is beyond noise.

The rows of a dataset that were scored alike make one contest. Its best row wins only if it is
beyond noise from every rival, by the rule that `verdicts` applies to a paper's claims. Where the
results hold a paired randomization test, that must agree, since a bootstrap of a few examples is
too sure of itself. Every difference is taken before rounding.
"""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sumlab.report import cells, paper, verdicts
from sumlab.report.cells import Row, printable
from sumlab.report.choice import MEAN, Column, usual_columns
from sumlab.report.verdicts import Results
from sumlab.runs.results import paired, paired_p

WON, UNSEEDED, NOISE, TIE = "beyond noise", "ahead, on one seed", "within noise", "tie"
UNTESTED, UNCONTESTED = "not tested", "no contest"

_EVIDENCE = Column("support_em", "Sup EM", "exact match of the supporting facts", better=1)
_ENDINGS = {
    WON: "That is beyond noise.",
    UNSEEDED: "That is beyond the noise of the examples, but rests on one seed.",
    UNTESTED: "Whether that is beyond noise was not tested.",
}
_MOST_NAMED = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    """The outcome of one contest. Its texts are printable, and not escaped for any format."""

    dataset: str
    outcome: str
    ranking: Sequence[str] = ()  # The rows that can win, the best first.
    sentence: str  # Who won, by what margin, and whether that is beyond noise.
    trends: Sequence[str] = ()  # In a sweep, what the score does along each line.
    support: Sequence[str] = ()  # Sentences with the figures behind it.


def describe_result(results: Results, others: Sequence[Results] = ()) -> str:
    """Who won on each dataset, from a results.json. `others` may lend their spread over seeds."""
    found = find(results, others)
    return " ".join(text for finding in found for text in (finding.sentence, *finding.trends))


def find(results: Results, others: Sequence[Results] = ()) -> list[Finding]:
    """A finding for each contest, or a single one if no system has a rival."""
    if results.get("agreement"):  # Such a study compares metrics, and its systems are its material.
        return list(map(_agreement, results["agreement"]))
    groups = cells.group(results)
    repeated = [rows for rows in cells.each_system(groups) if len(rows) > 1 and not cells.gap(rows)]
    repeated += verdicts.repeated_rows(results, others)
    contests = [_Contest(results, block, repeated) for block in paper.split_blocks(groups)]
    if len(contests) > 1 and all(len(contest.scores) < 2 for contest in contests):
        return [_uncontested(contests)]
    return [contest.finding() for contest in contests]


def deciding_column(rows: Sequence[Row]) -> Column:
    """The score that decides who wins: the one on which a study's claims are judged."""
    return MEAN if "rouge1" in cells.score_headers(rows) else _EVIDENCE


class _Lead(NamedTuple):
    size: float
    interval: Sequence[float] | None  # Over the examples. None if the two were not tested.
    p: float | None
    seed_margin: float | None  # None if no run shows the spread over seeds.

    @property
    def beats_examples(self) -> bool:
        return bool(self.interval and self.interval[0] > 0 and (self.p or 0) < paper.LEVEL)

    @property
    def outcome(self) -> str:
        if math.isclose(self.size, 0, abs_tol=1e-9):
            return TIE
        if self.interval is None:
            return UNTESTED
        if not self.beats_examples or self.size <= (self.seed_margin or 0):
            return NOISE
        return UNSEEDED if self.seed_margin is None else WON


class _Contest:
    def __init__(self, results: Results, block: paper.Block, repeated: list[list[Row]]) -> None:
        self.block, self._results, self._repeated = block, results, repeated
        self.column = deciding_column(results["rows"])
        self.scores = self._ranked(self.column)

    def finding(self) -> Finding:
        if len(self.scores) < 2:
            return _uncontested([self])
        best, second, *_ = self.scores
        leads = {name: self._lead(best, name) for name in self.scores if name != best}
        close = [name for name, lead in leads.items() if lead.outcome in (TIE, NOISE)]
        place, first, outcome = self.block.heading, _quoted(best), leads[second].outcome
        unit = "mean ROUGE" if self.column is MEAN else self.column.header
        margin = f"{_size(leads[second].size)} ahead of {_quoted(second)} in {unit}"
        if outcome == TIE:
            tied = [best, *(name for name in close if leads[name].outcome == TIE)]
            sentence = f"{_listed(tied)} tie for first place on {place}."
        elif close:
            # A lower row whose seeds spread widely can be within noise though the second is not.
            doubt = "which is" if second in close else f"but its lead over {_quoted(close[0])} is"
            sentence = f"No clear winner on {place}: {first} is {margin}, {doubt} within noise."
            outcome = NOISE
        else:
            sentence = f"{first} is best on {place}, {margin}. {_ENDINGS[outcome]}"
        support = [*self._figures(best, second, leads[second])]
        if rest := [name for name in close if name != second and leads[name].outcome != TIE]:
            support.append(f"Also within noise of the best: {_listed(rest)}.")
        support += [*self._dissent(best), *self.for_scale(), *_left_out([self])]
        if warned := [n for n in (best, second) if self.block.systems[n][0].get("warnings")]:
            support.append(f"See the scorer's warning about {_listed(warned)} in the notes.")
        return Finding(
            dataset=self.block.dataset,
            outcome=outcome,
            ranking=list(self.scores),
            sentence=printable(sentence),
            trends=list(map(printable, self._trends())),
            support=list(map(printable, support)),
        )

    def _ranked(self, column: Column) -> dict[str, float]:
        found = ((name, column.values(rows)) for name, rows in self.block.rivals().items())
        means = {name: statistics.fmean(values) for name, values in found if values}
        return dict(sorted(means.items(), key=lambda item: -column.better * item[1]))

    def _lead(self, higher: str, lower: str) -> _Lead:
        test = self._results.get("pairs", ()), self.block.dataset, (higher, lower)
        difference = paired(*test, self.column.field)
        rows = [self.block.systems[name] for name in (higher, lower)]
        return _Lead(
            self.scores[higher] - self.scores[lower],
            difference and difference[1:],
            paired_p(*test, self.column.field),
            verdicts.seed_margin(rows, self.column.field, self._repeated),
        )

    def _figures(self, best: str, second: str, lead: _Lead) -> Iterator[str]:
        ours, theirs = (f"{self.scores[name]:.2f}" for name in (best, second))
        scores = f"Both score {ours}" if lead.outcome == TIE else f"They score {ours} and {theirs}"
        odd = f"{float(ours) - float(theirs):.2f}" != f"{lead.size:.2f}"
        yield f"{scores} in {_measure(self.column)}{'; the lead is taken before rounding' * odd}."
        if lead.interval is None or lead.outcome == TIE:
            return
        pair = [self.block.systems[name] for name in (best, second)]
        low, high = (cells.number(end, 2, "+") for end in lead.interval)
        count = pair[0][0]["count"]
        p = "" if lead.p is None else " (p < 0.001)" if lead.p < 0.001 else f" (p = {lead.p:.3f})"
        examples = f"{count:,} example{'s' * (count != 1)}"
        yield f"Over the {examples}, the lead's 95% interval is {low} to {high}{p}."
        if lead.seed_margin:
            lent = any(len(rows) == 1 and "cost" in rows[0] for rows in pair)
            source = ", judging by the rows that have several" * lent
            yield f"Training seeds alone could make a lead of {_size(lead.seed_margin)}{source}."
        elif lead.seed_margin is None and lead.beats_examples:
            yield "Another training seed could change that; --seeds=0,1,2 measures by how much."

    def _trends(self) -> Iterator[str]:
        lines: dict[tuple[str, str], list[tuple[float, str]]] = {}
        for name in self.scores:
            if x := (row := self.block.systems[name][0]).get("x"):
                lines.setdefault((x[0], row.get("series", "")), []).append((x[1], name))
        clauses: dict[str, list[str]] = {}
        for (axis, series), points in lines.items():
            places = {name: f"{x:,.8g}" for x, name in sorted(points)}
            # A single point has no course, and nor have rows that --grid has put in one place.
            if len(set(places.values())) == len(places) > 1:
                first, *_, last = places.values()
                subject = _quoted(series) if series else "the score"
                opening = f"As {_quoted(axis)} goes from {first} to {last}"
                clauses.setdefault(opening, []).append(f"{subject} {self._course(places)}")
        return (f"{opening}, {'; '.join(parts)}." for opening, parts in clauses.items())

    def _course(self, places: dict[str, str]) -> str:
        """What the score does over some rows, which are given in order with their places."""
        top, *_, bottom = (name for name in self.scores if name in places)
        lead = self._lead(top, bottom)
        steps = [self.scores[b] - self.scores[a] for a, b in itertools.pairwise(places)]
        size = _size(lead.size)
        doubt = {UNSEEDED: " (one seed)", UNTESTED: " (not tested)"}.get(lead.outcome, "")
        if lead.outcome == TIE:
            return "does not change"
        if lead.outcome == NOISE:
            return f"varies by {size}, which is within noise"
        if min(steps) >= 0 or max(steps) <= 0:
            return f"{'rises' if max(steps) > 0 else 'falls'} by {size}{doubt}"
        return f"is highest at {places[top]} and {size} lower at {places[bottom]}{doubt}"

    def for_scale(self) -> Iterator[str]:
        scores = [
            f"{_quoted(name)} scores {statistics.fmean(values):.2f}"
            for name, rows in self.block.fair().items()
            if rows[0].get("yardstick") and (values := self.column.values(rows))
        ]
        if scores:
            yield f"Not ranked, but shown for scale: {', '.join(scores)}."

    def _dissent(self, best: str) -> Iterator[str]:
        """The other scores in which another row is better. ROUGE has had its say."""
        others: dict[str, list[str]] = {}
        for column in usual_columns(self._results["rows"]):
            scores = self._ranked(column) if column.is_score else {}
            if best in scores and column.field not in cells.ROUGE_HEADERS:
                top = next(iter(scores))
                if not math.isclose(scores[top], scores[best], abs_tol=1e-9):
                    others.setdefault(top, []).append(column.header)
        for name, headers in others.items():
            yield f"{_quoted(name)} is ahead in {', '.join(headers)}."


def _uncontested(contests: Sequence[_Contest]) -> Finding:
    scored = [(c, name, score) for c in contests for name, score in c.scores.items()]
    if scored:
        names = dict.fromkeys(name for _, name, _ in scored)
        figures = ", ".join(f"{score:.2f} on {c.block.heading}" for c, _, score in scored)
        verb = "has no rival. It scores" if len(names) == 1 else "have no rivals. They score"
        sentence = f"{_listed(list(names))} {verb} {figures}, in {_measure(contests[0].column)}."
    else:
        sentence = f"No row can win on {', '.join(c.block.heading for c in contests)}."
    scales = contests[0].for_scale() if len(contests) == 1 else ()
    return Finding(
        dataset=contests[0].block.dataset,
        outcome=UNCONTESTED,
        ranking=list(contests[0].scores),
        sentence=printable(sentence),
        support=list(map(printable, [*scales, *_left_out(contests)])),
    )


def _agreement(found: Row) -> Finding:
    best: dict[str, tuple[float, str]] = {}
    for metric, by_aspect in found["correlations"].items():
        for aspect, (mean, *_) in by_aspect.items():
            best[aspect] = max(best.get(aspect, (-math.inf, "")), (mean, metric))
    parts = [f"{_quoted(metric)} on {aspect} ({x:z.2f})" for aspect, (x, metric) in best.items()]
    sentence = f"The metric that agrees best with the ratings of {found['dataset']} is "
    return Finding(
        dataset=found["dataset"],
        outcome=UNTESTED,
        sentence=printable(f"{sentence}{', '.join(parts) or 'unknown'}."),
        support=["These are Spearman's correlations. Their differences were not tested."],
    )


def _left_out(contests: Sequence[_Contest]) -> Iterator[str]:
    reasons: dict[str, dict[str, None]] = {}
    for name, rows in (item for c in contests for item in c.block.systems.items()):
        if cells.gap(rows):
            reasons.setdefault("for lack of a score", {})[name] = None
        elif label := paper.advantage(rows):
            seen = "the references" if label == paper.ORACLE else "these examples in training"
            reasons.setdefault(f"for having seen {seen}", {})[name] = None
    for reason, names in reasons.items():
        yield f"Not ranked, {reason}: {_listed(list(names))}."


def _measure(column: Column) -> str:
    return f"the mean {column.meaning}" if column is MEAN else column.meaning


def _size(difference: float) -> str:
    return "under 0.01" if abs(difference) < 0.005 else f"{abs(difference):.2f}"


def _quoted(name: str) -> str:
    return f"“{name}”"


def _listed(names: Sequence[str]) -> str:
    words = list(map(_quoted, names))
    if len(words) > _MOST_NAMED:
        words[_MOST_NAMED - 1 :] = [f"{len(words) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
