"""tfds:NAME[/CONFIG][:VERSION]: finds a folder that TFDS has prepared, or has TFDS build one.

Reading a prepared folder never needs TensorFlow. Most of TFDS's builders do, since they unpack and
open files through it, and the extra `tfds-build` installs it for them.
"""

import contextlib
import fnmatch
import inspect
import io
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sumlab.base.errors import InputError, needing_extra
from sumlab.base.files import user_path
from sumlab.data import known
from sumlab.data.dataset import Dataset
from sumlab.data.layout import abridge
from sumlab.data.options import ReadOptions, data_folder
from sumlab.data.tfds_folder import TfdsFolder, read_info

_log = logging.getLogger(__name__)

_VERSION = re.compile(r"\d+\.\d+\.\d+")


def open_tfds(
    spec: str, data_dir: str | None = None, options: ReadOptions | None = None
) -> Dataset:
    """Opens the newest prepared version that fits, after building one if there is none."""
    name, config, version = known.parse_tfds(spec)
    if "://" in (tfds_dir := os.environ.get("TFDS_DATA_DIR", "")):
        _log.warning("Not looking in $TFDS_DATA_DIR, %s. Mount it, and give that folder.", tfds_dir)
    if folder := find_prepared(spec, data_dir):
        return TfdsFolder(folder, options)
    # Nothing is built under data_dir, where a new folder would change what the bare name means.
    roots = _roots(data_dir)
    home = roots[1] if data_folder(data_dir) else roots[0]
    with _quiet_tfds():
        builder = _builder(name, config, version, home)
        _build(builder, [root / "downloads" / "manual" for root in (home, *roots)])
    return TfdsFolder(Path(builder.data_path), options)


def find_prepared(spec: str, data_dir: str | None) -> Path | None:
    """The folder of the newest prepared version that fits, if there is one."""
    name, config, version = known.parse_tfds(spec)
    for root in _roots(data_dir):
        folders = _versions(root / name / config) if config else _prepared_under(root / name)
        if fitting := [f for f in folders if fnmatch.fnmatch(f.name, version or "*")]:
            return _newest(fitting, f"tfds:{name}/CONFIG")
    return None


def _roots(data_dir: str | None) -> list[Path]:
    places = (data_folder(data_dir), os.environ.get("TFDS_DATA_DIR"), "~/tensorflow_datasets")
    return [user_path(place) for place in places if place and "://" not in place]


def open_prepared(folder: Path, options: ReadOptions | None = None) -> Dataset | None:
    """None unless TFDS wrote this folder, or the versions or configs in it."""
    if read_info(folder):
        return TfdsFolder(folder, options)
    found = _prepared_under(folder)
    return TfdsFolder(_newest(found, f"{folder}/CONFIG"), options) if found else None


def _prepared_under(folder: Path) -> list[Path]:
    """The folders VERSION or, failing those, CONFIG/VERSION."""
    return _versions(folder) or [
        version
        for config in _subfolders(folder)
        for version in _versions(config)
        # Without this check, a folder of datasets would pass for one dataset with configs.
        if (read_info(version) or {}).get("configName") == config.name
    ]


def _versions(folder: Path) -> list[Path]:
    return [sub for sub in _subfolders(folder) if _VERSION.fullmatch(sub.name) and read_info(sub)]


def _subfolders(folder: Path) -> list[Path]:
    _, names, _ = next(os.walk(folder), (folder, [], []))  # A missing or closed folder has none.
    return sorted(folder / name for name in names)


def _newest(folders: Sequence[Path], form: str) -> Path:
    """The last version of the only config, or of the one that PEGASUS used."""
    configs = sorted({folder.parent.name for folder in folders})
    if len(configs) > 1:
        entry = known.KNOWN.get(folders[0].parent.parent.name)
        usual = entry.tfds.partition("/")[2] if entry else None
        if usual not in configs:
            raise InputError(
                f"{folders[0].parent.parent} holds several configs. "
                f"Give {form} with one of: {abridge(configs, shown=20)}."
            )
        folders = [folder for folder in folders if folder.parent.name == usual]
    return max(folders, key=lambda folder: [int(number) for number in folder.name.split(".")])


