import numpy as np
import pytest
from scipy import stats

from sumlab.metrics import agreement
from sumlab.metrics.example_scores import ExampleScores


def test_it_is_spearmans_correlation_with_ties():
    values, ratings = np.random.default_rng(0).integers(4, size=(2, 9, 6))
    expected = [stats.spearmanr(x, y)[0] for x, y in zip(values.T, ratings.T, strict=True)]
    np.testing.assert_allclose(agreement.spearman(values, ratings), expected, atol=1e-12)


def test_equal_ratings_are_left_out_and_equal_scores_count_as_no_agreement():
    systems = [
        ExampleScores(
            ids=["agrees", "blind", "unrated"],
            scores={"good": np.array([n, 1, n]), "bad": np.array([-n, 1, n])},
            signature="",
            references="",
            signatures={"bad": "metric:bad|better:lower"},
        )
        for n in range(3)
    ]
    found = agreement.measure(systems, [{"fluency": [n, n, 5]} for n in range(3)], 1000, 0)
    expected = {"fluency": pytest.approx([0.5, 0, 1])}
    assert found == {"systems": 3, "count": 3, "correlations": {"good": expected, "bad": expected}}
