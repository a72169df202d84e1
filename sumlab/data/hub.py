"""hf:REPO[/CONFIG][@REVISION]: Parquet files on the Hugging Face Hub."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sumlab.data import hub_layout, known
from sumlab.data.dataset import Dataset
from sumlab.data.hub_client import Listing, RemoteFile, list_repository
from sumlab.data.layout import abridge
from sumlab.data.options import ReadOptions
from sumlab.data.rows import Row
from sumlab.data.sharded import Shard, ShardedDataset
from sumlab.errors import InputError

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
    for candidate in [revision] if revision else ["main", hub_layout.CONVERTED]:
        listing = list_repository(repository, candidate)
        if listing is None and candidate != hub_layout.CONVERTED:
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
    configs, default = hub_layout.find_configs(listing)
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
        hub_layout.check_complete(
            paths, f"The {split} split of {self.name}", refuse=split == "test"
        )
        return super().shards(split)

    def _identity(self, stored_split: str) -> Any:
        return [file.identity for file in self._files[stored_split]]
