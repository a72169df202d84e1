"""The metrics that `--metrics` adds to ROUGE: what one is, how it is named, and its settings."""

import dataclasses
import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import quote

import numpy as np

from sumlab.base import plugins, slots
from sumlab.base.config import Config, flatten, override_known, within
from sumlab.base.errors import InputError, unknown
from sumlab.base.example import Example
from sumlab.metrics import reading
from sumlab.metrics.predictions import name_ids, system_figures

LOWER_IS_BETTER = "|better:lower"  # In a signature.

Unsupported = list[tuple[str, float]]  # Sentences of one summary, each with its score.

# Those that need a model are entry points of the group `sumlab.metrics`.
_WITHOUT_MODEL = {
    "absent_names": ("absent", "AbsentNames"),
    "absent_numbers": ("absent", "AbsentNumbers"),
    "corrected_rouge": ("length", "CorrectedRouge"),
}
# The names of ROUGE's and HotpotQA's scores, which need not be asked for.
USUAL = re.compile(
    r"(rouge([12L]|Lsum|SU4)?|(answer|support|joint)(_em|_f1)?)(_recall|_precision)?", re.IGNORECASE
)
# The other fields that stand beside a metric's, in a row of scores or of results.
_TAKEN = re.compile(
    r"""id|count|oracle|warnings|system|baseline|dataset|split|seed|stages|cost|table|published|x|p
    |series|swept|model|ranked|departures|cause|position|meteor|analysis|unsupported|absent
    |study|title|scale|notes|failure|state|parameters|flops|summaries_per_second|copied_sentences
    |(mean_)?interval|mean_(words|sentences|p_gen)|(unknown|cutoff)_rate|(\w+_)?signature
    |(duplicate|novel)_(\w+grams|sentences)|\w+_truncated|\w*validation_\w+""",
    re.VERBOSE,
)


class Measured(NamedTuple):
    values: Sequence[float]
    unsupported: Sequence[Unsupported] | None = None  # For each summary, if the metric can tell.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Metric(Config):
    """A number for each summary. Its fields are settings, under the metric's name."""

    version: ClassVar[int] = 1  # Raise it when the same texts come to get another score.
    higher_is_better: ClassVar[bool] = True
    needs_references: ClassVar[bool] = False
    needs_documents: ClassVar[bool] = False

    def measure(
        self, summaries: Sequence[str], examples: Sequence[Example]
    ) -> Sequence[float] | Measured:
        """The score of each summary, given the example that it summarizes."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `measure`.")

    def signature(self) -> Mapping[str, Any]:
        """What two scores must share to be compared. By default, the settings."""
        return flatten(self)

    def fingerprint(self) -> str:
        """Identifies the files that it reads, such as a model's."""
        return ""


_OWN = slots.Slot("metric", Metric, functions=True)


