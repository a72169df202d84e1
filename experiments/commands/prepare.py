"""`sumlab prepare` featurizes a corpus for the pretrainings of a recipe or a study, in parallel."""

import contextlib
import functools
import os
from pathlib import Path
from types import ModuleType

import psutil
from absl import flags

from sumlab.base.errors import InputError, needing_extra
from sumlab.base.files import user_path
from sumlab.corpus.processes import Runner, local_runner
from sumlab.corpus.shards import Folder
from sumlab.data.dataset import Dataset
from sumlab.data.options import data_folder
from sumlab.data.prepared import store_folder
from sumlab.runs.held_out import with_local_split
from sumlab.runs.preparations import later_data, must_prepare, pretrainings
from sumlab.runs.prepare import Preparer
from sumlab.runs.stage import Stage
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace

from ..cli import launch
from ..recipes import SCALES
from . import run as run_command
from . import shared_flags
from . import train as train_command
from .prepare_flags import SHARED, spelt

_RECIPE = "pegasus_pretrain"


def define(values: flags.FlagValues) -> None:
    text = f"The corpus. {shared_flags.DATA_HELP} Or files in a bucket: gs://bucket/c4/*.json.gz."
    flags.DEFINE_string("data", None, text, flag_values=values)
    shared_flags.define_reading(values)
    text = "The study that will read it. Its own corpus is the default for --data."
    flags.DEFINE_string("study", None, text, flag_values=values)
    text = f"The recipe that will read it. Default: {_RECIPE}."
    flags.DEFINE_string("recipe", None, text, flag_values=values)
    text = "What `run` or `train` will get as --data, if that is not the corpus. May be repeated."
    flags.DEFINE_multi_string("downstream", [], text, flag_values=values)
    shared_flags.define_scale(values, SCALES, "The scale of the training that will read it.")
    shared_flags.define_settings(values, "gaps.preset=mixed")
    text = "A setting that the study will sweep, such as vocab.size=32000,96000. May be repeated."
    flags.DEFINE_multi_string("grid", [], text, flag_values=values)
    flags.DEFINE_string("init", None, "A model whose tokenizer to use.", flag_values=values)
    text = (
        "A folder, as a path or URL: a new one, or that of an unfinished attempt. Default: one "
        "under --data_dir, or else ~/.cache, where training finds it."
    )
    flags.DEFINE_string("output", None, text, flag_values=values)
    text = "Other data to learn the vocabulary from."
    flags.DEFINE_string("vocab_data", None, text, flag_values=values)
    text = (
        "Drop documents that overlap this dataset's validation or test rows, besides those of the "
        "study's or the --downstream data. May be repeated."
    )
    flags.DEFINE_multi_string("exclude", [], text, flag_values=values)
    flags.DEFINE_integer("shard_rows", 50_000, "The most rows in a shard.", 1, flag_values=values)
    text = "Processes on this machine. Default: one for each core if the corpus is large, or one."
    flags.DEFINE_integer("workers", None, text, 1, 1024, flag_values=values)
    text = "Run on Apache Beam with this option, as in --beam=runner=FlinkRunner. May be repeated."
    flags.DEFINE_multi_string("beam", [], text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    output = None if values.output is None else shared_flags.required(values, "output")
    if output and "://" not in output:
        output = str(user_path(output).resolve())
    results = _results(values)
    if (folder := data_folder(values.data_dir)) and not output:
        with contextlib.suppress(OSError):  # Reading or writing there names the fault.
            user_path(folder).mkdir(exist_ok=True)
    specs = values.downstream or filter(None, [values.data])
    options = dict.fromkeys(specs, shared_flags.read_options(values))
    workspace = Workspace(Path(os.devnull), values.data_dir, options=options)
    if not (output or values.study or "://" in values.data):  # As `train` will ask for it.
        results = [with_local_split(stage, workspace) for stage in results]
    stages = pretrainings(results, workspace)
    if not stages and output and isinstance(results[0], Train) and not values.recipe:
        stages = [results[0]]  # With gaps=false, it is the summaries that are featurized.
    if not stages:
        raise InputError(
            "With these flags nothing is pretrained on text, so there is nothing to prepare. "
            "Check --data, --study, --recipe and --init."
        )
    is_large = any(must_prepare(stage, workspace, ask="://" not in stage.data) for stage in stages)
    workers = values.workers or (_cores() if is_large else 1)

    with contextlib.ExitStack() as stack:
        if values.beam or any("://" in place for place in (output or "", values.data or "")):
            with needing_extra("beam", "Preparing with --beam or a bucket"):
                from sumlab.corpus import beam
            place = output or str(store_folder(values.data_dir))
            runner: Runner = beam.BeamRunner(values.beam, workers, place)
        else:
            runner = stack.enter_context(local_runner(workers))

        @functools.cache
        def open_data(spec: str) -> Dataset:
            if spec == values.data and "://" in spec:
                return beam.BucketDataset(spec, workspace.options(spec))
            return workspace.source(spec)

        preparer = Preparer(
            workspace=workspace,
            open=open_data,
            run=runner,
            exclude=values.exclude,
            later_data=later_data(results, workspace),
            vocab_data=values.vocab_data,
            shard_rows=values.shard_rows,
            workers=workers,
        )
        if output:
            preparer.into((beam.BucketFolder if "://" in output else Folder)(output), stages)
            print(output)
        else:
            print(*preparer.stored(stages), sep="\n")


def _results(values: flags.FlagValues) -> list[Stage]:
    """The last stages of the command that will read the corpus."""
    if values.study and values.recipe:
        raise InputError("Give either --study or --recipe.")
    if not values.study:
        shared_flags.required(values, "data")
        if len(values.downstream) > 1 or values.grid:
            raise InputError("--grid and a repeated --downstream are for a study. Give --study.")
    given = [argument for name in SHARED for argument in spelt(values, name)]
    corpus, downstream = spelt(values, "data", "corpus"), spelt(values, "downstream", "data")
    if values.study:
        return _planned(run_command, [*given, *corpus, *downstream])
    data = [*corpus, *downstream] if downstream else spelt(values, "data")
    recipe = "pegasus_finetune" if downstream else _RECIPE
    return _planned(train_command, [f"--recipe={recipe}", *given, *data])


def _planned(command: ModuleType, arguments: list[str]) -> list[Stage]:
    command.define(values := flags.FlagValues())
    values(["sumlab", *arguments])
    return command.planned(values)[0]


def _cores() -> int:
    """Those that this process may use, which in a cluster's job are fewer than the machine's."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


if __name__ == "__main__":
    launch(__spec__)
