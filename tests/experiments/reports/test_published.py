"""The published figures, and when they stand beside a row."""

import csv
import dataclasses
import shutil

import pytest

import sumlab
from experiments import published
from experiments.published import matching
from experiments.studies import STUDIES
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.jsonl import write_rows
from sumlab.data.known import KNOWN
from sumlab.report import tables
from sumlab.runs.study import Setup, plan

COVERAGE = "pointer-generator + coverage"


@pytest.fixture
def cnn(news, tmp_path, monkeypatch):
    """The flag for a copy of CNN/DailyMail, which is said to be whole."""
    counts = {"train": 32, "validation": 6, "test": 2}
    entry = dataclasses.replace(KNOWN["cnn_dailymail"], counts=counts)
    monkeypatch.setitem(KNOWN, "cnn_dailymail", entry)
    folder = shutil.copytree(news, tmp_path / "cnn_dailymail")
    # Only the Perl scorer knows that "went" is a form of "go". It also turns "mice" into "mouse",
    # but "mouse" into "mous". So three words of four and of five match, and the F1 is 2/3.
    rows = [{"document": "The mice went home.", "summary": "The mouse can go home."}]
    write_rows(folder / "test.jsonl", [*rows, {"document": "Rain fell.", "summary": "Rain fell."}])
    return f"--data={folder}"


@pytest.mark.parametrize(
    ("system", "dataset", "rouge", "figures"),
    [
        (COVERAGE, "cnn_dailymail", "perl", {"rouge1": 39.53, "rougeLsum": 36.38}),
        (COVERAGE, "cnn_dailymail", "perl", {"copied_sentences": 34.8, "mean_p_gen": 0.17}),
        ("lead-3", "cnn_dailymail", "perl", {"rouge1": 40.34}),
        ("liu2019:lead-3", "cnn_dailymail", "perl", {"rouge1": 40.42}),
        ("PEGASUS-large (C4)", "cnn_dailymail", "python", {"rougeLsum": 40.76}),
        ("PEGASUS-large (C4)", "multi_news", "python", {"rougeL": 24.26}),
        ("BiSET", "gigaword", None, {"rouge2": 19.78}),
    ],
)
def test_a_figure_is_tied_to_its_variant(system, dataset, rouge, figures):
    found = published.find(system, dataset)
    assert found.rouge == rouge
    assert found.figures.items() >= figures.items()
    assert len({"rougeL", "rougeLsum"} & set(found.figures)) == 1


def test_every_rouge_l_on_cnn_dailymail_is_summary_level():
    entries = [found.get("cnn_dailymail") for found in published._index().values()]
    assert {name for e in entries if e for name in e.figures if name.startswith("rougeL")} == {
        "rougeLsum",
        "rougeLsum_recall",
    }


def test_sources_and_caveats_are_told_and_a_wrong_name_is_refused():
    assert published.find("PEGASUS-base", "xsum").sources["Table 1"].startswith("second-hand")
    mixed = "PEGASUS-large (mixed & stochastic)"
    assert [len(published.find(mixed, data).caveats) for data in ("xsum", "wikihow")] == [0, 1]
    assert published.find(COVERAGE, "xsum") is published.find(COVERAGE, None) is None
    with pytest.raises(InputError, match="nearest valid one is 'pointer-generator'"):
        published.find("pointer generator", None)


@pytest.mark.parametrize(
    ("spec", "options", "name"),
    [
        ("xsum", {}, "xsum"),
        ("hf:abisee/cnn_dailymail", {"summary_column": "highlights"}, "cnn_dailymail"),
        ("copies/cnn_dailymail", {"summary_column": "title"}, None),
        ("copies/aeslc", {"references_column": "summary"}, "aeslc"),
        ("copies/aeslc", {"references_column": "others"}, None),
        ("xsum/mine.csv", {}, None),
        ("synthetic", {}, None),
        ("split:copies/xsum", {}, None),
        ("mix:aeslc,copies/xsum", {}, None),
        ("shuffled:copies/xsum", {}, None),
    ],
)
def test_only_the_dataset_itself_is_matched(spec, options, name):
    assert matching.known_name(spec, options) == name


def test_the_papers_recipe_on_the_whole_data_is_comparable(run, cnn, tmp_path):
    outcome, results = run(cnn, scale="paper")
    assert [(row["departures"], row["published"]["obstacles"]) for row in results["rows"]] == [
        ({}, [])
    ] * 5
    lead = results["rows"][0]
    texts = ["The mice went home.", "Rain fell."], ["The mouse can go home.", "Rain fell."]
    perl = sumlab.score(*texts, rouge="perl")
    assert lead["rouge1"] == pytest.approx(sumlab.score(*texts)["rouge1"], abs=1e-12)
    assert lead["rouge1"] < perl["rouge1"]
    expected = {field: perl[field] for field in ("rouge1", "rouge2", "rougeLsum")}
    assert lead["published"]["ours"] == pytest.approx(expected, abs=1e-12)

    beside, _, repetition, novelty, _ = tables.build(results).more
    assert beside.blocks[0][0][:5] == ["lead-3", "cnn_dailymail", "83.33", "40.34", "+42.99"]
    assert [line[-1] for line in beside.blocks[0]] == ["yes"] * 5
    assert repetition.blocks[0][-1][:3] == ["(references)", "cnn_dailymail", "0.0 (19.5)"]
    assert novelty.blocks[0][-2][-2:] == ["100.0 (34.8)", "0.25 (0.17)"]
    assert "ROUGE-1.5.5 (Perl), ROUGE-L summary-level" in outcome.out
    assert max(map(len, outcome.out.splitlines())) <= 120

    with (tmp_path / "runs/pointer_generator/table.csv").open() as file:
        line = next(csv.DictReader(file))
    assert (line["paper_rougeLsum"], line["paper_rougeL"], line["comparable"]) == (
        "36.57",
        "",
        "yes",
    )
    assert float(line["difference_rouge1"]) == lead["published"]["ours"]["rouge1"] - 40.34


