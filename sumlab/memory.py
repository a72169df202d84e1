"""Refuses a network or a search that the machine cannot hold, before any of it is allocated."""

import psutil

from sumlab import hosts
from sumlab.decoding.config import SearchConfig
from sumlab.errors import InputError
from sumlab.systems import Trainable

_BYTES = {"float32": 4, "bfloat16": 2}
# A system's `cost` counts arrays that fused kernels never store, so only this share is certain.
_CERTAIN = 0.5


def check_training(system: Trainable, vocab_size: int = 0) -> None:
    config = system.training
    if cost := system.cost(vocab_size, config.source_length, config.target_length):
        _check(2 * 4 * cost.parameters, "The model and its gradients need", "Lower its sizes.")
        rows = config.batch_size / config.microbatches
        _check(
            _CERTAIN * _BYTES[config.precision] * cost.activations * rows,
            "A batch of training needs",
            "Raise training.microbatches, or lower training.batch_size or the length limits.",
        )


def check_search(system: Trainable, vocab_size: int = 0) -> None:
    if not isinstance(search := system.search, SearchConfig):
        return
    # A longer limit costs nothing unless the texts fill it.
    trained = system.training.source_length
    source = min(search.source_length or trained, trained)
    if cost := system.cost(vocab_size, source, search.max_length):
        _check(
            _CERTAIN * _BYTES[search.precision] * cost.search_state * search.batch_size,
            "The search needs",
            "Lower search.beam_size, search.batch_size or search.max_length.",
        )


def _check(needed: float, subject: str, cure: str) -> None:
    room = psutil.virtual_memory().total * hosts.count()
    if needed > room and needed > (room := max(room, _on_accelerators())):
        raise InputError(
            f"{subject} at least {needed / 1e9:,.0f} GB of memory, and there are "
            f"{room / 1e9:,.0f} GB. {cure}"
        )


def _on_accelerators() -> int:
    import jax

    each = ((device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices())
    return sum(each) * hosts.count()
