"""A dataset of JSON, CSV, TSV, Parquet, Arrow or Excel files."""

import contextlib
import functools
import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.data.columns import Row, Rows, is_plain, list_fields, normal
from sumlab.data.dataset import UNSPLIT, Dataset, Part
from sumlab.data.layout import NUMBERED, SPLIT_WORDS, abridge, muted
from sumlab.data.options import ReadOptions
from sumlab.data.readers import read_table
from sumlab.data.rows import to_examples

_log = logging.getLogger(__name__)

_SPLIT_COLUMNS = (
    *("split", "set", "subset", "partition", "data_split", "dataset_split"),
    *("usage", "dataset", "type"),
)
_IGNORE = "none"  # As the value of --split_column.
_MOST_SPLITS = 100


class FileDataset(Dataset):
    """Local files, one or more to a split, or else divided by a column."""

    reader_version = 3

    def __init__(
        self, name: str, files: Mapping[str, Sequence[Path]], options: ReadOptions
    ) -> None:
        self._paths = [path for paths in files.values() for path in paths]
        self._files = files
        self._options = options
        self._column = options.split_column
        with muted():  # The files' warnings come when their examples are read.
            if not self._column and (UNSPLIT in files or len(self._paths) == 1):
                self._column = _find_column(self._paths[0], options)
            if self._column and self._column != _IGNORE:
                splits = self._marked_splits(self._column)
                if len(splits) > 1 or UNSPLIT in files or options.split_column:
                    self._files = dict.fromkeys(splits, self._paths)
                else:  # test.csv may have been cut from rows that are all marked `train`.
                    self._column = None
        super().__init__(name, self._files)

    def files(self) -> list[Path]:
        return self._paths

    def parts(self, split: str) -> list[Part]:
        split = self.find_split(split)
        reading = (self._options, self._column, split)
        return [
            functools.partial(_read_file, path.resolve(), *reading) for path in self._files[split]
        ]

    def _read(self, split: str) -> Iterator[Example]:
        rows = _select(self._rows(self._files[split]), self._column, split)
        return to_examples(rows, self._options)

    def _rows(self, paths: Sequence[Path]) -> Rows:
        empty = []
        beginnings: dict[int, Path] = {}
        for path in paths:
            rows = read_table(path, self._options)
            if first := next(rows, None):
                twin = beginnings.setdefault(hash(repr(first[1])), path)
                if twin != path and not NUMBERED.match(path.name):  # Named shards may begin alike.
                    raise InputError(
                        f"{twin} and {path} begin with the same row, so they may be versions.\n"
                        "Choose one by its path or a glob, or move the other."
                    )
                yield first
                yield from rows
            else:
                empty.append(path)
        if len(empty) == len(paths):
            raise InputError(
                f"There are no rows in {abridge(empty)}. Write or copy the data again."
            )
        if empty:
            _log.warning("There are no rows in %s.", abridge(empty))

    def _marked_splits(self, column: str) -> list[str]:
        usual = list(dict.fromkeys(SPLIT_WORDS.values()))
        found: dict[str, None] = {}
        for where, row in self._rows(self._paths):
            split = _mark(row, column, where)
            found[split] = None
            sure = self._options.split_column or column == "split"
            if not split or len(found) > _MOST_SPLITS or not (sure or split in usual):
                raise InputError(
                    f"{where}: `{column}` marks splits, but here it is {split[:30]!r}.\n"
                    f"Mark each row train, validation or test, or give --split_column={_IGNORE}."
                )
        return [split for split in dict.fromkeys([*usual, *found]) if split in found]

    def _hash(self, split: str) -> str:
        content = hash_files(self._files[split])  # Hashing is far faster than decompressing.
        given = self._options.given()
        if self._column not in (None, _IGNORE):
            given["split"] = split
        if given:
            return hashlib.sha256(json.dumps([content, given], sort_keys=True).encode()).hexdigest()
        return content


def _find_column(path: Path, options: ReadOptions) -> str | None:
    """The column that gives the first row a split. Faults are left for reading to report."""
    if path.is_file():  # A pipe cannot be read twice.
        with contextlib.suppress(InputError):
            _, row = next(read_table(path, options), ("", {}))
            for column in _SPLIT_COLUMNS:
                if any(normal(key) == column and _spell(row[key]) in SPLIT_WORDS for key in row):
                    return column
            if any(normal(key) == "split" and _spell(row[key]) for key in row):
                return "split"  # Its splits have other names, such as those of folds.
    return None


def _spell(value: object) -> str:
    mark = "" if value is None else str(value).strip()
    return SPLIT_WORDS.get(mark.lower(), mark)


def _mark(row: Row, column: str, where: str) -> str:
    for key in row:
        if normal(key) == normal(column):
            return _spell(row[key])
    raise InputError(
        f"{where}: there is no column `{column}` to give the row's split.\n"
        f"Add it, or set --split_column to {_IGNORE} or to one of: {list_fields(row)}."
    )


def _select(rows: Rows, column: str | None, split: str) -> Rows:
    if column is None:
        return _of_one_split(rows)
    if column == _IGNORE:
        return rows
    return ((where, row) for where, row in rows if _mark(row, column, where) == split)


def _of_one_split(rows: Rows) -> Rows:
    """Passes on rows whose file names give their split, unless a column contradicts that."""
    first: dict[str, str] = {}
    for where, row in rows:
        for key in () if is_plain(row) else row:
            if normal(key) in _SPLIT_COLUMNS:
                mark = _spell(row[key])
                marks = first.setdefault(key, mark), mark
                if marks[0] != mark and any(each in SPLIT_WORDS for each in marks):
                    raise InputError(
                        f"{where}: `{key}` marks rows of one split as {marks[0]!r} and {mark!r}.\n"
                        f"Give --split_column={key} to obey it, or --split_column={_IGNORE}."
                    )
        yield where, row


def _read_file(
    path: Path, options: ReadOptions, column: str | None, split: str
) -> Iterator[Example]:
    return to_examples(_select(read_table(path, options), column, split), options)
