"""The examples stay short and public. .ci/wheel-test runs them."""

import ast
import importlib
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
OURS = ("sumlab", "pgen_jax", "pegasus_gsg")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_short_and_uses_only_public_names(path):
    source = path.read_text(encoding="utf-8")
    assert len(source.splitlines()) <= 60
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module=module) if module.startswith((*OURS, "experiments")):
                public = importlib.import_module(module).__all__
                assert {alias.name for alias in node.names} <= {*public}
            case ast.Import(names=names):
                assert all(one.name in OURS for one in names if one.name.startswith(OURS))
            case ast.Attribute(value=ast.Name(id=package), attr=name) if package in OURS:
                assert name in importlib.import_module(package).__all__
            case ast.Attribute(attr=name):
                assert not name.startswith("_")
