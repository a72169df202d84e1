"""Ctrl-C and SIGTERM: either unwinds the program, at once or when it has saved its work."""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from sumlab.base.errors import Terminated, TrainingError

_BOTH = (signal.SIGINT, signal.SIGTERM)
_SAME_SIGNAL_SECONDS = 0.1  # Wrappers such as `timeout` deliver one signal twice.


def interruption(number: int, note: str = "") -> KeyboardInterrupt:
    return (Terminated if number == signal.SIGTERM else KeyboardInterrupt)(note)


def unwinding() -> contextlib.AbstractContextManager[None]:
    """SIGTERM raises `Terminated`, so that files are tidied as after Ctrl-C."""
    owner = os.getpid()

    def unwind(number: int, *_: object) -> NoReturn:
        if os.getpid() != owner:  # A forked worker, which its pool ends in this way.
            os._exit(128 + number)
        raise interruption(number)

    return _handled(unwind, signal.SIGTERM)


def fatal() -> contextlib.AbstractContextManager[None]:
    """Either signal kills the process: for a long call that runs no handler and writes nothing."""
    return _handled(signal.SIG_DFL, *_BOTH)


def ctrl_c_ignored() -> contextlib.AbstractContextManager[None]:
    """Ignores Ctrl-C. A process that is started meanwhile ignores it for all of its life."""
    return _handled(signal.SIG_IGN, signal.SIGINT)


class Held:
    """Notes the first signal, and quits if Ctrl-C follows it."""

    def __init__(self) -> None:
        self.number = 0
        self._since = 0.0

    def receive(self, number: int, *_: object) -> None:
        if not self.number:
            self._since, self.number = time.monotonic(), number
        elif number == signal.SIGINT and time.monotonic() - self._since > _SAME_SIGNAL_SECONDS:
            cursor = b"\r\x1b[2K\x1b[?25h" if os.isatty(2) else b""  # The progress bar hides it.
            os.write(2, cursor + b"sumlab: Interrupted again, so not waiting to save.\n")
            os._exit(128 + signal.SIGINT)


@contextlib.contextmanager
def held() -> Iterator[Held]:
    """Holds back both signals for the caller to act on. If it does not, they are raised later."""
    signals = Held()
    try:
        with _handled(signals.receive, *_BOTH), _overheard(Held().receive):
            yield signals
    except TrainingError:  # A study would go on to its next cell, and the signal be lost.
        if not signals.number:
            raise
    if signals.number:
        raise interruption(signals.number)


@contextlib.contextmanager
def _handled(handler: Callable[..., Any] | signal.Handlers, *numbers: int) -> Iterator[None]:
    """Sets the handler for the block. A signal that the process ignores stays ignored."""
    with contextlib.ExitStack() as restore:
        for number in numbers:
            if _in_main_thread() and signal.getsignal(number) not in (signal.SIG_IGN, None):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextlib.contextmanager
def _overheard(receive: Callable[[int], None]) -> Iterator[None]:
    """Passes signals to a thread, since Python runs no handler while XLA compiles or computes."""
    if not _in_main_thread():
        yield
        return
    reader, writer = socket.socketpair()

    def listen() -> None:
        with reader:
            while byte := reader.recv(1):
                if byte[0] in _BOTH:
                    receive(byte[0])

    with writer:
        writer.setblocking(False)
        threading.Thread(target=listen, daemon=True).start()
        before = signal.set_wakeup_fd(writer.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
