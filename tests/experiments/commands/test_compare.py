"""sumlab compare"""

import shutil
import statistics
from pathlib import Path

import pytest

from experiments.studies import STUDIES
from sumlab.base.formats import read_record, write_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.metrics.comparison import holm
from sumlab.runs.predict import PredictConfig
from sumlab.runs.study import Cell, evaluate
from sumlab_zoo.baselines import Lead

FILES = ("--predictions=bad.jsonl", "--predictions=good.jsonl")
STUDY = ("--workdir=runs", "--study=leads")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """On each of six examples, `bad` scores 0 and `good` has a ROUGE-1 of 50."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"bad": "hail", "good": "rain came"}.items():
        rows = [{"id": key, "summary": text, "reference": "rain fell"} for key in "abcdef"]
        write_rows(Path(f"{name}.jsonl"), rows)


@pytest.fixture
def compare(cli):
    return lambda *flags: cli("compare", "--json", "--resamples=500", *flags).rows[0]


@pytest.fixture
def refusal(cli):
    def refusal(*flags):
        outcome = cli("compare", *flags, check=False)
        assert (outcome.status, outcome.out) == (2, "")
        assert len(outcome.err.splitlines()) <= 2
        return outcome.err

    return refusal


@pytest.fixture
def study(cli, news, monkeypatch):
    def leads(setup):
        """Leads of three lengths."""
        for data in setup.datasets:
            for count in (1, 2, 3):
                result = evaluate(Lead(sentences=count), data, PredictConfig())
                yield Cell(system=f"lead-{count}", result=result)

    def run(*flags):
        cli("run", *STUDY, "--scale=test", f"--data={news}", *flags)
        return read_record(Path("runs/leads/results.json"))

    monkeypatch.setitem(STUDIES, "leads", leads)
    return run


def pairs(result):
    return [(row["system"], row["baseline"]) for row in result["comparisons"]]


def edit(name, **fields):
    write_rows(Path(name), [row | fields for _, row in list(read_rows(name))])


def test_known_values(cli, compare):
    result = compare(*FILES, "--metrics=rouge1,rouge2")
    found = [[row[field] for field in ("mean", "low", "high")] for row in result["systems"]]
    assert found == [[0, 0, 0], [0, 0, 0], [50, 50, 50], [0, 0, 0]]
    assert result["comparisons"] == [
        {"system": "good", "baseline": "bad", "metric": metric, "p": p, "p_holm": adjusted}
        | dict.fromkeys(("difference", "low", "high"), gap)
        for metric, gap, p, adjusted in [("rouge1", 50, 2 / 64, 4 / 64), ("rouge2", 0, 1, 1)]
    ]
    printed = [
        " ".join(line.split())
        for line in cli("compare", *FILES, "--metrics=rouge1").out.split("\n")
    ]
    assert "good rouge1 50.00 [50.00, 50.00]" in printed
    assert "good bad rouge1 +50.00 [+50.00, +50.00] 0.0312 0.0312 *" in printed


def test_a_system_does_not_differ_from_itself(compare):
    result = compare("--predictions=one=good.jsonl", "--predictions=lr=0.1=good.jsonl")
    assert pairs(result) == [("lr=0.1", "one")] * 4
    assert {(row["difference"], row["p"], row["p_holm"]) for row in result["comparisons"]} == {
        (0, 1, 1)
    }


def test_systems_are_named_by_what_sets_them_apart(compare):
    Path("lr=1").mkdir()
    shutil.copy("bad.jsonl", "lr=1/good.jsonl")
    result = compare(
        "--predictions=good.jsonl", "--predictions=lr=1/good.jsonl", "--metrics=rouge1"
    )
    assert pairs(result) == [("lr=1/good.jsonl", "good.jsonl")]

    edit("good.jsonl", outputs={"x": "rain", "y": "fell", "z": ""})
    flags = ["--predictions=good.jsonl", *(f"--prediction_column=outputs.{key}" for key in "xyz")]
    assert len(pairs(compare(*flags))) == 3 * 4
    result = compare(*flags, "--metrics=rouge1", "--baseline=outputs.y")
    assert pairs(result) == [("outputs.x", "outputs.y"), ("outputs.z", "outputs.y")]


def test_an_oracle_is_marked_and_a_name_stays_text(cli):
    edit("good.jsonl", oracle=True)
    printed = cli("compare", "--predictions=\x1b[31m=bad.jsonl", "--predictions=good.jsonl").out
    assert "\ngood (oracle) " in printed
    assert "\n\\x1b[31m " in printed


def test_too_few_resamples_for_any_finding_are_warned_of(cli):
    flags = (*FILES, "--precision_recall", "--resamples=100")
    assert "With 12 tests and 100 resamples" in cli("compare", *flags).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "nothing to compare"),
        (FILES[:1], "nothing to compare"),
        (FILES[:1] * 2, "Two systems are named 'bad.jsonl'"),
        ([*FILES, "--predictions=x="], "names no file"),
        ([*FILES, "--predictions=x=absent.jsonl"], "Cannot read absent.jsonl"),
        ([*FILES, *["--prediction_column=summary"] * 3], "2 --predictions and 3"),
        ([*FILES, "--baseline=best"], "Choose from: bad, good"),
        ([*FILES, "--metrics=bleu"], "Unknown metric 'bleu'"),
        ([*FILES, "--seed=-1"], "--seed"),
        ([*FILES, *STUDY], "--predictions does not apply"),
        (["--rouge=perl", *STUDY], "--set=score.rouge=perl"),
        (STUDY[:1], "--study is required"),
        (STUDY, "Run `sumlab run --study=leads --workdir=runs` first"),
    ],
)
def test_mistakes(refusal, flags, message):
    assert message in refusal(*flags)


def test_files_must_share_their_ids_and_references(refusal):
    edit("good.jsonl", reference="snow fell")
    assert "different references" in refusal(*FILES)
    write_rows(Path("good.jsonl"), [row for _, row in read_rows("bad.jsonl") if row["id"] != "c"])
    assert "good.jsonl has no prediction for id 'c'" in refusal(*FILES)


def test_a_study_equals_its_files_in_any_order(study, compare, news):
    rows = study("--set=score.rouge=perl")["rows"]
    stored = compare(*STUDY)
    for mean in stored["systems"]:
        (row,) = (row for row in rows if row["system"] == mean["system"])
        assert (mean["mean"], mean["signature"]) == (row[mean["metric"]], row["signature"])
    assert any("Reduced scale" in note for note in stored["notes"])

    sources = {
        row["system"]: f"runs/stages/{row['stages']['predict']}/predictions.jsonl" for row in rows
    }
    for turn, (name, path) in enumerate([*sources.items(), ("data", news / "test.jsonl")], 1):
        lines = Path(path).read_text().splitlines(keepends=True)
        Path(f"{name}.jsonl").write_text("".join(lines[turn:] + lines[:turn]))
    result = compare(
        "--data=data.jsonl", "--rouge=perl", *(f"--predictions={n}.jsonl" for n in sources)
    )
    for part in ("systems", "comparisons"):
        assert [{"dataset": "news", "split": "test"} | row for row in result[part]] == stored[part]
    assert compare(*STUDY, "--seed=1")["systems"] != stored["systems"]


def test_datasets_are_kept_apart_and_corrected_together(study, compare):
    study()
    alone = compare(*STUDY)["comparisons"]
    row = {"document": "Rain fell. Snow came. Wind rose.", "summary": "Wind rose."}
    write_rows(Path("other.jsonl"), [row] * 20)
    study("--data=other.jsonl")
    both = compare(*STUDY)["comparisons"]
    assert [row["dataset"] for row in both] == ["news"] * 12 + ["other"] * 12
    assert [row["p"] for row in both[:12]] == [row["p"] for row in alone]
    assert [row["p_holm"] for row in both] == holm([row["p"] for row in both])
    assert min(row["p_holm"] for row in both) == 24 * min(row["p"] for row in both)


def test_seeds_are_averaged_within_each_example(cli, study, compare):
    results = study()
    first, second, third = results["rows"]
    rows = [first, second, third | {"system": "lead-2", "seed": 1}]
    write_record(Path("runs/leads/results.json"), results | {"rows": rows})
    result = compare(*STUDY, "--metrics=rouge1")
    by_seed = [second["rouge1"], third["rouge1"]]
    assert [
        result["systems"][1][field] for field in ("count", "seeds", "mean", "seed_deviation")
    ] == (pytest.approx([7, 2, statistics.fmean(by_seed), statistics.stdev(by_seed)]))
    assert "mean over seeds" in cli("compare", *STUDY).out


@pytest.mark.parametrize(
    ("grid", "message"),
    [("score.rouge=python,perl", "has the signature"), ("predict.limit=6,7", "ids differ at id '")],
)
def test_a_study_of_unlike_rows_is_refused(study, refusal, grid, message):
    study(f"--grid={grid}")
    assert message in refusal(*STUDY)


def test_old_or_damaged_stages_say_what_to_do(study, refusal):
    path = Path("runs/stages", study()["rows"][0]["stages"]["score"], "example_scores.json")
    write_record(path, read_record(path) | {"ids": ["a"]})
    assert "is damaged" in refusal(*STUDY)
    path.unlink()
    assert "Run `sumlab run --study=leads --workdir=runs` again" in refusal(*STUDY)
    assert "Choose --study from: leads" in refusal("--workdir=runs", "--study=gsr")
