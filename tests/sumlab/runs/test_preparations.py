"""Which prepared folder a training takes by itself, if any."""

import dataclasses

import pytest

from experiments.recipes import pegasus
from sumlab.base.config import to_dict
from sumlab.base.formats import write_record
from sumlab.data.sources import open_dataset
from sumlab.runs.held_out import hold_out_for_training
from sumlab.runs.workspace import Workspace


@pytest.fixture(scope="module")
def table(cli, news, tmp_path_factory):
    """One file with 32 summaries and no splits, and the folder that was prepared from it."""
    path = tmp_path_factory.mktemp("data") / "table.jsonl"
    path.write_bytes((news / "train.jsonl").read_bytes())
    flags = [f"--data={path}", f"--data_dir={path.parent}", "--scale=test"]
    return path, cli("prepare", *flags).out.strip()


def data_of(stage, table, workdir):
    return hold_out_for_training(stage, Workspace(workdir, str(table[0].parent))).data


def test_a_files_test_rows_are_not_prepared_for_training(table, tmp_path):
    assert data_of(pegasus.pretrain("test", str(table[0])), table, tmp_path) == table[1]
    rows = open_dataset(f"split:{table[0]}").count_examples("train")
    assert open_dataset(table[1]).count_examples("train") == rows < 32


def test_a_training_that_has_begun_on_the_text_goes_on_there(table, tmp_path):
    stage, folder = pegasus.pretrain("test", str(table[0])), tmp_path / "stages" / "train-0"
    record = {"data": f"split:{table[0]}", "settings": stage.settings()}
    write_record(folder / "stage.json", record | {"config": to_dict(stage.config)})
    (folder / "metrics.jsonl").touch()
    assert data_of(stage, table, tmp_path) == record["data"]


def test_a_training_that_its_data_sizes_keeps_to_the_text(table, tmp_path):
    stage = dataclasses.replace(pegasus.pretrain("test", str(table[0])), rule=lambda *_: {})
    assert data_of(stage, table, tmp_path) == f"split:{table[0]}"
