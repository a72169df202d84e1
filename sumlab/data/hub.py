"""hf:REPO[/CONFIG][@REVISION]: a dataset on the Hugging Face Hub.

The `datasets` library says which files a dataset's card gives to each split, and huggingface_hub
downloads each file when its first row is needed. `datasets.load_dataset` is not used, because it
either downloads every split at once or keeps nothing for use offline. Fingerprints come from the
Hub's hashes of the files, so they need no download. C4's shards are streamed, and never stored.
"""

import contextlib
import dataclasses
import json
import logging
import posixpath
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors

from sumlab.base import streams
from sumlab.base.errors import InputError, needing_extra
from sumlab.base.files import hash_files
from sumlab.base.formats import read_record, write_record
from sumlab.data import known, layout
from sumlab.data.dataset import SPLIT_NAMES, UNSPLIT, Dataset
from sumlab.data.hub_stream import stream_rows
from sumlab.data.options import ReadOptions
from sumlab.data.readers import read_table
from sumlab.data.rows import Row
from sumlab.data.sharded import Shard, ShardedDataset

_log = logging.getLogger(__name__)

_CONVERTED = "refs/convert/parquet"  # The branch where the Hub keeps its own Parquet copy.
_TIMEOUT_SECONDS = 30
_SHARD = re.compile(r"-([a-z]+)\.\d+-of-\d+\.json\.gz$")  # It gives the split.
_CURE = "Check the connection and $HF_HUB_OFFLINE, or give a local copy with --data or --data_dir."

_Listing = dict[str, list[dict[str, Any]]]  # For each split, the fields of its `_File`s.


def open_hub(spec: str, options: ReadOptions | None = None) -> Dataset:
    """Asks the Hub for a dataset's files or, if it is out of reach, recalls its last answer."""
    repository, config, revision = known.parse_hub(spec)
    entry = known.on_hub(repository, config)
    streamed = known.streamed_rows(f"hf:{spec}") is not None
    saved, offline = _saved_listing(spec), False
    try:
        listing = (_list_shards if streamed else _choose_files)(repository, config, revision)
    except InputError:
        raise
    except errors.RevisionNotFoundError:
        raise InputError(
            f"hf:{repository} has no revision {revision or 'main'}. Check what follows @."
        ) from None
    except Exception as error:  # The clients' transports share no narrower base class.
        _raise_refusal(error, repository)
        if not saved.exists():
            raise InputError(
                f"Cannot reach the Hugging Face Hub for hf:{repository}, which is not in the "
                f"cache: {_cause(error)}. {_CURE}"
            ) from error
        _log.info("The Hub is out of reach; reading hf:%s from the cache.", repository)
        listing, offline = read_record(saved)["splits"], True
    else:
        with contextlib.suppress(InputError, OSError):  # A shared cache may be read-only.
            # `hf cache` expects this folder.
            (saved.parents[1] / "snapshots").mkdir(parents=True, exist_ok=True)
            write_record(saved, {"splits": listing})
    shared: dict[str, Any] = {"offline": offline, "options": options or ReadOptions()}
    kind = _Stream if streamed else _File
    files = {split: [kind(**file, **shared) for file in listing[split]] for split in listing}
    return _HubDataset(f"{repository}/{config}" if config else repository, files, entry, options)


def is_cached(spec: str) -> bool:
    """Whether every file of the Hub's last answer has been downloaded. This asks nothing."""
    if not (saved := _saved_listing(spec)).exists():
        return False
    files = (file for split in read_record(saved)["splits"].values() for file in split)
    return all(
        (saved.parents[1] / "snapshots" / file["commit"] / file["path"]).exists() for file in files
    )


