"""Tells from their paths which files hold data, and which split each belongs to.

The shards of a split are joined. Files that may be versions, folds or samples of it are refused.
"""

import collections
import contextlib
import logging
import os
import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from sumlab.base.errors import InputError
from sumlab.base.streams import format_suffix, uncompressed
from sumlab.data.dataset import SPLIT_NAMES, UNSPLIT
from sumlab.data.readers import FORMATS

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

SPLIT_WORDS = SPLIT_NAMES | {"testing": "test"}
_SAVED = "dataset_dict.json"  # `save_to_disk` puts it beside a folder for each split.
# The files by which a corpus, an exported model and a study's reports are known.
_OWN = (("prepared.json",), ("config.json", "model.safetensors"), ("results.json", "table.tex"))
_JSON_LINES = (".jsonl", ".ndjson", ".jsonlines")
# What tools leave beside data, such as dataset_info.json or train_metadata.csv.
_METADATA = re.compile(
    r"(.*[\W_])?(readme|metadata|sample_submission)"
    rf"|((dataset|{'|'.join(SPLIT_NAMES)})[\W_])?"
    r"(meta|infos?|dict|state|features|config|stats|manifest|schema|datapackage|croissant)",
    re.IGNORECASE,
)
NUMBERED = re.compile(r"(.*)[-.]\d+-of-(\d+)")  # A shard, as in train-00000-of-00003.
# What marks a version, a fold or a sample in a name, such as v2, fold1, 10k or old.
_VARIANT = re.compile(
    r"(?<![a-z])(?:v|ver|version|rev|fold|cv|seed|run|trial|split)[\W_]?\d+(?:\.\d+)*"
    r"|(?<![a-z\d])\d+[\W_]?(?:k|m|pct|%|shots?|fold)(?![a-z\d])"
    r"|(?<![a-z])(?:old|new|final|backup|copy|raw|clean|cleaned|tokenized)(?![a-z])"
)
_PART = re.compile(r"(?:shard|part|chunk|batch)[\W_]?\d|(?<!\d)0\d{2}", re.IGNORECASE)


def is_readable(path: Path) -> bool:
    """Whether the name is that of a format that can be read."""
    return format_suffix(path) in FORMATS


def preference(path: Path) -> tuple[int, int]:
    """A sort key that puts first the copy to read, among copies of the same data."""
    return list(FORMATS).index(format_suffix(path)), len(path.name)


def walk(folder: Path) -> Iterator[Path]:
    """Every file under a folder. Links are followed, since splits are often linked into place."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_warn_of_closed):
        seen.add(Path(parent).resolve())
        above = {path.resolve() for path in (Path(parent), *Path(parent).parents)} & seen
        inner = (Path(parent, name) for name in folders)
        folders[:] = [f.name for f in inner if f.resolve() not in above and not is_own(f)]
        yield from (Path(parent, name) for name in names)


def is_own(folder: Path) -> bool:
    """Whether sumlab wrote the folder, whose tables and `train-KEY` would pass for data."""
    stages = os.path.isdir(folder / "stages") and any(folder.glob("stages/*/stage.json"))  # noqa: PTH112
    found = stages or any(all(os.path.exists(folder / name) for name in own) for own in _OWN)  # noqa: PTH110
    if found:
        _log.info("Not reading %s, which holds a model or results.", folder)
    return found


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Silences warnings during a first look at files, since reading them warns again."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def _warn_of_closed(error: OSError) -> None:
    _log.warning("Not reading %s: %s.", error.filename, error.strerror)


def group_by_split(paths: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    """The data files among `paths` by split, with a warning about any that are left out."""
    files = sorted(filter(is_readable, paths), key=natural_order)
    files = _without(files, [file for file in files if is_hidden(file.relative_to(root))], "hidden")
    saved = {file.parent for file in files if file.suffix == ".arrow"}
    files = [file for file in files if not (saved and _is_bookkeeping(file, saved))]
    told = {file: _split_of_table(file, root) for file in files}
    # Beside files that are JSON Lines by name, .json files are mostly metadata.
    lines = any(format_suffix(file) in _JSON_LINES for file in files)
    metadata = [
        file
        for file in files
        if _METADATA.fullmatch(uncompressed(file).stem)
        or (lines and format_suffix(file) == ".json" and not told[file])
    ]
    files = _without(files, metadata, "taken for metadata")
    files = _without(files, _copies(files, told), "taken for a copy in another format")
    groups = group({file: told[file] for file in files})
    refuse_versions(groups, root)
    for split, members in groups.items():
        names = [str(file.relative_to(root)) for file in members]
        warn_of_missing_shards(names, f"The {split} split", refuse=split == "test")
    return groups


def _is_bookkeeping(file: Path, saved: Container[Path]) -> bool:
    """Whether Hugging Face's datasets keeps the file beside its rows, as metadata or a cache."""
    known = re.fullmatch(r"(dataset_info|state)\.json|cache-\w+\.arrow", file.name)
    return file.name == _SAVED or bool(known and file.parent in saved)


