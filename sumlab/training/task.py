"""All that the trainer knows of a system."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from flax import nnx
from jax import Array
from more_itertools import chunked

from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.weights import Weights
from sumlab.runtime.progress import track

# Named (sum, weight) pairs, which add up exactly across batches. "loss" is the one minimised.
Losses = dict[str, tuple[Array, Array]]

_WINDOW = 64  # Examples in one call of `featurize_many`.


class Task(abc.ABC):
    """A system joined to its tokenizer."""

    # Parameters that the model given as a starting point may lack.
    may_be_new: tuple[str, ...] = ()
    # What `featurize` asks of an example, for the error when none has it.
    needs: str = "a document and a summary"
    # Whether `draw` makes an example differ from one epoch to the next.
    is_random: bool = False

    @abc.abstractmethod
    def init(self, rngs: nnx.Rngs) -> nnx.Module:
        """A model with fresh weights."""

    @abc.abstractmethod
    def feature_settings(self) -> dict[str, Any]:
        """All that `featurize` depends on besides the tokenizer, as the key of its cache."""

    @abc.abstractmethod
    def featurize(self, example: Example) -> Features | None:
        """Runs once for each example, on the host. None drops the example, which is counted."""

    def featurize_many(self, examples: Sequence[Example]) -> list[Features | None]:
        """Override this if features come from a network, which is faster on batches."""
        return [self.featurize(example) for example in examples]

    def featurize_shared(self, example: Example, objectives: Sequence[Any]) -> Features | None:
        """What a prepared corpus stores: enough for each of these `Objective`s."""
        return self.featurize(example)

    def from_shared(self, stored: Features) -> Features:
        """Features that give the draws of `featurize`'s. It runs each time an example is read."""
        return stored

    def draw(self, features: Features, seed: int, epoch: int) -> Features:
        """One epoch's version of an example. It may depend on these arguments alone."""
        return features

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        """Truncates and pads. A target that is cut loses its end token, as in both papers."""
        batch = {}
        for name, width in (("source", shape.source_length), ("target", shape.target_length)):
            batch[name], batch[f"{name}_length"] = pad([r[name] for r in rows], shape.rows, width)
        return batch

    @abc.abstractmethod
    def loss(self, model: Any, batch: Batch, key: Array | None) -> Losses:
        """A pure function. `key` is for dropout, and is None in validation."""

    def finish(self, weights: Weights) -> Weights:
        """The weights to save as the model, given those reached by training from scratch."""
        return weights

    @abc.abstractmethod
    def summarizer(self, model: Any) -> Summarizer: ...


def featurized(task: Task, examples: Iterable[Example]) -> Iterator[tuple[str, Features | None]]:
    """Each example's id and features."""
    examples = track(examples, "example")
    for window in chunked(examples, _WINDOW):
        yield from zip((e.id for e in window), task.featurize_many(window), strict=True)