@dataclasses.dataclass(frozen=True)
class Chosen:
    """A metric under the name of its field. A plain function takes one summary and its example."""

    name: str
    metric: Metric | Callable[[str, Example], float]

    @property
    def config(self) -> Metric:
        return self.metric if isinstance(self.metric, Metric) else Metric()

    def paths(self) -> list[str]:
        return [f"{self.name}.{path}" for path in flatten(self.config)]

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        if not isinstance(self.metric, Metric):
            return self
        return type(self)(self.name, override_known(self.metric, within(self.name, settings)))

    def signature(self) -> str:
        code = slots.content_of(self.metric)
        fields = {"metric": self.name, **self.config.signature(), "code": code[:8] or None}
        fields["version"] = self.config.version if self.config.version > 1 else None
        parts = (f"{k}:{quote(str(v), '/@+')}" for k, v in fields.items() if v is not None)
        return "|".join(parts) + LOWER_IS_BETTER * (not self.config.higher_is_better)

    def check(self, examples: Sequence[Example]) -> None:
        """Refuses examples that lack what it reads."""
        bare = [example.id for example in examples if not example.text.strip()]
        if self.config.needs_documents and len(bare) == len(examples):
            raise InputError(
                f"{self.name} reads the source, and there are no documents. "
                "Give --data, or `documents` in Python."
            )
        if self.config.needs_documents and bare:
            reading.warn(f"The document is blank at {name_ids(bare)}, and so supports nothing.")
        if self.config.needs_references and not all(example.references for example in examples):
            raise InputError(f"{self.name} needs references. Give them, or leave it out.")

    def measure(self, summaries: Sequence[str], examples: Sequence[Example]) -> Measured:
        if not slots.content_of(self.metric):
            return self._measure(summaries, examples)
        with plugins.as_users_code(slots.spec_of(self.metric)):
            return self._measure(summaries, examples)

    def _measure(self, summaries: Sequence[str], examples: Sequence[Example]) -> Measured:
        function: Any = getattr(self.metric, "measure", self.metric)
        if isinstance(self.metric, Metric):
            found = function(summaries, examples)
        else:
            found = list(map(function, summaries, examples))
        values, unsupported = found if isinstance(found, Measured) else (found, None)
        if not isinstance(values, Iterable) or len(values := list(values)) != len(examples):
            raise slots.wrong_result(function, "a number for each summary", values)
        for example, value in zip(examples, values, strict=True):
            number = np.asarray(value).item() if getattr(value, "shape", None) == () else value
            if not (isinstance(number, numbers.Real) and math.isfinite(number)):
                got = slots.Described(f"{value!r:.60} for id {example.id!r}")
                raise slots.wrong_result(function, "a finite number", got)
        return Measured(np.array(values, float).tolist(), unsupported)


def names() -> list[str]:
    return [*plugins.names("metrics"), *_WITHOUT_MODEL]


def choose(specs: Iterable[Any], settings: Mapping[str, Any] | None = None) -> tuple[Chosen, ...]:
    """The metrics for names, FILE.py:NAME, functions and classes. ROUGE's own are passed over."""
    chosen: dict[str, Chosen] = {}
    for spec in specs:
        if isinstance(spec, str) and USUAL.fullmatch(spec):
            continue
        found = _find(spec)
        if chosen.setdefault(found.name, found) != found:
            raise InputError(f"Two metrics are named {found.name}. Rename one.")
    known = [path for metric in chosen.values() for path in metric.paths()]
    for path in (path for path in settings or () if path not in known):
        if (name := path.partition(".")[0]) in names() and name not in chosen:
            raise InputError(f"{path} is a setting of {name}. Add --metrics={name}.")
        if not known:
            raise InputError(f"Unknown flag or setting {path!r}. --help lists the flags.")
        raise unknown("setting", path, known)
    return tuple(metric.with_settings(settings or {}) for metric in chosen.values())


def name_of(spec: str) -> str:
    """The field that a name or a FILE.py:NAME gives."""
    return _find(spec).name if plugins.is_own(spec) else spec


def _find(spec: Any) -> Chosen:
    if isinstance(spec, str) and not plugins.is_own(spec):
        if spec in _WITHOUT_MODEL:
            module, kind = _WITHOUT_MODEL[spec]
            return Chosen(spec, getattr(import_module(f"{__package__}.{module}"), kind)())
        if spec not in names():
            raise InputError(f"{unknown('metric', spec, names())} Your own is FILE.py:NAME.")
        return Chosen(spec, plugins.load("metrics", spec)())
    metric = _OWN.take(spec)
    name = slots.definition_of(metric).__name__
    figures = [figure.result_field for figure in system_figures().values()]
    taken = USUAL.fullmatch(name) or _TAKEN.fullmatch(name) or name in (*names(), *figures)
    if taken or not name.isidentifier():
        raise InputError(f"A metric cannot be named {name}. Define it under another name.")
    if inspect.isfunction(metric):
        try:
            inspect.signature(metric).bind("summary", "example")
        except TypeError:
            raise InputError(f"Give the metric {name} two arguments: (summary, example).") from None
    return Chosen(name, metric)


def added_in(row: Mapping[str, Any]) -> list[str]:
    """The added metrics of a row of scores, which are the fields that have their own signature."""
    return [field for field in row if f"{field}_signature" in row]
