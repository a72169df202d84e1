"""The smallest study that trains, so that tests of launchers can count its jobs."""

from sumlab_experiments.recipes import RECIPES

import sumlab


def one_cell(setup):
    """One pointer-generator."""
    (data,) = setup.datasets
    model = RECIPES["pointer"](setup.scale, data)
    yield sumlab.Cell(system="pointer", result=sumlab.evaluate(model, data, "validation"))
