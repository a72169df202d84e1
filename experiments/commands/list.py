"""sumlab list: the studies, recipes, systems and datasets, a line each."""

import contextlib
import itertools
from pathlib import Path

from absl import flags

from sumlab.base.errors import InputError
from sumlab.data import layout
from sumlab.data.known import KNOWN, usual_source
from sumlab.data.options import ReadOptions, data_folder
from sumlab.data.prepared import MANIFEST
from sumlab.data.sources import named_datasets, open_dataset
from sumlab.systems.system import find_system, system_names

from ..cli import launch
from ..recipes import RECIPES
from ..studies import STUDIES, title
from . import shared_flags

_MOST_FILES = 2_000  # A folder with more is taken for a dataset, since opening it would be slow.


def define(values: flags.FlagValues) -> None:
    shared_flags.define_data_dir(values)


def run(values: flags.FlagValues) -> None:
    datasets = {"synthetic": "Generated news-like articles; no download."}
    datasets["synthetic_questions"] = "Generated questions in HotpotQA's form; no download."
    datasets |= {name: f"{entry.title}; from {usual_source(name)}" for name, entry in KNOWN.items()}
    if folder := data_folder(values.data_dir):
        # A known name means the local copy, even if that does not open.
        local = named_datasets(Path(folder)).items()
        datasets |= {name: str(path) for name, path in local if name in KNOWN or _opens(path)}
    sections = {
        "Studies (run --study)": {name: title(study) for name, study in STUDIES.items()},
        "Recipes (train --recipe)": {name: title(recipe) for name, recipe in RECIPES.items()},
        "Systems": {name: title(find_system(name)) for name in system_names()},
        "Datasets (--data)": datasets,
    }
    for heading, entries in sections.items():
        print(heading, *(f"  {name:<19} {text}" for name, text in entries.items()), sep="\n")


def _opens(path: Path) -> bool:
    """Judges by the names of the files, and reads no rows."""
    with layout.muted():
        if path.is_dir() and layout.is_own(path) and not (path / MANIFEST).is_file():
            return False
        if next(itertools.islice(layout.walk(path), _MOST_FILES, None), None):
            return True
        # Looking for a column of splits reads a whole table. Other formats refuse that option.
        for options in (ReadOptions(split_column="none"), ReadOptions()):
            with contextlib.suppress(InputError, OSError):
                open_dataset(str(path), options=options)
                return True
    return False


if __name__ == "__main__":
    launch(__spec__)
