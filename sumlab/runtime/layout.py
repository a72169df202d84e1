"""Where arrays lie among a job's devices: one mesh axis, along which a batch's rows are split."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sumlab.base.config import LayoutKind
from sumlab.runtime import hosts

_AXIS = "devices"

_maximum = jax.jit(jnp.max)


class Layout:
    """Every host calls the same methods in the same order, each with the whole of every array."""

    def __init__(self, kind: LayoutKind) -> None:
        self.devices = jax.devices() if hosts.count() > 1 else jax.local_devices()
        self.splits_weights = kind == "fully_sharded" and len(self.devices) > 1
        self._mesh = Mesh(np.array(self.devices), (_AXIS,))
        self.replicated = NamedSharding(self._mesh, PartitionSpec())
        self._by_row = NamedSharding(self._mesh, PartitionSpec(_AXIS))

    def rows(self, wanted: int, microbatches: int = 1) -> int:
        """The fewest rows that hold so many examples and divide evenly."""
        multiple = len(self.devices) * microbatches
        return -(-wanted // multiple) * multiple

    def shardings(self, weights: Any) -> Any:
        """The sharding of each array in a tree of weights or of optimizer state."""
        return jax.tree.map(lambda leaf: self._sharding(np.shape(leaf)), weights)

    def place(self, weights: Any) -> Any:
        return jax.tree.map(_put, weights, self.shardings(weights))

    def place_rows(self, batch: Any) -> Any:
        return jax.tree.map(lambda leaf: _put(leaf, self._by_row), batch)

    def outline(self, weights: Any) -> Any:
        """What `place` would give, as shapes alone. A program can be compiled from those."""
        return jax.tree.map(_outline, weights, self.shardings(weights))

    def outline_rows(self, batch: Any) -> Any:
        return jax.tree.map(lambda leaf: _outline(leaf, self._by_row), batch)

    def highest(self, number: int) -> jax.Array:
        """The highest of all hosts' numbers. The call returns before the result is known."""
        return _maximum(self.place_rows(np.full(len(self.devices), number, np.int32)))

    def _sharding(self, shape: tuple[int, ...]) -> NamedSharding:
        """Splits the longest axis that divides evenly. Vectors are too small to be worth it."""
        even = [axis for axis, size in enumerate(shape) if size % len(self.devices) == 0]
        if not (self.splits_weights and even and len(shape) > 1):
            return self.replicated
        longest = max(even, key=shape.__getitem__)
        return NamedSharding(self._mesh, PartitionSpec(*[None] * longest, _AXIS))


def fetch(tree: Any) -> Any:
    """Whole NumPy arrays on every host. They come one by one, so no device holds them all."""

    def whole(array: Any) -> np.ndarray:
        if _spans_hosts(array) and not array.is_fully_replicated:
            return multihost_utils.process_allgather(array, tiled=True)
        return np.asarray(array)

    return jax.tree.map(whole, tree)


def _outline(array: Any, sharding: NamedSharding) -> jax.ShapeDtypeStruct:
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    return jax.ShapeDtypeStruct(array.shape, dtype, sharding=sharding)


def _put(array: Any, sharding: NamedSharding) -> jax.Array:
    if sharding.is_fully_addressable or _spans_hosts(array):
        return jax.device_put(array, sharding)
    # Each host takes its own part. `device_put` would first compare the hosts' whole copies.
    whole = np.asarray(array)
    return jax.make_array_from_callback(whole.shape, sharding, lambda index: whole[index])


def _spans_hosts(array: Any) -> bool:
    return isinstance(array, jax.Array) and not array.is_fully_addressable
