"""Asks how much of an article the pointer-generator and PEGASUS should read, at equal compute.

    sumlab run --study=truncation --scale=cpu --workdir=runs

With three seeds on one pointer row, it takes a little over five hours on one core.

At `cpu` scale the pointer-generator has 36.8 to 37.7 ROUGE-1 on CNN/DailyMail at every limit, and
PEGASUS's highest is 34.8, at 200 tokens. It has not been run at `paper` scale. See
docs/results/truncation.md.
"""

import re
from collections.abc import Iterator

from sumlab.base.errors import InputError, unknown
from sumlab.runs.estimates import affordable_steps
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train

from ..cli import launch
from ..recipes import pegasus
from ..recipes.pointer_generator import pointer_coverage
from .common import datasets, for_sweep, lead, objective_of, pretraining_corpus, sampled, trainings

_POINTER, _PEGASUS = "pointer + coverage", "PEGASUS"
_PAPERS = (100, 200, 400, 800)
_SOURCE_LENGTHS = {"test": (8, 16), "demo": (24, 48, 96)}
# Unlike in its other sweeps, PEGASUS needs many examples here, to learn to use what it reads.
_CPU_FINETUNING = {"finetune.training.max_examples": None, "finetune.training.steps": 900}
_NOTE = (
    "Every row of a system has the same training FLOPs, counted on full-length examples, so a "
    "shorter limit gets more steps. A token is a word to the pointer-generator and a piece of one "
    "to PEGASUS, whose rows share one pretraining."
)


def truncation(setup: Setup) -> Iterator[Cell]:
    """The pointer-generator and PEGASUS by source limit, fixed or growing, at equal compute."""
    systems = setup.sweep("system", (_POINTER, _PEGASUS))
    for data in datasets(setup, "cnn_dailymail"):
        for system in systems:
            yield from _rows(setup, system, _model(setup, system, data))
        yield lead(data, sampled(setup, "validation"))


def _model(setup: Setup, system: str, data: str) -> Train:
    if system == _POINTER:
        return for_sweep(setup, pointer_coverage(setup.scale, data))
    if system != _PEGASUS:
        raise unknown("system", system, (_POINTER, _PEGASUS))
    pretrained = pegasus.pretrain(setup.scale, pretraining_corpus(setup))
    objective_of(setup, pretrained)
    model = for_sweep(setup, pegasus.finetune(setup.scale, data, pretrained))
    return configure(model, _CPU_FINETUNING) if setup.scale == "cpu" else model


def _rows(setup: Setup, system: str, model: Train) -> Iterator[Cell]:
    # Each of these gets as many FLOPs in every row. The first follows the schedule.
    stages = [s for s in trainings(setup.configured(model)) if s.name != "pretrain"]
    for schedule, length in _limits(setup, stages[0].config.training.target_length):
        swept, steps = dict[str, object](), dict[str, int]()
        for stage in stages:
            own = {"source_length": length, "schedule": schedule if stage is stages[0] else ""}
            swept |= {f"{stage.name}.training.{name}": value for name, value in own.items()}
            steps[f"{stage.name}.training.steps"] = affordable_steps(stage, own)
        after = f", after {schedule}" if schedule else ""
        yield Cell(
            system=f"{system}, {length} tokens{after}",
            result=evaluate(model, model.data, sampled(setup, "validation")),
            swept=swept,
            derived=steps,
            x=("Source limit, in tokens", length),
            series=system + after,
            notes=(_NOTE,),
        )


def _limits(setup: Setup, target: int) -> Iterator[tuple[str, int]]:
    """Each schedule, with each final limit that it is tried with."""
    lengths = setup.sweep("training.source_length", _SOURCE_LENGTHS.get(setup.scale, _PAPERS))
    own = _schedules(sorted({*lengths}), target, setup.scale)
    schedules = setup.sweep("training.schedule", defaults := list(own))
    for schedule in schedules:
        shortest = own[schedule] if schedules is defaults else _longest_source(schedule)
        if schedules is not defaults and max(lengths) < shortest:
            raise InputError(
                f"The schedule {schedule} reads {shortest} tokens, which is more than any "
                "row's limit. Raise training.source_length, or shorten the schedule."
            )
        yield from ((schedule, length) for length in lengths if length >= shortest)


def _schedules(lengths: list[int], target: int, scale: str) -> dict[str, int]:
    """The schedules to try: none, one jump, and one that passes through every length.

    Each maps to the shortest final limit that it is tried with.
    """
    schedules = {"": 0, f"{lengths[0]}/{target}:50%": lengths[0] + 1}
    if len(lengths) > 2 and scale != "cpu":
        steps = (f"{length}/{target}:{100 // len(lengths)}%" for length in lengths[:-1])
        schedules["+".join(steps)] = lengths[-1]
    return schedules


def _longest_source(schedule: str) -> int:
    """The schedule's longest source. A row with a lower limit would not follow its schedule."""
    return max(map(int, re.findall(r"(\d+)\s*/", schedule)), default=0)


if __name__ == "__main__":
    launch(__spec__)
