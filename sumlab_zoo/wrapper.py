"""Two ways to make a summarizer from a function, which gets a few examples at a time."""

import collections
import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from more_itertools import chunked

from sumlab.base.example import Example
from sumlab.decoding.summarizer import Replay, Summarizer, Summary

# An example as the inner summarizer gets it, and fields to set on its summary.
Prepared = tuple[Example, dict[str, Any]]


class Windowed(Summarizer):
    """Gives `summarize` up to `window` examples at a time. It returns their summaries in order."""

    def __init__(
        self,
        summarize: Callable[[Sequence[Example]], Iterable[Summary]],
        window: int,
        *,
        oracle: bool = False,
    ) -> None:
        self.oracle = oracle
        self._summarize = summarize
        self._window = window

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        for window in chunked(examples, self._window):
            yield from self._summarize(window)


class Wrapper(Summarizer):
    """Lets `prepare` rewrite examples, `window` at a time, before another summarizer reads them.

    `window` should divide the number of examples that the inner summarizer reads at a time, because
    progress is saved only when every example that was read has been answered.
    """

    def __init__(
        self,
        inner: Summarizer,
        prepare: Callable[[Sequence[Example]], Iterable[Prepared]],
        window: int,
        *,
        oracle: bool = False,
    ) -> None:
        self.oracle = oracle or inner.oracle
        self.open_module = inner.open_module
        self._inner = inner
        self._prepare = prepare
        self._window = window

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        fields: collections.deque[dict[str, Any]] = collections.deque()

        def prepared(examples: Iterator[Example]) -> Iterator[Example]:
            for window in chunked(examples, self._window):
                for example, own in self._prepare(window):
                    fields.append(own)
                    yield example

        for summary in self._inner.generate(prepared(iter(examples))):
            yield dataclasses.replace(summary, **fields.popleft())

    def with_candidates(self, count: int) -> Self:
        other = copy.copy(self)
        other._inner = self._inner.with_candidates(count)
        return other

    def with_few_shapes(self) -> Self:
        other = copy.copy(self)
        other._inner = self._inner.with_few_shapes()
        return other

    def warm_up(self) -> Iterator[None]:
        return self._inner.warm_up()

    def replay(
        self, examples: Sequence[Example], summaries: Sequence[str], *, attention: bool
    ) -> list[Replay]:
        windows = chunked(examples, self._window)
        prepared = [example for window in windows for example, _ in self._prepare(window)]
        return self._inner.replay(prepared, summaries, attention=attention)
