"""What lets several pretrainings share one prepared corpus. It imports no JAX."""

import abc
import dataclasses
import hashlib
import json
from typing import Any

from sumlab.base.config import Config

Settings = dict[str, Any]  # Plain values, by section, as `Task.feature_settings` gives them.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Objective(Config, abc.ABC):
    """A section of a system's config that makes examples from documents alone.

    A prepared corpus holds what such objectives have in common, and the extras that any of them
    needs. The rest of featurizing is done as examples are read. See `Task.featurize_shared`.
    """

    @abc.abstractmethod
    def common(self, model: Any) -> Settings:
        """What objectives must agree on to share a corpus. `model` is the system's section."""

    @abc.abstractmethod
    def extras(self) -> list[Settings]:
        """For each further feature that it needs, all that this feature depends on."""


def objective_of(system: Config) -> Objective | None:
    return next((part for part in vars(system).values() if isinstance(part, Objective)), None)


def name_of_extra(extra: Settings) -> str:
    """The name under which that feature is stored."""
    return hashlib.sha256(json.dumps(extra, sort_keys=True).encode()).hexdigest()[:12]
