"""tfds:NAME[/CONFIG][:VERSION]: finding a prepared folder, or having one built."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.base.files import user_path
from sumlab.data import known
from sumlab.data.dataset import Dataset
from sumlab.data.layout import abridge
from sumlab.data.options import ReadOptions, data_folder
from sumlab.data.tfds.prepared import PreparedDataset, read_info

_SPEC = re.compile(r"(\w+)(?:/(\w[\w.=+-]*))?(?::((?:\d+|\*)(?:\.(?:\d+|\*)){2}))?")
_VERSION = re.compile(r"\d+\.\d+\.\d+")


def parse_spec(spec: str) -> tuple[str, str | None, str | None]:
    """The TFDS name, config and version in what follows `tfds:`."""
    if not (match := _SPEC.fullmatch(spec)):
        raise InputError(
            f"Cannot read tfds:{spec}. Write tfds:NAME[/CONFIG][:VERSION], "
            "as in tfds:scientific_papers/arxiv:1.1.1."
        )
    name, config, version = match.groups()
    if name in known.KNOWN and not config:
        name, _, config = known.KNOWN[name].tfds.partition("/")
    return name, config or None, version


def open_tfds(
    spec: str, data_dir: str | None = None, options: ReadOptions | None = None
) -> Dataset:
    """Opens the newest prepared version that fits, after building one if there is none."""
    name, config, version = parse_spec(spec)
    data_dir = data_folder(data_dir)
    places = (data_dir, os.environ.get("TFDS_DATA_DIR"), "~/tensorflow_datasets")
    roots = [user_path(place) for place in places if place]
    for root in roots:
        folders = _versions(root / name / config) if config else _prepared_under(root / name)
        if fitting := [f for f in folders if fnmatch.fnmatch(f.name, version or "*")]:
            return PreparedDataset(_newest(fitting, f"tfds:{name}/CONFIG"), options)

    from sumlab.data.tfds.build import build

    # Not under data_dir, where a new folder would change what the bare name means.
    home = roots[1] if data_dir else roots[0]
    manual = list(dict.fromkeys(root / "downloads" / "manual" for root in (home, *roots)))
    return PreparedDataset(build(name, config, version, home, manual), options)


def is_prepared(folder: Path | str) -> bool:
    """Whether TFDS wrote this folder, or the versions or configs in it."""
    return bool(read_info(Path(folder)) or _prepared_under(Path(folder)))


def open_prepared(folder: Path | str, options: ReadOptions | None = None) -> Dataset:
    """Opens a folder of which `is_prepared` holds."""
    folder = Path(folder)
    if not read_info(folder) and (found := _prepared_under(folder)):
        folder = _newest(found, f"{folder}/CONFIG")
    return PreparedDataset(folder, options)


def _prepared_under(folder: Path) -> list[Path]:
    """The folders VERSION or, failing those, CONFIG/VERSION."""
    return _versions(folder) or [
        version
        for config in _subfolders(folder)
        for version in _versions(config)
        # Or a folder of datasets would pass for one dataset with configs.
        if (read_info(version) or {}).get("configName") == config.name
    ]


def _versions(folder: Path) -> list[Path]:
    return [sub for sub in _subfolders(folder) if _VERSION.fullmatch(sub.name) and read_info(sub)]


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(entry) for entry in entries if entry.is_dir())
    except OSError:
        return []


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
