"""A workdir: runs each stage once, in a folder named by its key."""

import collections
import contextlib
import dataclasses
import datetime
import functools
import hashlib
import json
import logging
import os
import platform
import shutil
import subprocess
import time
import uuid
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from sumlab.base.config import to_dict
from sumlab.base.errors import InputError
from sumlab.base.files import PARTIAL, user_path
from sumlab.base.formats import read_record, write_record
from sumlab.data.cache import CachedDataset, is_whole, write_examples
from sumlab.data.dataset import Dataset
from sumlab.data.options import ReadOptions, data_folder
from sumlab.data.seeded_split import PREFIX
from sumlab.data.sources import named_datasets, open_dataset, open_derived
from sumlab.runs.stage import Stage, digest, is_recorded_in, key_of
from sumlab.runs.states import COMPLETE, STAGE
from sumlab.runtime import compilation, hosts

logger = logging.getLogger(__name__)

CODE = "code.json"  # See edits.py.
_DISCARDED = ".discarded-"
_LIBRARIES = ("sumlab", "jax", "flax", "optax", "numpy", "sentencepiece", "sentencex")
_VISIBLE_SECONDS = 90  # NFS may remember for a minute that a file was absent.


class Workspace:
    """Opens a workdir and its data. With `force`, each stage that is needed is made anew once."""

    def __init__(
        self,
        root: Path,
        data_dir: str | None = None,
        *,
        options: Mapping[str, ReadOptions] | None = None,
        force: bool = False,
        prepare_command: str = "sumlab prepare",  # With the flags that plan the same stages.
    ) -> None:
        self._options = {spec.removeprefix(PREFIX): o for spec, o in (options or {}).items()}
        self.root = root
        self.data_dir = data_dir
        self.force = force
        self.prepare_command = prepare_command
        self._sources: dict[str, Dataset] = {}
        self._datasets: dict[str, Dataset] = {}
        self._ready: set[Path] = set()
        self._told_of_other_code = False

    @functools.cached_property
    def kept(self) -> dict[str, str]:
        """Maps the digest of edited code to the earlier digest whose results the user has kept."""
        return read_code(self.root)["kept"]

    def dataset(self, spec: str) -> Dataset:
        """What stages read. A split that is read with no limit goes through the cache."""
        if spec not in self._datasets:
            dataset = self.source(spec)
            if not (dataset.synthetic or dataset.cheap_to_read):
                dataset = CachedDataset(dataset, functools.partial(self._convert, dataset))
            self._datasets[spec] = dataset
        return self._datasets[spec]

    def source(self, spec: str) -> Dataset:
        """The data itself. Reading it writes nothing to the workdir."""
        if spec not in self._sources:
            self._sources[spec] = self._open(spec)
        return self._sources[spec]

    def with_column(self, spec: str, column: str) -> Dataset:
        """The data behind any seeded split, with its documents read from another column."""
        options = dataclasses.replace(self.options(spec), document_column=column)
        return open_dataset(spec.removeprefix(PREFIX), self.data_dir, options)

    def options(self, spec: str) -> ReadOptions:
        return self._options.get(spec.removeprefix(PREFIX), ReadOptions())

    def is_local(self, name: str) -> bool:
        """Whether a dataset's bare name opens files here, with no download."""
        folder = data_folder(self.data_dir)
        return Path(name).exists() or bool(folder and name in named_datasets(Path(folder)))

    def local(self, name: str) -> Path | None:
        """The file or folder of that name under --data_dir, if there is one."""
        folder = data_folder(self.data_dir)
        path = user_path(folder) / name if folder else None
        return path if path and os.path.exists(path) else None  # noqa: PTH110

    def key(self, stage: Stage) -> str:
        return key_of(stage, lambda member: member.fingerprints(self), self.kept)

    def folder(self, stage: Stage) -> Path:
        """It is named by the key, unless the same stage is stored under an earlier one."""
        folder = self.root / "stages" / f"{stage.kind}-{self.key(stage)}"
        if not self._stored or (folder / STAGE).exists():
            return folder
        parents = {role: self.folder(parent).name for role, parent in stage.parents.items()}
        facts = [stage.kind, stage.version, stage.fingerprints(self), parents]
        alike = self._stored.get(digest(facts), ())
        same = (path for path, record in alike if is_recorded_in(stage, record, self.kept))
        return next(same, folder)

    def has(self, stage: Stage) -> bool:
        return (self.folder(stage) / COMPLETE).exists()

    def check_memory(self, stage: Stage) -> None:
        if stage.on_devices and not self.has(stage):
            stage.check_memory()

    def complete(self, stage: Stage) -> Path:
        """Runs, continues or reuses the stage and its ancestors, and returns its folder."""
        self.check_memory(stage)
        parents = {}
        for role, parent in stage.parents.items():
            folder = self.complete(parent)
            parents[role] = {"folder": folder.name, "run": self.run_id(folder)}

        def run(folder: Path) -> None:
            logger.info("%s on %s: %s", stage.name, self.dataset(stage.data).name, folder)
            record = self._describe(stage) | {"parents": parents}
            hosts.from_leader(lambda: write_record(folder / STAGE, record))
            cache = compilation.cached_in(self.root / "cache" / "compiled")
            with cache if stage.on_devices else contextlib.nullcontext():
                stage.run(folder, self)

        def outdated(folder: Path) -> bool:
            """A parent that is made again keeps its key, but may not give the same result."""
            return (folder / STAGE).exists() and read_record(folder / STAGE)["parents"] != parents

        hosts.barrier(self.folder(stage).name)  # Hosts that read different data stop here.
        return self.ensure(self.folder(stage), run, outdated, every_host=stage.on_devices)

    def ensure(
        self,
        folder: Path,
        make: Callable[[Path], None],
        outdated: Callable[[Path], bool] = lambda folder: False,
        *,
        every_host: bool = False,
    ) -> Path:
        """Has `make` fill the folder unless it is complete, with one writer at a time.

        Of several hosts, the leader holds the lock. It alone runs `make`, unless `every_host`.
        """
        if folder in self._ready:
            return folder
        with hosts.failing_together():
            if every_host:
                self._fill(folder, make, outdated)
            elif hosts.is_leader():
                with hosts.alone():
                    self._fill(folder, make, outdated)
            self._await(folder, hosts.publish(folder.name, lambda: self.run_id(folder)))
        self._notice_other_code(read_record(folder / COMPLETE)["code"])
        self._ready.add(folder)
        return folder

    def run_id(self, folder: Path) -> str:
        """Differs each time that a folder is completed."""
        return read_record(folder / COMPLETE)["run"]

    @functools.cached_property
    def _stored(self) -> dict[str, list[tuple[Path, dict[str, Any]]]]:
        """The stages that were there at the start, by their kind, version, data and parents."""
        stored = collections.defaultdict(list)
        for path in sorted(self.root.glob(f"stages/*/{STAGE}")):
            # A record that is damaged, or being discarded, must not stop the other stages.
            with contextlib.suppress(InputError, KeyError):
                record = read_record(path)
                parents = {role: parent["folder"] for role, parent in record["parents"].items()}
                facts = [record["kind"], record["version"], record["fingerprints"], parents]
                stored[digest(facts)].append((path.parent, record))
        return stored

    def _open(self, spec: str) -> Dataset:
        """A dataset such as `mix:` opens its members here, so that they get their options."""
        if spec not in self._options and (derived := open_derived(spec, self.source)):
            return derived
        return open_dataset(spec, self.data_dir, self._options.get(spec))

    def _fill(
        self, folder: Path, make: Callable[[Path], None], outdated: Callable[[Path], bool]
    ) -> None:
        def is_stale() -> bool:
            return self.force or _discard_mark(folder).exists() or outdated(folder)

        def claim() -> bool:
            if not is_stale() and (folder / COMPLETE).exists():
                return False
            held.enter_context(_lock(folder))
            if is_stale():  # Look again inside: another process may just have made it.
                _discard(folder)
            if (folder / COMPLETE).exists():
                return False
            folder.mkdir(exist_ok=True)
            _sweep(folder)
            return True

        with contextlib.ExitStack() as held:
            if hosts.from_leader(claim):
                started = time.monotonic()
                make(folder)
                hosts.barrier(f"the end of {folder.name}")
                facts = {"run": uuid.uuid4().hex, "seconds": round(time.monotonic() - started, 1)}
                hosts.from_leader(lambda: write_record(folder / COMPLETE, facts | _provenance()))

    def _await(self, folder: Path, run: str) -> None:
        """Waits until this host can see the folder as the leader completed it."""
        deadline = time.monotonic() + _VISIBLE_SECONDS
        while not (
            hosts.is_leader() or ((folder / COMPLETE).exists() and self.run_id(folder) == run)
        ):
            if time.monotonic() > deadline:
                raise InputError(
                    f"This host cannot see {folder} as the leader wrote it. "
                    "Put --workdir on a file system that all hosts share."
                )
            time.sleep(0.2)

    def _convert(self, source: Dataset, split: str) -> Path:
        def write(folder: Path) -> None:
            logger.info("Caching %s, %s: %s", source.name, split, folder)
            write_examples(folder, source.examples(split))

        key = digest([source.fingerprint(split), source.reader_version])
        folder = self.root / "cache" / f"examples-{key}"
        return self.ensure(folder, write, outdated=lambda folder: not is_whole(folder))

    def _describe(self, stage: Stage) -> dict[str, Any]:
        return {
            "kind": stage.kind,
            "version": stage.version,
            "name": stage.name,
            "data": stage.data,
            "fingerprints": stage.fingerprints(self),
            "settings": stage.settings(),
            "code": {code.name: code.digest for code in stage.own_code()},
            "config": to_dict(stage.config),
        }

    def _notice_other_code(self, code: str) -> None:
        if code != code_version() and not self._told_of_other_code:
            self._told_of_other_code = True
            logger.info("Reusing stages made by other code (%s); --force redoes them.", code)