def _split_of_table(file: Path, root: Path) -> str | None:
    if file.suffix == ".arrow" and file.parent != root and (file.parent.parent / _SAVED).exists():
        return SPLIT_WORDS.get(file.parent.name, file.parent.name)  # ca_test is not test.
    return split_of(file.relative_to(root))


def group(told: Mapping[Path, str | None]) -> dict[str, list[Path]]:
    """Files by the split that each names. If none names any, they all form one."""
    groups = {
        split: members
        for split in dict.fromkeys([*SPLIT_NAMES.values(), *told.values()])
        if split and (members := [file for file in told if told[file] == split])
    }
    unsplit = [file for file in told if told[file] is None]
    if not groups:
        return {UNSPLIT: unsplit} if unsplit else {}
    _warn_of_unread(unsplit, "the path tells no split: train, validation or test")
    return groups


def place(groups: Mapping[str, _T], folder: Path) -> Mapping[str, _T]:
    """Gives unsplit files the split that their folder names, if other splits lie beside it."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a link's own name counts)
    split = SPLIT_WORDS.get(folder.name.lower())
    if split and UNSPLIT in groups:
        others = (word for word in SPLIT_WORDS if SPLIT_WORDS[word] != split)
        names = (spelt for word in others for spelt in (word, word.title()))
        if any(os.path.exists(folder.parent / name) for name in (*names, _SAVED)):  # noqa: PTH110
            return {split: groups[UNSPLIT]}
    return groups


def refuse_versions(groups: Mapping[str, Sequence[Path]], root: Path) -> None:
    """Refuses a split of several files, unless they are shards or share the split's folder."""
    names = {split: [file.relative_to(root) for file in groups[split]] for split in groups}
    for split, files in names.items():
        homes = {_home(file, split) for file in files}
        gathered = split == UNSPLIT or (len(homes) == 1 and None not in homes)
        others = [names[other] for other in names if other != split]
        doubtful = _may_be_versions(files) or _are_in_folds(files, others)
        if doubtful or not (gathered or _are_shards(files, others)):
            subject = "The data" if split == UNSPLIT else f"The {split} split"
            raise InputError(
                f"{subject} could be any of {abridge(files)}, which may be versions or folds.\n"
                "Choose one by its path or a glob, or move the others. To join them, name them "
                f"{'part' if split == UNSPLIT else split}-000, -001 and so on."
            )


def _home(file: Path, split: str) -> Path | None:
    """The folder that gives a file its split, if its own name gives none."""
    if split_of(Path(file.name)):
        return None
    return next((f for f in file.parents if split_of(Path(f.name)) == split), None)


def series_of(file: Path) -> str:
    """A file's name without its numbers, which is the same for all the shards of a split."""
    name = uncompressed(file).name
    numbered = NUMBERED.match(name)  # The Hub puts a hash after the numbers.
    return f"{numbered[1]} of {numbered[2]}" if numbered else re.sub(r"\d+", "0", name)


def _may_be_versions(files: Sequence[Path]) -> bool:
    """Whether names differ by a mark such as v2, or one extends another, as `a (1)` does `a`."""
    marks: dict[str, list[str]] = {}
    for name in (str(uncompressed(file).with_suffix("")).lower() for file in files):
        own = _VARIANT.findall(name)
        if marks.setdefault(re.sub(r"[\W_]+", "", _VARIANT.sub("", name)), own) != own:
            return True
    stems = {(file.parent, uncompressed(file).stem) for file in files}
    shorter = (
        (folder, stem[: gap.start()])
        for folder, stem in stems
        for gap in re.finditer(r"[\W_]", stem)
    )
    return not stems.isdisjoint(shorter)


def _are_shards(files: Sequence[Path], other_splits: Collection[Sequence[Path]]) -> bool:
    """Whether files in one folder differ only in a number that counts them."""
    if len({(file.parent, series_of(file)) for file in files}) > 1:
        return False
    if len(files) == 1 or any(NUMBERED.match(f.name) or _PART.search(f.name) for f in files):
        return True
    numbers = _numbers(files)
    # train_1, train_2, test_1 and test_2 are as likely folds; 100 and 1000 are sizes or years.
    folds = any(_numbers(others) == numbers for others in other_splits)
    counts = len(numbers) == 1 and min(numbers[0]) <= 2 and max(numbers[0]) <= 5 * len(files)
    return counts and not folds


