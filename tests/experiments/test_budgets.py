"""Studies that hold compute equal, and `compare`'s reuse of finished models."""

import pytest

from experiments.studies import STUDIES
from experiments.studies.common import flops_of
from sumlab.base.errors import InputError
from sumlab.runs.held_out import hold_out
from sumlab.runs.stage import planned_key
from sumlab.runs.study import Setup, plan
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace


def models(study, scale="cpu", **settings):
    cells = plan(STUDIES[study], Setup(scale=scale, settings=settings))
    found = {cell.system: cell.result.predictions.model for cell in reversed(cells)}
    return {label: model for label, model in found.items() if isinstance(model, Train)}


def test_no_system_exceeds_the_budget_and_one_that_is_cut_nearly_meets_it():
    whole, cut = models("compare", flops="inf"), models("compare", flops="3e13")
    assert len(cut) == 14
    for label, model in cut.items():
        if flops_of(whole[label]) <= 3e13:
            assert model == whole[label]
        else:
            assert 0.99 * 3e13 < flops_of(model) <= 3e13
    assert models("compare", "paper") == models("compare", "paper", flops="inf")


def test_the_crossing_and_its_parents_have_equal_flops_and_serve_compare_too():
    own = models("pegasus_pointer").values()
    assert list(map(flops_of, own)) == pytest.approx([max(map(flops_of, own))] * 3, rel=0.005)
    assert set(map(planned_key, own)) < set(map(planned_key, models("compare").values()))


@pytest.mark.parametrize(
    ("settings", "message"), [({"system": "unifed"}, "'unified'"), ({"flops": "-1"}, "one number")]
)
def test_a_wrong_choice_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        models("compare", **settings)


def test_a_model_in_the_workdir_serves_in_place_of_a_shortened_one(pointer_model, news, tmp_path):
    def row(workdir, **flags):
        settings = {"system": "pointer", "flops": "1e5"}
        setup = Setup(scale="test", datasets=[str(news)], settings=settings, **flags)
        return hold_out(plan(STUDIES["compare"], setup), Workspace(workdir))

    workdir = pointer_model.parents[1]
    (found,), (cut,) = row(workdir), row(tmp_path)
    assert Workspace(workdir).folder(found.result.predictions.model) == pointer_model
    assert found.notes[-1].endswith("beyond the budget: pointer.") and found.notes[:-1] == cut.notes
    assert row(workdir, seeds=[0, 71])[0] == cut != found
