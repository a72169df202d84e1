"""A row's label is true whatever --set and --grid did. Nothing here reads data."""

import pytest

from experiments.recipes import RECIPES
from experiments.studies import STUDIES
from sumlab.base.errors import InputError
from sumlab.runs.study import Cell, Setup, evaluate, plan


def labels(study, *settings, **flags):
    setup = Setup(scale="test", settings=dict(s.split("=") for s in settings), **flags)
    return [cell.system for cell in plan(STUDIES.get(study, study), setup)]


@pytest.mark.parametrize("study", ["pegasus_pointer", "pointer_generator", "compare"])
@pytest.mark.parametrize("path", ["model.pointer", "model.coverage"])
def test_what_a_label_names_cannot_be_switched_off(study, path):
    with pytest.raises(InputError, match="stands for"):
        labels(study, f"{path}=false")
    with pytest.raises(InputError, match="stands for"):
        labels(study, grid={path: ["false", "true"]})


@pytest.mark.parametrize(
    ("study", "setting", "amended"),
    [
        ("pegasus_pointer", "coverage_weight=0", ["PEGASUS + pointer"]),
        ("pegasus_pointer", "model.coverage.loss_weight=0", ["pointer + coverage"]),
        ("pegasus_pointer", "gaps.mlm_ratio=0.15", ["PEGASUS", "PEGASUS + pointer"]),
        ("pretraining", "gaps.preset=released", ["Transformer + GSG"]),
        ("pretraining", "pretrain.gaps.strategy=random", ["Transformer + GSG"]),
        ("truncation", "search.source_length=4", None),
        ("coverage", "model.pointer=false", None),
        ("extractive", "bertext.search.sentences=1", []),
        ("pegasus_pointer", "training.steps=9", []),
        ("pegasus_pointer", "training.optimizer.kind=adam", []),
        ("pegasus_pointer", "search.beam_size=7", []),
        ("pegasus_pointer", "search.layout=fully_sharded", []),
        ("pegasus_pointer", "model.pointer=true", []),
        ("pegasus_pointer", "predict.limit=none", []),
        ("pegasus_pointer", "score.rouge=perl", []),
    ],
)
def test_a_setting_that_makes_another_system_joins_its_label(study, setting, amended):
    found = labels(study, setting)
    changed = [label.removesuffix(f", {setting}") for label in found if setting in label]
    assert changed == ([x for x in labels(study) if x != "lead-3"] if amended is None else amended)


def test_a_users_study_needs_to_declare_nothing():
    def study(setup):
        model = RECIPES["pointer"]("test", "absent")
        yield Cell(
            system=f"pointer, beam {model.config.search.beam_size}",
            result=evaluate(model, "absent"),
        )

    (own,) = labels(study)
    assert labels(study, "search.beam_size=7") == [f"{own}, search.beam_size=7"]
    with pytest.raises(InputError, match=r"stands for model\.pointer=True"):
        labels(study, "model.pointer=false")
