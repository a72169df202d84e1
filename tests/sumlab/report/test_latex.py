"""The LaTeX files: their names and labels, whose they are, and that they compile and fit."""

import itertools
import re
import shutil
import subprocess

import pytest

from sumlab.report import latex, write_reports
from sumlab.report.paper import sheets
from tests.sumlab.report import test_tables
from tests.sumlab.report.test_formats import results, row
from tests.sumlab.report.test_paper import pair

CAVEATS = ["Synthetic data: no text.", "Reduced scale (test): small."]
FULL = results(
    row(cost={"parameters": 5, "flops": 1e9}, interval={"rouge1": [39, 41]}, mean_words=9),
    row("lead", departures={"train.steps": [1, 2]}),
    notes=CAVEATS,
)


def test_each_file_has_one_labelled_table_and_the_caveats(tmp_path):
    write_reports(FULL | {"name": "my_run"}, tmp_path, plots=False)
    texts = {path.name: path.read_text() for path in tmp_path.glob("*.tex")}
    others = ("outputs", "intervals", "cost", "departures")
    assert {name: re.findall(r"\\label\{(.*)\}", text) for name, text in texts.items()} == {
        "table.tex": ["tab:my_run"],
        **{f"table-{name}.tex": [f"tab:my_run:{name}"] for name in others},
    }
    for text in texts.values():
        assert text.count(r"\begin{tabular}") == 1
        assert " ".join(CAVEATS) in text


def test_labels_are_safe_and_differ_where_names_do():
    names = ("a", "a b", "a-b", "a%b", "a}b", "a:cost", "要", "約")
    texts = [text for name in names for text in latex.render(sheets(FULL), name).values()]
    labels = {re.search(r"\\label\{([\w:.-]+)\}\n", text, re.ASCII)[1] for text in texts}
    assert len(labels) == len(texts)


def test_only_our_own_unedited_files_are_deleted(tmp_path):
    (tmp_path / "table-outputs.tex").write_text("mine")
    write_reports(FULL, tmp_path, plots=False)
    shutil.copy(tmp_path / "table-cost.tex", tmp_path / "table-copy.tex")
    with (tmp_path / "table-intervals.tex").open("a") as file:
        file.write("% An edit.\n")
    write_reports(results(row()), tmp_path, plots=False)
    assert {path.stem for path in tmp_path.glob("table-*")} == {
        *("table-outputs", "table-copy", "table-intervals")
    }
    assert (tmp_path / "table-outputs.tex").read_text() == "mine"


def compiled(data, folder, packages, engine="pdflatex"):
    """The text of a paper with all the tables, which must fit their pages."""
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"Needs {engine} with booktabs, and pdftotext.")
    latex.write_tables(sheets(data), "50% {a}", folder)
    inputs = "".join(rf"\input{{{path.name}}}\clearpage" for path in sorted(folder.glob("*.tex")))
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}"
        rf"\begin{{document}}\listoftables{inputs}\end{{document}}"
    )
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    for _ in range(2):  # The second pass reads the captions and labels back.
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
    log = (folder / "paper.log").read_text(errors="replace")
    assert not re.findall("Missing character.*|Float too large.*|multiply defined", log)
    # The list of tables, which comes first, is not ours to fit.
    assert not re.findall("Overfull .*", log[log.index("(./table") :])
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder).decode()


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_hostile_names_compile_and_are_shown(engine, tmp_path):
    data = test_tables.results(test_tables.NAMES)
    data["rows"] += [row(f"row {n}", "long") for n in range(90)]
    data["references"]["long"] = {}
    text = compiled(data, tmp_path, "booktabs,graphicx", engine)
    for shown in ("<script>", "=SUM(A1)", "50% a", r"\input{a}", "[U+8981][U+7D04]", "row 89"):
        assert shown in text


@pytest.mark.parametrize(
    "first", ["gaps.strategy=my_dir/gap_rule.py:Rule", "x" * 120, "要約 #~" * 9]
)
def test_a_large_ablation_with_seeds_fits_with_only_booktabs(first, tmp_path):
    names = [first, *(f"Ind-Orig, gaps.strategy=my_dir/gap_rule.py:Rule{n}" for n in range(23))]
    rows = [row(name, seed=s, rouge1=n + s) for n, name in enumerate(names) for s in range(3)]
    pairs = [pair(b, a, rouge1=1e-4) for a, b in itertools.combinations(names, 2)]
    text = compiled(results(*rows, pairs=pairs), tmp_path, "booktabs")
    assert len(re.findall(r"\d\.00 ?±1\.00 ?∗", text)) == 23