def _are_in_folds(files: Sequence[Path], other_splits: Collection[Sequence[Path]]) -> bool:
    """Whether they lie in numbered folders that another split has too, as train/0 and test/0."""

    def folders(files: Sequence[Path]) -> set[str]:
        return {
            part for file in files for part in file.parent.parts if re.fullmatch(r"\d\d?", part)
        }

    return len(own := folders(files)) > 1 and own in map(folders, other_splits)


def _first_gap(paths: Sequence[str]) -> int | None:
    """The first number that shards such as test-000 and test-002 skip."""
    found = [re.fullmatch(r"\D+[-_](0\d{2,})\.\D+", Path(path).name) for path in paths]
    numbers = {int(match[1]) for match in found if match}
    return (
        min(set(range(min(numbers), max(numbers))) - numbers, default=None) if all(found) else None
    )


def _numbers(files: Sequence[Path]) -> list[set[int]]:
    """The values of each number that is not the same in all the names."""
    found = (map(int, re.findall(r"\d+", uncompressed(file).name)) for file in files)
    return [values for values in map(set, zip(*found, strict=False)) if len(values) > 1]


def warn_of_missing_shards(paths: Sequence[str], subject: str, *, refuse: bool = False) -> None:
    """Warns if there are fewer or more shards than names such as train-00000-of-00003 say.

    With `refuse` that is an error, since a score on some shards would pass for the whole split's.
    """
    series = collections.Counter(
        (match[1], int(match[2])) for path in paths if (match := NUMBERED.match(path))
    )
    if refuse and not series and (lacking := _first_gap(paths)) is not None:
        raise InputError(
            f"{subject} lacks its shard {lacking:03}: {abridge(paths)}.\n"
            "Fetch it or, to read only these, number them without a gap."
        )
    for (_, expected), found in series.items():
        if found != expected and refuse:
            raise InputError(
                f"{subject} has {found} files whose names say {expected}: {abridge(paths)}.\n"
                "Fetch the rest or, to read only these, take the count out of their names."
            )
        if found != expected:
            _log.warning(
                "%s has %d files whose names say %d: %s.", subject, found, expected, abridge(paths)
            )


def is_hidden(relative: Path) -> bool:
    """Whether a path is hidden, a lock file of Office, or macOS's addition to an archive."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in relative.parts)


def _copies(files: Sequence[Path], told: Mapping[Path, str | None]) -> list[Path]:
    """Files that repeat another's name but for the suffix, or a split's in another format."""
    names, copies = set(), []
    formats: dict[str | Path, str] = {}
    for file in sorted(files, key=preference):
        name, kind = uncompressed(file).with_suffix(""), FORMATS[format_suffix(file)]
        whole = told[file] if is_only_split(file) else None  # Unlike test_lead3.jsonl.
        if name in names or formats.setdefault(whole or name, kind) != kind:
            copies.append(file)
        names.add(name)
    return copies


def _without(files: Sequence[Path], unread: Sequence[Path], reason: str) -> list[Path]:
    _warn_of_unread(unread, reason)
    left_out = set(unread)
    return [file for file in files if file not in left_out]


def split_of(relative: Path) -> str | None:
    """The split that the path names last. A part that says nothing else outranks the others.

    So training_data/test.csv and test/train_fares.csv are both test.
    """
    for part in sorted(relative.parts, key=lambda part: is_only_split(Path(part)))[::-1]:
        splits = {SPLIT_WORDS[word] for word in _words(part) if word in SPLIT_WORDS}
        if len(splits) == 1:
            return splits.pop()
    return None


def is_only_split(path: Path) -> bool:
    """Whether the name is a split's, but for numbers and suffixes."""
    name = path.name.partition(".")[0]
    words = _words(numbered[1] if (numbered := NUMBERED.match(name)) else name)
    return len(words) == 1 and words[0] in SPLIT_WORDS


def _words(name: str) -> list[str]:
    """The lowercase words of a name, with trainset and TestData cut to train and test."""
    words = re.findall(r"[^\W\d_]+", name.lower())
    return [re.sub("(?<=.)(set|data)$", "", word) for word in words]


def natural_order(path: Path | str) -> tuple[list[str | int], str]:
    """Puts shard 2 before shard 10."""
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], str(path)


def _warn_of_unread(files: Sequence[Path], reason: str) -> None:
    if files:
        _log.warning("Not reading %s (%s). To read one, give its path.", abridge(files), reason)


def abridge(items: Sequence[object], shown: int = 5) -> str:
    """The first few items and a count of the rest, for a message."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + rest
