"""A user's edited code never gets an old score, unless the user says that it may."""

import sys
from pathlib import Path

import pytest

from experiments.commands import launch_flags, report
from experiments.launch import processes
from experiments.published.matching import PaperRecipes
from experiments.recipes.pointer_generator import pointer
from experiments.studies import STUDIES, find_study
from sumlab.base import own_code
from sumlab.base.formats import read_record
from sumlab.runs.stage import lineage, planned_key
from sumlab.runs.study import Setup, plan

STUDY = '''
import dataclasses
import sumlab
from sumlab_zoo.baselines import Lead
import helper

@dataclasses.dataclass(frozen=True, kw_only=True)
class Mine(Lead):
    """Mine."""
    sentences: int | None = 1

    def rank(self, sentences, example):
        from kit.order import ordered
        return ordered(len(sentences))[helper.SKIPPED:]

def mine(setup):
    data = setup.datasets[0]
    yield sumlab.Cell(system="mine", result=sumlab.evaluate(Mine(), data))
    yield sumlab.Cell(system="lead-3", result=sumlab.evaluate("lead3", data))
'''
FILES = {
    "mine.py": STUDY,
    "helper.py": "SKIPPED = 0\n",
    "kit/__init__.py": "",
    "kit/order.py": "from . import step\ndef ordered(n): return list(range(n))[::step.STEP]\n",
    "kit/step.py": "STEP = +1\n",
    "kit/unused.py": "X = 1\n",
}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("kit").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("helper", "kit", "theirs", "tool", "sumlab_study_mine"):
            del sys.modules[name]


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def keys(**flags):
    cells = plan(find_study("mine.py")[1], Setup(scale="test", datasets=["absent"], **flags))
    return {cell.system: planned_key(cell.result) for cell in cells}


@pytest.fixture
def run(cli, news, monkeypatch):
    monkeypatch.setattr(PaperRecipes, "departures", lambda *_: None)  # These two are slow.
    monkeypatch.setattr(report, "publish", lambda *_: None)

    def run(*flags):
        usual = ["--study=mine.py", "--scale=test", f"--data={news}", "--workdir=w"]
        said = cli("run", *usual, *flags).err
        return *read_record(Path("w/mine/results.json"))["rows"], said

    return run


def test_an_edited_default_gets_its_own_score_and_the_rerun_is_announced(run):
    first, lead, said = run()
    assert first["rouge1"] != lead["rouge1"] and "changed" not in said
    edit("mine.py", "None = 1", "None = 3")
    warning = "The code of Mine has changed, so these stages run again: predict on"
    assert warning in run("--dry_run")[2]
    second, same, said = run()
    assert warning in said and "--keep_results" in said
    assert (second["rouge1"], same["stages"]) == (lead["rouge1"], lead["stages"])
    assert run("--keep_results")[0] == second  # Too late to take it back by accident.
    edit("mine.py", "None = 3", "None = 1")
    again, _, said = run()
    assert again["stages"] == first["stages"] and "changed" not in said


@pytest.mark.parametrize(
    ("name", "old", "new", "counts"),
    [
        ("helper.py", "0", "1", True),
        ("kit/step.py", "+1", "-1", True),
        ("kit/__init__.py", "", "X = 1", True),
        ("kit/unused.py", "1", "2", False),
        ("helper.py", " = 0", "=(0)  # None.\n\n", False),
        ("mine.py", '"""Mine."""', "'My baseline.'", False),
    ],
)
def test_what_the_class_imports_counts_and_its_layout_does_not(name, old, new, counts):
    before = keys()
    edit(name, old, new)
    assert [label for label, key in keys().items() if key != before[label]] == ["mine"] * counts


def test_kept_results_stay_kept_until_the_next_edit(run):
    first, *_ = run()
    for old, new in (("= 0", "= 0 + 0"), ("0 + 0", "0 * 1")):
        edit("helper.py", old, new)
        assert run("--keep_results")[0]["stages"] == run()[0]["stages"] == first["stages"]
    edit("helper.py", "0 * 1", "1")
    assert run()[0]["rouge1"] != first["rouge1"]


