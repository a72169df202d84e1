"""A summary meets only its own reference, and what is printed beside a score is true."""

import json
import random
from pathlib import Path

import pytest

from sumlab.base.errors import InputError
from sumlab.base.example import Example, digest_document
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.decoding.resume import write_summaries
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab_zoo.baselines import Lead


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows):
    write_rows(Path(name), rows)


def read(name):
    return [row for _, row in read_rows(Path(name))]


def articles(name, numbers):
    """No two share a word, so lead-1 scores 100 against its own reference and 0 against others."""
    rows = [{"document": f"A{n} b{n}.\nC{n} d{n}.", "summary": f"a{n} b{n}"} for n in numbers]
    write(name, rows)
    return rows


def refusal(cli, *arguments):
    outcome = cli(*arguments, check=False)
    assert (outcome.status, outcome.out) == (2, "")
    return outcome.err


@pytest.mark.parametrize("seed", range(6))
def test_any_order_form_and_limit_meets_the_right_references(cli, seed):
    rng = random.Random(seed)
    rows = articles("data.jsonl", rng.sample(range(1000), rng.randrange(8, 30)))
    limit = rng.choice([len(rows), len(rows) + 1]) if seed == 0 else rng.randrange(2, len(rows))
    summarize = ("summarize", "--model=lead1", "--data=data.jsonl")
    whole, drawn = cli(*summarize).rows, cli(*summarize, f"--limit={limit}").rows
    assert drawn == [row for row in whole if row in drawn]
    assert (drawn == whole[:limit]) == (seed == 0)
    write("shuffled.jsonl", rng.sample(whole, len(whole)))
    write("drawn.jsonl", rng.sample(drawn, len(drawn)))
    write("bare.jsonl", [{"id": row["id"], "summary": row["summary"]} for row in drawn])
    Path("lines.txt").write_text("".join(f"{row['summary']}\n" for row in whole))
    Path("gold.txt").write_text("".join(f"{row['summary']}\n" for row in rows))
    fairseq = [f"H-{row['id']}\t-0.5\t{row['summary']}\n" for row in whole]
    Path("fairseq.out").write_text("".join(rng.sample(fairseq, len(fairseq))))

    files = ["shuffled.jsonl", "drawn.jsonl", "bare.jsonl", "lines.txt", "fairseq.out"]
    for references, usable in [
        (["--data=data.jsonl"], files),
        (["--data=data.jsonl", "--references=gold.txt"], files),
        (["--references=gold.txt"], files[:1] + files[3:]),
    ]:
        flags = [*references, *(f"--predictions={name}" for name in usable), f"--limit={limit}"]
        (found,) = cli("compare", *flags, "--json", "--metrics=rouge1", "--resamples=100").rows
        for system in found["systems"]:
            assert (system["mean"], system["count"]) == (100, len(drawn))
            assert system["signature"].endswith(f"|sample:{limit}|seed:0") == (seed != 0)


@pytest.mark.parametrize("seed", range(4))
def test_one_other_document_stops_the_scoring(cli, seed):
    rng = random.Random(seed)
    numbers = rng.sample(range(1000), 10)
    articles("data.jsonl", numbers)
    place = rng.randrange(10)
    articles("other.jsonl", [*numbers[:place], 1000, *numbers[place + 1 :], *[1001] * (seed % 2)])
    for name in ("data", "other"):
        cli("summarize", "--model=lead1", f"--data={name}.jsonl", f"--output=of_{name}.jsonl")
    commands = [("score", "--data=data.jsonl"), ("score", "--references=of_data.jsonl")]
    commands += [("compare", "--data=data.jsonl", "--predictions=of_data.jsonl")]
    commands += [("score", "--references=data.jsonl")] * (seed % 2 == 0)
    for command in commands:
        printed = refusal(cli, *command, "--predictions=of_other.jsonl")
        assert "other documents' summaries" in printed
        assert f"at id '{place}'." in printed


def test_the_digest_is_fixed_and_ignores_case_and_tokenization():
    assert digest_document("Rain , it 's here .") == digest_document("rain, it's\nhere")
    assert digest_document("A b-c") == "ba7816bf8f01cfea"  # The SHA-256 of "abc".
    assert digest_document("Дождь") != digest_document("Снег")
    assert digest_document(" \n") is None


def test_a_translation_carries_the_digest_of_its_original():
    original, translation = (Example(id="1", documents=(text,)) for text in ("Regen.", "Rain."))
    write_summaries(
        Path("out.jsonl"), Lead, lambda: [translation], made_from="", originals=[original]
    )
    assert read("out.jsonl")[0]["document_digest"] == digest_document("Regen.")


