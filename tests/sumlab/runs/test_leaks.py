"""Held-out documents reach nothing that learns. Nothing here trains."""

import json
import random
import tracemalloc
from pathlib import Path

import pytest

from experiments.recipes import RECIPES, pegasus
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import dataset as datasets
from sumlab.data.dataset import training_split
from sumlab.data.duplicates import digest_text
from sumlab.runs import leaks
from sumlab.runs.documents import Reading
from sumlab.runs.held_out import hold_out, hold_out_for_training
from sumlab.runs.leaks import HeldOut, guarded
from sumlab.runs.stage import lineage
from sumlab.runs.study import Cell, evaluate
from sumlab.runs.workspace import Workspace
from sumlab.training.seen import Seen, write_seen

FORMS = [
    str,
    str.upper,
    lambda text: text.replace(" ", "\n  "),
    lambda text: text.replace("'", "’").replace("-", " - "),
    lambda text: text.lower().replace("n't", " n't").replace("(", "-lrb- ").replace(")", " -rrb-"),
    lambda text: f"(CNN) {text}".replace("'", "&apos;"),
]


def article(number):
    return f"The team-mates didn't open Café {number} (on day {number}). Crowds came. It rained."


def write(name, numbers, form=str):
    Path(name).parent.mkdir(exist_ok=True)
    rows = (
        {"id": f"{place}n{n}", "document": form(article(n)), "summary": "Shut."}
        for place, n in enumerate(numbers)
    )
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def numbers(dataset, split=None):
    rows = dataset.examples(split or training_split(dataset))
    return [int(row.id.rpartition("n")[2]) for row in rows]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path / "runs")


def test_a_digest_ignores_case_and_tokenization_and_nothing_else():
    assert len({digest_text(form(article(1))) for form in FORMS}) == 1
    texts = [article(12), article(21), "Мост открыт.", "Порт открыт.", "桥开了。", "门开了。"]
    assert len(set(map(digest_text, texts))) == len(texts)


@pytest.mark.parametrize("seed", range(6))
def test_exactly_the_held_out_documents_are_left_out(workspace, seed):
    rng = random.Random(seed)
    train, validation, test = (rng.sample(range(100), size) for size in (60, 10, 10))
    corpus = rng.choices(range(100), k=50)
    for name, rows in {"train": train, "validation": validation, "test": test}.items():
        write(f"data/{name}.jsonl", rows, rng.choice(FORMS))
    write("corpus.jsonl", corpus, FORMS[seed])
    held = (HeldOut("data", "test"), HeldOut("data", "validation"))

    own = guarded(workspace, "data").dataset
    assert numbers(own) == [n for n in train if n not in validation + test]
    assert numbers(own, "validation") == [n for n in validation if n not in test]
    assert numbers(own, "test") == test
    kept = [n for n in corpus if n not in validation + test]
    for spec in ("corpus.jsonl", "shuffled:corpus.jsonl"):
        assert numbers(guarded(workspace, spec, held).dataset) == kept


def test_a_mixture_avoids_the_test_rows_of_each_member(workspace):
    write("data/train.jsonl", range(10))
    write("data/test.jsonl", [3, 15])
    write("corpus.jsonl", range(10, 20))
    found = numbers(guarded(workspace, "mix:data,corpus.jsonl").dataset)
    assert set(found) == set(range(20)) - {3, 15, 0, 10}  # Each lends one row to validation.


def test_rows_of_several_documents_may_share_one_but_not_all_of_either(workspace):
    splits = {"train": [[1, 9], [3], [3, 2], [2, 8], [5], [6], [7]], "test": [[1], [2, 3]]}
    Path("data").mkdir()
    for name, rows in splits.items():
        lines = (json.dumps({"documents": list(map(article, row))}) for row in rows)
        Path(f"data/{name}.jsonl").write_text("\n".join(lines))
    assert numbers(guarded(workspace, "data").dataset) == [3, 4, 5, 6]


def test_data_with_no_match_keeps_its_fingerprint_and_other_data_does_not(workspace):
    write("corpus.jsonl", range(10))
    write("far.jsonl", [20])
    write("near.jsonl", [3])
    own = workspace.source("corpus.jsonl").fingerprint("train")
    for other, same in (("far.jsonl", True), ("near.jsonl", False)):
        found = guarded(workspace, "corpus.jsonl", (HeldOut(other, "test"),))
        assert (found.dataset.fingerprint("train") == own) == same == (not found.notes)


def test_the_matches_of_long_data_are_counted_once(workspace, monkeypatch):
    monkeypatch.setattr(leaks, "_QUICK_BYTES", 0)
    write("data/train.jsonl", range(10))
    write("data/test.jsonl", [3])
    first = guarded(workspace, "data")
    monkeypatch.delattr(leaks, "_Index")
    again = guarded(Workspace(workspace.root), "data")
    assert again.notes == first.notes != ()
    assert again.dataset.fingerprint("train") == first.dataset.fingerprint("train")


def test_over_half_of_its_own_training_split_stops_a_run(workspace):
    for name, shared in (("half", 5), ("more", 6)):
        write(f"{name}/train.jsonl", range(10))
        write(f"{name}/test.jsonl", range(shared), str.upper)
    assert numbers(guarded(workspace, "half").dataset) == [5, 6, 7, 8, 9]
    with pytest.raises(InputError, match=r"6 of the 10 rows of more \(train\) .* in more \(test\)"):
        guarded(workspace, "more")