def test_kept_results_outlive_the_removal_of_an_unused_field(run):
    edit("mine.py", "None = 1\n", "None = 1\n    unused: int = 0\n")
    first, *_ = run()
    edit("mine.py", "    unused: int = 0\n", "")
    assert run("--keep_results")[0]["stages"] == first["stages"]


def test_a_launch_that_was_stopped_can_still_keep_and_its_jobs_agree(run, cli, monkeypatch):
    first, *_ = run()
    edit("helper.py", "= 0", "= 0 + 0")
    launched = []
    with monkeypatch.context() as patch:
        patch.setattr(processes, "run_jobs", lambda arguments, *_: launched.append(arguments))
        with pytest.raises(AssertionError, match="1 of 2 cells failed"):
            run("--launcher=processes")
    job = f"--job={first['stages']['predict']}"
    assert "its data or code changed" in cli(*launched[0], job, check=False).err
    assert run("--keep_results")[0]["stages"] == first["stages"]
    cli(*launched[0], job)


def test_a_job_is_not_told_to_keep_what_a_later_edit_changes():
    from absl import flags

    from experiments.commands import run

    run.define(values := flags.FlagValues())
    values(["run", "--study=mine.py", "--keep_results"])
    assert launch_flags.job_arguments(values) == ["run", "--study=mine.py"]


def test_results_from_before_code_was_keyed_can_be_kept(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sumlab.runs.stage.code_of", lambda _: None)
        first, *_ = run()
    assert run("--keep_results")[0]["stages"] == first["stages"]


@pytest.mark.parametrize("member", ["sentences: int = n", "def rank(self, *_): return [n]"])
def test_classes_that_a_study_makes_in_a_loop_are_told_apart(member):
    Path("mine.py").write_text(f"""
import dataclasses, sumlab, sumlab_zoo.baselines
def made(n):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Mine(sumlab_zoo.baselines.Lead):
        {member}
    return Mine()
def mine(setup):
    for n in setup.sweep("n", [1, 2]):
        yield sumlab.Cell(system=str(n), result=sumlab.evaluate(made(n), "absent"))
""")
    found = keys()
    assert found["1"] != found["2"] == keys(grid={"n": ["2"]})["2"]


def test_an_installed_system_is_keyed_by_its_source_and_a_library_by_its_version(monkeypatch):
    files = {
        "theirs/__init__.py": "",
        "theirs/system.py": "import pgen_jax.config, tool\nfrom .layers import SCALE\n"
        "class Theirs(pgen_jax.config.PointerGeneratorSystem): pass\n",
        "theirs/layers.py": "SCALE = 1\n",
        "tool.py": "X = 1\n",
    }
    Path("site-packages/theirs").mkdir(parents=True)
    for name, text in files.items():
        Path("site-packages", name).write_text(text)
    sys.path.append(str(Path("site-packages").absolute()))
    versions = {"tool": "1.0", "theirs": "1.0"}
    monkeypatch.setattr(own_code, "_version", versions.get)
    monkeypatch.setattr("sumlab.runs.train.name_of", lambda _: "theirs")
    from theirs.system import Theirs

    own = pointer("test", "absent")
    stage = type(own)(config=Theirs(), vocab=own.vocab, data="absent")

    def key():
        own_code.code_of.cache_clear()
        return planned_key(stage)

    first = key()
    edit("site-packages/tool.py", "1", "2")
    assert key() == first
    edit("site-packages/theirs/layers.py", "1", "2")
    assert (second := key()) != first
    versions["tool"] = "1.1"
    assert key() not in (first, second)
    assert not stage.vocab.own_code()


@pytest.mark.parametrize("study", ["compare", "multi_document", "evidence", "cross_lingual"])
def test_no_stage_of_sumlabs_own_has_code_in_its_key(study):
    cells = plan(STUDIES[study], Setup(scale="cpu"))
    assert not any(stage.own_code() for cell in cells for stage in lineage(cell.result))
