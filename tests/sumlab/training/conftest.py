"""A task small enough for the trainer's tests to spend their time in the trainer."""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from flax import nnx

from sumlab.base.example import Example
from sumlab.nn.layers import Dropout, length_mask
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.task import Task, featurized


class Table(nnx.Module):
    def __init__(self, shape, rngs):
        self.values = nnx.Param(0.01 * jax.random.normal(rngs.params(), shape))


class ToyTask(Task):
    """Predicts each target number as the mean of the source numbers' entries in a table.

    The target number 99 makes the loss infinite.
    """

    def __init__(self, dropout=0.0, shape=(16,)):
        self._shape = shape
        self._dropout = dropout

    def init(self, rngs):
        return Table(self._shape, rngs)

    def feature_settings(self):
        return {}

    def featurize(self, example):
        source, target = ([int(word) for word in text.split()] for text in example.documents)
        return {"source": source, "target": target} if source else None

    def loss(self, model, batch, key):
        values_BS = Dropout(self._dropout, key)(model.values[...].ravel()[batch["source"]])
        values_BS *= length_mask(batch["source_length"], values_BS.shape[1])
        mean_B = values_BS.sum(1) / jnp.maximum(batch["source_length"], 1)
        target_BT = jnp.where(batch["target"] == 99, jnp.inf, batch["target"])
        mask_BT = length_mask(batch["target_length"], target_BT.shape[1])
        return {"loss": (jnp.square(mean_B[:, None] - target_BT).sum(where=mask_BT), mask_BT.sum())}

    def summarizer(self, model):
        raise NotImplementedError


@pytest.fixture(scope="session")
def toy_task():
    return ToyTask


@pytest.fixture(scope="session")
def make_store(tmp_path_factory):
    """Stores (source, target) pairs of numbers, with the ids é0, é1 and so on."""
    root = tmp_path_factory.mktemp("features")

    def make(pairs):
        folder = Path(tempfile.mkdtemp(dir=root))
        examples = (
            Example(id=f"é{index}", documents=tuple(" ".join(map(str, side)) for side in pair))
            for index, pair in enumerate(pairs)
        )
        store_features(folder, featurized(ToyTask(), examples))
        return FeatureFiles(folder)

    return make
