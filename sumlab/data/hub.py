"""hf:REPO[/CONFIG][@REVISION]: Parquet files on the Hugging Face Hub."""

import collections
import contextlib
import dataclasses
import json
import logging
import posixpath
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.base.files import hash_files
from sumlab.base.formats import read_record, write_record
from sumlab.data import known
from sumlab.data.dataset import SPLIT_NAMES, UNSPLIT, Dataset
from sumlab.data.layout import NUMBERED, abridge, natural_order, split_of, warn_of_missing_shards
from sumlab.data.options import ReadOptions
from sumlab.data.rows import Row
from sumlab.data.sharded import Shard, ShardedDataset

# § Listing and downloading through huggingface_hub, with its failures put plainly.

_log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30


@dataclasses.dataclass(frozen=True, kw_only=True)
class RemoteFile:
    repository: str
    commit: str
    path: str
    size: int | None
    sha256: str | None  # Known for all but small files, which have a Git id instead.
    git_id: str | None
    offline: bool  # The Hub did not answer just now, so there is no use in waiting for it.

    @property
    def identity(self) -> str:
        """Changes with the content and, if the Hub gives a hash, with nothing else."""
        return self.sha256 or self.git_id or f"{self.commit}/{self.path}"

    def fetch(self) -> Path:
        """The file in the Hub's cache, downloaded and checked if it is not there yet."""
        import huggingface_hub

        place: dict[str, Any] = {"repo_type": "dataset", "revision": self.commit}
        cached = huggingface_hub.try_to_load_from_cache(self.repository, self.path, **place)
        if isinstance(cached, str):
            return self._checked(Path(cached), whole=False)
        if not self.offline:
            size = f" ({self.size / 1e6:,.1f} MB)" if self.size else ""
            _log.info("Fetching %s%s from hf:%s.", self.path, size, self.repository)
        try:
            path = huggingface_hub.hf_hub_download(
                self.repository, self.path, local_files_only=self.offline, **place
            )
        except Exception as error:  # The client's transports share no narrower base class.
            raise _refusal(error, self.repository) or InputError(
                f"Cannot download {self.path} from hf:{self.repository}, and it is not in the "
                f"cache: {'the Hub is out of reach' if self.offline else _cause(error)}.\n{_CURE}"
            ) from error
        return self._checked(Path(path), whole=True)

    def _checked(self, path: Path, *, whole: bool) -> Path:
        try:
            streams.refuse_web_page(path)
            resized = self.size is not None and path.stat().st_size != self.size
            if resized or (whole and self.sha256 and hash_files([path]) != self.sha256):
                raise InputError(
                    f"The copy of {self.path} from hf:{self.repository} is truncated or corrupt.\n"
                    "Run the command again to download it anew."
                )
        except InputError:
            with contextlib.suppress(OSError):  # Or the cache would serve it for ever.
                path.resolve().unlink()
                path.unlink(missing_ok=True)
            raise
        return path


@dataclasses.dataclass(frozen=True, kw_only=True)
class Listing:
    """The Parquet files at one revision, and the `configs` of the dataset card."""

    repository: str
    revision: str
    files: dict[str, RemoteFile]
    configs: Any


_CURE = "Check the connection and $HF_HUB_OFFLINE, or give a local copy with --data or --data_dir."


def list_repository(repository: str, revision: str) -> Listing | None:
    """Asks the Hub or, failing that, recalls its last answer. None if there is no such revision."""
    from huggingface_hub import constants, errors

    # Beside the files, so that it is copied and deleted with them.
    folder = Path(constants.HF_HUB_CACHE, "--".join(["datasets", *repository.split("/")]))
    saved = folder / "sumlab" / f"{urllib.parse.quote(revision, safe='')}.json"
    offline = False
    try:
        record = _ask(repository, revision)
    except errors.RevisionNotFoundError:
        return None
    except Exception as error:
        if refusal := _refusal(error, repository):
            raise refusal from error
        if not saved.exists():
            raise InputError(
                f"Cannot reach the Hugging Face Hub for hf:{repository}, which is not in the "
                f"cache: {_cause(error)}. {_CURE}"
            ) from error
        _log.info("The Hub is out of reach; reading hf:%s from the cache.", repository)
        record, offline = read_record(saved), True
    else:
        with contextlib.suppress(InputError, OSError):  # A shared cache may be read-only.
            (folder / "snapshots").mkdir(parents=True, exist_ok=True)  # `hf cache` expects it.
            write_record(saved, record)
    shared = {"repository": repository, "commit": record["commit"], "offline": offline}
    files = {file["path"]: RemoteFile(**file, **shared) for file in record["files"]}
    return Listing(repository=repository, revision=revision, files=files, configs=record["configs"])


def _ask(repository: str, revision: str) -> dict[str, Any]:
    import huggingface_hub

    info = huggingface_hub.HfApi().dataset_info(
        repository, revision=revision, files_metadata=True, timeout=_TIMEOUT_SECONDS
    )
    files = [
        {
            "path": file.rfilename,
            "size": file.size,
            "sha256": file.lfs.sha256 if file.lfs else None,
            "git_id": file.blob_id,
        }
        for file in info.siblings or ()
        if file.rfilename.endswith(".parquet")
    ]
    configs = info.card_data.get("configs") if info.card_data else None
    return {"commit": info.sha, "configs": configs, "files": files}


