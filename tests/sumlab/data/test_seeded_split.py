import hashlib
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import seeded_split
from sumlab.data.dataset import Dataset
from sumlab.data.seeded_split import SeededSplit


class Listed(Dataset):
    def __init__(self, **splits):
        super().__init__("mine", splits)
        self._examples = splits

    def _read(self, split):
        return iter(self._examples[split])


def examples(documents, references=("A summary.",)):
    return [
        Example(id=str(n), documents=(str(text),), references=references)
        for n, text in enumerate(documents)
    ]


def parts(**splits):
    dataset = SeededSplit(Listed(**splits))
    return {split: [e.text for e in dataset.examples(split)] for split in dataset.splits}


def test_the_split_is_the_documented_one_and_is_reported_once(caplog):
    caplog.set_level(logging.INFO, "sumlab")
    texts = [f"text {n}" for n in range(20)]
    ranked = sorted(texts, key=lambda t: hashlib.sha256(f"sumlab split 1\n{t}".encode()).digest())
    assert parts(all=examples(texts)) == {
        "train": [text for text in texts if text in ranked[4:]],
        "validation": [text for text in texts if text in ranked[2:4]],
        "test": [text for text in texts if text in ranked[:2]],
    }
    assert caplog.messages == [
        "mine has no validation or test split, so a fixed, seeded split divides 20 of its rows "
        "into 16 train, 2 validation, 2 test."
    ]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40)).map(lambda more: [0, 1, 2, *more]), st.randoms())
def test_each_document_is_on_one_side_whatever_the_order_ids_and_spacing(numbers, random):
    found = parts(all=examples(numbers))
    assert sorted(int(text) for texts in found.values() for text in texts) == sorted(numbers)
    assert sum(len(set(texts)) for texts in found.values()) == len(set(numbers))
    assert all(found.values())
    shuffled = parts(train=examples(f" {n}\n" for n in random.sample(numbers, len(numbers))))
    for split, texts in found.items():
        assert sorted(map(int, shuffled[split])) == sorted(map(int, texts))


def test_the_held_out_parts_are_capped(monkeypatch):
    monkeypatch.setattr(seeded_split, "_MOST_DOCUMENTS", 3)
    assert [len(texts) for texts in parts(all=examples(range(100))).values()] == [94, 3, 3]


def test_documents_that_cannot_be_scored_stay_in_train():
    rows = examples([*range(50), ""]) + examples(range(3, 25), ()) + examples(range(25, 50), (" ",))
    found = parts(all=rows)
    assert len(found["validation"]) == len(found["test"]) == 1
    assert {*found["validation"], *found["test"]} < {"0", "1", "2"}


@pytest.mark.parametrize(("kept", "drawn"), [("test", "validation"), ("validation", "test")])
def test_a_split_that_the_source_has_is_kept_with_its_fingerprint(kept, drawn):
    splits = {"train": examples(range(30)), kept: examples("xy")}
    found = parts(**splits)
    assert (len(found["train"]), len(found[drawn]), found[kept]) == (27, 3, ["x", "y"])
    assert SeededSplit(Listed(**splits)).fingerprint(kept) == Listed(**splits).fingerprint(kept)


def test_each_part_has_a_fingerprint_of_its_own():
    rows = examples(range(9))
    sources = [Listed(all=rows), Listed(all=rows[1:]), Listed(train=rows, test=rows)]
    found = [
        SeededSplit(s).fingerprint(split) for s in sources for split in ("train", "validation")
    ]
    assert len({*found, sources[0].fingerprint("all")}) == 7


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"all": examples("aab")}, "at least 3 different documents with summaries, and it has 2"),
        ({"all": examples("abc", ())}, "and it has 0"),
        ({"all": []}, "and it has 0"),
        ({"test": examples("abc")}, "no training rows to split, only test"),
        ({"train": [], "validation": [], "test": []}, "all three splits already"),
    ],
)
def test_what_cannot_be_split_is_refused(splits, message):
    with pytest.raises(InputError, match=message):
        parts(**splits)
