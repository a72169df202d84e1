"""Candidate summaries and their ROUGE, with the paper's analysis of a dataset.

The analysis asks whether the best summary is made of the sentences that score best alone.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from sumlab.base.config import keyed_values
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.metrics import rouge_counting
from sumlab.runs.score import SCORES, Score
from sumlab.runs.stage import Values
from sumlab.runs.workspace import Workspace
from sumlab_zoo.baselines import SentencePicker
from sumlab_zoo.matchsum.config import CandidateConfig

Candidate = tuple[int, ...]  # Indices of sentences, in document order.

_AVERAGED = [rouge_counting.METRICS.index(name) for name in ("rouge1", "rouge2", "rougeLsum")]

_RANKS = {"z = 1": 1, "2": 2, "3-5": 5, "6-10": 10, "11-30": 30, "over 30": np.inf}
_LEGEND = (
    "In %: documents by z, the rank of the best summary when candidates are sorted by the mean "
    "ROUGE of their sentences. With z above 1 it is a pearl. Gap: what choosing by sentences "
    "loses, in the mean of R-1, R-2 and R-Lsum"
)


def make_candidates(ranking: Sequence[int], config: CandidateConfig) -> list[Candidate]:
    """The subsets of the best sentences, in an order that depends only on the ranking.

    If there are too few sentences for any subset, all of them make the one candidate.
    """
    kept, sizes = ranking[: config.keep], range(config.fewest, config.most + 1)
    subsets = [subset for size in sizes for subset in itertools.combinations(kept, size)]
    return [tuple(sorted(subset)) for subset in subsets or [tuple(kept)]]


def mean_rouge(
    sentences: Sequence[str], candidates: Sequence[Candidate], references: Sequence[str]
) -> np.ndarray:
    """For each candidate, the mean of the F1 × 100 of ROUGE-1, ROUGE-2 and ROUGE-Lsum."""
    encode = rouge_counting.Encoder(rouge_counting.porter_stems).encode
    targets = [encode(reference.split("\n")) for reference in references]
    summaries = (encode(sentences[index] for index in found) for found in candidates)
    pairs = list(itertools.product(summaries, targets))
    for summary, target in pairs:
        rouge_counting.check_size(summary, target, 0)
    overlaps = rouge_counting.overlaps(pairs, su4=False)
    scores = rouge_counting.best(overlaps, [len(targets)] * len(candidates))
    return 100 * scores[:, _AVERAGED, 2].mean(axis=1)


class Ranked(NamedTuple):
    """Candidates by their sentence-level score, best first, with their summary-level scores."""

    candidates: list[Candidate]
    rouge_K: np.ndarray

    @property
    def best(self) -> int:
        """The best summary's index, z − 1. The first of equals counts, so a tie is no pearl."""
        return int(np.argmax(self.rouge_K))


def rank_candidates(
    sentences: Sequence[str], references: Sequence[str], config: CandidateConfig
) -> Ranked:
    """Candidates are made of the `keep` sentences that have the highest ROUGE alone."""
    alone_S = mean_rouge(sentences, [(index,) for index in range(len(sentences))], references)
    candidates = make_candidates(np.argsort(-alone_S, kind="stable").tolist(), config)
    # Rounded, so that equals tie whatever the order of summation.
    candidates.sort(key=lambda found: -round(alone_S[list(found)].mean(), 9))
    return Ranked(candidates, mean_rouge(sentences, candidates, references))


@dataclasses.dataclass(frozen=True, kw_only=True)
class LevelOracle(SentencePicker):
    """The candidate whose sentences have the highest ROUGE one by one, or together."""

    oracle = True

    # Whether the best sentences are taken, or the best candidate as a whole.
    level: Literal["sentence", "summary"] = "summary"
    candidates: CandidateConfig = dataclasses.field(default_factory=CandidateConfig)
    sentences: int | None = None  # The most sentences to take.

    def rank(self, sentences: Sequence[str], example: Example) -> Sequence[int]:
        ranked = rank_candidates(sentences, example.references, self.candidates)
        return ranked.candidates[ranked.best if self.level == "summary" else 0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankedScore(Score):
    """Scores a `LevelOracle`, and adds the distribution of z and the gap."""

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        return super().settings(values) | {"ranks": True}

    def run(self, folder: Path, workspace: Workspace) -> None:
        super().run(folder, workspace)
        oracle, ranks, gaps = self.predictions.model, [], []
        assert isinstance(oracle, LevelOracle)
        for example in self.predictions.config.examples(workspace.dataset(self.data)):
            if sentences := oracle.split(example):
                ranked = rank_candidates(sentences, example.references, oracle.candidates)
                ranks.append(ranked.best + 1)
                gaps.append(ranked.rouge_K.max() - ranked.rouge_K[0])
        if ranks:
            record = read_record(folder / SCORES)
            figures = rank_distribution(ranks) | {"Gap": float(np.mean(gaps))}
            table = {"title": "Rank of the best summary", "legend": _LEGEND, "figures": figures}
            record["scores"]["table"] = table
            write_record(folder / SCORES, record)


def rank_distribution(ranks: Sequence[int]) -> dict[str, float]:
    counts = np.bincount(np.searchsorted(list(_RANKS.values()), ranks), minlength=len(_RANKS))
    return dict(zip(_RANKS, (100 * counts / len(ranks)).tolist(), strict=True))
