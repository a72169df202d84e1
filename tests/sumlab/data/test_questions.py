import csv
import json
import os
from pathlib import Path

import pytest

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.cache import ExampleStore, write_examples
from sumlab.data.rows import to_examples, to_row
from sumlab.data.sources import open_dataset
from sumlab.data.synthetic.questions import compose

ROW = {
    "_id": "q1",
    "question": "Who met Bo?",
    "answer": "Ann",
    "supporting_facts": [["Bo", 0], ["Ann", 2], ["Ann", 902]],
    "context": [["Ann", ["Ann left.", " ", " Ann\nmet Bo."]], ["Bo", ["Bo sings."]]],
    "level": "easy",
}
EXAMPLE = Example(
    id="q1",
    documents=("Ann left.\n\nAnn met Bo.", "Bo sings."),
    references=("Ann met Bo.\nBo sings.",),
    query="Who met Bo?",
    titles=("Ann", "Bo"),
    answer="Ann",
    evidence=(("Bo", 0), ("Ann", 2), ("Ann", 902)),
)


def read(row):
    return next(to_examples([("row 1", row)]))


def read_file(path):
    dataset = open_dataset(str(path))
    return list(dataset.examples(dataset.splits[0]))


def test_hotpotqas_own_json_is_read(tmp_path):
    (path := tmp_path / "hotpot_dev_distractor_v1.json").write_text(json.dumps([ROW]))
    assert read_file(path) == [EXAMPLE]


def test_the_hubs_layout_and_a_tables_are_read(tmp_path):
    import pyarrow.parquet

    row = dict(ROW)
    for field, second in (("context", "sentences"), ("supporting_facts", "sent_id")):
        row[field] = dict(zip(("title", second), zip(*ROW[field], strict=True), strict=True))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "a.parquet")
    with (tmp_path / "a.csv").open("w", newline="") as file:
        cells = [value if isinstance(value, str) else json.dumps(value) for value in ROW.values()]
        csv.writer(file).writerows([ROW, cells])
    assert read_file(tmp_path / "a.parquet") == read_file(tmp_path / "a.csv") == [EXAMPLE]


def test_a_question_survives_a_row_and_the_cache(tmp_path):
    unlabelled = read({name: ROW[name] for name in ("question", "context")})
    assert (unlabelled.references, unlabelled.answer, unlabelled.evidence) == ((), None, None)
    examples = [EXAMPLE, unlabelled, compose("train", 0)]
    assert [read(json.loads(json.dumps(to_row(example)))) for example in examples] == examples
    write_examples(tmp_path, examples)
    assert list(ExampleStore(tmp_path)) == examples


@pytest.mark.parametrize("context", ["Some text.", ["One.", "Two."], {"source": "web"}, []])
def test_another_kind_of_context_is_left_alone(context):
    row = {"document": "Text.", "query": "Why?", "context": context, "answer": "So."}
    assert read(row) == Example(id="0", documents=("Text.",), query="Why?")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"context": [["Ann"]]}, r"\[title, sentences\] pairs"),
        ({"context": [["Ann", "Ann left."]]}, "list of sentences"),
        ({"context": [["Ann", [None]]]}, "`context` is null"),
        ({"supporting_facts": [["Ann", "0"]]}, "whole numbers"),
        ({"supporting_facts": {"title": ["Ann"], "sent_id": []}}, r"\[title, sent_id\]"),
        ({"answer": ["Ann"]}, "`answer` must be a string"),
        ({"question": None}, "`question` is null"),
    ],
)
def test_a_faulty_question_is_refused(change, message):
    with pytest.raises(InputError, match=f"(?s)row 1: .*{message}"):
        read(ROW | change)


def test_a_generated_answer_stands_in_its_two_facts():
    examples = list(open_dataset("synthetic_questions").examples("test", 50))
    assert {"yes", "no"} < {example.answer for example in examples}
    for example in examples:
        lines = dict(zip(example.titles, example.documents, strict=True))
        facts = [lines[title].split("\n")[number] for title, number in example.evidence]
        assert (len(facts), "\n".join(facts)) == (2, example.references[0])
        assert example.answer in ("yes", "no") or example.answer in example.references[0]


def test_a_validation_split_can_be_trained_on(news):
    whole, rows = open_dataset(str(news)), open_dataset(f"validation:{news}")
    assert list(rows.examples("train")) == list(whole.examples("validation"))
    assert rows.fingerprint("train") == whole.fingerprint("validation")
    with pytest.raises(InputError, match="no validation split, only test"):
        open_dataset(f"validation:{news / 'test.jsonl'}")


@pytest.mark.skipif(not os.environ.get("SUMLAB_DATA_DIR"), reason="needs real data")
def test_real_questions_have_their_facts():
    folder = Path(os.environ["SUMLAB_DATA_DIR"], "native", "hotpotqa")
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    for example in read_file(folder):
        assert example.references[0].count("\n") + 1 == len(example.evidence) > 1
