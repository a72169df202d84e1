"""Where --output may not write."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from sumlab.data import layout, readers
from sumlab.data.sources import would_join
from sumlab.data.streams import format_suffix
from sumlab.errors import InputError
from sumlab.files import user_path

# Flags that name files to read. A setting's value may be one too, as in vocab.file=PATH.
_INPUTS = ("model", "init", "predictions", "references", "flagfile", "strategy", "set")
# The files by which a model's folder is known: ours, and Hugging Face's.
_MODELS = (
    ("model.json", "weights.safetensors"),
    ("config.json", "*.safetensors"),
    ("config.json", "pytorch_model*.bin"),
)


def check(output: Path, values: flags.FlagValues, data: Sequence[Path], is_data: bool) -> None:
    """Raises InputError unless JSON Lines may be written there. `data` are the files of --data.

    If the output `is_data` itself, it may be a split of another dataset.
    """
    if readers.FORMATS.get(format_suffix(output), "json_values") != "json_values":
        raise InputError(
            f"--output writes JSON Lines, which {output} would not be. End it in .jsonl."
        )
    if output.exists() and not output.is_file():
        return  # A device or a pipe, or else a folder, which writing refuses.
    if harm := _find_harm(output, values, data, is_data):
        raise InputError(f"--output={output} would {harm}. Choose a file elsewhere.")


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
