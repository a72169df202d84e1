"""Flags that several commands have, and the check that --output harms none of their files."""

import dataclasses
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import user_path
from sumlab.base.streams import format_suffix
from sumlab.data import layout, readers
from sumlab.data.dataset import Dataset
from sumlab.data.derived import is_generated
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset, would_join
from sumlab.runs.workspace import Workspace
from sumlab.runtime import devices, hosts

from .prepare_flags import prepare_command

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
# Flags that name files to read. A setting's value may be one too, as in vocab.file=PATH.
_INPUTS = ("model", "init", "predictions", "references", "flagfile", "strategy", "set", "metrics")
# The files by which a model's folder is known: ours, and Hugging Face's.
_MODELS = (
    ("model.json", "weights.safetensors"),
    ("config.json", "*.safetensors"),
    ("config.json", "pytorch_model*.bin"),
)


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
    text = (
        "Plan the dry run for such devices, as KIND:COUNT: h100:8, tpu-v5e:16, or cpu:2 for cores."
    )
    flags.DEFINE_string("device", None, text, flag_values=values)
    flags.DEFINE_bool("json", False, "Print the dry run as JSON.", flag_values=values)
    flags.DEFINE_bool("force", False, "Redo every stage, finished or not.", flag_values=values)


def read_devices(values: flags.FlagValues, number: int = 1) -> devices.Devices:
    """What a dry run plans for: --device, or else so many devices of no particular kind."""
    if not values.dry_run and (values.device is not None or values.json):
        name = "json" if values.device is None else "device"
        raise InputError(
            f"--{name} is for a plan, and a run uses the devices that it finds. Add --dry_run, "
            "or drop it."
        )
    return devices.unlimited(number) if values.device is None else devices.described(values.device)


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
    # Imported here, since commands that open no model start sooner without it.
    from sumlab.systems.models import model_path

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


def read_output(
    values: flags.FlagValues, *, is_data: bool = False, flag: str = "output"
) -> Path | None:
    """None for standard output. Refuses a file that would spoil an input, a model or a dataset."""
    if values[flag].value in (None, "-"):
        return None
    if hosts.count() > 1 and values[flag].value in ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"):
        return None  # The stream may have moved (see hosts.py).
    output = required_path(values, flag)
    with layout.muted():  # The command itself opens the data, and says all this.
        data = open_data(values).files() if output.is_file() and values.data else []
        _check_output(flag, output, values, data, is_data)
    return output


def open_workspace(values: flags.FlagValues, specs: Sequence[str]) -> Workspace:
    """Flags such as --document_column apply to the datasets in `specs`, and to no others.

    A dry run needs no --workdir, and must not write to this one.
    """
    options, prepare = dict.fromkeys(specs, read_options(values)), prepare_command(values)
    if values.dry_run:
        return Workspace(
            Path(os.devnull), values.data_dir, options=options, prepare_command=prepare
        )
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
    return Workspace(
        root, values.data_dir, options=options, force=values.force, prepare_command=prepare
    )


def _check_output(
    flag: str, output: Path, values: flags.FlagValues, data: Sequence[Path], is_data: bool
) -> None:
    """Raises InputError unless JSON Lines may be written there. `data` are the files of --data.

    If the output `is_data` itself, it may be a split of another dataset.
    """
    if readers.FORMATS.get(format_suffix(output), "json_values") != "json_values":
        raise InputError(
            f"--{flag} writes JSON Lines, which {output} would not be. End it in .jsonl."
        )
    if output.exists() and not output.is_file():
        return  # A device or a pipe, or else a folder, which writing refuses.
    if harm := _find_harm(output, values, data, is_data):
        raise InputError(f"--{flag}={output} would {harm}. Choose a file elsewhere.")


def _find_harm(
    output: Path, values: flags.FlagValues, data: Sequence[Path], is_data: bool
) -> str | None:
    if any(_is_same(output, file) for file in data):
        return "replace the data"
    for flag, path in _inputs(values):
        if _is_same(output, path):
            return f"replace the file that --{flag} reads"
        if flag in ("predictions", "references") and _is_same(output.parent, path):
            return f"join the files that --{flag} reads"
    for path in (output.absolute(), output.resolve()):  # The Hub's cache holds links.
        if _belongs_to_model(path):
            return f"change the model or stage in {path.parent}"
    spec = getattr(values, "data", None)
    if spec and would_join(output, spec, values.data_dir):
        return f"be read as part of {spec}"
    if output.exists() and output.suffix == ".json" and output.with_name("plan.json").exists():
        return "replace a study's record"
    if not (is_data and layout.is_only_split(output)) and _is_among_splits(output):
        return f"be read as part of the dataset in {output.parent}"
    return None


def _inputs(values: flags.FlagValues) -> Iterator[tuple[str, Path]]:
    for flag in _INPUTS:
        given = values[flag].value if flag in values else None
        for text in given if isinstance(given, list) else [given or ""]:
            name = text.partition("=")[2] if flag == "set" else text
            if name := re.sub(r"(?<=\.py):\w+$", "", name.strip()):  # FILE.py:NAME
                yield flag, user_path(name)


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (OSError, ValueError):  # Most settings name no file.
        return False


def _belongs_to_model(path: Path) -> bool:
    """Summaries may lie beside a model, as JSON Lines under a name that it has no use for."""
    for folder in path.parents[:3]:  # As deep as MODEL/parts/NAME/FILE.
        inner = path.relative_to(folder).parts[:-1]
        if any(all(any(folder.glob(name)) for name in names) for names in _MODELS):
            own = format_suffix(path) != ".jsonl" or path.name == "metrics.jsonl"
            if inner[:1] == ("parts",) or (own and not inner):
                return True
        elif not inner and os.path.exists(folder / "stage.json"):  # noqa: PTH110
            return True
    return False


def _is_among_splits(output: Path) -> bool:
    """As data/test_lead3.jsonl is, whatever --data says. The working folder is no dataset."""
    folder, split = output.parent, layout.split_of(Path(output.name))
    if not split or _is_same(folder, Path()):
        return False
    files = (file for file in folder.glob("*") if layout.is_readable(file))
    named = [file for file in files if layout.is_only_split(file) and file.name != output.name]
    splits = {layout.split_of(Path(file.name)) for file in named}
    return {"train", split} <= splits and len(splits) > 1 and layout.is_readable(output)
