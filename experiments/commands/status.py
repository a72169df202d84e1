"""`sumlab status` shows the state of a workdir's stages."""

import json

from absl import flags

from sumlab.base.errors import InputError
from sumlab.report.text import render_status
from sumlab.runs import records, status

from ..cli import launch
from . import shared_flags


def define(values: flags.FlagValues) -> None:
    text = "The --workdir of `sumlab run` or `sumlab train`."
    flags.DEFINE_string("workdir", None, text, flag_values=values)
    flags.DEFINE_string("study", None, "A study in it. Default: all stages.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print one JSON object.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    workdir = shared_flags.required_path(values, "workdir")
    stages: list[records.Record] = []
    for folder in records.find_studies(workdir, values.study):
        if (folder / records.PLAN).exists():
            plan = records.read_plan(folder / records.PLAN)
            stages += status.of_study(workdir, plan | {"study": folder.name})  # As --name gave it.
        elif values.study:
            raise InputError(
                f"There is no {folder / records.PLAN}. Run the study again to write it; "
                "finished stages are reused."
            )
    if values.study is None:
        stages += status.of_others(workdir, {stage["folder"] for stage in stages})
    if not stages:
        raise InputError(f"{workdir} has no stages. Give the --workdir of a run or a training.")
    print(json.dumps({"stages": stages}) if values.json else render_status(stages))


if __name__ == "__main__":
    launch(__spec__)