def _refusal(error: Exception, repository: str) -> InputError | None:
    """The error to show if the Hub did answer, and said no."""
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return InputError(
            f"hf:{repository} is gated. Accept its terms on its Hub page, then set $HF_TOKEN "
            "or run `hf auth login`."
        )
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return InputError(
            f"The Hugging Face Hub has no dataset {repository}. Check the name, OWNER/NAME; "
            "if it is private, set $HF_TOKEN or run `hf auth login`."
        )
    return None


def _cause(error: BaseException) -> str:
    from huggingface_hub import errors

    for link in (error, error.__cause__):
        if isinstance(link, errors.OfflineModeIsEnabled):
            return "$HF_HUB_OFFLINE is set"
        if isinstance(link, errors.HfHubHTTPError):
            return f"the server answered with status {link.response.status_code}"
        if isinstance(link, errors.FileMetadataError | json.JSONDecodeError):
            return "a web page came in its place, perhaps from a proxy or a login portal"
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


# § Which Parquet files of a Hub repository make up which config and split.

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


_SPEC = re.compile(r"([\w.-]+(?:/[\w.-]+)?)(?:/([^@]+?))?/?(?:@(\S+))?")


def parse_spec(spec: str) -> tuple[str, str | None, str | None]:
    """The repository, config and revision in what follows `hf:`."""
    first = re.split("[/@]", spec)[0]
    if first in known.KNOWN and (place := known.KNOWN[first].hub):
        spec = f"{place.partition('/')[0]}/{spec}"  # These once had no owner, as old code shows.
    if not (match := _SPEC.fullmatch(spec)):
        raise InputError(
            f"Cannot read hf:{spec}. Write hf:OWNER/NAME[/CONFIG][@REVISION], "
            "as in hf:abisee/cnn_dailymail/3.0.0."
        )
    return match[1], match[2], match[3]


def open_hub(spec: str, options: ReadOptions | None = None) -> Dataset:
    """Lists a repository's files. Each is downloaded when it is first read."""
    repository, config, revision = parse_spec(spec)
    entry = known.on_hub(repository, config)
    if entry and entry.hub and not config:
        config = parse_spec(entry.hub)[1]
    # The Hub's own conversion follows the main branch, so it cannot stand in for a revision.
    for candidate in [revision] if revision else ["main", CONVERTED]:
        listing = list_repository(repository, candidate)
        if listing is None and candidate != CONVERTED:
            raise InputError(f"hf:{repository} has no revision {candidate}. Check what follows @.")
        if listing and (splits := _choose_config(listing, config)):
            name = f"{repository}/{config}" if config else repository
            return HubDataset(name, splits, entry, options)
    raise InputError(
        f"hf:{spec} has no Parquet files.\n"
        f"Fetch what it has with `hf download {repository} --repo-type=dataset --local-dir=FOLDER` "
        "and give those files."
    )


def _choose_config(listing: Listing, config: str | None) -> dict[str, list[RemoteFile]]:
    """The files of each split. There are none if the config is kept in another format."""
    configs, default = find_configs(listing)
    if not any(configs.values()):
        return {}
    if (chosen := config or default) not in configs:
        problem = f"has no config {config!r}" if config else "has several configs"
        raise InputError(
            f"hf:{listing.repository} {problem}. Give hf:{listing.repository}/CONFIG with one of: "
            f"{abridge(sorted(configs), shown=20)}."
        )
    return {
        split: [listing.files[path] for path in paths] for split, paths in configs[chosen].items()
    }


@dataclasses.dataclass(frozen=True)
class HubShard(Shard):
    file: RemoteFile
    options: ReadOptions

    def rows(self) -> Iterator[tuple[str, Row]]:
        from sumlab.data.readers import read_table

        yield from read_table(self.file.fetch(), self.options)

    def count(self) -> int:
        import pyarrow
        import pyarrow.parquet

        path = self.file.fetch()
        try:
            return pyarrow.parquet.read_metadata(path).num_rows
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file. Choose other data.") from error


class HubDataset(ShardedDataset):
    """One config of a repository, at one commit."""

    cheap_to_read = True

    def __init__(
        self,
        name: str,
        files: Mapping[str, Sequence[RemoteFile]],
        entry: known.Known | None,
        options: ReadOptions | None,
    ) -> None:
        options = options or ReadOptions()
        stored = {split: [HubShard(file, options) for file in files[split]] for split in files}
        super().__init__(name, stored, entry, options)
        self._files = files

    def shards(self, split: str) -> list[Shard]:
        split = self.find_split(split)
        paths = [file.path for file in self._files[self._cuts[split][0]]]
        check_complete(paths, f"The {split} split of {self.name}", refuse=split == "test")
        return super().shards(split)

    def _identity(self, stored_split: str) -> Any:
        return [file.identity for file in self._files[stored_split]]
