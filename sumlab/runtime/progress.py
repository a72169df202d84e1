"""Progress on standard error: a bar in a terminal, an occasional line in a log file."""

import datetime
import logging
import time
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

import rich.console
import rich.progress

from sumlab.runtime import hosts

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30

T = TypeVar("T")


class Progress:
    def __init__(self, label: str, total: int | None, start: int = 0) -> None:
        console = rich.console.Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            disable=not (console.is_terminal and hosts.is_leader()),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=120,
        )
        self._id = self._bar.add_task(label, total=total, completed=start, note="")
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, note: str = "") -> None:
        self._bar.advance(self._id)
        task = self._bar.tasks[0]
        if task.time_remaining is not None:
            note = f"{datetime.timedelta(seconds=round(task.time_remaining))} left  {note}"
        self._bar.update(self._id, note=note)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            count = f"{task.completed:.0f}" + (f"/{task.total:.0f}" if task.total else "")
            logger.info("%s", f"{task.description} {count}  {note}".rstrip())


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    with Progress(label, total) as progress:
        for item in items:
            yield item
            progress.advance()
