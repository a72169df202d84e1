"""sumlab list: the studies, recipes, systems and datasets, a line each."""

from pathlib import Path

from absl import flags

from sumlab.data.known import KNOWN, usual_source
from sumlab.data.options import data_folder
from sumlab.data.sources import named_datasets
from sumlab.systems.system import find_system, system_names

from ..recipes import RECIPES
from ..studies import STUDIES, title
from . import shared_flags


def define(values: flags.FlagValues) -> None:
    shared_flags.define_data_dir(values)


def run(values: flags.FlagValues) -> None:
    datasets = {"synthetic": "Generated news-like articles; no download."}
    datasets["synthetic_questions"] = "Generated questions in HotpotQA's form; no download."
    datasets |= {name: f"{entry.title}; from {usual_source(name)}" for name, entry in KNOWN.items()}
    if folder := data_folder(values.data_dir):
        datasets |= {name: str(path) for name, path in named_datasets(Path(folder)).items()}
    sections = {
        "Studies (run --study)": {name: title(study) for name, study in STUDIES.items()},
        "Recipes (train --recipe)": {name: title(recipe) for name, recipe in RECIPES.items()},
        "Systems": {name: title(find_system(name)) for name in system_names()},
        "Datasets (--data)": datasets,
    }
    for heading, entries in sections.items():
        print(heading, *(f"  {name:<19} {text}" for name, text in entries.items()), sep="\n")