def _saved_listing(spec: str) -> Path:
    """The Hub's answer is kept beside the files, so that it is copied and deleted with them."""
    repository, config, revision = known.parse_hub(spec)
    folder = Path(constants.HF_HUB_CACHE, "--".join(["datasets", *repository.split("/")]))
    key = urllib.parse.quote(f"{config or ''}@{revision or ''}", safe="@")
    return folder / "sumlab" / f"{key}.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class _File(Shard):
    repository: str
    commit: str
    path: str
    size: int
    sha256: str | None  # The Hub knows it for all but small files, which have only a Git id.
    git_id: str
    offline: bool  # The Hub did not answer just now, so there is no use in waiting for it.
    options: ReadOptions

    def rows(self) -> Iterator[tuple[str, Row]]:
        yield from read_table(self._fetch(), self.options)

    def count(self) -> int:
        import pyarrow.parquet

        if self.path.endswith(".parquet"):
            with contextlib.suppress(pyarrow.ArrowException):  # Reading it names the damage.
                return pyarrow.parquet.read_metadata(self._fetch()).num_rows
        return sum(1 for _ in self.rows())

    @property
    def _place(self) -> dict[str, Any]:
        return {"repo_type": "dataset", "revision": self.commit}

    def _cached(self) -> Path | None:
        cached = huggingface_hub.try_to_load_from_cache(self.repository, self.path, **self._place)
        return self._checked(Path(cached), sha256=None) if isinstance(cached, str) else None

    def _fetch(self) -> Path:
        """The file in the Hub's cache, downloaded and checked if it is not there yet."""
        if cached := self._cached():
            return cached
        if not self.offline:
            megabytes = f"{self.size / 1e6:,.1f}"
            _log.info("Fetching %s (%s MB) from hf:%s.", self.path, megabytes, self.repository)
        try:
            path = huggingface_hub.hf_hub_download(
                self.repository, self.path, local_files_only=self.offline, **self._place
            )
        except Exception as error:
            raise self._unreachable(error) from error
        return self._checked(Path(path), self.sha256)

    def _unreachable(self, error: Exception) -> InputError:
        _raise_refusal(error, self.repository)
        return InputError(
            f"Cannot download {self.path} from hf:{self.repository}, and it is not in the "
            f"cache: {'the Hub is out of reach' if self.offline else _cause(error)}.\n{_CURE}"
        )

    def _checked(self, path: Path, sha256: str | None) -> Path:
        try:
            streams.refuse_web_page(path)
            if path.stat().st_size != self.size or (sha256 and hash_files([path]) != sha256):
                raise InputError(
                    f"The copy of {self.path} from hf:{self.repository} is truncated or corrupt.\n"
                    "Run the command again to download it anew."
                )
        except InputError:
            with contextlib.suppress(OSError):  # Otherwise the cache would serve it for ever.
                path.resolve().unlink()
                path.unlink(missing_ok=True)
            raise
        return path


class _Stream(_File):
    """A shard of gzipped JSON Lines, of which only as much is fetched as is read."""

    def rows(self) -> Iterator[tuple[str, Row]]:
        if self.offline or self._cached():
            yield from super().rows()
            return
        url = huggingface_hub.hf_hub_url(self.repository, self.path, **self._place)
        try:
            yield from stream_rows(url, self.size, self.path)
        except InputError:
            raise
        except Exception as error:
            raise self._unreachable(error) from error


class _HubDataset(ShardedDataset[_File]):
    """One config of a repository, at one commit."""

    def shards(self, split: str) -> list[Shard]:
        split = self.find_split(split)
        paths = [file.path for file in self._stored[self._cuts[split][0]]]
        subject = f"The {split} split of {self.name}"
        if any("/partial-" in path for path in paths):
            _log.warning(
                "%s is incomplete: the Hub converts only the start of a large dataset.", subject
            )
        layout.warn_of_missing_shards(paths, subject, refuse=split == "test")
        return super().shards(split)

    def _identity(self, stored_split: str) -> Any:
        return [file.sha256 or file.git_id for file in self._stored[stored_split]]


