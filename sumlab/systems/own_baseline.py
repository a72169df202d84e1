"""A baseline from FILE.py:NAME: a subclass of `Baseline`, or a function from text to summary."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from sumlab.base import plugins, slots
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.own_code import code_of
from sumlab.decoding.summarizer import Summarizer, Summary


def load_baseline(spec: str, base: type) -> Any:
    """A subclass of `base` that has the user's settings, and whose key covers the user's code."""
    _, member = plugins.load_own(spec, "baseline")
    if not (inspect.isfunction(member) or (isinstance(member, type) and issubclass(member, base))):
        raise InputError(
            f"{spec} is not a baseline. Subclass sumlab.Baseline, or write a function from a text "
            "to its summary."
        )
    return _guarded(slots.definition_of(member), base)


@functools.cache  # So that two baselines from the same code are equal.
def _guarded(member: Any, base: type) -> type:
    def summarizer(self: Any) -> Summarizer:
        file = slots.file_of(member)
        if inspect.isfunction(member):
            return _Guard(_OfFunction(member), file)
        with plugins.as_users_code(file):
            inner = member.summarizer(self)
        if not isinstance(inner, Summarizer):
            raise slots.wrong_result(member.summarizer, "a sumlab.Summarizer", inner)
        return _Guard(inner, file)

    if isinstance(member, type):
        slots.check_decorated(member)
        with plugins.as_users_code(slots.file_of(member)):
            member()  # A missing method or default shows here.
    parent = member if isinstance(member, type) else base
    names = {"__module__": member.__module__, "__doc__": member.__doc__, "summarizer": summarizer}
    kind = type(member.__name__, (parent,), names)
    code_of(kind)  # Now, while the files are still those that have run.
    return kind


class _OfFunction(Summarizer):
    def __init__(self, function: Callable[[str], str]) -> None:
        self._function = function

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        for example in examples:
            if not example.text.strip():
                yield Summary(id=example.id, text="", ending="empty_input")
            elif isinstance(text := self._function(example.text), str):
                yield Summary(id=example.id, text=text)
            else:
                raise slots.wrong_result(self._function, "a string", text)


class _Guard(Summarizer):
    """Reports the faults of another summarizer by their place in the user's file."""

    def __init__(self, inner: Summarizer, file: Path) -> None:
        self._inner, self._file = inner, file
        self.oracle, self.seen = inner.oracle, inner.seen

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        summaries, end = self._summaries(examples), object()
        while True:
            with plugins.as_users_code(self._file):  # Not round the yield, where our own code runs.
                summary = next(summaries, end)
            if summary is end:
                return
            if not isinstance(summary, Summary):
                wanted = "a sumlab.Summary for each example"
                raise slots.wrong_result(self._inner.generate, wanted, summary)
            yield summary

    def _summaries(self, examples: Iterable[Example]) -> Iterator[Any]:
        yield from self._inner.generate(examples)
