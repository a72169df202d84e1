"""Turns what a user gives as --data into a dataset.

Each kind of source is imported only when it is needed, so that commands start quickly.
"""

import fnmatch
import functools
import glob
import logging
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import user_path
from sumlab.data import derived, known, layout, prepared
from sumlab.data.dataset import SYNTHETIC, SYNTHETIC_QUESTIONS, UNSPLIT, Dataset
from sumlab.data.file_dataset import FileDataset
from sumlab.data.options import ReadOptions, data_folder
from sumlab.data.readers import READABLE

_log = logging.getLogger(__name__)

_FILES = f"Give {READABLE}, plain text, or a format in docs/formats.md."


def open_dataset(
    spec: str, data_dir: str | None = None, options: ReadOptions | None = None
) -> Dataset:
    """Opens a file, folder or glob, `tfds:NAME`, `hf:REPO`, `synthetic`, `-`, or a bare name.

    `split:` in front divides unsplit data, `validation:` takes that split, `shuffled:` and
    `nonsense:` garble its words, and `mix:` pools several.
    `data_dir` defaults to $SUMLAB_DATA_DIR. Of local files, only the names and any column of
    splits are read here.
    """
    options = options or ReadOptions()
    data_dir = data_folder(data_dir)
    if not spec.strip():
        raise InputError(
            "No data was given. Give a file, folder or glob, tfds:NAME, hf:REPO, a name such as "
            "xsum, `synthetic`, or `-` for one text on standard input."
        )
    if spec in (SYNTHETIC, SYNTHETIC_QUESTIONS):
        return SyntheticDataset(spec)
    if spec == "-":
        return StandardInput(options.encoding)
    path = user_path(spec)
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return _open_path(path, options)
    if "://" in spec:
        raise InputError(
            f"Cannot read the address {spec}.\n"
            "Download the file and give its path, or give hf:REPO or tfds:NAME."
        )
    reopen = functools.partial(open_dataset, data_dir=data_dir, options=options)
    if dataset := open_derived(spec, reopen):
        return dataset
    if spec.startswith(("hf:", "tfds:")):
        return _open_public(spec, data_dir, options)
    if _is_glob(spec):
        root, files = _glob(str(path))
        return _open_files(root.resolve().name, files, root, str(path), options)
    if path.name != spec:
        if data_dir and os.path.exists(inner := user_path(data_dir) / spec):  # noqa: PTH110
            return _open_path(inner, options)
        raise InputError(f"There is no file or folder {spec}. Check the path.")
    return _open_name(spec, data_dir, options)


def open_derived(spec: str, open_source: Callable[[str], Dataset]) -> Dataset | None:
    """None unless `spec` has a prefix that makes a dataset of others."""
    if spec.startswith(derived.MIX):
        return derived.Mixture(spec, open_source)
    for prefix, derive in derived.PREFIXES.items():
        if spec.startswith(prefix):
            return derive(open_source(spec.removeprefix(prefix)))
    return None


def remote_source(spec: str, data_dir: str | None = None) -> str | None:
    """For data that has to be fetched or built, its one full spelling. This fetches nothing.

    `spec` is one of a derived dataset's sources, and has no prefix such as `mix:`.
    """
    from sumlab.data import tfds

    if os.path.exists(user_path(spec)):  # noqa: PTH110
        return None
    if spec in known.KNOWN:
        folder = data_folder(data_dir)
        if folder and user_path(folder).is_dir() and spec in named_datasets(Path(folder)):
            return None
        spec = _usual_source(spec, data_dir)
    kind, _, rest = spec.partition(":")
    if kind == "hf":
        repository, config, revision = known.parse_hub(rest)
        return f"hf:{repository}" + f"/{config}" * bool(config) + f"@{revision}" * bool(revision)
    if kind == "tfds":
        return None if tfds.find_prepared(rest, data_dir) else spec
    return spec if "://" in spec else None