def _list_shards(repository: str, config: str | None, revision: str | None) -> _Listing:
    """One folder's shards. The card and the other folders, of many thousand files, are not read."""
    info = huggingface_hub.HfApi().dataset_info(
        repository, revision=revision or "main", expand=["sha"], timeout=_TIMEOUT_SECONDS
    )
    listing: _Listing = {}
    for path, file in sorted(_tree(repository, str(info.sha), config).items()):
        if named := _SHARD.search(path):
            listing.setdefault(named[1], []).append(file)
    if not listing:
        raise InputError(f"hf:{repository} has no shards in {config}. Check what follows @.")
    return listing


def _tree(repository: str, commit: str, folder: str | None) -> dict[str, dict[str, Any]]:
    """The fields of each `_File` under a folder, by path. The Hub lists them a page at a time."""
    entries = huggingface_hub.HfApi().list_repo_tree(
        repository, folder or None, recursive=True, revision=commit, repo_type="dataset"
    )
    return {
        file.path: {"repository": repository, "commit": commit, "path": file.path}
        | {"size": file.size, "sha256": file.lfs and file.lfs.sha256, "git_id": file.blob_id}
        for file in entries
        if isinstance(file, huggingface_hub.RepoFile)
    }


def _choose_files(repository: str, config: str | None, revision: str | None) -> _Listing:
    """The repository's own Parquet, or else the Hub's conversion, or else its own other files."""

    def has(listing: _Listing, piece: str) -> bool:
        return any(piece in file["path"] for files in listing.values() for file in files)

    listing = _list_files(repository, config, revision or "main")
    # The conversion follows the main branch, so it cannot stand in for a revision.
    if not revision and not has(listing, ".parquet"):
        with contextlib.suppress(errors.RevisionNotFoundError):
            converted = _list_files(repository, config, _CONVERTED)
            if converted and not (listing and has(converted, "/partial-")):
                return converted
    if not listing:
        raise InputError(
            f"hf:{repository} has no Parquet files, and its card names no others.\nFetch what it "
            f"has with `hf download {repository} --repo-type=dataset --local-dir=FOLDER` and give "
            "those files."
        )
    return listing


def _list_files(repository: str, config: str | None, revision: str) -> _Listing:
    """A config's files at one revision: those that the card names, or else any Parquet files."""
    api = huggingface_hub.HfApi()
    info = api.dataset_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
    commit = str(info.sha)
    cards = info.card_data.get("configs") if info.card_data else None
    names = [file.rfilename for file in info.siblings or ()]
    # `datasets` refuses a repository that has a loading script.
    if cards and revision != _CONVERTED and f"{repository.rpartition('/')[2]}.py" not in names:
        has_parquet = any(name.endswith(".parquet") for name in names)
        splits = _declared_splits(repository, commit, cards, config, has_parquet)
        folders = [posixpath.dirname(path) for paths in splits.values() for path in paths]
        files = _tree(repository, commit, posixpath.commonpath(folders)) if folders else {}
    else:
        files, configs = _tree(repository, commit, None), dict[str, dict[str, list[str]]]()
        for path in sorted(files, key=layout.natural_order):
            if path.endswith(".parquet"):
                name, split = _place(path, converted=revision == _CONVERTED)
                configs.setdefault(name, {}).setdefault(split, []).append(path)
        splits = configs[_choose_config(repository, config, list(configs))] if configs else {}
    return {split: [files[path] for path in paths] for split, paths in splits.items()}


