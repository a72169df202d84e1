"""This machine's cores as the runner of a preparation."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection

from sumlab.base.errors import InputError
from sumlab.corpus.shards import Job, Work, write_shards
from sumlab.runtime.progress import track

Runner = Callable[[Sequence[Work], Job], None]


@contextlib.contextmanager
def local_runner(workers: int) -> Iterator[Runner]:
    """The workers end as soon as this context does, or this process, however it dies."""
    context = multiprocessing.get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    pool = concurrent.futures.ProcessPoolExecutor(workers, context, _start_worker, (theirs,))

    def run(work: Sequence[Work], job: Job) -> None:
        if workers == 1 or len(work) == 1:
            for one in track(work, "file", len(work)):
                write_shards(one, job)
            return
        try:
            futures = [pool.submit(write_shards, one, job) for one in work]
            for future in track(concurrent.futures.as_completed(futures), "file", len(work)):
                future.result()
        except concurrent.futures.BrokenExecutor:
            raise InputError(
                "A worker died, perhaps for want of memory. Run the command again with fewer "
                "--workers, and it keeps the finished shards."
            ) from None

    with pool, theirs, ours:
        yield run


def _start_worker(launcher: Connection) -> None:
    def follow() -> None:
        launcher.poll(None)  # Nothing is sent, so this returns when the other end closes.
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the launcher too.
    threading.Thread(target=follow, daemon=True).start()
