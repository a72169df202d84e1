import jax
import numpy as np
import pytest

from pgen_jax.config import CoverageConfig, PointerGeneratorConfig
from pgen_jax.model import PointerGenerator
from sumlab.nn.weights import Blueprint


def blueprint(vocab_size, **settings):
    config = PointerGeneratorConfig(**settings)
    return Blueprint(lambda rngs: PointerGenerator(config, vocab_size, rngs=rngs))


def test_parameter_counts_are_the_papers():
    baseline = blueprint(50_000, pointer=False).parameter_count
    pointer = blueprint(50_000).parameter_count
    coverage = blueprint(50_000, coverage=CoverageConfig()).parameter_count
    assert (baseline, pointer - baseline, coverage - pointer) == (21_499_600, 1_153, 512)


def test_paper_initializers_have_the_stated_ranges():
    coverage = CoverageConfig(fresh_weights=True)
    sizes = {"embedding_dim": 64, "hidden_dim": 64, "attention_dim": 128}
    weights = jax.device_get(blueprint(64, coverage=coverage, **sizes).initialize(0))

    for name, x in weights.items():
        if name.startswith(("embedding", "reduce_", "output_")):
            bound, deviation = 2e-4, 0.88e-4  # A normal of 1e-4, cut at two deviations.
        elif name.endswith("bias"):
            bound = deviation = 0
        else:
            fans = {"attention.score": 2 * x.size, "attention.coverage": 1 + x.size}
            glorot = (6 / fans.get(name, sum(x.shape))) ** 0.5
            bound = 0.02 if name.startswith(("encoder", "decoder")) else glorot
            deviation = bound / 3**0.5
        assert np.abs(x).max() <= bound * (1 + 1e-6), name
        assert x.std() == pytest.approx(deviation, rel=2.5 / x.size**0.5), name
