"""Asks what Hsu et al. (2018) gain by training an extractor and an abstracter together.

    sumlab run --study=unified --scale=cpu --workdir=runs

It takes under an hour on one core.

At `cpu` scale two stages reach 38.10 ROUGE-1 on CNN/DailyMail and end-to-end training 38.41, both
below lead-3's 39.97. It has not been run at `paper` scale. See docs/results/unified.md.
"""

from collections.abc import Iterator

from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train

from ..cli import launch
from ..recipes import unified as recipe
from .common import datasets, sampled

_WEIGHT = "inconsistency_weight"
_NOTE = "The end-to-end rows go on from the two-stage model, so they have had more steps."


def unified(setup: Setup) -> Iterator[Cell]:
    """Hsu et al.'s extractor and abstracter: apart, in two stages, and end to end."""
    weights = setup.sweep(_WEIGHT, (1,) if setup.scale == "test" else (0, 1))
    for data in datasets(setup, "cnn_dailymail"):
        apart, joint = recipe.two_stage(setup.scale, data), recipe.unified(setup.scale, data)
        rows: list[tuple[str, Train, str, dict[str, float], str | None]] = [
            ("extractor", recipe.extractor(setup.scale, data), "extractor", {}, None),
            ("two-stage", apart, "two_stage", {}, None),
            ("abstracter", apart, "oracle", {}, "abstracter on oracle-extracted sentences"),
        ]
        for weight in weights:
            published = "unified model with inconsistency loss" if weight == 1 else None
            label = f"end to end, inconsistency weight {weight}"
            rows.append((label, joint, "end_to_end", {f"unified.{_WEIGHT}": weight}, published))
        for label, model, mode, swept, published in rows:
            yield Cell(
                system=label + " on the labelled sentences (oracle)" * (mode == "oracle"),
                result=evaluate(model, data, sampled(setup, "test")),
                swept={f"{model.name}.search.mode": mode, **swept},
                published=published,
                notes=(_NOTE,),
            )


if __name__ == "__main__":
    launch(__spec__)
