"""Studies from a user's file, and the pages that describe settings and studies."""

import re
import sys
from pathlib import Path

import pytest

from experiments.recipes import RECIPES
from experiments.studies import STUDIES
from sumlab.base.formats import read_record
from sumlab.runs.stage import paths_of
from sumlab.runs.study import Setup, evaluate

ROOT = Path(__file__).parents[2]
BASELINES = """
import dataclasses, sumlab

@dataclasses.dataclass(frozen=True, kw_only=True)
class Opening(sumlab.Baseline, sumlab.Summarizer):
    def summarizer(self):
        return self

    def generate(self, examples):
        return (sumlab.Summary(id=example.id, text=example.text[:80]) for example in examples)

def opening(setup):
    yield sumlab.Cell(system="opening", result=sumlab.evaluate(Opening(), setup.datasets[0]))

def chance(setup):
    yield sumlab.Cell(system="random", result=sumlab.evaluate("random", setup.datasets[0]))
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("mine.py").write_text(BASELINES)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_the_documented_study_runs(cli, news, shared_workdir):
    (code,) = re.findall(r"```python\n(.*?)```", page("studies"), re.DOTALL)
    Path("widths.py").write_text(code)
    flags = [f"--data={news}", "--grid=model.hidden_dim=8", f"--workdir={shared_workdir}"]
    cli("run", "--study=widths.py", "--scale=test", *flags)
    results = read_record(shared_workdir / "widths" / "results.json")
    assert results["title"] == "The pointer-generator by the width of its LSTMs"
    assert [(row["system"], row["split"], row.get("x")) for row in results["rows"]] == [
        ("lead-3", "validation", None),
        ("width 8", "validation", ["LSTM width", 8]),
    ]


@pytest.mark.slow
def test_a_job_finds_the_file_and_its_own_baseline(cli, news):
    command = ["run", "--study=mine.py:opening", f"--data={news}"]
    launched = cli(*command, "--workdir=launched", "--launcher=processes")
    assert launched.out == cli(*command, "--workdir=local").out
    assert len(list(Path("launched/jobs").glob("predict-*"))) == 1


def test_seeds_reach_the_random_baseline(cli, news):
    cli("run", "--study=mine.py:chance", f"--data={news}", "--workdir=runs", "--seeds=0,1")
    for row in read_record(Path("runs/chance/results.json"))["rows"]:
        flags = ["--model=random", f"--set=seed={row['seed']}", f"--data={news}"]
        stored = Path("runs/stages", row["stages"]["predict"], "predictions.jsonl")
        assert stored.read_text() == cli("summarize", *flags).out
    assert len(list(Path("runs/stages").glob("predict-*"))) == 2


LEAD = "sumlab.Cell(system='lead', result=sumlab.evaluate('lead{}', 'news'), swept={})"


@pytest.mark.parametrize(
    ("spec", "code", "message"),
    [
        ("absent.py", "", "There is no file absent.py"),
        ("mine.py", "", "NAME, with one of: opening, chance"),
        ("mine.py:openin", "", "has no study openin"),
        ("new.py", "", "has no study new. Write one"),
        ("new.py", "def new(:", r"SyntaxError: .* line 2"),
        ("new.py", "def new(setup):\n  yield 1 / 0", "new.py, line 3: ZeroDivisionError"),
        ("new.py", "def new(setup): yield 1", "must yield sumlab.Cell, not int"),
        ("new.py", "def new(setup): return []", "has no rows"),
        ("new.py", "def gsr(setup): ...", "Rename the function gsr"),
        ("new.py", "def stages(setup): ...", "Rename the function stages"),
        ("new.py", f"def new(_): yield {LEAD.format('er', {})}", "leader is not a system"),
        ("new.py", f"def new(_): yield {LEAD.format(3, {'size': 3})}", "Unknown setting 'size'"),
        ("new.py", f"def new(_): return {LEAD.format(1, {})}, {LEAD.format(2, {})}", "two rows"),
    ],
)
def test_a_mistake_in_the_file_is_named(cli, spec, code, message):
    Path("new.py").write_text(f"import sumlab\n{code}\n")
    outcome = cli("run", f"--study={spec}", "--scale=test", "--dry_run", check=False)
    assert (outcome.status, bool(re.search(message, outcome.err))) == (2, True)


@pytest.mark.parametrize(
    ("heading", "recipe", "count"),
    [("pointer-generator", "pointer_coverage", 18), ("pegasus", "pegasus_finetune", 38)],
)
def test_every_path_given_for_an_original_flag_exists(heading, recipe, count):
    section = page(heading).split("\n## The original's flags\n")[1]
    columns = [line.split("|")[2] for line in section.splitlines() if line.count("|") == 4]
    paths = re.findall("`(.*?)`", " ".join(columns))
    assert len(paths) == count
    assert set(paths) <= paths_of(evaluate(RECIPES[recipe]("paper", "absent"), "absent"))


def test_the_page_of_studies_lists_each_with_the_paths_that_it_sweeps():
    lines = page("studies").splitlines()
    for name, study in STUDIES.items():
        list(study(setup := Setup(scale="test")))
        own = " ".join(line for line in lines if f"`{name}`" in line.partition(" | ")[0])
        assert [path for path in (name, *setup.swept_paths) if f"`{path}`" not in own] == []