def _usual_source(name: str, data_dir: str | None) -> str:
    """A copy that TFDS has prepared is better than a corpus that would be streamed."""
    from sumlab.data import tfds

    source, built = known.usual_source(name), known.KNOWN[name].tfds
    has_copy = known.streamed_rows(source) and tfds.find_prepared(built, data_dir)
    return f"tfds:{built}" if has_copy else source


def would_join(new: Path, spec: str, data_dir: str | None = None) -> bool:
    """Whether a file written at `new` would be read with `spec`, or keep it from being read."""
    return any(_would_join(new, source, data_dir) for source in derived.sources_of(spec))


def _would_join(new: Path, spec: str, data_dir: str | None) -> bool:
    path, folder = user_path(spec), data_folder(data_dir)
    if folder and not os.path.exists(path):  # noqa: PTH110
        path = path if _is_glob(spec) else user_path(folder) / spec
    with layout.muted():
        if os.path.isdir(path):  # noqa: PTH112
            root, files = path, list(layout.walk(path))
        elif _is_glob(spec) and not os.path.exists(path):  # noqa: PTH110
            root, files = _glob(str(path))
        else:
            return False
        if (seen := _seen_from(new, {root, *(file.parent for file in files)})) is None:
            return False
        inside = [part for part in (seen, *seen.parents) if root in part.parents]
        if any(map(layout.is_own, inside)) or (
            root != path and not any(_matches(part, path) for part in inside)
        ):
            return False
        before, after = (_files_read(each, root) for each in (files, [*files, seen]))
    return before != after


def _seen_from(new: Path, folders: set[Path]) -> Path | None:
    """The path of `new` through the nearest of these folders, which may be links."""
    real = {folder.resolve(): folder for folder in sorted(folders)}
    target = new.resolve()
    return next((real[up] / target.relative_to(up) for up in target.parents if up in real), None)


def _matches(path: Path, pattern: Path) -> bool:
    if "**" in pattern.parts:  # It stands for any number of folders, as fnmatch's * does.
        return fnmatch.fnmatchcase(str(path), str(pattern).replace("**/", "*"))
    return len(path.parts) == len(pattern.parts) and path.match(str(pattern))


def _files_read(files: Sequence[Path], root: Path) -> set[Path] | None:
    from sumlab.data import native

    try:
        if not native.claims(files, root) and (groups := layout.group_by_split(files, root)):
            return {file for members in groups.values() for file in members}
        dataset = native.open_native("", files, root)
    except InputError:
        return None
    return set(dataset.files()) if dataset else None


def named_datasets(folder: Path) -> dict[str, Path]:
    """What a data folder holds, by the names that --data takes."""
    folder = user_path(folder)
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Correct --data_dir or $SUMLAB_DATA_DIR.")
    passed_over = (".", "~$", prepared.STORE)
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith(passed_over))
    files: dict[str, Path] = {}
    for path in sorted(filter(layout.is_readable, entries), key=layout.preference):
        files.setdefault(layout.uncompressed(path).stem, path)
    return dict(sorted(files.items())) | {path.name: path for path in entries if path.is_dir()}


def _open_public(spec: str, data_dir: str | None, options: ReadOptions) -> Dataset:
    if spec.startswith("hf:"):
        from sumlab.data import hub

        return hub.open_hub(spec.removeprefix("hf:"), options)
    from sumlab.data import tfds

    return tfds.open_tfds(spec.removeprefix("tfds:"), data_dir, options)


def _open_path(path: Path, options: ReadOptions) -> Dataset:
    if (path / prepared.MANIFEST).is_file():
        return prepared.PreparedCorpus(path)
    if path.is_dir():
        from sumlab.data import tfds

        if dataset := tfds.open_prepared(path, options):
            return dataset
        name = path.resolve().name if path.name in ("", "..") else path.name
        return _open_files(name, list(layout.walk(path)), path, str(path), options)
    name = layout.uncompressed(path).stem
    if layout.is_readable(path):
        groups = {layout.split_of(Path(path.name)) or UNSPLIT: [path]}
        return FileDataset(name, layout.place(groups, path.parent), options)

    from sumlab.data import native

    if dataset := native.open_native(name, [path], path.parent, options):
        return dataset
    streams.refuse_web_page(path)
    raise InputError(f"Cannot read {path}: its suffix is not that of a known format.\n{_FILES}")


