"""Whether files are parts of one split, or may be versions, folds or samples of it."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from sumlab.data.streams import uncompressed

NUMBERED = re.compile(r"(.*)-\d+-of-(\d+)")  # A shard, as in train-00000-of-00003.
_VARIANT = re.compile(
    r"(?<![a-z])(?:v|ver|version|rev|fold|cv|seed|run|trial|split)[\W_]?\d+(?:\.\d+)*"
    r"|(?<![a-z\d])\d+[\W_]?(?:k|m|pct|%|shots?|fold)(?![a-z\d])"
    r"|(?<![a-z])(?:old|new|final|backup|copy|raw|clean|cleaned|tokenized)(?![a-z])"
)
_PART = re.compile(r"(?:shard|part|chunk|batch)[\W_]?\d|(?<!\d)0\d{2}", re.IGNORECASE)


def series_of(file: Path) -> str:
    """What shards share. test.jsonl and test_small.jsonl are not shards."""
    name = uncompressed(file).name
    numbered = NUMBERED.match(name)  # The Hub puts a hash after the numbers.
    return f"{numbered[1]} of {numbered[2]}" if numbered else re.sub(r"\d+", "0", name)


def may_be_versions(files: Sequence[Path]) -> bool:
    """By a mark such as v2 or fold1, or by a name that extends another, as `a (1)` does `a`."""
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


def are_shards(files: Sequence[Path], other_splits: Collection[Sequence[Path]]) -> bool:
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


def are_in_folds(files: Sequence[Path], other_splits: Collection[Sequence[Path]]) -> bool:
    """Whether they lie in numbered folders that another split has too, as train/0 and test/0."""

    def folders(files: Sequence[Path]) -> set[str]:
        return {
            part for file in files for part in file.parent.parts if re.fullmatch(r"\d\d?", part)
        }

    return len(own := folders(files)) > 1 and own in map(folders, other_splits)


def first_gap(paths: Sequence[str]) -> int | None:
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
