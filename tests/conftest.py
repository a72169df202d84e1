"""Keeps the tests offline and on the CPU, and shares what is slow to make."""

import atexit
import contextlib
import gc
import io
import json
import logging
import os
import shutil
import signal
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

# JAX reads these when it loads, so nothing above may import it.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Tiny models spend their time compiling.
if metadata.version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it does not know.
    # The older code generator takes a fifth of the time.
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )
os.environ.update(
    JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true", HF_HUB_OFFLINE="1"
)
# Every stage jits anew, so without a cache most of the time goes on the same programs.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # Parallel workers inherit one.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="sumlab-jax-")
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
# No test may write to the user's own cache of models' scores.
os.environ["SUMLAB_CACHE_DIR"] = os.environ["JAX_COMPILATION_CACHE_DIR"] + "/scores"
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # Lowering would copy pytest's deep stack.
gc.set_threshold(100_000, 20, 100)  # Tracing makes many objects, and few of them are garbage.
os.environ.pop("SUMLAB_HOSTS", None)
# A shell starts its background jobs with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@contextlib.contextmanager
def _logging_restored():
    """The command line takes over the logger, which would leave later tests' caplog empty."""
    logger = logging.getLogger("sumlab")
    handlers, level, propagate = logger.handlers, logger.level, logger.propagate
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


@pytest.fixture(scope="session")
def cli():
    """Runs `sumlab ARGUMENTS` in this process. It must succeed, unless `check` is false."""
    # Importing it closes all logging handlers, and absl's then closes its stream unless that is
    # sys.stderr. Within a command, that would be pytest's own.
    import submitit  # noqa: F401

    from experiments.cli import main

    def run(*arguments, stdin="", check=True):
        given, out, err = (
            io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)
            for text in (stdin, "", "")
        )
        with (
            _logging_restored(),
            mock.patch.dict(os.environ, SUMLAB_DATA_DIR=""),
            mock.patch.multiple("sys", stdin=given, stdout=out, stderr=err),
        ):
            status = main(arguments)
        outcome = Outcome(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
        assert status == 0 or not check, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def news(tmp_path_factory):
    """A folder of generated articles in three splits. Copy it before changing it."""
    from sumlab.data import synthetic
    from sumlab.data.jsonl import write_rows
    from sumlab.data.rows import to_row

    folder = tmp_path_factory.mktemp("data") / "news"
    for split, count in {"train": 32, "validation": 6, "test": 7}.items():
        rows = (to_row(synthetic.generate(split, index)) for index in range(count))
        write_rows(folder / f"{split}.jsonl", rows)
    return folder


@pytest.fixture(scope="session")
def shared_workdir(tmp_path_factory):
    """For tests that neither mind which stages exist already nor change any."""
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def pointer_model(cli, news, shared_workdir):
    """The path that `sumlab train` prints last for a tiny pointer-generator."""
    flags = ["--recipe=pointer", "--scale=test", f"--data={news}", f"--workdir={shared_workdir}"]
    return Path(cli("train", *flags).out.splitlines()[-1])
