"""Every study at `test` scale, in one workdir, so that they share stages and compiled programs."""

import dataclasses
import functools
import json
import shutil
from pathlib import Path

import pytest

import sumlab
from experiments.studies import STUDIES
from sumlab.base.formats import read_record
from sumlab.data import synthetic
from sumlab.data.jsonl import read_rows
from sumlab.runs.study import Setup, plan
from sumlab.runtime import memo
from sumlab_zoo.encoder.encoder import Encoder


@pytest.fixture(scope="module")
def run(cli, shared_workdir):
    @functools.cache
    def run(study, *flags):
        cli("run", f"--study={study}", "--scale=test", f"--workdir={shared_workdir}", *flags)
        results = read_record(shared_workdir / study / "results.json")
        return {row["system"]: row for row in results["rows"]}

    return run


@pytest.fixture
def folder(shared_workdir):
    return lambda row, stage: shared_workdir / "stages" / row["stages"][stage]


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES)
def test_a_study_scores_each_of_its_rows_on_the_same_examples(run, study):
    rows = run(study)
    assert list(rows) == [cell.system for cell in plan(STUDIES[study], Setup(scale="test"))]
    assert {row["count"] for row in rows.values()} == {8}
    assert len({row["stages"]["score"] for row in rows.values()}) == len(rows)


def test_a_low_resource_row_trains_on_its_count(run, folder):
    rows = run("low_resource")
    assert "finetune" not in rows["pretrained, 0 examples"]["stages"]
    for start in ("pretrained", "from scratch"):
        for count in (4, 16):
            tuned = folder(rows[f"{start}, {count} examples"], "finetune")
            assert read_record(tuned / "training.json")["examples"] == count


def test_a_row_has_bits_per_byte_only_of_its_own_dataset(run, tmp_path):
    data = tmp_path / "mine"
    data.mkdir()
    for split in ("train", "validation", "test"):
        rows = ({"document": f"The {split} ran {n} times.", "summary": "It ran."} for n in range(8))
        (data / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = (f"--data={data}", "--corpus=synthetic", "--grid=finetune.training.max_examples=0")
    zero_shot = run("low_resource", *flags)["pretrained, 0 examples"]
    assert "validation_bits_per_byte" not in zero_shot
    own = run("low_resource")["pretrained, 0 examples"]
    assert zero_shot["pretrain_validation_bits_per_byte"] == own["validation_bits_per_byte"]


@pytest.mark.slow
def test_the_studys_own_pretraining_gives_the_same_rows_as_an_init(run, folder):
    own = run("low_resource")
    init = folder(own["pretrained, 0 examples"], "pretrain")
    given = run("low_resource", f"--init={init}", "--grid=finetune.training.max_examples=0,4")
    assert list(given) == [f"{init.name}, {count} examples" for count in (0, 4)] + ["lead-3"]
    for ours, theirs in zip(own.values(), list(given.values())[:2], strict=False):
        files = (folder(row, "predict") / "predictions.jsonl" for row in (ours, theirs))
        assert len(set(map(Path.read_bytes, files))) == 1
    assert given[f"{init.name}, 4 examples"]["validation_loss"] == pytest.approx(
        own["pretrained, 4 examples"]["validation_loss"]
    )


def test_gap_sentences_are_those_that_the_gaps_command_selects(cli, run, folder):
    flags = ["--set=gaps.strategy=random", "--set=gaps.ratio=0.5", "--seeds=3"]
    (row,) = run("gap_sentences", *flags).values()
    flags = ["--split=validation", "--limit=8", "--strategy=random", "--ratio=0.5", "--seed=3"]
    targets = [gaps["target"] for gaps in cli("gaps", "--data=synthetic", *flags).rows]
    summaries = read_rows(folder(row, "predict") / "predictions.jsonl")
    assert [found["summary"].replace("\n", " ") for _, found in summaries] == targets


@pytest.fixture
def everything(run):
    return run("compare", "--set=system=all", "--set=flops=inf")


@pytest.mark.slow
def test_every_system_has_its_costs(everything):
    rows = everything.values()
    assert len(rows) == 18 and all(row["summaries_per_second"] > 0 for row in rows)
    assert [row["cost"]["flops"] > 0 for row in rows if "cost" in row] == [True] * 14
    assert [row["system"] for row in rows if "inconsistency_rate" in row] == ["unified"]


def test_a_speed_owes_nothing_to_sentences_that_an_earlier_stage_encoded(
    everything, run, monkeypatch
):
    read, seen = Encoder._read, []
    monkeypatch.setattr(Encoder, "_read", lambda self, ids: seen.extend(ids) or read(self, ids))

    def decode(number, timed):
        seen.clear()
        # Above the scale's limit, it gives another stage the same rows.
        flags = [f"--set=predict.sample={100 + number}", f"--set=predict.timed={timed}"]
        (row,) = run("compare", "--set=system=STRASS", "--set=flops=inf", *flags).values()
        return len(seen), "summaries_per_second" in row

    memo.remembered.clear()
    sentences, _ = decode(1, "false")
    assert sentences > 8
    assert decode(2, "true") == (sentences, True)
    assert decode(3, "false") == (0, False)


def test_a_systems_parameters_include_its_trained_parts(everything, folder):
    row = everything["BiSET"]
    own = (read_record(folder(row, name) / "training.json") for name in ("reranker", "biset"))
    assert row["cost"]["parameters"] == sum(facts["parameters"] for facts in own)


@pytest.mark.parametrize("system", ["PEGASUS + pointer", "unified", "Re3Sum", "BiSET"])
def test_a_guided_model_loads_alone_needs_no_reference_and_takes_a_phrase(
    everything, folder, tmp_path, system
):
    row = everything[system]
    trained = folder(row, list(row["stages"])[-3])
    model = sumlab.load(shutil.copytree(trained, tmp_path / "model"))
    examples = [dataclasses.replace(synthetic.generate("test", n), references=()) for n in range(8)]
    stored = [row["summary"] for _, row in read_rows(folder(row, "predict") / "predictions.jsonl")]
    assert [summary.text for summary in model.generate(examples)] == stored

    asked = dataclasses.replace(examples[0], include=("of the",))
    held, empty = model.predict([asked, dataclasses.replace(asked, documents=("",), include=())])
    assert "of the" in held.text.lower() and not held.unmet and empty.ending == "empty_input"
