"""What the flags of `run` and `train` make of the shipped studies and recipes."""

import shutil

import pytest

from experiments.recipes import pegasus
from experiments.studies import STUDIES
from pegasus_gsg import LARGE
from sumlab.data.jsonl import write_rows
from sumlab.runs.stage import configure, lineage
from sumlab.runs.study import Setup, plan
from sumlab.systems.models import write_system


def test_a_users_data_also_gives_the_vocabulary_and_the_pretraining():
    cells = plan(STUDIES["compare"], Setup(scale="demo", datasets=["mine"]))
    assert {stage.data for cell in cells for stage in lineage(cell.result)} == {"mine"}


def test_truncation_grows_from_the_shortest_limit_of_the_grid():
    setup = Setup(scale="test", grid={"training.source_length": ["12", "4"], "system": ["PEGASUS"]})
    labels = [cell.system for cell in plan(STUDIES["truncation"], setup)]
    own = ["12 tokens", "4 tokens", "12 tokens, after 4/8:50%"]
    assert labels == [*(f"PEGASUS, {label}" for label in own), "lead-3"]


@pytest.mark.parametrize("data", ["xsum", "XSum", "data/xsum/", "xsum.jsonl", "xsum/*.jsonl"])
def test_a_datasets_settings_do_not_depend_on_its_spelling(data):
    assert pegasus.finetune("paper", data).config.training.target_length == 64


def test_a_preset_sizes_every_stage_and_other_settings_go_on_top():
    tuned = configure(pegasus.finetune("paper", "xsum"), {"model.preset": "large"})
    assert tuned.config.model == tuned.init.config.model == LARGE
    model = configure(tuned, {"model.heads": "8", "model.preset": "base"}).config.model
    assert (model.dim, model.heads) == (768, 8)


def test_data_that_cannot_be_scored_is_refused_before_training(cli, news, tmp_path):
    data = shutil.copytree(news, tmp_path / "news")
    write_rows(data / "validation.jsonl", [{"id": "bare", "document": "Rain fell."}])
    flags = ["--study=gsr", "--scale=test", f"--data={data}", f"--workdir={tmp_path}/runs"]
    assert "no reference for id 'bare'" in cli("run", *flags, check=False).err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("path", ["training.target_length", "search.max_length"])
def test_a_limit_beyond_the_position_table_is_refused_when_planning(cli, path):
    flags = ["--recipe=pegasus_finetune", "--scale=test", "--data=absent", "--dry_run"]
    cli("train", *flags, "--set=model.learned_positions=16")
    flags += ["--set=model.learned_positions=16", f"--set={path}=17"]
    assert f"too few for 17 tokens. Lower {path}." in cli("train", *flags, check=False).err


@pytest.mark.parametrize("recipe", [pegasus.pretrain, pegasus.finetune])
def test_a_large_init_gets_a_gentle_rate_at_a_small_scale(recipe, tmp_path):
    write_system(tmp_path, pegasus.SCALES["paper"].pretrain)
    optimizer = recipe("cpu", "mine", tmp_path).config.training.optimizer
    assert (optimizer.kind, optimizer.learning_rate) == ("adafactor", 0.002)
    assert recipe("cpu", "mine").config.training.optimizer.learning_rate >= 0.01