def _builder(name: str, config: str | None, version: str | None, home: Path) -> Any:
    """TFDS's builder for a dataset, unless there is a reason not to run it."""
    import tensorflow_datasets as tfds

    # Builders that have no package of their own are registered only when these are imported.
    import tensorflow_datasets.question_answering
    import tensorflow_datasets.summarization
    import tensorflow_datasets.text
    import tensorflow_datasets.text_simplification
    import tensorflow_datasets.translate

    try:
        builder_class = tfds.builder_cls(name)
    except tfds.core.DatasetNotFoundError:
        raise InputError(
            f"TFDS has no text dataset {name!r}, and none is prepared under --data_dir, "
            "$TFDS_DATA_DIR or ~/tensorflow_datasets. `sumlab list` shows the usual names."
        ) from None
    # Such a builder may need a cluster, and Beam's default runner downloads a program.
    if "apache_beam" in inspect.getsource(sys.modules[builder_class.__module__]):
        place = f"{name}/{config}" if config else name
        raise InputError(
            f"tfds:{place} is not prepared, and its builder needs Apache Beam.\n"
            f"{_on_the_hub(name, config)}Run `tfds build {place}`, and put the result under {home}."
        )
    configs = list(builder_class.builder_configs)
    if config not in configs and (config or len(configs) > 1):
        problem = f"has no config {config!r}" if config else "has several configs"
        cure = f"tfds:{name}/CONFIG with one of: {abridge(configs, shown=20)}"
        raise InputError(f"tfds:{name} {problem}. Give {cure if configs else f'tfds:{name}'}.")
    with _naming_failure(name, config, home / "downloads" / "manual"):
        # TFDS needs TensorFlow to write TFRecord, and its Parquet writer skips rows.
        builder = builder_class(data_dir=home, config=config, file_format="array_record")
    if not fnmatch.fnmatch(str(builder.version), version or "*"):
        raise InputError(
            f"Version {version} of tfds:{name} is not prepared, and only {builder.version} can be "
            f"built. Leave the version out, or put a prepared copy under {home}."
        )
    if "Text(" not in repr(builder.info.features):
        raise InputError(f"tfds:{name} has no text feature. Choose a text dataset.")
    return builder


def _build(builder: Any, manual_folders: Sequence[Path]) -> None:
    """Has TFDS download and prepare a dataset. A file in a manual folder replaces a download."""
    import filelock
    import tensorflow_datasets as tfds
    from huggingface_hub import constants

    name, config = builder.name, builder.builder_config and builder.builder_config.name
    home = Path(builder.data_dir_root)
    manual = next((f for f in manual_folders if any(f.glob("*"))), manual_folders[0])
    if (instructions := builder.MANUAL_DOWNLOAD_INSTRUCTIONS) and not any(manual.glob("*")):
        raise InputError(
            f"tfds:{name} needs a manual download into {manual}.\n"
            f"{_on_the_hub(name, config)}TFDS says: {' '.join(instructions.split())}"
        )
    files = sorted({str(info.filename) for info in (builder.url_infos or {}).values()})
    # This one switch stops every download that sumlab makes.
    if constants.HF_HUB_OFFLINE and (absent := [f for f in files if not (manual / f).exists()]):
        raise InputError(
            f"Cannot download {abridge(absent)}: $HF_HUB_OFFLINE is set. Unset it, or put what "
            f"tfds:{name} needs in {manual}."
        )
    _log.info("Building tfds:%s in %s. This is done once.", name, builder.data_path)
    with _naming_failure(name, config, manual):
        (home / "downloads").mkdir(parents=True, exist_ok=True)
        with (
            filelock.FileLock(home / "downloads" / f"{name}.lock"),
            tempfile.TemporaryDirectory(prefix="extracted-", dir=home / "downloads") as scratch,
        ):
            downloads = tfds.download.DownloadConfig(
                manual_dir=manual, extract_dir=scratch, try_download_gcs=False
            )
            builder.download_and_prepare(download_config=downloads)


@contextlib.contextmanager
def _naming_failure(name: str, config: str | None, manual: Path) -> Iterator[None]:
    """A builder trusts its input, and may fail in any way if that is wrong."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        link: BaseException | None = error
        while link and not isinstance(link, ModuleNotFoundError):  # TFDS wraps it in others.
            link = link.__cause__
        if isinstance(link, ImportError) and link.name in ("tensorflow", "bs4"):
            with needing_extra("tfds-build", f"{_on_the_hub(name, config)}Building tfds:{name}"):
                raise link from None
        cause = " ".join(str(link or error).split())[:700]
        raise InputError(
            f"Cannot build tfds:{name} ({type(link or error).__name__}: {cause}).\n"
            "Check that there is room on the disk. If a download failed, fetch the original file "
            f"in a browser and put it in {manual}."
        ) from error


def _on_the_hub(name: str, config: str | None) -> str:
    """A sentence that names the Hub's copy of a dataset, which needs no building, or else ""."""
    entry = known.KNOWN.get(name)
    if not entry or not entry.hub:
        return ""
    place = "/".join([*entry.hub.split("/")[:2], config]) if config else entry.hub
    return f"The Hub has a ready copy, hf:{place}. "


@contextlib.contextmanager
def _quiet_tfds() -> Iterator[None]:
    """Keeps TFDS off standard output, which is for results, and away from Google's bucket."""
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # There is no public switch for this.
    tfds.display_progress_bar(sys.stderr.isatty())
    # TFDS logs through absl, which gives the root logger a handler if it has none.
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.root.removeHandler(handler)
