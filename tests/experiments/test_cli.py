"""Launching in absl's way: plain flags, flag files, --helpfull and `python -m`."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from experiments.cli import COMMANDS
from experiments.recipes import RECIPES
from experiments.settings_help import meaning
from experiments.studies import STUDIES
from sumlab.base.config import flatten
from sumlab.runs.stage import lineage
from sumlab.runs.study import Setup, plan

PLAN = ("run", "--study=gsr", "--scale=test", "--dry_run")
PACKAGE = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize(
    ("plain", "settings"),
    [
        ("--gaps.ratio=0.2", "gaps.ratio=0.2"),
        ("--pretrain.training.steps 9", "pretrain.training.steps=9"),
        ("--search.alpha -1 --alsologtostderr", "search.alpha=-1"),
        (
            "--model.rotary --nomodel.scale_embedding",
            "model.rotary=true model.scale_embedding=false",
        ),
        ("--label_smoothing=0.3", "label_smoothing=0.3"),
        ("--set training.steps=5 --training.steps=6", "training.steps=6"),
        ("--training.steps=6 --set=training.steps=5", "training.steps=5"),
    ],
)
def test_a_setting_is_a_plain_flag(cli, plain, settings):
    expected = cli(*PLAN, *(f"--set={one}" for one in settings.split())).out
    assert cli(*PLAN, *plain.split()).out == expected != cli(*PLAN).out


def test_a_flag_file_takes_plain_settings(cli, tmp_path):
    (tmp_path / "flags").write_text("--gaps.ratio=0.2\n")
    assert cli(*PLAN, f"--flagfile={tmp_path}/flags").out == cli(*PLAN, "--gaps.ratio=0.2").out


@pytest.mark.parametrize(
    ("flag", "nearest"), [("--gaps.ration=0.2", "'gaps.ratio'"), ("--wrkdir=x", "workdir")]
)
def test_a_misspelt_flag_gets_the_nearest_one(cli, flag, nearest):
    outcome = cli(*PLAN, flag, check=False)
    assert (outcome.status, nearest in outcome.err) == (2, True)


def test_helpfull_lists_settings_with_their_values_and_meanings(cli):
    text = cli(
        "run", "--study=gsr", "--scale=test", "--pretrain.training.steps=9", "--helpfull"
    ).out
    pretrain = text.split("\npretrain:\n")[1].split("\n\n")[0]
    assert "  --grid=gaps.ratio=0.3,0.45\n" in text
    assert "--gaps.ratio=0.3 | 0.45\n      Share of a document's sentences that" in pretrain
    assert "  --training.steps=9\n" in pretrain
    assert "  --vocab.kind=unigram\n" in text
    assert "--grid=gaps.ratio=0.2\n" in cli(*PLAN, "--gaps.ratio=0.2", "--helpfull").out
    assert (
        "--model.hidden_dim=256\n"
        in cli("train", "--recipe=pointer", "--scale=paper", "--helpfull").out
    )
    assert "--workdir" in cli("run", "--helpfull").out


def test_every_setting_has_a_meaning():
    results = [
        cell.result for study in STUDIES.values() for cell in plan(study, Setup(scale="test"))
    ]
    results += [recipe("test", "synthetic") for recipe in RECIPES.values()]
    configs = {stage.config for result in results for stage in lineage(result)}
    assert {path for c in configs for path in flatten(c) if not meaning(c, path)} == set()


def run_module(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setattr("experiments.cli.main", lambda argv: " ".join(argv))
    with pytest.raises(SystemExit) as exit_:
        runpy.run_module(name, run_name="__main__")
    return exit_.value.code


def test_a_studys_or_a_commands_module_runs_it(monkeypatch):
    for name in STUDIES:
        assert (
            run_module(monkeypatch, f"experiments.studies.{name}", "-x") == f"run --study={name} -x"
        )
    for name in COMMANDS:
        assert run_module(monkeypatch, f"experiments.commands.{name}", "-x") == f"{name} -x"
    assert run_module(monkeypatch, "experiments.__main__", "list") == "list"


def test_a_recipes_or_a_launchers_module_names_the_command(monkeypatch, capsys):
    recipes = {recipe.__module__ for recipe in RECIPES.values()}
    for name in (*recipes, "experiments.launch.slurm", "experiments.launch.processes"):
        assert run_module(monkeypatch, name) == 2
        assert "is no program. Run: sumlab " in capsys.readouterr().err


@pytest.fixture
def run(cli, news, tmp_path):
    """Runs a study that trains nothing, and gives the outcome."""
    flags = ["--study=gap_sentences", "--scale=test", f"--data={news}", f"--workdir={tmp_path}/w"]
    return lambda *more, **how: cli("run", *flags, "--gaps.strategy=lead", *more, **how)


def rows(tmp_path, name="gap_sentences"):
    return json.loads((tmp_path / "w" / name / "results.json").read_bytes())["rows"]


def test_a_run_stores_the_flags_that_repeat_it(cli, run, tmp_path):
    first = run("--gaps.ratio=0.5", "--name=half", "--force")
    again = cli("run", f"--flagfile={tmp_path}/w/half/run.flags")
    assert (again.out, "predict on" in again.err) == (first.out, False)
    assert [path.parent.name for path in tmp_path.glob("w/*/results.json")] == ["half"]


@pytest.mark.slow
def test_a_training_stores_the_flags_that_repeat_it(cli, pointer_model, shared_workdir):
    flag_file = shared_workdir / "flags" / f"{pointer_model.name}.flags"
    assert cli("train", f"--flagfile={flag_file}").out.strip() == str(pointer_model)


def test_a_table_of_other_settings_is_moved_aside(cli, run, tmp_path):
    run()
    first = rows(tmp_path)
    assert "is now in" not in run().err
    assert f"is now in {tmp_path}/w/gap_sentences.1." in run("--gaps.ratio=0.6").err
    assert rows(tmp_path, "gap_sentences.1") == first != rows(tmp_path)
    run("--gaps.ratio=0.7", "--name=other")
    names = {"gap_sentences", "gap_sentences.1", "other"}
    assert {path.parent.name for path in tmp_path.glob("w/*/table.tex")} == names
    [status] = cli("status", f"--workdir={tmp_path}/w", "--json").rows
    assert {stage["study"] for stage in status["stages"]} == names
    cli("report", f"--workdir={tmp_path}/w", "--nofull_report")
    assert rows(tmp_path, "gap_sentences.1") == first


@pytest.mark.parametrize("name", ["stages", "../x", "", ".", "notes"])
def test_a_name_that_would_harm_other_files_is_refused(run, tmp_path, name):
    (tmp_path / "w/notes").mkdir(parents=True)
    (tmp_path / "w/notes/table.md").write_text("Mine.")
    assert "--name" in run(f"--name={name}", check=False).err
    assert (tmp_path / "w/notes/table.md").read_text() == "Mine."


@pytest.mark.slow
def test_ready_models_and_files_are_rows_with_their_own_scores(
    cli, run, news, pointer_model, tmp_path
):
    data, file, lines = (
        (f"--data={news}", "--split=validation"),
        tmp_path / "a.jsonl",
        tmp_path / "b.txt",
    )
    cli("summarize", f"--model={pointer_model}", *data, f"--output={file}")
    leads = cli("summarize", "--model=lead1", *data).rows
    lines.write_text("\n".join(row["summary"] for row in leads))
    run(f"--model=mine={pointer_model}", f"--model={file}", f"--model={lines}", "--model=lead1")
    scores = {row["system"]: row["rouge1"] for row in rows(tmp_path)}
    [expected] = cli("score", f"--predictions={file}", *data, "--json").rows
    assert scores["mine"] == scores["a.jsonl"] == pytest.approx(expected["rouge1"])
    assert scores["b.txt"] == scores["lead1"] > 0
    pairs = json.loads((tmp_path / "w/gap_sentences/results.json").read_bytes())["pairs"]
    assert len(pairs) == 5 * 4 // 2


def test_a_file_of_another_splits_summaries_is_refused_before_any_work(cli, run, news, tmp_path):
    file = tmp_path / "a.jsonl"
    cli("summarize", "--model=lead1", f"--data={news}", "--split=test", f"--output={file}")
    assert "has no prediction for" in run(f"--model={file}", check=False).err
    assert not list(tmp_path.glob("w/stages/*"))


def test_a_users_recipe_is_planned_and_checked(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import sumlab\nfrom experiments.recipes import RECIPES\n\n"
        "def wide(scale, data, init=None):\n"
        "    stage = RECIPES['pointer'](scale, data, init)\n"
        "    return sumlab.configure(stage, {'model.hidden_dim': 24})\n\n"
        "def empty(scale, data, init=None):\n    pass\n"
    )
    flags = ("train", "--data=synthetic", "--scale=test", "--dry_run")
    own = cli(*flags, f"--recipe={tmp_path}/mine.py:wide").out
    assert own == cli(*flags, "--recipe=pointer", "--model.hidden_dim=24").out
    assert "returned NoneType" in cli(*flags, f"--recipe={tmp_path}/mine.py:empty", check=False).err


@pytest.mark.slow
def test_a_ready_model_brings_its_parts(cli, run, news, tmp_path):
    model = PACKAGE.parent / "tests/stored/v1/biset"
    run(f"--model={model}")
    stage = rows(tmp_path)[-1]["stages"]["predict"]
    written = (tmp_path / "w/stages" / stage / "predictions.jsonl").read_text().splitlines()
    expected = cli("summarize", f"--model={model}", f"--data={news}", "--split=validation").rows
    assert [json.loads(line)["summary"] for line in written] == [r["summary"] for r in expected]


def test_a_users_baseline_is_a_row_with_its_own_settings(run, tmp_path):
    (tmp_path / "first.py").write_text(
        "import dataclasses, sumlab\n\n"
        "@dataclasses.dataclass(frozen=True, kw_only=True)\n"
        "class First(sumlab.Baseline, sumlab.Summarizer):\n"
        "    words: int = 1\n"
        "    def summarizer(self):\n        return self\n"
        "    def generate(self, examples):\n"
        "        for e in examples:\n"
        "            yield sumlab.Summary(id=e.id, text=' '.join(['a'] * self.words))\n"
    )
    run(f"--model=first={tmp_path}/first.py:First", "--grid=words=2,5")
    lengths = {row["system"]: row["mean_words"] for row in rows(tmp_path)[1:]}
    assert lengths == {"first, words=2": 2, "first, words=5": 5}


def test_two_folders_cannot_share_a_helper_that_differs(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for folder, sign in (("a", 1), ("b", -1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "signs.py").write_text(f"SIGN = {sign}\n")
        (tmp_path / folder / "rule.py").write_text(
            "import signs\ndef rule(sentences):\n    return [signs.SIGN] * len(sentences)\n"
        )
    run(f"--gaps.strategy={tmp_path}/a/rule.py")
    assert "in place of" in run(f"--gaps.strategy={tmp_path}/b/rule.py", check=False).err
    del sys.modules["signs"]


@pytest.mark.slow
def test_a_ready_model_changes_no_other_row_and_its_copy_knows_its_rows(
    run, pointer_model, news, tmp_path, cli
):
    flags = [
        "--study=gap_sentences",
        "--scale=test",
        f"--workdir={tmp_path}/w",
        "--gaps.strategy=lead",
    ]
    (tmp_path / "other.jsonl").write_bytes(
        (news / "test.jsonl").read_bytes() + (news / "validation.jsonl").read_bytes()
    )
    cli("run", *flags, f"--data={tmp_path}/other.jsonl")
    [alone] = rows(tmp_path)
    beside = cli(
        "run", *flags, f"--data={tmp_path}/other.jsonl", f"--model={pointer_model}", "--seeds=0,1"
    )
    assert rows(tmp_path)[0]["stages"] == alone["stages"]
    assert "±" not in next(line for line in beside.out.split("\n") if line.startswith("train-"))
    [copy] = tmp_path.glob("w/stages/given-*")
    assert (copy / "trained_on.npy").read_bytes() == (pointer_model / "trained_on.npy").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "run --study=gap_sentences --scale=test --workdir=gs://bucket/runs",
        "train --recipe=pointer --data=xsum --dry_run --data_dir=s3://bucket/data",
        "summarize --model=lead3 --data=synthetic --limit=1 --output=gs://bucket/out.jsonl",
    ],
)
def test_an_address_is_never_taken_for_a_folder(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*command.split(), check=False)
    assert (outcome.status, "gcsfuse" in outcome.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_table_of_the_same_flags_and_other_data_is_moved_aside(cli, news, tmp_path):
    data = shutil.copytree(news, tmp_path / "news")
    command = ["run", "--study=gap_sentences", "--scale=test", f"--data={data}"]
    command += [f"--workdir={tmp_path}/w", "--gaps.strategy=lead"]
    cli(*command)
    first = rows(tmp_path)
    lines = (data / "validation.jsonl").read_text().splitlines(keepends=True)
    (data / "validation.jsonl").write_text("".join(lines[1:]))
    cli(*command)
    assert rows(tmp_path, "gap_sentences.1") == first != rows(tmp_path)


def test_summaries_of_other_documents_with_the_same_ids_are_refused(cli, run, news, tmp_path):
    written = cli("summarize", "--model=lead1", f"--data={news}", "--split=validation").rows
    written[0]["id"], written[1]["id"] = written[1]["id"], written[0]["id"]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, written)))
    assert "other documents' summaries" in run(f"--model={tmp_path}/a.jsonl", check=False).err