def read_code(root: Path) -> dict[str, Any]:
    path = root / CODE
    return {"ran": {}, "before": {}, "kept": {}} | (read_record(path) if path.is_file() else {})


def _lock(folder: Path) -> filelock.AcquireReturnProxy:
    """The operating system holds the lock, so it ends with the process, however that dies."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        return lock.acquire(timeout=0)
    except filelock.Timeout:
        logger.info("Waiting for another process that is writing %s", folder)
        return lock.acquire()


def _discard(folder: Path) -> None:
    """Deletes a stage's folder. The caller holds its lock.

    A mark beside the folder outlives any interruption, so that half a stage is never resumed.
    Renaming the folder would do that too, but not on a mounted bucket, which moves files singly.
    """
    _discard_mark(folder).touch()
    if folder.exists():
        (folder / COMPLETE).unlink(missing_ok=True)
        shutil.rmtree(folder)
    _discard_mark(folder).unlink()


def _discard_mark(folder: Path) -> Path:
    return folder.with_name(_DISCARDED + folder.name)


def _sweep(folder: Path) -> None:
    """Deletes the temporary files that killed processes left."""
    for path in list(folder.rglob(f"{PARTIAL}*")):
        if path.is_file():
            path.unlink()
    for path in folder.parent.glob(f"{_DISCARDED}*"):
        if path.is_dir():  # Older workdirs have whole stages under this name.
            shutil.rmtree(path, ignore_errors=True)


def _provenance() -> dict[str, Any]:
    return {
        "code": code_version(),
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "libraries": {name: metadata.version(name) for name in _LIBRARIES},
    }


@functools.cache
def code_version() -> str:
    """The commit, with a hash of any edits since; failing that, the release number."""
    root = Path(__file__).parents[2]
    # Only in our own checkout: an installed copy may lie inside its user's repository.
    if (root / ".git").exists() and (commit := _git(root, "rev-parse", "HEAD")):
        edits = _git(root, "diff", "HEAD", "--", "*.py")
        suffix = f"+{hashlib.sha256(edits).hexdigest()[:8]}" if edits else ""
        return commit.decode()[:12] + suffix
    distribution = metadata.distribution("sumlab")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", "")[:12] or distribution.version


def _git(root: Path, *arguments: str) -> bytes:
    try:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return b""
