"""Adds the metrics of `run --metrics` to every cell of a study."""

import dataclasses
from collections.abc import Iterator, Sequence

from sumlab.metrics.metric import choose
from sumlab.runs.study import Cell, Setup, Study


def with_metrics(study: Study, specs: Sequence[str]) -> Study:
    """Only the score stages change, so models and summaries are reused."""
    metrics = choose(specs)

    def extended(setup: Setup) -> Iterator[Cell]:
        for cell in study(setup):
            reusable = cell.reusable and cell.reusable.with_metrics(metrics)
            result = cell.result.with_metrics(metrics)
            yield dataclasses.replace(cell, result=result, reusable=reusable)

    return extended if metrics else study
