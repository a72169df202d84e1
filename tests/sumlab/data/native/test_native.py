from pathlib import Path

import pytest

from sumlab.base.errors import InputError
from sumlab.data.native import claims


@pytest.mark.parametrize(
    ("names", "claimed"),
    [
        ("1.summary XSum-TRAINING-DEV-TEST-SPLIT-90-5-5.json", True),
        ("test.source test.target metrics.json", True),
        ("a.story b.story index.csv", True),
        ("a.story b.story train.jsonl", False),
        ("data.csv pytorch_model.bin", False),
        ("a.txt b.txt data.csv", False),
        ("test.source.jsonl", False),
        ("", False),
    ],
)
def test_tables_are_passed_over_only_beside_clearly_native_files(names, claimed):
    assert claims(list(map(Path, names.split())), Path()) is claimed


def test_other_files_are_not_native(write, open_path):
    assert open_path(write({"a.jsonl": "{}", "README.txt": "a", "vocab": "a 1"})) is None


def test_files_of_a_second_format_are_reported(write, read, caplog):
    assert read(write({"a.story": "A.", "b.source": "B."})) == {"all": [("a", "A.")]}
    assert "Not reading 1 file (the data is read as .story files)" in caplog.text


def test_a_flag_for_tables_is_not_ignored(write, open_path):
    with pytest.raises(InputError, match="--delimiter is for tables"):
        open_path(write({"a.txt": "a|b"}), delimiter="|")


@pytest.mark.parametrize("name", ["a.txt", "a.story", "a.source"])
def test_an_encoding_can_be_given(write, read, name):
    [(_, text)] = read(write({name: "Мир.".encode("koi8-r")}), encoding="koi8-r")["all"]
    assert text == "Мир."


def test_the_fingerprint_follows_content_and_not_place(write, open_path):
    def fingerprint(contents, **options):
        return open_path(write(contents), **options).fingerprint("test")

    pair = {"a.source": "ab", "a.target": "c"}
    assert fingerprint(pair) == fingerprint({"test.src": "ab", "test.tgt": "c"})
    others = [
        pair,
        {"a.source": "a", "a.target": "bc"},
        {"a.source": "ab", "a.target": "d"},
        {"a.source": "ab"},
        {"0.txt": "ab"},
        {"1.txt": "ab"},
    ]
    assert len({*map(fingerprint, others), fingerprint(pair, encoding="cp1252")}) == 7
