"""How --set, --grid and --seeds shape a study's cells."""

import pytest

from experiments.recipes import pegasus
from sumlab.base.config import flatten
from sumlab.base.errors import InputError
from sumlab.runs.estimates import number_stages
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import lineage
from sumlab.runs.study import Cell, Setup, evaluate, plan
from sumlab_zoo.baselines import Lead


def study(setup):
    yield Cell(system="lead", result=evaluate(Lead(), "absent", PredictConfig()))
    result = evaluate(pegasus.finetune("test", "absent"), "absent", PredictConfig())
    for ratio in setup.sweep("gaps.ratio", (0.2, 0.4)):
        yield Cell(system=f"ratio {ratio}", result=result, swept={"gaps.ratio": ratio})


def cells(**flags):
    return plan(study, Setup(scale="test", **flags))


def values(cell, path):
    found = {stage.name: flatten(stage.config) for stage in lineage(cell.result)}
    return {name: settings[path] for name, settings in found.items() if path in settings}


def ratios(planned):
    return {cell.system: values(cell, "gaps.ratio").get("pretrain") for cell in planned}


def test_each_cell_gets_the_value_on_its_label():
    assert ratios(cells()) == {"lead": None, "ratio 0.2": 0.2, "ratio 0.4": 0.4}


@pytest.mark.parametrize(
    ("settings", "pretrain", "finetune"),
    [
        ({"training.steps": "9"}, 9, 9),
        ({"finetune.training.steps": "9"}, 4, 9),
        ({"pretrain.training.steps": "7", "training.steps": "9"}, 7, 9),
    ],
)
def test_a_path_reaches_every_stage_unless_narrowed(settings, pretrain, finetune):
    found = values(cells(settings=settings)[-1], "training.steps")
    assert found == {"pretrain": pretrain, "finetune": finetune}


def test_grid_and_set_replace_the_values_of_a_swept_path():
    grid = ratios(cells(grid={"gaps.ratio": ["0.1", "0.6"]}))
    assert grid == {"lead": None, "ratio 0.1": 0.1, "ratio 0.6": 0.6}
    assert ratios(cells(settings={"gaps.ratio": "0.5"})) == {"lead": None, "ratio 0.5": 0.5}


def test_grid_on_another_path_multiplies_only_the_cells_that_have_it():
    planned = cells(grid={"search.beam_size": ["1", "3"]})
    assert [(c.system, values(c, "search.beam_size").get("finetune")) for c in planned] == [
        ("lead", None),
        ("ratio 0.2, search.beam_size=1", 1),
        ("ratio 0.2, search.beam_size=3", 3),
        ("ratio 0.4, search.beam_size=1", 1),
        ("ratio 0.4, search.beam_size=3", 3),
    ]


def test_seeds_reach_every_training_and_keep_the_labels():
    planned = [cell for cell in cells(seeds=[3, 5]) if cell.system == "ratio 0.2"]
    assert [cell.seed for cell in planned] == [3, 5]
    for cell in planned:
        assert values(cell, "training.seed") == {"pretrain": cell.seed, "finetune": cell.seed}


def test_a_plan_lists_a_shared_stage_once():
    planned = cells(grid={"search.beam_size": ["1", "3"]}, seeds=[0, 1])
    names = [stage.name for _, stage in number_stages(c.result for c in planned).values()]
    counts = {"vocab": 1, "pretrain": 4, "finetune": 4, "predict": 9, "score": 9}
    assert {name: names.count(name) for name in counts} == counts


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"settings": {"gap.ratio": "0.5"}}, r"nearest valid one is 'gaps\.ratio'"),
        ({"grid": {"search.beam": ["1"]}}, r"nearest valid one is 'search\.beam_size'"),
        ({"settings": {"finetune.gaps.max_words": "9"}}, "Unknown setting"),
        ({"settings": {"pretrain.gaps.ratio": "0.5"}}, r"sweeps gaps\.ratio"),
        ({"grid": {"pretrain.gaps.ratio": ["0.5", "0.6"]}}, r"sweeps gaps\.ratio"),
        ({"grid": {"gaps.ratio": ["1.5"]}}, "In the stage pretrain: ratio must"),
        ({"settings": {"training.seed": "1"}}, "--seeds"),
        ({"settings": {"vocab.size": "9"}, "grid": {"vocab.size": ["8"]}}, "both --set and --grid"),
    ],
)
def test_flags_that_would_mislead_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        cells(**flags)
