"""The formulas of QFE and the DPP against the models that they describe."""

import pytest

from experiments.recipes import RECIPES
from sumlab.base.config import override
from sumlab.nn.weights import Blueprint
from sumlab_zoo.dpp.capsules import CapsuleNetwork
from sumlab_zoo.dpp.config import CapsuleSystem
from sumlab_zoo.qfe.model import Reader


@pytest.mark.parametrize(
    "settings",
    [
        {"model.character_filters": 5, "model.word_matches": True, "model.dim": 3},
        {"model.glimpse": False, "model.vectors": "words"},
        {"model.extractor": "independent"},
    ],
)
def test_parameters_equal_the_readers(settings):
    system = override(RECIPES["qfe"]("test", "absent").config, settings)
    frozen = None if system.model.vectors == "learned" else system.model.embedding_dim
    blueprint = Blueprint(lambda rngs: Reader(system.model, 37, frozen, rngs=rngs))
    assert system.cost(37, 8, 4).parameters == blueprint.parameter_count


def test_parameters_equal_the_capsule_networks():
    system = CapsuleSystem()
    blueprint = Blueprint(lambda rngs: CapsuleNetwork(system.model, 37, rngs=rngs))
    assert system.cost(37, 8, 4).parameters == blueprint.parameter_count
