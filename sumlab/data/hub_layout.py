"""Which Parquet files of a Hub repository make up which config and split."""

import collections
import logging
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sumlab.data.dataset import SPLIT_NAMES, UNSPLIT
from sumlab.data.hub_client import Listing
from sumlab.data.layout import NUMBERED, natural_order, split_of, warn_of_missing_shards
from sumlab.errors import InputError

_log = logging.getLogger(__name__)

CONVERTED = "refs/convert/parquet"  # The branch where the Hub keeps its own Parquet copy.

Splits = dict[str, list[str]]

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def find_configs(listing: Listing) -> tuple[dict[str, Splits], str | None]:
    """The paths of each config and split, and the config to use when none is chosen."""
    paths = sorted(listing.files, key=natural_order)
    configs: dict[str, Splits] = collections.defaultdict(dict)
    default = None
    if listing.configs and listing.revision != CONVERTED:
        try:
            for card in listing.configs:
                name = str(card.get("config_name", "default"))
                configs[name] = _declared_splits(card, paths)
                default = name if card.get("default") else default
        except (AttributeError, KeyError, TypeError, re.error) as error:
            raise InputError(
                f"The `configs` in the card of hf:{listing.repository} are malformed. "
                f"Try hf:{listing.repository}@{CONVERTED}."
            ) from error
    else:
        for path in paths:
            config, split = _place(path, converted=listing.revision == CONVERTED)
            configs[config].setdefault(split, []).append(path)
    if len(configs) == 1:
        default = next(iter(configs))
    return dict(configs), default or "default"


def _declared_splits(card: dict[str, Any], paths: Sequence[str]) -> Splits:
    """`data_files` is a pattern, a list of them, or a list of splits with their patterns."""
    splits: Splits = {}
    for entry in _listed(card.get("data_files") or "**"):
        named = isinstance(entry, dict)
        for pattern in _listed(entry["path"] if named else entry):
            for path in _matching(posixpath.join(card.get("data_dir") or "", pattern), paths):
                split = str(entry["split"]) if named else _place(path, converted=False)[1]
                if path not in splits.setdefault(split, []):
                    splits[split].append(path)
    return splits


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _matching(pattern: str, paths: Iterable[str]) -> list[str]:
    """As a shell matches: unlike in fnmatch, * stays within one folder."""
    pieces = re.split(r"(\*\*/|\*\*|\*|\?|\[[^\]]+\])", posixpath.normpath(pattern))
    expression = "".join(
        _WILDCARDS.get(piece, piece.replace("[!", "[^")) if i % 2 else re.escape(piece)
        for i, piece in enumerate(pieces)
    )
    return list(filter(re.compile(expression).fullmatch, paths))


def _place(path: str, *, converted: bool) -> tuple[str, str]:
    """The config and the split that a path names."""
    *folders, name = path.removesuffix(".parquet").split("/")
    if converted and len(folders) == 2:
        return folders[0], re.sub(r"^partial-|-part\d+$", "", folders[1])
    named = [i for i, folder in enumerate(folders) if folder.lower() in SPLIT_NAMES]
    if named:
        folders, split = folders[: named[0]], folders[named[0]]
    elif numbered := NUMBERED.match(name):
        split = numbered[1].rpartition("-")[2]
    else:  # Whole pieces, so that ca_test does not join test.
        pieces = [re.sub(r"_?\d+$", "", piece) for piece in re.split("[-.]", name)]
        split = next((piece for piece in pieces if split_of(Path(piece))), UNSPLIT)
    return "/".join(folder for folder in folders if folder != "data") or "default", split


def check_complete(paths: Sequence[str], subject: str, *, refuse: bool = False) -> None:
    """Objects if the names of a split's files show that there should be more."""
    if any("/partial-" in path for path in paths):
        _log.warning(
            "%s is incomplete: the Hub converts only the start of a large dataset to Parquet.",
            subject,
        )
    warn_of_missing_shards(paths, subject, refuse=refuse)
