"""Where arrays lie among a job's devices: one mesh axis, along which a batch's rows are split.

Rows never leave their device. A weight that is split along the same axis is made `whole` before it
meets them, or the compiler would split the activations as the weight is split.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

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


def whole(weight: jax.Array) -> jax.Array:
    """Within a program, gives every device all of a weight. On one device it does nothing."""
    if (mesh := _mesh_of(weight)) is None:
        return weight
    return jax.lax.with_sharding_constraint(weight, NamedSharding(mesh, PartitionSpec()))


def on_own_rows(function: Callable[[Any, Any], Any], shared: Any, rows: Any) -> Any:
    """function(shared, rows), which each device runs on its own rows as if it were alone.

    The arrays of `rows` are [B, ...]. The devices' results are joined along their first axis.
    """
    mesh = _mesh_of(rows)
    if mesh is None or len(jax.tree.leaves(rows)[0]) % mesh.size:
        return function(shared, rows)
    split = PartitionSpec(_AXIS)
    return jax.shard_map(
        function, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False
    )(shared, rows)


def fetch(tree: Any) -> Any:
    """Whole NumPy arrays on every host. They come one by one, so no device holds them all."""

    def to_host(array: Any) -> np.ndarray:
        if _spans_hosts(array) and not array.is_fully_replicated:
            return multihost_utils.process_allgather(array, tiled=True)
        return np.asarray(array)

    return jax.tree.map(to_host, tree)


def _mesh_of(tree: Any) -> AbstractMesh | None:
    """The mesh of a `Layout` of several devices, if the arrays come from one and span it."""
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree))
    return next((m for m in meshes if m.size > 1 and m.auto_axes == (_AXIS,)), None)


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
