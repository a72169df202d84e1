"""What a killed process leaves in a workdir does no harm, and goes."""

import dataclasses
import errno
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from sumlab.base.config import Config
from sumlab.base.errors import outcome
from sumlab.base.files import atomic_write, write_json
from sumlab.runs.stage import Stage
from sumlab.runs.workspace import Workspace

KILLED_WRITING = """
import os, sys
from sumlab.base.files import atomic_write
with atomic_write(sys.argv[1]):
    os._exit(0)
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_a_stage_starts_by_deleting_partial_files_and_discarded_stages(tmp_path):
    for name in ("a/deep/.partial-12ab-x.json", "a/deep/progress", ".discarded-34cd/weights"):
        write_json(tmp_path / name, 0)
    Workspace(tmp_path).ensure(tmp_path / "a", lambda folder: None)
    assert (names(tmp_path), names(tmp_path / "a" / "deep")) == (["a"], ["progress"])


def test_half_a_discarded_stage_is_never_resumed(tmp_path, monkeypatch):
    def die(folder):
        raise KeyboardInterrupt

    Workspace(tmp_path).ensure(tmp_path / "a", lambda folder: (folder / "stale").touch())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", die)
        Workspace(tmp_path, force=True).ensure(tmp_path / "a", lambda folder: None)
    found = []
    Workspace(tmp_path).ensure(tmp_path / "a", lambda folder: found.append(names(folder)))
    assert (found, names(tmp_path)) == ([[]], ["a"])


def test_writing_a_file_deletes_a_dead_writers_part_and_spares_a_live_ones(tmp_path):
    path = tmp_path / "results.json"
    subprocess.run([sys.executable, "-c", KILLED_WRITING, path], check=True)
    assert len(names(tmp_path)) == 1
    with atomic_write(path) as live:
        write_json(path, 1)
        assert names(tmp_path) == [live.name, "results.json"]


def test_a_full_disk_is_reported_with_the_files_name(tmp_path):
    with pytest.raises(OSError) as caught, atomic_write(tmp_path / "a"):
        raise OSError(errno.ENOSPC, "No space left on device")
    status, message = outcome(caught.value)
    assert (status, message.split(". Make")[0]) == (
        1,
        f"Cannot write {tmp_path / 'a'}: No space left on device",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Compiles(Stage):
    kind = "compiles"
    on_devices = True

    def fingerprints(self, workspace):
        return {}

    def run(self, folder, workspace):
        write_json(folder / "result", jax.jit(lambda x: 3 * x)(np.int32(2)).item())


def compile_in(workdir):
    stage = Compiles(name="compiles", config=Config(), data="synthetic")
    assert (Workspace(workdir, force=True).complete(stage) / "result").read_text() == "6\n"


def test_the_users_compilation_cache_is_respected(tmp_path):
    compile_in(tmp_path)
    assert not (tmp_path / "cache" / "compiled").exists()


def test_a_cut_entry_of_the_workdirs_compilation_cache_is_mended(tmp_path, recwarn):
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)
    try:
        compile_in(tmp_path)
        (entry,) = (tmp_path / "cache" / "compiled").glob("*-cache")
        entry.write_bytes(entry.read_bytes()[:100])
        compile_in(tmp_path)
        mended = entry.stat()
        compile_in(tmp_path)
        assert jax.config.jax_compilation_cache_dir is None
    finally:
        jax.config.update("jax_compilation_cache_dir", before)
        compilation_cache.reset_cache()
    assert mended.st_size > 100
    assert entry.stat().st_mtime_ns == mended.st_mtime_ns
    assert not recwarn.list
