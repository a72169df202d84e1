"""Rows that the data cannot serve."""

import collections
import shutil

import pytest

from experiments.studies import STUDIES
from sumlab.base.errors import InputError
from sumlab.data.jsonl import write_rows
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset
from sumlab.runs.held_out import hold_out
from sumlab.runs.stage import lineage
from sumlab.runs.study import Setup, plan
from sumlab.runs.workspace import Workspace


@pytest.fixture
def settled(news, tmp_path):
    shutil.copytree(news, tmp_path / "xsum")
    shutil.copytree(news, tmp_path / "multi_news", ignore=shutil.ignore_patterns("train*"))
    shutil.copy(news / "train.jsonl", tmp_path / "mine.jsonl")

    def settled(study, **flags):
        cells = plan(STUDIES[study], Setup(scale="cpu", **flags))
        return hold_out(cells, Workspace(tmp_path / "runs", str(tmp_path)))

    return settled


def test_downstream_takes_the_datasets_at_hand_and_names_the_others(settled):
    cells = settled("downstream", corpus="xsum")
    assert [cell.result.data for cell in cells] == ["xsum", "xsum"]
    absent, untrainable = cells[-1].notes[-2:]
    assert absent.endswith(
        ": cnn_dailymail, newsroom, gigaword, wikihow, reddit_tifu, big_patent, arxiv, pubmed, "
        "aeslc, billsum."
    )
    assert untrainable == "Left out, for want of a train split: multi_news."


@pytest.mark.parametrize(("data", "rows"), [("xsum", 32), ("mine", 26)])
def test_no_row_claims_more_examples_than_are_left_to_train_on(settled, data, rows):
    grid = {"finetune.training.max_examples": ["0", str(rows), str(rows + 1)]}
    cells = settled("low_resource", datasets=[data], grid=grid)
    assert [cell.x[1] for cell in cells if not cell.yardstick] == [0, rows, rows]
    assert cells[-1].notes[-1] == (
        f"Left out: the rows that train on {rows + 1} examples of {data}, which has {rows}."
    )


def test_a_study_with_no_row_left_says_why(settled):
    with pytest.raises(InputError, match=r"No row is left.* 13,000 examples of xsum, which has 32"):
        settled("corpus", datasets=["xsum"], grid={"corpus": ["xsum"]})


def test_a_pooled_vocabulary_does_not_read_the_held_out_rows(settled):
    flags = {"grid": {"corpus": ["synthetic", "mine"], "pretrain.training.max_examples": ["9"]}}
    cell = settled("corpus", datasets=["mine"], **flags)[1]
    specs = [stage.data for stage in lineage(cell.result)]
    assert specs == ["mix:synthetic,split:mine", *["split:mine"] * 4]


@pytest.mark.parametrize("prefix", ["nonsense:", "shuffled:"])
def test_a_garbled_copy_of_a_file_is_split_with_it_and_stays_garbled(settled, prefix):
    cell = settled("gsr", datasets=["mine"], corpus=f"{prefix}mine")[0]
    specs = [stage.data for stage in lineage(cell.result)]
    assert specs == [f"{prefix}split:mine"] * 2 + ["split:mine"] * 3


def test_a_shuffled_corpus_has_the_same_words_in_another_order(tmp_path):
    workspace = Workspace(tmp_path)
    plain, shuffled = map(workspace.source, ("synthetic", "shuffled:synthetic"))
    for before, after in zip(plain.examples("test", 5), shuffled.examples("test", 5), strict=True):
        assert sorted(before.text.split()) == sorted(after.text.split())
        assert before.text.split() != after.text.split()
    assert plain.fingerprint("test") != shuffled.fingerprint("test")


def test_nonsense_keeps_only_the_lengths_and_the_common_words(tmp_path):
    rows = [{"document": f"The cat the cat the {n} dog .\nThe bird sat ."} for n in range(300)]
    write_rows(tmp_path / "train.jsonl", rows)
    texts = [row.text for row in open_dataset(f"nonsense:{tmp_path}").examples("train")]
    assert {tuple(len(line.split()) for line in text.splitlines()) for text in texts} == {(8, 4)}
    counts = collections.Counter(" ".join(texts).split())
    assert counts.pop(".") == 600
    assert counts == pytest.approx(
        dict.fromkeys(["The", "cat", "the", "dog", "bird", "sat"], 500), abs=70
    )
    assert len(set(texts)) == 300


def test_nonsense_needs_words_to_draw_from(tmp_path):
    write_rows(tmp_path / "train.jsonl", [{"document": "1 2 3. 4 5."}])
    with pytest.raises(InputError, match="no words between spaces"):
        list(open_dataset(f"nonsense:{tmp_path}").examples("train"))


@pytest.mark.parametrize("prefix", ["split:", "validation:", "shuffled:", "nonsense:", "mix:"])
def test_a_prefix_reads_alike_with_and_without_a_workdir(tmp_path, prefix):
    rows = [{"words": f"Row {n} has one. It has two.", "gist": f"Row {n}."} for n in range(20)]
    for split in ("train", "validation"):
        write_rows(tmp_path / "mine" / f"{split}.jsonl", rows)
    spec = f"{prefix}{tmp_path / 'mine'}"
    options = ReadOptions(document_column="words", summary_column="gist")
    alone = list(open_dataset(spec, options=options).examples("train"))
    assert len(alone) == (18 if prefix == "split:" else 20)
    assert (
        list(Workspace(tmp_path, options={spec: options}).source(spec).examples("train")) == alone
    )