def _is_glob(spec: str) -> bool:
    return any(character in spec for character in "*?[")


def _glob(pattern: str) -> tuple[Path, list[Path]]:
    """The folder above the first wildcard, and the files that match or lie in folders that do."""
    # Unlike Path.glob, this matches as a shell does: * passes over hidden files.
    matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    if not matches:
        raise InputError(f"No file matches {pattern}. Check the pattern.")
    files = {file for path in matches for file in (layout.walk(path) if path.is_dir() else [path])}
    root = next(folder for folder in Path(pattern).parents if not _is_glob(str(folder)))
    return root, sorted(files)


def _open_files(
    name: str, files: Sequence[Path], root: Path, spec: str, options: ReadOptions
) -> Dataset:
    from sumlab.data import native

    if not native.claims(files, root) and (groups := layout.group_by_split(files, root)):
        native.warn_beside_tables(files, root)
        return FileDataset(name, layout.place(groups, root), options)
    if dataset := native.open_native(name, files, root, options):
        return dataset
    others = layout.abridge(sorted(file.name for file in files), shown=3)
    found = f", only {others}" if others else ""
    raise InputError(f"{spec} holds no data that can be read{found}.\n{_FILES}")


def _open_name(name: str, data_dir: str | None, options: ReadOptions) -> Dataset:
    folder = user_path(data_dir) if data_dir else None
    local = named_datasets(folder) if folder else {}
    if folder and os.path.exists(folder / name):  # noqa: PTH110
        return _open_path(folder / name, options)
    if name in local:
        return _open_path(local[name], options)
    if name in known.KNOWN:
        source = _usual_source(name, data_dir)
        _log.info("%s is not under --data_dir, so it comes from %s.", name, source)
        return _open_public(source, data_dir, options)
    choices = layout.abridge(list(dict.fromkeys([*sorted(local), "synthetic", *known.NAMES])), 40)
    if folder:
        raise InputError(
            f"There is no file or folder {name}, here or under {folder}.\n"
            f"Give a path, or one of: {choices}."
        )
    raise InputError(
        f"There is no file or folder {name}. Check the path or, if it is a dataset's name, "
        f"set --data_dir or $SUMLAB_DATA_DIR to the folder that holds it.\n"
        f"These names need no folder: {choices}."
    )


class SyntheticDataset(Dataset):
    """Generated articles or questions, for trying things out with no download."""

    _hashes: ClassVar[dict[Hashable, str]] = {}  # Kept, since each needs a whole split generated.

    def __init__(self, name: str) -> None:
        from sumlab.data.synthetic import SIZES, generate, questions

        super().__init__(name, SIZES, synthetic=True)
        self._sizes = SIZES
        self._generate = generate if name == SYNTHETIC else questions.compose

    def _read(self, split: str) -> Iterator[Example]:
        return (self._generate(split, index) for index in range(self._sizes[split]))

    def _hash(self, split: str) -> str:
        if (key := (self._generate, split, self._sizes[split])) not in self._hashes:
            self._hashes[key] = super()._hash(split)
        return self._hashes[key]


class StandardInput(Dataset):
    """One text, read when first needed and kept, since a pipe cannot be read twice."""

    def __init__(self, encoding: str | None = None) -> None:
        super().__init__("stdin", [UNSPLIT])
        self._encoding = encoding

    @functools.cached_property
    def _text(self) -> str:
        return streams.read_all(sys.stdin.buffer, "Standard input", self._encoding).strip()

    def _read(self, split: str) -> Iterator[Example]:
        yield Example(id="0", documents=(self._text,))
