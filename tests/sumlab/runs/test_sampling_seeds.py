"""A study's seeds reach sampling, and no other search."""

import pytest

from experiments.studies import STUDIES
from sumlab.runs.study import Setup, plan
from sumlab.runs.train import Train


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 0), ({"search.top_p": 0.9}, 3), ({"search.top_p": 0.9, "search.seed": 7}, 7)],
)
def test_the_seed_of_the_search(settings, expected):
    cells = plan(STUDIES["coverage"], Setup(scale="test", seeds=(3,), settings=settings))
    models = [cell.result.predictions.model for cell in cells]
    assert {model.config.search.seed for model in models if isinstance(model, Train)} == {expected}
