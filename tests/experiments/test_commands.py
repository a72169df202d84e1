"""Each command but `run`, used as intended."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sumlab
from experiments.cli import COMMANDS
from experiments.recipes import RECIPES
from experiments.studies import STUDIES
from sumlab.base.formats import read_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.systems.models import read_system, read_weights

TEXT = "Cats sleep all day. Rain fell. Cats sleep and dogs bark all day. Dogs bark."


@pytest.fixture
def train(cli, news, tmp_path):
    def train(*flags):
        outcome = cli("train", "--scale=test", f"--data={news}", f"--workdir={tmp_path}", *flags)
        return Path(outcome.out.splitlines()[-1]), outcome.err

    return train


@pytest.mark.slow
def test_train_reuses_a_model_until_forced(train, pointer_model, shared_workdir, tmp_path):
    shutil.copytree(shared_workdir / "stages", tmp_path / "stages")
    model, progress = train("--recipe=pointer", "--set=search.beam_size=3")
    original = tmp_path / "stages" / pointer_model.name
    assert [read_system(path).search.beam_size for path in (model, original)] == [3, 2]
    assert "validation:" not in progress
    np.testing.assert_equal(read_weights(model), read_weights(original))

    forced, progress = train("--recipe=pointer", "--force")
    assert forced == original
    assert "step 4 validation:" in progress
    np.testing.assert_equal(read_weights(forced), read_weights(pointer_model))


@pytest.mark.slow
def test_init_brings_its_own_sizes_and_tokenizer(cli, train, news, pointer_model):
    model, progress = train("--recipe=pointer_coverage", f"--init={pointer_model}")
    assert "New parameters: attention.coverage" in progress
    assert list(model.parent.glob("[!.]*")) == [model]
    assert (model / "words.txt").read_bytes() == (pointer_model / "words.txt").read_bytes()
    flags = ["--recipe=pointer", "--scale=paper", f"--init={pointer_model}", "--dry_run"]
    assert "model.hidden_dim=8 " in cli("train", f"--data={news}", *flags).out


@pytest.mark.slow
def test_pegasus_pretrains_on_documents_alone_and_fine_tunes_from_there(train, news, tmp_path):
    rows = ({"text": row["document"]} for _, row in read_rows(news / "train.jsonl"))
    write_rows(tmp_path / "corpus.jsonl", rows)
    pretrained, _ = train("--recipe=pegasus_pretrain", f"--data={tmp_path}/corpus.jsonl")
    tuned, _ = train("--recipe=pegasus_finetune", f"--init={pretrained}")
    assert (bool(read_system(pretrained).gaps), bool(read_system(tuned).gaps)) == (True, False)
    assert read_record(tuned / "vocab_info.json") == read_record(pretrained / "vocab_info.json")


def test_summarize_gives_a_row_for_each_input_in_order(cli, pointer_model, tmp_path):
    texts = {"z": TEXT, "a": "", "m": "Hail.", "b": "Rain fell on Zürich."}
    write_rows(tmp_path / "new.jsonl", [{"id": k, "document": text} for k, text in texts.items()])
    moved = shutil.copytree(pointer_model, tmp_path / "moved")
    rows = cli("summarize", f"--model={moved}", f"--data={tmp_path}/new.jsonl").rows
    assert [row["id"] for row in rows] == list(texts)
    assert [row["summary"] for row in rows] == sumlab.load(pointer_model).summarize(texts.values())
    assert rows[1]["ending"] == "empty_input"


def test_phrases_come_from_the_flag_and_from_each_row(cli, tmp_path):
    write_rows(tmp_path / "new.jsonl", [{"text": TEXT}, {"text": TEXT, "include": ["hail"]}])
    flags = ["summarize", "--model=lead3", f"--data={tmp_path}/new.jsonl"]
    rows = cli(*flags, "--include=all day").rows
    assert [(row["include"], list(row["unmet"])) for row in rows] == [
        (["all day"], []),
        (["all day", "hail"], ["hail"]),
    ]
    assert "--include is empty" in cli(*flags, "--include= ", check=False).err


def test_summarize_reads_standard_input(cli):
    (row,) = cli("summarize", "--model=lead3", "--data=-", "--set=sentences=2", stdin=TEXT).rows
    assert row["summary"] == "Cats sleep all day.\nRain fell."


def test_a_tilde_in_a_models_path_is_the_home_folder(cli, pointer_model, monkeypatch):
    """The shell leaves the one in --model=~/model alone."""
    monkeypatch.setenv("HOME", str(pointer_model.parent))
    outcome = cli("summarize", f"--model=~/{pointer_model.name}", "--data=-", stdin="")
    assert [row["id"] for row in outcome.rows] == ["0"]


def test_score_prints_known_values(cli, tmp_path):
    data, predictions = tmp_path / "data.jsonl", tmp_path / "predictions.jsonl"
    write_rows(data, [{"id": "a", "document": TEXT, "summary": "Cats sleep.\nDogs bark."}])
    write_rows(predictions, [{"id": "a", "summary": "Dogs bark.\nCats sleep."}])
    flags = ["score", f"--data={data}", f"--predictions={predictions}"]
    (scores,) = cli(*flags, "--json").rows
    assert "sent:auto" in scores.pop("signature")
    assert scores == pytest.approx(
        {"rouge1": 100, "rouge2": 200 / 3, "rougeL": 50, "rougeLsum": 100, "count": 1}
    )
    assert cli(*flags).out.splitlines()[1].split() == ["rouge2", "66.67"]


def test_gaps_masks_the_most_central_sentence(cli):
    (row,) = cli("gaps", "--data=-", "--strategy=ind_orig", "--ratio=0.25", stdin=TEXT).rows
    assert row == {
        "id": "0",
        "sentences": ["Cats sleep all day.", "Rain fell.", row["target"], "Dogs bark."],
        "selected": [2],
        "input": "Cats sleep all day. Rain fell. <mask_1> Dogs bark.",
        "target": "Cats sleep and dogs bark all day.",
    }


def test_data_audits_every_split_of_a_named_dataset(cli, news):
    lines = [
        line.split()
        for line in cli("data", "--data=news", f"--data_dir={news.parent}")[1].splitlines()
    ]
    splits = [line[1] for line in lines if line[0] == "news,"]
    counts = [int(line[1]) for line in lines if line[0] == "count"]
    assert dict(zip(splits, counts, strict=True)) == {"train": 32, "validation": 6, "test": 7}


def test_data_converts_other_field_names(cli, tmp_path):
    write_rows(tmp_path / "in.jsonl", [{"article": TEXT, "highlights": "Cats."}])
    cli("data", f"--data={tmp_path}/in.jsonl", f"--output={tmp_path}/out.jsonl")
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert row == {"id": "0", "document": TEXT, "summary": "Cats."}


def test_list_describes_each_name_on_a_line(cli, news):
    lines = cli("list", f"--data_dir={news.parent}").out.splitlines()
    described = dict(line.split(maxsplit=1) for line in lines if line.startswith(" "))
    assert {*STUDIES, *RECIPES, "lead3", "pegasus", "synthetic", "news"} <= set(described)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_a_commands_own_flags_only(cli, command):
    assert f"\n  {command} " in cli("--help").out
    text = cli(command, "--help").out
    without_data = ("export", "status", "report", "serve", "check_device")
    assert ("\n  --data_dir " in text) == (command not in without_data)
    assert "--flagfile " in text
    on_workdirs = ("run", "train", "compare", "status", "report")
    assert ("\n  --workdir " in text) == (command in on_workdirs)
    assert "logtostderr" not in text


def test_the_command_line_overrides_a_flagfile(cli, tmp_path):
    path = tmp_path / "lead.flags"
    path.write_text("# A comment.\n--model=lead3\n--data=-\n--set=sentences=2\n")
    for flags, lines in (([], 2), (["--set=sentences=1"], 1)):
        (row,) = cli("summarize", f"--flagfile={path}", *flags, stdin=TEXT).rows
        assert len(row["summary"].splitlines()) == lines
