import json

import pytest

from sumlab.base.errors import InputError
from sumlab.data import layout
from sumlab.data.native import claims

SPLITS = "XSum-TRAINING-DEV-TEST-SPLIT-90-5-5.json"
BODY = "Share this with\nEmail\n\nThe weir held.\nEmail was down.\n"
SUMMARY = (
    "[SN]URL[SN]\nu\n\n[SN]TITLE[SN]\nFlood\n\n"
    f"[SN]FIRST-SENTENCE[SN]\nA town stayed dry.\n\n[SN]RESTBODY[SN]\n{BODY}"
)
DATA = (
    "[XSUM]URL[XSUM]\nu\n\n[XSUM]INTRODUCTION[XSUM]\nA town stayed dry.\n\n"
    f"[XSUM]RESTBODY[XSUM]\n{BODY}"
)
TEXTS = ("The weir held.\nEmail was down.", "A town stayed dry.")


@pytest.mark.parametrize("end", ["\n", "\r\n", " \n"])
def test_both_layouts_read_alike_without_the_sharing_menu(write, read, end):
    folder = write({"007.summary": SUMMARY.replace("\n", end), "8.data": DATA.replace("\n", end)})
    assert read(folder) == {"all": [("007", *TEXTS), ("8", *TEXTS)]}


def test_an_article_without_a_body_is_kept(write, read):
    assert read(write({"1.data": DATA.replace(BODY, "")})) == {"all": [("1", "", TEXTS[1])]}


def test_the_split_file_gives_splits_and_order_and_absences_are_reported(write, read, caplog):
    splits = {"test": ["3", "9", "1"], "train": [2], "validation": []}
    articles = {f"bbc/{key}.summary": SUMMARY for key in "1234"}
    folder = write(articles | {SPLITS: json.dumps(splits)})
    assert claims(list(layout.walk(folder)), folder)
    assert read(folder) == {"train": [("2", *TEXTS)], "test": [("3", *TEXTS), ("1", *TEXTS)]}
    assert f"1 of the 3 files in {SPLITS} are absent (9)" in caplog.text
    assert f"Not reading 1 file (not in {SPLITS})" in caplog.text


@pytest.mark.parametrize("stored", ["", "[1]", '{"test": "1"}', '{"x": []}', '{"test": [1.0]}'])
def test_a_damaged_split_file_is_named(write, read, stored):
    with pytest.raises(InputError, match="is not a split file"):
        read(write({"1.data": DATA, SPLITS: stored}))


@pytest.mark.parametrize("text", ["", "5.1,3.5,setosa", DATA[:50], DATA + DATA], ids=range(4))
def test_anything_but_one_whole_article_is_refused(write, read, text):
    with pytest.raises(InputError, match="is not one XSum article"):
        read(write({"1.data": text}))
