"""What `train` does around the training: --corpus, its advice, and its closing preview."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import sumlab
from experiments import preview
from experiments.commands import train
from experiments.recipes import pegasus
from sumlab.base.formats import read_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.runs.stage import configure
from sumlab.text.vocab import load_tokenizer


@pytest.fixture
def again(cli, news, shared_workdir, pointer_model):
    flags = ["--recipe=pointer", "--scale=test", f"--data={news}", f"--workdir={shared_workdir}"]
    return lambda *more: cli("train", *flags, *more, check=False)


def test_it_ends_with_rouge_beside_the_best_lead_and_two_samples(again, news, pointer_model):
    outcome = again("--preview=6")
    assert outcome.out == f"{pointer_model}\n"
    rows = [row for _, row in read_rows(news / "validation.jsonl")]
    documents, references = ([row[name] for row in rows] for name in ("document", "summary"))

    def figures(model):
        found = sumlab.score(sumlab.load(model).summarize(documents), references)
        return [round(found[name], 1) for name in ("rouge1", "rouge2", "rougeL")]

    best = max(range(1, 11), key=lambda count: figures(f"lead{count}")[0])
    for label, model in (
        ("pointer", pointer_model),
        (f"lead-{best}, the best lead", f"lead{best}"),
    ):
        printed = re.search(rf"^  {label} +(.*)", outcome.err, re.MULTILINE)[1]
        assert list(map(float, printed.split())) == figures(model)
    shown = re.findall("reference: (.*)", outcome.err)
    assert len(shown) == 2 and set(shown) < {" ".join(text.split()) for text in references}

    repeated = again("--preview=6").err
    assert "Summarizing" in outcome.err and "Summarizing" not in repeated
    assert "ROUGE-1" in repeated and outcome.err.endswith(repeated)
    assert "ROUGE-1" not in again("--preview=0").err


@pytest.mark.parametrize(("error", "status"), [(MemoryError, 0), (KeyboardInterrupt, 130)])
def test_a_fault_in_the_preview_keeps_the_path(again, pointer_model, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr(preview, "open_summarizer", fail)
    outcome = again("--preview=3")
    assert (outcome.status, outcome.out) == (status, f"{pointer_model}\n")
    assert "The model is complete" in outcome.err


def test_a_larger_model_is_tried_on_fewer_rows():
    small = pegasus.finetune("cpu", "mine")
    large = configure(pegasus.finetune("paper", "mine"), {"model.preset": "large"})
    assert (preview.affordable_rows(small), preview.affordable_rows(large)) == (200, 8)


@pytest.mark.slow
def test_one_file_is_previewed_on_rows_that_no_stage_has_seen(cli, news, tmp_path):
    rows = [row for _, row in read_rows(news / "train.jsonl")]
    rows[0]["document"] = "Pretraining drops a lone sentence."
    rows = [row | {"summary": f"Дождь {row['id']}"} for row in rows]
    write_rows(tmp_path / "train.jsonl", rows)
    flags = ["--recipe=pegasus_finetune", "--scale=test", f"--data={tmp_path}/train.jsonl"]
    outcome = cli("train", *flags, f"--workdir={tmp_path}")
    first, second = (read_record(path)["ids"] for path in tmp_path.glob("stages/*/held_out.json"))
    assert first == second == re.findall("^Example (.*)", outcome.err, re.MULTILINE)
    assert "On 1 validation examples  " in outcome.err


def test_a_model_of_one_file_is_scored_on_its_held_out_tenth_alone(cli, news, tmp_path):
    data = shutil.copy(news / "train.jsonl", tmp_path / "mine.jsonl")
    flags = ["--recipe=pointer", "--scale=test", "--preview=0", f"--workdir={tmp_path}/runs"]
    model = cli("train", *flags, f"--data={data}").out.strip()
    for spec, status in ((f"split:{data}", 0), (data, 2)):
        output = tmp_path / f"runs/{status}.jsonl"
        cli("summarize", f"--model={model}", f"--data={spec}", f"--output={output}")
        assert any("trained_on" in row for _, row in read_rows(output)) == bool(status)
        scored = cli("score", f"--predictions={output}", f"--data={spec}", check=False)
        assert scored.status == status
    assert "split:" in scored.err
    cli("score", f"--predictions={output}", f"--data={data}", "--split=all")


def test_swapped_columns_are_refused(cli, news, tmp_path):
    flags = ["--recipe=pointer", "--scale=test", f"--data={news}", f"--workdir={tmp_path}"]
    flags += ["--document_column=summary", "--summary_column=document"]
    outcome = cli("train", *flags, check=False)
    assert (outcome.status, "seem swapped" in outcome.err) == (2, True)


@pytest.mark.slow
def test_a_corpus_is_pretrained_on_and_shares_the_vocabulary(cli, news, tmp_path):
    rows = ({"text": f"Жук {n} полз. Жук спал. Шёл дождь."} for n in range(500))
    write_rows(tmp_path / "corpus.jsonl", rows)
    flags = ["--scale=test", f"--data={news}", f"--corpus={tmp_path}/corpus.jsonl"]
    outcome = cli("train", "--recipe=pegasus_pretrain", *flags, f"--workdir={tmp_path}")
    tokenizer = load_tokenizer(Path(outcome.out.strip()))
    assert tokenizer.unknown_id not in tokenizer.encode("жук спал and the rain")
    assert "nothing to score" in outcome.err and outcome.err.count("document:  Жук") == 1

    plan = cli("train", "--recipe=pegasus_pointer", *flags, "--dry_run").out
    assert f"pretrain on {tmp_path}/corpus.jsonl" in plan and f"finetune on {news}" in plan


def test_a_corpus_cannot_hold_the_rows_that_the_data_keeps_for_scoring(cli, news, tmp_path):
    flags = ["--recipe=pegasus_finetune", "--scale=test", f"--workdir={tmp_path}"]
    for split, cause in (("validation", "nothing to train on"), ("test", "only test")):
        corpus = f"--corpus={news}/{split}.jsonl"
        outcome = cli("train", *flags, f"--data={news}", corpus, check=False)
        assert (outcome.status, cause in outcome.err) == (2, True)


def test_a_corpus_that_nothing_would_read_is_refused(again, pointer_model):
    assert "pointer pretrains nothing" in again("--corpus=synthetic").err
    outcome = again("--corpus=synthetic", "--recipe=pegasus_finetune", f"--init={pointer_model}")
    assert (outcome.status, "--init takes the place of pretraining" in outcome.err) == (2, True)


def test_too_little_data_gets_a_command_that_reads_it_alike(cli, tmp_path, monkeypatch):
    data = tmp_path / "Ann's rows.csv"
    data.write_text("full text;gist\n" + "Rain fell. It was wet.;Rain.\n" * 3)
    flags = [f"--data={data}", "--document_column=full text", "--summary_column=gist"]
    flags += ["--delimiter=;", "--workdir=my runs"]
    advice = cli("train", "--recipe=pointer", *flags, "--dry_run").err
    start = ["sumlab", "train", "--recipe=pegasus_finetune", f"--init={train.CHECKPOINT}"]
    assert shlex.split(advice.splitlines()[-1]) == [*start, *flags]

    assert "Warning" not in cli("train", "--recipe=bertext", *flags, "--dry_run").err
    monkeypatch.setattr(train, "ENOUGH_EXAMPLES", 3)
    assert "Warning" not in cli("train", "--recipe=pointer", *flags, "--dry_run").err
