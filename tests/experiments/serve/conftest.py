from unittest import mock

import pytest

from experiments.serve.models import open_models, warm_up
from tests.sumlab.report.hostile import HOSTILE


@pytest.fixture(scope="session")
def models(pointer_model):
    """A pointer-generator and a baseline, whose label is hostile. Two grids compile sooner."""
    with mock.patch("sumlab.decoding.beam_summarizer._FEW_GRIDS", (2, 4)):
        opened = open_models([f"pointer={pointer_model}", f"{HOSTILE}=lead3"], {})
    warm_up(opened)
    return opened
