"""Models saved in each format version must keep loading and give the same summaries.

A folder under tests/stored is `sumlab train --scale=test --data=synthetic` at 40 steps, less logs.
Add one for each new version, and never change an old one.
"""

import json
from pathlib import Path

import pytest

import sumlab
from sumlab.formats import FORMAT_VERSION

STORED = Path(__file__).parents[1] / "stored"
MODELS = sorted(path.parent for path in STORED.glob("v*/*/model.json"))


def test_every_version_has_both_models():
    versions, names = range(1, FORMAT_VERSION + 1), ("pegasus_finetune", "pointer_coverage")
    assert set(MODELS) == {STORED / f"v{version}" / name for version in versions for name in names}


@pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_model_gives_its_stored_summaries(model):
    expected = json.loads((model / "expected.json").read_text(encoding="utf-8"))
    assert sumlab.load(model).summarize(list(expected)) == list(expected.values())
