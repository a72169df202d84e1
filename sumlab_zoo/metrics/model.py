"""The checkpoint that a metric reads with. Its weights and JAX are loaded only if it has to run."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sumlab.base.errors import InputError
from sumlab_zoo.encoder.stage import Checkpoint

if TYPE_CHECKING:
    from sumlab_zoo.metrics.network import Network

Ids = tuple[int, ...]


class Model:
    def __init__(self, checkpoint: Checkpoint, layers: int | None) -> None:
        self.checkpoint, self._layers = checkpoint, layers
        self.shape, self.tokenizer = checkpoint.describe(layers)
        self.identity = checkpoint.fingerprint(), self.shape.layers
        self.remembered: dict[Ids, np.ndarray] = {}  # What the metric may want again.

    def encode(self, text: str) -> Ids:
        return tuple(self.tokenizer.encode(text.encode(errors="replace").decode()))

    def read(self, texts: Sequence[tuple[Ids, ...]]) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's index and last layer. A text is the ids of its segments."""
        for index, states_SD in self._network.read(texts):
            if not np.isfinite(states_SD).all():
                raise InputError("The metric's model gives NaN or infinity. Fetch it again.")
            yield index, states_SD

    @functools.cached_property
    def head(self) -> list[np.ndarray]:
        return self.checkpoint.head()

    @functools.cached_property
    def _network(self) -> "Network":
        from sumlab_zoo.metrics.network import Network

        return Network(self.checkpoint, self._layers)


def open_model(metric: str, name: str, layers: int | None = None) -> Model:
    """The last two stay open, so that a study's systems share them."""
    return _open(metric, name, layers, Checkpoint(name, metric, "model").fingerprint())


@functools.lru_cache(maxsize=2)
def _open(metric: str, name: str, layers: int | None, fingerprint: str) -> Model:
    return Model(Checkpoint(name, metric, "model"), layers)
