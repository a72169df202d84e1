"""Ranks every single-document system on CNN/DailyMail, within one budget of training FLOPs.

    sumlab run --study=compare --scale=cpu --workdir=runs

On one core CNN/DailyMail takes about five hours, and Gigaword an hour and a quarter. With
--scale=demo, six systems run on synthetic text in about five minutes on two cores.

At `cpu` scale MatchSum reaches 41.15 ROUGE-1 and BertExt 41.02. Every other trained system is below
lead-3's 39.97. On Gigaword the pointer leads, with 28.59. It has not been run at `paper` scale.
See docs/results/compare.md.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from sumlab.base.errors import InputError, unknown
from sumlab.data import known
from sumlab.runs.predict import PredictConfig
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train
from sumlab_zoo.baselines import Lead

from ..cli import launch
from ..recipes import extractive, pegasus, templates, unified
from ..recipes.scales import column
from .common import datasets, flops_of, is_synthetic, pretraining_corpus, sampled, steps_within
from .pointer_generator import four_systems
from .pretraining import with_and_without

_ALL, _HEADLINE = "all", "headline"
_BLOCKING = "search.no_repeat_ngram"
_SHORTENED = "Pretraining counts, and a recipe that costs more has all its stages shortened alike."
_FIRST_WORDS = "first 8 words"
# Gigaword has a sentence to read and a headline to write, which the last two were made for.
_ONLY_ON_GIGAWORD = (_FIRST_WORDS, "Re3Sum", "BiSET")
_ON_GIGAWORD = ("seq2seq", "pointer", "Transformer + GSG", *_ONLY_ON_GIGAWORD)


def compare(setup: Setup) -> Iterator[Cell]:
    """Every system on the same articles, or on the same headlines."""
    names = setup.sweep("system", [_HEADLINE if is_synthetic(setup) else _ALL])
    budget, *others = setup.sweep("flops", [0])
    if others or not budget >= 0:
        raise InputError("flops takes one number, as in --set=flops=1e14, or inf for no limit.")
    for data in datasets(setup, *_own_datasets(names)):
        cells = _chosen(setup, data, names)
        if not budget and (column(setup.scale) == "paper" or names == [_HEADLINE]):
            yield from cells
        else:
            yield from (_within(setup, cell, budget or _own_budget(setup, data)) for cell in cells)


def _own_datasets(names: Sequence[str]) -> list[str]:
    """Systems that are named stay on one dataset, so that they compare."""
    if _ALL in names:
        return ["cnn_dailymail", "gigaword"]
    headlines = {*names} <= {*_ON_GIGAWORD} and {*names} & {*_ONLY_ON_GIGAWORD}
    return ["gigaword" if headlines else "cnn_dailymail"]


def _chosen(setup: Setup, data: str, names: Sequence[str]) -> list[Cell]:
    part = dataclasses.replace(sampled(setup, "test"), timed=names != [_HEADLINE])
    headline = [*four_systems(setup, data, part), *with_and_without(setup, data, part)]
    if names == [_HEADLINE]:
        return headline
    given = any(path.endswith(_BLOCKING) for path in (*setup.settings, *setup.grid))
    looping = [cell for cell in headline if cell.system in ("seq2seq", "pointer") and not given]
    cells = [*headline, *map(_blocking, looping), *_relatives(setup, data, part)]
    suited = [cell for cell in cells if _suits(cell.system, data)]
    groups = {_ALL: suited, _HEADLINE: headline} | {cell.system: [cell] for cell in cells}
    if strange := [name for name in names if name not in groups]:
        raise unknown("system", strange[0], groups)
    chosen = (cell for name in names for cell in groups[name])
    return [dataclasses.replace(cell, ranked=True, optional=not setup.datasets) for cell in chosen]


def _suits(system: str, data: str) -> bool:
    if (name := known.identify(data)) == "gigaword":
        return system in _ON_GIGAWORD
    return system not in (_ONLY_ON_GIGAWORD if name == "cnn_dailymail" else (_FIRST_WORDS,))


def _blocking(cell: Cell) -> Cell:
    """The row with a ban on repeats, which PEGASUS has too. Without it, a small model loops."""
    label, swept = f"{cell.system} + trigram blocking", {**cell.swept, _BLOCKING: 3}
    return dataclasses.replace(cell, system=label, swept=swept, published=None)


def _relatives(setup: Setup, data: str, part: PredictConfig) -> Iterator[Cell]:
    scale = setup.scale
    copying = pegasus.pretrain_pointer(scale, pretraining_corpus(setup))
    rows: dict[
        str, tuple[Train | Lead | str, str | None]
    ] = {  # The model, and its name in its paper.
        "PEGASUS + pointer": (pegasus.pegasus_pointer(scale, data, copying), None),
        "unified": (unified.unified(scale, data), "unified model with inconsistency loss"),
        "Re3Sum": (templates.re3sum(scale, data), "Re3Sum"),
        "BiSET": (templates.biset(scale, data), "BiSET"),
        "BertExt": (extractive.bertext(scale, data), "BertExt + trigram blocking"),
        "MatchSum": (extractive.matchsum(scale, data), "MatchSum (BERT-base)"),
        "STRASS": (extractive.strass(scale, data), "STRASS"),
        _FIRST_WORDS: (Lead(max_words=8), None),
        "TextRank": ("textrank", None),
        "random sentences": ("random", None),
        "greedy (oracle)": ("oracle", None),
    }
    for label, (model, published) in rows.items():
        yield Cell(system=label, result=evaluate(model, data, part), published=published)


def _own_budget(setup: Setup, data: str) -> float:
    """The FLOPs of PEGASUS's recipe. `pegasus_pointer` has this budget too, and shares models."""
    pretrained = pegasus.pretrain(setup.scale, pretraining_corpus(setup))
    return flops_of(setup.configured(pegasus.finetune(setup.scale, data, pretrained)))


def _within(setup: Setup, cell: Cell, budget: float) -> Cell:
    """The cell, with its training shortened if it would cost more than the budget."""
    model = cell.result.predictions.model
    if not isinstance(model, Train) or math.isinf(budget):
        return cell
    where = f" on {name}" if (name := known.identify(cell.result.data)) else ""
    note = f"The budget is {budget:.2e} FLOPs of training for each system{where}."
    cell = dataclasses.replace(cell, notes=(*cell.notes, note.replace("e+", "e"), _SHORTENED))
    if flops_of(model := setup.configured(model)) <= budget:
        return cell
    return dataclasses.replace(cell, derived=steps_within(model, budget), reusable=cell.result)


if __name__ == "__main__":
    launch(__spec__)
