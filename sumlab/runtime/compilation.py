"""Compiled programs: their memory, and JAX's cache of them, which a workdir's stages share."""

import contextlib
import glob
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_FAULT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")
_THRESHOLD = "jax_persistent_cache_min_compile_time_secs"


def memory_of(program: Any) -> int:
    """The bytes that a compiled program needs on one device, its arguments included."""
    sizes = program.memory_analysis()
    new_outputs = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + new_outputs


@contextlib.contextmanager
def cached_in(folder: Path) -> Iterator[None]:
    """Caches compiled programs in `folder`, unless the user has chosen a cache already."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        yield
        return
    settings: dict[str, Any] = {"jax_compilation_cache_dir": str(folder.resolve())}
    if _THRESHOLD.upper() not in os.environ:
        settings[_THRESHOLD] = 0.0  # Initialising a model compiles dozens of small programs.
    before = {name: jax.config.values[name] for name in settings}

    def apply(values: dict[str, Any]) -> None:
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    apply(settings)
    try:
        with _mending(folder):
            yield
    finally:
        apply(before)


@contextlib.contextmanager
def _mending(folder: Path) -> Iterator[None]:
    """Deletes cache entries that a kill cut short. JAX warns of them, but never replaces them.

    The warning names only the function, so all of its entries go, and JAX stores them again.
    """
    with warnings.catch_warnings():
        show = warnings.showwarning

        def mend(message: Warning | str, *details: Any, **named: Any) -> None:
            if not (fault := _FAULT.match(str(message))):
                show(message, *details, **named)
            elif fault[1] == "reading":
                with contextlib.suppress(OSError):
                    for entry in folder.glob(f"{glob.escape(fault[2])}-*"):
                        entry.unlink(missing_ok=True)

        warnings.filterwarnings("always", _FAULT.pattern)
        warnings.showwarning = mend
        yield
