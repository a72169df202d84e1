"""Models saved in each format version must keep loading and compute the same.

A folder under tests/stored is `sumlab train --scale=test --data=synthetic` at 40 steps, less logs.
Add one for each new version, and never change an old one.
"""

import json
from pathlib import Path

import jax
import pytest

import sumlab
from sumlab.base.formats import FORMAT_VERSION
from sumlab.nn.batch import Shape
from sumlab.systems.models import restore

STORED = Path(__file__).parents[2] / "stored"
MODELS = sorted(path.parent for path in STORED.glob("v*/*/model.json"))


def loss(model, text):
    task, network = restore(model)
    features = task.featurize(sumlab.Example(id="0", documents=(text,), references=(text,)))
    total, weight = jax.jit(task.loss)(network, task.collate([features], Shape(1, 16, 8)), None)[
        "loss"
    ]
    return float(total / weight)


def test_every_version_has_each_model():
    versions = range(1, FORMAT_VERSION + 1)
    names = ("pegasus_finetune", "pointer_coverage", "unified", "biset")  # The last has parts.
    assert set(MODELS) == {STORED / f"v{version}" / name for version in versions for name in names}


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_model_computes_what_it_did(model):
    expected = json.loads((model / "expected.json").read_text(encoding="utf-8"))
    summaries = expected["summaries"]
    assert sumlab.load(model).summarize(list(summaries)) == list(summaries.values())
    # Models this small say little, so the loss is what would notice a weight out of place.
    assert loss(model, next(iter(summaries))) == pytest.approx(expected["loss"], rel=1e-5)