def test_a_system_cannot_answer_out_of_order():
    class Backwards(Summarizer):
        def generate(self, examples):
            return (Summary(id=example.id, text="") for example in reversed(list(examples)))

    with pytest.raises(InputError, match="summary of '1' for the example '0'"):
        Backwards().summarize(["a", "b"])


def test_outputs_of_the_first_rows_do_not_pass_for_a_sample(cli):
    rows = articles("data.jsonl", range(30))[:5]
    write("first.jsonl", [{"id": n, "summary": row["summary"]} for n, row in enumerate(rows)])
    Path("first.txt").write_text("".join(f"{row['summary']}\n" for row in rows))
    for name in ("first.jsonl", "first.txt"):
        flags = (f"--predictions={name}", "--data=data.jsonl", "--limit=5")
        assert "--limit draws a sample" in refusal(cli, "score", *flags)


def test_training_rows_are_scored_only_if_the_split_is_named(cli):
    articles("data.jsonl", range(2))
    write("out.jsonl", [Summary(id=str(n), text="a0", trained_on=not n).to_row() for n in (0, 1)])
    assert ["trained_on" in row for row in read("out.jsonl")] == [True, False]
    flags = ("score", "--json", "--predictions=out.jsonl")
    for more in (["--data=data.jsonl"], ["--data=data.jsonl", "--split=test"]):
        assert "--data=split:FILE" in refusal(cli, *flags, *more)
    for split in ("train", "all"):
        (found,) = cli(*flags, "--data=data.jsonl", f"--split={split}").rows
        assert found["warnings"] == ["The model was trained on 1 of these 2 examples."]


def test_fairseq_output_gives_its_best_detokenized_line_and_its_references(cli):
    log = "2020-01-01 | INFO | fairseq_cli.generate | loading\n"
    log += "S-1\tx\nT-1\tsnow came\nH-1\t-0.2\tsn@@ ow\nD-1\t-0.2\tsnow came\nP-1\t-0.1 -0.3\n"
    log += "H-1\t-0.9\tha@@ il\nD-1\t-0.9\thail\n"
    Path("cut.txt").write_text(log)
    Path("generate-test.txt").write_text(f"{log}T-0\train\nH-0\t-1.5\t\nD-0\t-1.5\t\nBLEU4 = 1\n")
    (found,) = cli("score", "--json", "--predictions=generate-test.txt").rows
    assert (found["rouge1"], found["count"]) == (50, 2)
    assert "no line H-0" in refusal(cli, "score", "--predictions=cut.txt")


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"summary1": "hail", "summary2": "rain"}, []),
        ({"a": "rain", "b": "hail", "c": None}, [f"--summary_column={name}" for name in "abc"]),
        ({"target": ["hail", "rain"]}, ["--references_column=target"]),
    ],
)
def test_several_references_in_the_predictions_own_table(cli, columns, flags):
    write("both.jsonl", [{"id": 1, "prediction": "Rain", **columns}])
    assert cli("score", "--json", "--predictions=both.jsonl", *flags).rows[0]["rouge1"] == 100


def test_compare_takes_a_system_that_strays_into_another_language_and_notes_warnings(cli):
    rows = [{"id": n, "reference": "The rain", "a": "Дождь", "b": ""} for n in range(2)]
    write("all.jsonl", rows)
    columns = ("--prediction_column=a", "--prediction_column=b")
    printed = cli("compare", "--predictions=all.jsonl", *columns).out
    assert "tok:ascii+unicode" in printed
    assert "Note: b: 2 of 2 predictions are empty" in printed


def test_a_study_carries_its_warnings_and_true_captions_into_every_table(cli):
    rows = articles("data.jsonl", range(12))
    write("data.jsonl", [row | {"summary": "..."} for row in rows])
    Path("leads.py").write_text(
        "import sumlab\n"
        "def study(setup):\n"
        "    'Leads.'\n"
        "    yield sumlab.Cell(system='lead', result=sumlab.evaluate('lead1', 'data.jsonl'))\n"
    )
    cli("run", "--study=leads.py", "--scale=test", "--workdir=w", "--set=predict.sample=5")
    (folder,) = (path.parent for path in Path("w").glob("*/results.json"))
    results = json.loads((folder / "results.json").read_text())
    warning = "5 of 5 references hold no letter or digit and match nothing."
    (row,) = results["rows"]
    assert (row["warnings"], row["split"]) == ([warning], "all")
    assert row["signature"].endswith("|sample:5|seed:0")
    assert f"lead on data: {warning}" in results["notes"]
    assert warning in (folder / "table.csv").read_text()
    for name, table in {
        "table*.tex": "\\caption",
        "table.md": "| System",
        "report.html": "<table",
    }.items():
        text = "".join(p.read_text() for p in folder.glob(name) if "departures" not in p.name)
        assert text.count(warning) == text.count(table) > 1
        assert "all rows, a seeded sample of 5 examples" in text
