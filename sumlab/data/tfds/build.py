"""Running TFDS's own builders without TensorFlow."""

import contextlib
import fnmatch
import glob
import importlib
import inspect
import io
import logging
import os
import sys
import tempfile
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import filelock

from sumlab.base.errors import InputError
from sumlab.data.layout import abridge
from sumlab.data.tfds import manual
from sumlab.data.tfds.downloads import Downloads
from sumlab.data.tfds.xsum import XsumDownloads

_log = logging.getLogger(__name__)

# Builders that have no package of their own are registered only when these are imported.
_PACKAGES = ("summarization", "text", "question_answering", "text_simplification", "translate")

# TFDS shuffles a split in up to 1 GB of memory, and beyond that in 1,000 open files, which is
# over the usual limit. The order that results depends on neither number.
_SHUFFLE_BYTES = 64 << 20
_SHUFFLE_FILES = 128


def build(
    name: str, config: str | None, version: str | None, home: Path, manual_folders: Sequence[Path]
) -> Path:
    """Prepares a dataset under `home`, as ArrayRecord, and returns its folder."""
    manual.refuse_unbuildable(name, config, home)
    builder_class = find_builder(name)
    with without_tensorflow(builder_class):
        builder = _configure(builder_class, config, version, home)
        manual_folder = manual.find_folder(builder, manual_folders)
        cache = home / "downloads" / name
        try:
            cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write {cache}: {error.strerror}. Set $TFDS_DATA_DIR to another folder."
            ) from error
        _log.info("Building tfds:%s in %s. This is done once.", name, builder.data_path)
        with (
            filelock.FileLock(cache / ".lock"),
            tempfile.TemporaryDirectory(prefix="extracted-", dir=cache) as scratch,
        ):
            kind = XsumDownloads if name == "xsum" else Downloads
            _prepare(builder, kind(builder, cache, Path(scratch), [manual_folder, *manual_folders]))
    return Path(builder.data_path)


def find_builder(name: str) -> Any:
    """Unlike tfds.builder_cls, this never consults the community registry, which is online."""
    from tensorflow_datasets.core import registered

    for package in (None, *_PACKAGES):
        if package:
            importlib.import_module(f"tensorflow_datasets.{package}")
        with contextlib.suppress(registered.DatasetNotFoundError):
            return registered.imported_builder_cls(name)
    raise InputError(
        f"TFDS has no text dataset {name!r}, and none is prepared under --data_dir, "
        "$TFDS_DATA_DIR or ~/tensorflow_datasets. `sumlab list` shows the usual names."
    )


def _configure(builder_class: Any, config: str | None, version: str | None, home: Path) -> Any:
    name, configs = builder_class.name, list(builder_class.builder_configs)
    # Any builder may turn out to return a pipeline, whose default runner downloads a program.
    if "apache_beam" in inspect.getsource(sys.modules[builder_class.__module__]):
        raise manual.needs_more(name, home, "Apache Beam")
    if config not in configs and (config or len(configs) > 1):
        problem = f"has no config {config!r}" if config else "has several configs"
        cure = f"tfds:{name}/CONFIG with one of: {abridge(configs, shown=20)}"
        raise InputError(f"tfds:{name} {problem}. Give {cure if configs else f'tfds:{name}'}.")
    try:
        # Never TFDS's Parquet, whose writer skips rows.
        builder = builder_class(data_dir=home, config=config, file_format="array_record")
    except ImportError as error:
        raise manual.needs_more(name, home, error.name or "another package") from error
    if not fnmatch.fnmatch(str(builder.version), version or "*"):
        raise InputError(
            f"Version {version} of tfds:{name} is not prepared, and only {builder.version} can be "
            f"built. Leave the version out, or put a prepared copy under {home}."
        )
    if "Text(" not in repr(builder.info.features):
        raise InputError(f"tfds:{name} has no text feature. Choose a text dataset.")
    return builder


def _prepare(builder: Any, downloads: Downloads) -> None:
    import tensorflow_datasets.public_api as tfds

    builder._make_download_manager = lambda **_: downloads
    try:
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        raise manual.needs_more(
            builder.name, builder.data_dir_root, error.name or "another package"
        ) from error
    except Exception as error:  # A builder trusts its input, and fails in any way if it is wrong.
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
        if "No examples were yielded" in cause:
            cause = "a split would be empty"
        raise InputError(
            f"Cannot build tfds:{builder.name} ({cause}).\nCheck that there is room on the disk "
            f"and that its files are the original ones: {abridge(downloads.used) or 'none read'}."
        ) from error


class _StandIn(types.SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise ImportError(f"No stand-in for TensorFlow's {name}", name="TensorFlow")


def _open(path: str | os.PathLike[str], mode: str = "r") -> IO[Any]:
    if "b" in mode:
        return Path(path).open(mode)
    return Path(path).open(mode, encoding="utf-8", newline="\n")  # A lone CR ends no line.


@contextlib.contextmanager
def without_tensorflow(builder_class: Any) -> Iterator[None]:
    """Lets a builder run, offline and quietly. TFDS is as it was afterwards."""
    from tensorflow_datasets.core import shuffle
    from tensorflow_datasets.core.utils import gcs_utils, tqdm_utils

    # Text builders and the shuffle use TensorFlow for nothing but local files.
    files = _StandIn(
        GFile=_open, exists=os.path.exists, listdir=os.listdir, glob=glob.glob, remove=os.remove
    )
    tensorflow = _StandIn(io=_StandIn(gfile=files), errors=_StandIn(ResourceExhaustedError=()))
    changes = [
        (vars(sys.modules[builder_class.__module__]), "tf", tensorflow),
        (vars(shuffle), "tf", tensorflow),
        (vars(shuffle), "MAX_MEM_BUFFER_SIZE", _SHUFFLE_BYTES),
        (vars(shuffle), "BUCKETS_NUMBER", _SHUFFLE_FILES),
        (vars(gcs_utils), "_is_gcs_disabled", True),
        (vars(tqdm_utils), "_active", sys.stderr.isatty()),
        (vars(logging.getLogger("absl")), "disabled", True),
    ]
    with contextlib.ExitStack() as stack:
        # Through the dictionaries, since a look at the real `tf` would import it.
        for names, name, value in changes:
            if name in names:
                stack.callback(names.__setitem__, name, names[name])
                names[name] = value
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # It is for results.
        # TFDS logs through absl, which gives the root logger a handler if it has none.
        logging.root.addHandler(handler := logging.NullHandler())
        stack.callback(logging.root.removeHandler, handler)
        yield
