"""What to tell a user who has to fetch or build a dataset by hand."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.tfds import xsum

_WIKIHOW = "Follow the links at https://github.com/mahnazkoupaee/WikiHow-Dataset"
_NEWSROOM = "Register at https://summari.es/download/ and unpack the download"
_XSUM = (
    "Give --data=hf:EdinburghNLP/xsum instead, or get it at https://github.com/EdinburghNLP/XSum"
)

_UNBUILDABLE = {
    "c4": (
        "it takes a Beam cluster and terabytes of Common Crawl",
        "download en/*.json.gz from the Hub's allenai/c4 into a folder c4 under --data_dir",
    ),
    "big_patent": (
        "its builder needs Apache Beam and an NLTK word list",
        "give --data=hf:NortheasternUniversity/big_patent/all",
    ),
}


def refuse_unbuildable(name: str, config: str | None, home: Path) -> None:
    if name in _UNBUILDABLE:
        reason, other_way = _UNBUILDABLE[name]
        raise InputError(
            f"tfds:{name} is not prepared, and sumlab cannot build it: {reason}.\n"
            f"Put a prepared copy in {home / name / (config or 'CONFIG') / 'VERSION'}, "
            f"or {other_way}."
        )


def needs_more(name: str, home: Path, package: str) -> InputError:
    """The error for a builder that cannot do without another package."""
    return InputError(
        f"tfds:{name} is not prepared, and its builder needs {package}.\n"
        f"Run `tfds build {name}` where that is installed, and put the result under {home}."
    )


def find_folder(builder: Any, folders: Sequence[Path]) -> Path:
    """The first of `folders` with the files that the builder cannot download."""
    if builder.name == "xsum":
        choices, source = [[name] for name in xsum.SOURCES], _XSUM
    elif builder.name == "newsroom":
        choices, source = [["train.jsonl", "dev.jsonl", "test.jsonl"]], _NEWSROOM
    elif builder.name == "wikihow":
        choices, source = [[builder.builder_config.filename]], _WIKIHOW
    elif not (instructions := builder.MANUAL_DOWNLOAD_INSTRUCTIONS):
        return folders[0]
    else:
        choices, source = [["*"]], f"TFDS says: {' '.join(instructions.split()).rstrip('.')}"
    for folder in folders:
        for names in choices:
            if all(any(folder.glob(name)) for name in names):
                for name in names:
                    streams.refuse_web_page(folder / name)
                return folder
    wanted = " or ".join(", ".join(names) for names in choices[:2]).replace("*", "its files")
    raise InputError(
        f"tfds:{builder.name} needs a manual download: put {wanted} in {folders[0]}.\n{source}."
    )
