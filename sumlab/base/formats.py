"""The version that every stored JSON record carries."""

from pathlib import Path
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.files import read_json, write_json

FORMAT_VERSION = 1


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **record})


def read_record(path: Path) -> dict[str, Any]:
    """Reads a record of this or any earlier version. Migrations belong here."""
    record = read_json(path)
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} has no format_version, so sumlab did not write it.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this sumlab reads up to {FORMAT_VERSION}. "
            "Upgrade sumlab."
        )
    return record
