"""A study's two records: the plan that `run` starts with, and the results."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.files import atomic_write
from sumlab.base.formats import FORMAT_VERSION, read_record

PLAN = "plan.json"
RESULTS = "results.json"

Record = dict[str, Any]

_HEADING = ("study", "title", "scale")


def write(path: Path, record: Record) -> None:
    """Lists of plain values take one line each, which keeps curves and intervals small."""
    text = _spell({"format_version": FORMAT_VERSION, **record}, "\n") + "\n"
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_plan(path: Path) -> Record:
    return _read(path, (*_HEADING, "notes", "command", "data", "places", "stages", "cells"))


def read_results(path: Path) -> Record:
    return _read(path, (*_HEADING, "rows"))


def find_studies(workdir: Path, study: str | None) -> list[Path]:
    """The folder of `study`, or those of all the workdir's studies."""
    if not workdir.is_dir():
        raise InputError(f"There is no folder {workdir}. Give the --workdir of `sumlab run`.")
    found = {path.parent for name in (PLAN, RESULTS) for path in workdir.glob(f"*/{name}")}
    folders = {folder.name: folder for folder in sorted(found)}
    if study is None:
        return list(folders.values())
    if study not in folders:
        cure = f"Choose from: {', '.join(folders)}." if folders else "Start it with `sumlab run`."
        raise InputError(f"{workdir} has no study {study!r}. {cure}")
    return [folders[study]]


def move_aside(folder: Path, plan: Record) -> Path | None:
    """Renames the folder to NAME.1, or the next free number, if the plan would replace its table.

    That is so if the table came from other flags, or has a row that the plan would not make again.
    """
    try:
        results = read_results(folder / RESULTS)
    except InputError:  # It is absent or damaged, so there is nothing to lose.
        return None
    commands = (
        (
            record["study"],
            record["scale"],
            sorted(f for f in record.get("command", ()) if "--scale=" not in f),
        )
        for record in (results, plan)
    )
    made = {name for row in results["rows"] for name in row.get("stages", {}).values()}
    if not results["rows"] or (len(set(map(str, commands))) == 1 and made <= plan["stages"].keys()):
        return None
    names = (folder.with_name(f"{folder.name}.{number}") for number in itertools.count(1))
    return folder.rename(next(name for name in names if not name.exists()))


def warning_notes(rows: Iterable[Record]) -> list[str]:
    """A note for each of the scorer's warnings, with the rows that got it."""
    holders: dict[str, dict[str, None]] = {}
    for row in rows:
        name = f"{row['system']} on {row['dataset']}" if "dataset" in row else row["system"]
        for warning in row.get("warnings", ()):
            holders.setdefault(warning, {})[name] = None
    return [f"{'; '.join(names)}: {warning}" for warning, names in holders.items()]


def _read(path: Path, fields: tuple[str, ...]) -> Record:
    record = read_record(path)
    if lacking := [field for field in fields if field not in record]:
        raise InputError(f"{path} has no {lacking[0]!r}. Run the study again to write it anew.")
    return record


def _spell(value: Any, newline: str) -> str:
    inner = newline + "  "
    if isinstance(value, dict) and value:
        lines = (f"{_spell(key, inner)}: {_spell(item, inner)}" for key, item in value.items())
        return "{" + inner + f",{inner}".join(lines) + newline + "}"
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "[" + inner + f",{inner}".join(_spell(i, inner) for i in value) + newline + "]"
    return json.dumps(value, ensure_ascii=False)