def _declared_splits(
    repository: str, commit: str, cards: Any, config: str | None, has_parquet: bool
) -> dict[str, list[str]]:
    """The paths of each split of a config, as the `datasets` library reads the card."""
    with needing_extra("hub", f"Reading hf:{repository}"):
        import datasets

    # Otherwise it would report each use to a server besides the Hub.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    try:
        named = {str(card.get("config_name", "default")): card for card in cards}
        marked = next((name for name in named if named[name].get("default")), None)
        config = _choose_config(repository, config or marked, list(named))
        builder = datasets.load_dataset_builder(
            f"hf://datasets/{repository}", config, revision=commit
        )
    except InputError:
        raise
    except (AttributeError, FileNotFoundError, KeyError, TypeError, ValueError) as error:
        if not has_parquet:  # The Hub's conversion may serve.
            return {}
        raise InputError(
            f"The `configs` in the card of hf:{repository} cannot be followed: {_cause(error)}.\n"
            f"Try hf:{repository}@{_CONVERTED}."
        ) from error
    # Where a card names no splits, `datasets` may count every file as train, test.parquet too.
    has_splits = any(isinstance(entry, dict) for entry in named[config].get("data_files") or ())
    splits: dict[str, list[str]] = {}
    for split, urls in builder.config.data_files.items():
        paths = list(dict.fromkeys(url.partition(f"@{commit}/")[2] for url in urls))
        if paths == sorted(paths):  # That order would put shard 10 before shard 2.
            paths.sort(key=layout.natural_order)
        parquet = [path for path in paths if path.endswith(".parquet")]
        for path in parquet or [path for path in paths if layout.is_readable(Path(path))]:
            name = str(split) if has_splits else _place(path, converted=False)[1]
            splits.setdefault(name, []).append(path)
    return splits


def _choose_config(repository: str, config: str | None, configs: Sequence[str]) -> str:
    if (chosen := config or (configs[0] if len(configs) == 1 else "default")) not in configs:
        problem = f"has no config {config!r}" if config else "has several configs"
        raise InputError(
            f"hf:{repository} {problem}. Give hf:{repository}/CONFIG with one of: "
            f"{layout.abridge(sorted(configs), shown=20)}."
        )
    return chosen


def _place(path: str, *, converted: bool) -> tuple[str, str]:
    """The config and the split that a path names.

    The `datasets` library is not asked. Without a card it would count ca_test.parquet as part of
    the test split, and pool the folders of all the configs.
    """
    *folders, name = path.removesuffix(".parquet").split("/")
    if converted and len(folders) == 2:
        return folders[0], re.sub(r"^partial-|-part\d+$", "", folders[1])
    named = [i for i, folder in enumerate(folders) if folder.lower() in SPLIT_NAMES]
    if named:
        folders, split = folders[: named[0]], folders[named[0]]
    elif numbered := re.match(r"(.*)-\d+-of-\d+", name):
        split = numbered[1].rpartition("-")[2]
    else:  # Whole pieces, so that ca_test does not join test.
        pieces = [re.sub(r"_?\d+$", "", piece) for piece in re.split("[-.]", name)]
        split = next((piece for piece in pieces if layout.split_of(Path(piece))), UNSPLIT)
    return "/".join(folder for folder in folders if folder != "data") or "default", split


def _raise_refusal(error: Exception, repository: str) -> None:
    """Raises an InputError if the Hub did answer, and said no."""
    if isinstance(error, errors.GatedRepoError):
        raise InputError(
            f"hf:{repository} is gated. Accept its terms on its Hub page, then set $HF_TOKEN "
            "or run `hf auth login`."
        ) from error
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        raise InputError(
            f"The Hugging Face Hub has no dataset {repository}. Check the name, OWNER/NAME; "
            "if it is private, set $HF_TOKEN or run `hf auth login`."
        ) from error


def _cause(error: BaseException) -> str:
    for link in (error, error.__cause__):
        if isinstance(link, errors.OfflineModeIsEnabled):
            return "$HF_HUB_OFFLINE is set"
        if isinstance(link, errors.HfHubHTTPError):
            return f"the server answered with status {link.response.status_code}"
        if isinstance(link, errors.FileMetadataError | json.JSONDecodeError):
            return "a web page came in its place, perhaps from a proxy or a login portal"
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