def test_a_validation_split_that_copies_test_gives_way(workspace):
    write("data/train.jsonl", range(10))
    for name in ("validation", "test"):
        write(f"data/{name}.jsonl", [10, 11])
    assert guarded(workspace, "data").dataset.splits == ("train", "test")


@pytest.mark.parametrize("recipe", ["pointer_coverage", "pegasus_finetune", "biset", "matchsum"])
def test_every_stage_that_learns_is_guarded(workspace, recipe):
    write("data/train.jsonl", range(10))
    write("data/test.jsonl", [3, 20], str.upper)
    cell = Cell(system="", result=evaluate(RECIPES[recipe]("test", "data", None), "data"))
    [cell] = hold_out([cell], workspace)
    for stage in list(lineage(cell.result))[:-2]:
        assert isinstance(stage, Reading)
        assert numbers(stage.dataset(workspace)) == [0, 1, 2, 4, 5, 6, 7, 8, 9]
    assert set(cell.notes) == {
        "1 of the 10 rows of data (train) are also held out: 1 in data (test). "
        "Training leaves them out."
    }


def test_cells_share_a_pretraining_that_avoids_the_rows_of_them_all(workspace):
    write("corpus.jsonl", range(10))
    cells = []
    for name, row in (("one", 1), ("two", 2)):
        write(f"{name}/train.jsonl", range(20, 30))
        write(f"{name}/test.jsonl", [row])
        model = pegasus.finetune("test", name, pegasus.pretrain("test", "corpus.jsonl"))
        cells.append(Cell(system="", result=evaluate(model, name)))
    one, two = (cell.result.predictions.model.init for cell in hold_out(cells, workspace))
    assert workspace.key(one) == workspace.key(two)
    assert numbers(one.dataset(workspace)) == [0, *range(3, 10)]


def test_train_holds_out_what_a_study_would(workspace):
    write("mine.jsonl", range(20))
    write("corpus.jsonl", range(30), str.lower)
    model = pegasus.finetune("test", "mine.jsonl", pegasus.pretrain("test", "corpus.jsonl"))
    stage = hold_out_for_training(model, workspace)
    [cell] = hold_out([Cell(system="", result=evaluate(model, "mine.jsonl"))], workspace)
    assert workspace.key(stage) == workspace.key(cell.result.predictions.model)
    assert len(numbers(stage.dataset(workspace))) == 16
    assert numbers(stage.init.dataset(workspace)) == [
        *numbers(stage.dataset(workspace)),
        *range(20, 30),
    ]


def test_nothing_trains_on_a_split_called_test(workspace):
    write("only/test.jsonl", range(10))
    with pytest.raises(InputError, match="no train split, only test"):
        workspace.key(RECIPES["pointer"]("test", "only", None))


def test_comparing_a_corpus_takes_no_more_memory_than_reading_it(workspace):
    def peak(work):
        tracemalloc.start()
        work()
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    write("held.jsonl", [1])
    write("first.jsonl", range(5))
    write("corpus.jsonl", range(rows := 3000))
    held = (HeldOut("held.jsonl", "test"),)
    guarded(workspace, "first.jsonl", held)  # For its imports.
    reading = peak(lambda: workspace.source("corpus.jsonl").count_examples("train"))
    assert peak(lambda: guarded(workspace, "corpus.jsonl", held)) < reading + 8 * rows


def test_a_vast_corpus_is_sampled_by_shards_and_filtered_as_it_is_read(workspace, monkeypatch):
    monkeypatch.setattr(datasets, "_VAST_SHARDS", 8)
    monkeypatch.setattr(datasets, "VAST_BYTES", 0)
    for shard in range(8):
        write(f"vast/train-{shard:05}-of-00008.jsonl", range(10 * shard, 10 * shard + 10))
    write("held.jsonl", range(0, 80, 2))
    found = guarded(workspace, "vast", (HeldOut("held.jsonl", "test"),)).dataset
    sample = [int(row.id.rpartition("n")[2]) for row in found.sample("train", 10)]
    assert all(number % 2 for number in sample)
    assert len({number // 10 for number in sample}) == 2
    assert sample != list(range(1, 20, 2))
    assert not workspace.root.exists()  # Nothing was read through.


def test_a_sample_is_not_the_first_rows_and_holds_every_smaller_one(workspace):
    write("rows.jsonl", range(200))
    small, large = (
        [r.id for r in workspace.source("rows.jsonl").sample("test", n)] for n in (9, 50)
    )
    assert set(small) < set(large) != {f"{n}n{n}" for n in range(50)}
    assert small == [row.id for row in workspace.dataset("rows.jsonl").sample("test", 9)]


def test_a_model_knows_the_documents_that_it_and_its_parent_learnt(tmp_path):
    rows = [Example(id="", documents=(article(n),)) for n in range(6)]
    for name in ("parent", "child"):
        (tmp_path / name).mkdir()
    write_seen(tmp_path / "parent", rows[:2], [])
    write_seen(tmp_path / "child", rows[2:4], [tmp_path / "parent", tmp_path])
    assert [row in Seen(tmp_path / "child") for row in rows] == [True] * 4 + [False] * 2
    assert rows[0] not in Seen(tmp_path)