def test_a_change_or_a_part_of_the_data_is_not_comparable(run, cnn, monkeypatch):
    counts = {"train": 64, "test": 2}
    entry = dataclasses.replace(KNOWN["cnn_dailymail"], counts=counts)
    monkeypatch.setitem(KNOWN, "cnn_dailymail", entry)
    flags = ["--set=predict.limit=1", "--set=coverage.search.beam_size=2"]
    outcome, results = run(cnn, *flags, "--set=training.log_every=7", scale="paper")
    lead, *_, coverage = results["rows"]
    assert lead["departures"] == {"predict.limit": [1, None]}
    assert coverage["departures"] == lead["departures"] | {"coverage.search.beam_size": [2, 4]}
    reasons = ["settings depart from the paper's recipe", "incomplete test split"]
    assert lead["published"]["obstacles"] == reasons
    assert coverage["published"]["obstacles"] == [
        *reasons,
        "incomplete train split of cnn_dailymail",
    ]
    table = tables.build(results)
    assert table.departures == ["predict: limit=1 (none)", "coverage: search.beam_size=2 (4)"]
    assert [line[-1] for line in table.more[0].blocks[0]] == ["no"] * 5
    assert "coverage: search.beam_size=2 (4)" in outcome.out


@pytest.mark.parametrize("flags", [[], ["--references_column=summary"]])
def test_a_figure_stands_only_beside_the_papers_reference(run, cnn, tmp_path, flags):
    row = {"summary": "A storm.", "references": ["A storm.", "Rain fell."]}
    single = {"summary": "A storm.", "references": ["A storm."]}  # The first row does not tell.
    rows = [single | {"document": "Rain fell."}, row | {"document": "Rain fell!"}]
    write_rows(tmp_path / "cnn_dailymail/test.jsonl", rows)
    results = run(cnn, *flags, scale="paper")[1]
    lead = results["rows"][0]
    explained = "has several references" in str(results["notes"])
    expected = (0, True, False) if flags else (50, False, True)
    assert (lead["rouge1"], "published" in lead, explained) == expected


def test_the_papers_on_duc_had_several_references_too():
    examples = [Example(id="a", documents=("Rain fell.",), references=("A storm.", "Rain."))]
    found = [matching.has_extra_references(name, examples) for name in ("duc2004", "aeslc")]
    assert found == [False, True]


def test_a_reduced_run_lists_a_shared_departure_once(run, cnn):
    results = run(cnn)[1]
    assert all("reduced scale (test)" in row["published"]["obstacles"] for row in results["rows"])
    lines = tables.build(results).departures
    (line,) = (line for line in lines if "model.hidden_dim=8 (256)" in line)
    assert line.startswith("seq2seq, pointer, coverage: ")
    assert "vocab (seq2seq, 3× vocabulary on cnn_dailymail): size=300 (150000)" in lines


def test_a_sweep_departs_in_its_corpus_and_not_in_what_it_sweeps(run, news):
    results = run(f"--data={news}", "--grid=gaps.ratio=0.2", study="gsr")[1]
    row, _lead = results["rows"]
    assert row["departures"]["pretrain.data"] == [str(news), "c4"]
    assert not [path for path in row["departures"] if path.endswith("gaps.ratio")]
    assert (row["x"][1], row["swept"]["gaps.ratio"]) == (0.2, 0.2)


@pytest.mark.parametrize("name", ["synthetic", "news", "cnn_dailymail.jsonl"])
def test_other_data_has_no_published_figure(run, news, tmp_path, monkeypatch, name):
    shutil.copytree(news, tmp_path / "news")
    shutil.copy(news / "train.jsonl", tmp_path / "cnn_dailymail.jsonl")
    monkeypatch.chdir(tmp_path)
    outcome, results = run(f"--data={name}")
    assert "published" not in str([results["rows"], results["references"]])
    assert "See et al. (2017)," not in outcome.out
    assert "Novelty" in outcome.out


def test_a_users_study_is_held_against_the_papers_recipe(run, cnn, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sumlab.runs.study import Cell, evaluate\n"
        "from sumlab_zoo.baselines import Lead\n"
        "def mine(setup):\n"
        "    result = evaluate(Lead(sentences=2), setup.datasets[0])\n"
        "    yield Cell(system='two', result=result, published='lead-3')\n"
    )
    (row,) = run(cnn, study=tmp_path / "mine.py", scale="paper")[1]["rows"]
    assert row["departures"] == {"predict.sentences": [2, 3]}
    assert row["published"]["obstacles"] == ["settings depart from the paper's recipe"]


def test_a_row_whose_label_differs_by_scale_departs_from_its_own_counterpart():
    study, setup = STUDIES["truncation"], Setup(scale="cpu")
    label = "pointer + coverage, 400 tokens, after "
    ours = {cell.system: cell for cell in plan(study, setup)}[label + "100/80:50%"]
    papers = {cell.system: cell for cell in plan(study, Setup(scale="paper"))}
    theirs = papers[label + "100/100:50%"]
    steps = [cell.result.predictions.model.init.config.training.steps for cell in (ours, theirs)]
    assert matching.PaperRecipes(study, setup).departures(ours)["pointer.training.steps"] == steps
