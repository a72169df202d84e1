"""Flags that several commands have."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from sumlab import hosts
from sumlab.data import layout
from sumlab.data.dataset import Dataset
from sumlab.data.example import Example
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset
from sumlab.errors import InputError
from sumlab.files import user_path
from sumlab.stages.specs import is_generated
from sumlab.stages.workspace import Workspace

from . import outputs

logger = logging.getLogger("sumlab.flags")

DATA_HELP = "A file, folder or glob, tfds:NAME, hf:REPO, `synthetic`, or a name such as xsum."
_READING = {
    "document_column": "The column of --data that holds the text, or its number if it has no name.",
    "summary_column": "The column that holds the reference summary. Repeat it for several.",
    "references_column": "The column that holds a list of alternative reference summaries.",
    "id_column": "The column that holds the id.",
    "query_column": "The column that holds the query.",
    "split_column": "The column that holds each row's split, if its name is unusual, or `none`.",
    "encoding": "The text encoding of --data, such as cp1251, if it cannot be told.",
    "delimiter": "The character between a table's cells, if it cannot be told.",
    "sheet": "The worksheet of an .xlsx file, if several hold data.",
}


def define_data_dir(values: flags.FlagValues) -> None:
    text = "The folder of named datasets. Default: $SUMLAB_DATA_DIR."
    flags.DEFINE_string("data_dir", None, text, flag_values=values)


def define_reading(values: flags.FlagValues) -> None:
    define_data_dir(values)
    for name, text in _READING.items():
        define: Any = flags.DEFINE_multi_string if name == "summary_column" else flags.DEFINE_string
        define(name, None, text, flag_values=values)


def define_examples(values: flags.FlagValues, default_split: str) -> None:
    flags.DEFINE_string(
        "data", None, f"{DATA_HELP} `-` is one text on standard input.", flag_values=values
    )
    define_reading(values)
    text = f"The split to read, if there are several. Default: {default_split}."
    flags.DEFINE_string("split", None, text, flag_values=values)
    text = "Read a seeded sample of so many rows, which is the same in every command."
    flags.DEFINE_integer("limit", None, text, 1, flag_values=values)


def define_settings(values: flags.FlagValues, example: str) -> None:
    text = f"A setting to change, such as {example}. May be repeated."
    flags.DEFINE_multi_string("set", [], text, flag_values=values)


def define_output(values: flags.FlagValues, text: str = "Default: standard output.") -> None:
    flags.DEFINE_string("output", None, f"A JSON Lines file to write. {text}", flag_values=values)


def define_scale(values: flags.FlagValues, scales: Sequence[str], text: str) -> None:
    text += " Default: cpu if real data is given, and otherwise demo."
    flags.DEFINE_enum("scale", None, scales, text, flag_values=values)


def define_workspace(values: flags.FlagValues, scales: Sequence[str]) -> None:
    define_scale(values, scales, "The size of models and runs.")
    flags.DEFINE_string("workdir", None, "Where stages are kept and reused.", flag_values=values)
    define_reading(values)
    text = "List the stages. Measures local data, and downloads none."
    flags.DEFINE_bool("dry_run", False, text, flag_values=values)
    flags.DEFINE_bool("force", False, "Redo every stage, finished or not.", flag_values=values)


def required(values: flags.FlagValues, name: str) -> str:
    if not (value := values[name].value):
        raise InputError(f"--{name} is required. {values[name].help}")
    return value


def required_path(values: flags.FlagValues, name: str) -> Path:
    return user_path(required(values, name))


def read_scale(values: flags.FlagValues, *specs: str | None) -> str:
    """A choice of `cpu` counts as a flag from here on, so that the recorded command has it."""
    if values.scale is None and not all(map(is_generated, filter(None, specs))):
        logger.info("Using --scale=cpu, since the data is real. --scale=demo is a quick trial.")
        values["scale"].parse("cpu")
    return values.scale or "demo"


def read_init(values: flags.FlagValues) -> Path | None:
    """An empty --init is most likely an unset variable, and must not mean "from scratch"."""
    from sumlab.models import model_path  # Commands that open no model start sooner without it.

    return None if values.init is None else model_path(required(values, "init"))


def read_options(values: flags.FlagValues) -> ReadOptions:
    given: dict[str, Any] = {name: values[name].value for name in _READING}
    given["summary_column"] = "\n".join(dict.fromkeys(values.summary_column or ())) or None
    return ReadOptions(**given)


def open_data(values: flags.FlagValues, *, needs_references: bool = False) -> Dataset:
    """Only a command that needs the references is stopped by doubt about them."""
    options = dataclasses.replace(read_options(values), needs_references=needs_references)
    return open_dataset(required(values, "data"), values.data_dir, options)


def read_examples(values: flags.FlagValues, default_split: str) -> Iterator[Example]:
    dataset = open_data(values)
    return dataset.sample(dataset.choose_split(values.split, default_split), values.limit)


def read_settings(values: flags.FlagValues, name: str = "set") -> dict[str, str]:
    """Later values win, so that the command line overrides a flagfile."""
    settings = {}
    for item in getattr(values, name):
        path, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"--{name}={item} has no value. Write --{name}={item}=VALUE.")
        settings[path.strip()] = value.strip()
    return settings


def read_output(values: flags.FlagValues, *, is_data: bool = False) -> Path | None:
    """None for standard output. Refuses a file that would spoil an input, a model or a dataset."""
    if values.output in (None, "-"):
        return None
    if hosts.count() > 1 and values.output in ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"):
        return None  # The stream may have moved (see cluster.py).
    output = required_path(values, "output")
    with layout.muted():  # The command itself opens the data, and says all this.
        data = open_data(values).files() if output.is_file() and values.data else []
        outputs.check(output, values, data, is_data)
    return output


def open_workspace(values: flags.FlagValues, specs: Sequence[str]) -> Workspace:
    """Flags such as --document_column apply to the datasets in `specs`, and to no others.

    A dry run needs no --workdir, and must not write to this one.
    """
    options = dict.fromkeys(specs, read_options(values))
    if values.dry_run:
        return Workspace(Path(os.devnull), values.data_dir, options=options)
    root = required_path(values, "workdir")
    if root.exists() and not root.is_dir():
        raise InputError(f"--workdir={root} is a file. Give a folder.")
    if any("\\" in part for part in root.resolve().parts[1:]):
        raise InputError(
            f"--workdir cannot hold '\\\\', since Orbax cannot save checkpoints under "
            f"{root.resolve()}. Choose a folder with no backslash in its path."
        )
    if (given := read_options(values).given()) and not specs:
        raise InputError(f"--{next(iter(given))} describes --data, which is not given.")
    return Workspace(root, values.data_dir, options=options, force=values.force)
