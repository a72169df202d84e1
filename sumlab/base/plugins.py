"""How the core reaches what lies above it, such as systems and commands, without importing it.

A package offers these as entry points in the groups `sumlab.systems`, `sumlab.commands` and so on.
"""

import functools
from importlib import metadata
from typing import Any

from sumlab.base.errors import unknown


@functools.cache  # Listing entry points reads the metadata of every installed package.
def entries(group: str) -> dict[str, metadata.EntryPoint]:
    found = metadata.entry_points(group=f"sumlab.{group}")
    return {entry.name: entry for entry in sorted(found, key=lambda entry: entry.name)}


def names(group: str) -> list[str]:
    return list(entries(group))


def load(group: str, name: str) -> Any:
    if name not in entries(group):
        raise unknown(group.removesuffix("s"), name, names(group))
    return entries(group)[name].load()
