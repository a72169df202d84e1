"""The figures that the zoo's systems add to scores and tables.

setup.py lists them under `sumlab.figures`. The scorer loads this file, so it must not import JAX.
"""

from sumlab.metrics.predictions import SystemFigure

# Of the unified model (Hsu et al. 2018).
INCONSISTENCY = SystemFigure(
    row_field="inconsistency",
    result_field="inconsistency_rate",
    limits=(0, 1),
    scale=100,
    title="Inconsistency",
    header="Rate",
    legend="% of steps whose most attended word lies in a sentence of below-average score",
)
