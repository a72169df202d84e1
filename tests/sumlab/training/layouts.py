"""What the tests of layouts compute, here on one device and in `workers.py` on several."""

import contextlib
import dataclasses
import json
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from sumlab.base.config import override
from sumlab.base.example import Example
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint
from sumlab.runtime.layout import Layout, fetch
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.steps import Steps
from sumlab.training.task import featurized
from sumlab.training.trainer import Trainer
from tests.pegasus_gsg import tiny as pegasus
from tests.pgen_jax import tiny as pointer
from tests.sumlab.training.conftest import ToyTask

SEARCH = {"search.batch_size": 4, "search.beam_size": 2, "search.max_length": 5}
FAMILIES = {
    "pointer": lambda more: pointer.make_task({"model.coverage": True, **more}),
    "pegasus": lambda more: pegasus.make_task({"model.dropout": 0, "label_smoothing": 0.1, **more}),
    "toy": lambda more: ToyTask(shape=(4, 4)),
}
# Lengths of sources and targets. Five rows fill neither four devices nor two microbatches.
LENGTHS = [(7, 2), (3, 20), (8, 2), (1, 20), (5, 9)]
WORDY = 3  # A seed whose weights give different texts different summaries.
TEXTS = ["the cat saw zed", "Rain fell.", "dog ran . We left.", "Cats like dogs.", "the dog"]


def stored_weights(blueprint, seed=0):
    random = np.random.default_rng(seed)
    return {
        name: random.normal(0, 0.4, shape).astype(np.float32)
        for name, shape in blueprint.shapes.items()
    }


def make_batch(task, rows):
    random = np.random.default_rng(1)
    features = [
        {"source": random.integers(4, 10, source), "target": random.integers(4, 10, target)}
        for source, target in LENGTHS
    ]
    return task.collate(features, Shape(rows, 8, 25))


def gradients(family, layout="data_parallel", microbatches=1, precision="float32"):
    """Every gradient and every (sum, weight) pair, by name."""
    task = FAMILIES[family]({})
    config = TrainingConfig(
        batch_size=len(LENGTHS), layout=layout, microbatches=microbatches, precision=precision
    )
    blueprint = Blueprint(task.init)
    steps = Steps(task, blueprint, config)
    weights = steps.layout.place(stored_weights(blueprint))
    batch = steps.layout.place_rows(make_batch(task, steps.rows))
    found, losses = fetch(jax.jit(steps.gradients)(weights, batch, jax.random.key(0)))
    return found | {name: np.array(pair) for name, pair in losses.items()}


@contextlib.contextmanager
def as_gpu():
    """The layers take a GPU's forms, with XLA's attention in the place of cuDNN's."""
    fused = jax.nn.dot_product_attention

    def attend(*inputs, **options):
        return fused(*inputs, **options | {"implementation": "xla"})

    with (
        mock.patch("jax.default_backend", lambda: "gpu"),
        mock.patch("jax.nn.dot_product_attention", attend),
        mock.patch("sumlab.nn.attention._implementation", lambda _: "cudnn"),
        mock.patch("sumlab.nn.batch._MOST_POSITIONS", 20),
    ):
        yield


def summaries(family, layout="data_parallel"):
    task = FAMILIES[family](SEARCH | {"search.layout": layout, "search.min_length": 3})
    blueprint = Blueprint(task.init)
    model = blueprint.build(Layout(layout).place(stored_weights(blueprint, seed=WORDY)))
    examples = [Example(id=str(n), documents=(text,)) for n, text in enumerate(TEXTS)]
    return [summary.to_row() for summary in task.summarizer(model).predict(examples)]


TOY = TrainingConfig(
    steps=9,
    batch_size=3,
    source_length=4,
    target_length=2,
    optimizer=OptimizerConfig(learning_rate=0.3),
    validate_every=3,
    log_every=3,
    layout="fully_sharded",
)


def logged(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{name: x for name, x in row.items() if "_per_second" not in name} for row in rows]


@dataclasses.dataclass
class Toy:
    """Trains the toy task in `folder`, and calls `before[n]` as step n begins."""

    folder: Path
    before: dict = dataclasses.field(default_factory=dict)

    def train(self, **settings):
        task = ToyTask(dropout=0.3, shape=(4, 4))
        with tempfile.TemporaryDirectory() as name:
            examples = (
                Example(id=str(n), documents=(f"1 {n + 2} {15 - n}", f"5 {n % 3}"))
                for n in range(7)
            )
            store_features(Path(name), featurized(task, examples))
            store = FeatureFiles(Path(name))
            trainer = Trainer(task, override(TOY, settings), store, store, self.folder)
            step = trainer._steps.train

            def hooked(state, batch, number):
                self.before.get(number, lambda: None)()
                return step(state, batch, number)

            trainer._steps.train = hooked
            return fetch(trainer.run(stored_weights(trainer.blueprint)).weights)["values"]
