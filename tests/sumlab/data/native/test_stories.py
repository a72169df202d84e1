import gzip
import hashlib

import pytest

from sumlab.base.errors import InputError

RAW = (
    "(CNN) -- Owls nest here.\n\nAn owl at dusk\n\n“They hoot.”\n\n"
    "@highlight\n\nOwls nest\n\n@highlight\n\nDo they hoot?"
)
TEXTS = ("(CNN) -- Owls nest here. An owl at dusk. “They hoot.”", "Owls nest.\nDo they hoot?")


def key(url):
    return hashlib.sha1(url.encode()).hexdigest()


def ids(splits):
    return {split: [example[0] for example in examples] for split, examples in splits.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.story", RAW),
        ("a.story", RAW.replace("\n", " \r\n").encode("utf-8-sig")),
        ("a.story", RAW.encode("utf-16")),
        ("a.STORY", RAW.replace("@highlight\n\n", "@highlight ")),
        ("a.story.gz", gzip.compress(RAW.encode())),
    ],
    ids=["clean", "windows", "utf-16", "one-line-highlights", "gzip"],
)
def test_a_raw_story_keeps_its_case_and_gains_full_stops(write, read, name, content):
    assert read(write({name: content}) / name) == {"all": [("a", *TEXTS)]}


def test_a_tokenized_story_gains_full_stops_as_tokens(write, read):
    story = "Owls do n't sleep .\n\nAn owl -LRB- left -RRB-\n\n@highlight\n\nOwls , awake"
    assert read(write({"a.story": story}))["all"] == [
        ("a", "Owls do n't sleep . An owl -LRB- left -RRB- .", "Owls , awake .")
    ]


def test_a_story_without_body_or_highlights_is_kept(write, read):
    folder = write({"1.story": "\n\n@highlight\n\nOwls.", "2.story": "Owls.", "10.story": ""})
    assert read(folder) == {"all": [("1", "", "Owls."), ("2", "Owls."), ("10", "")]}


def test_url_lists_give_splits_and_order_across_publishers(write, read, open_path, caplog):
    folder = write(
        {f"cnn/stories/{key(url)}.story": RAW for url in "ac"}
        | {f"dailymail/stories/{key(url)}.story": RAW for url in "bde"}
        | {
            "url_lists/all_train.txt": "c\r\nd\r\n\r\na\r\n",
            "url_lists/all_val.txt": "e\n",
            "url_lists/all_test.txt": "b",
            "url_lists/cnn_wayback_training_urls.txt": "a\nc\n",
        }
    )
    expected = {"train": "cda", "validation": "e", "test": "b"}
    assert ids(read(folder)) == {split: list(map(key, urls)) for split, urls in expected.items()}
    assert len(open_path(folder).files()) == 8
    assert not caplog.records


def test_a_publishers_own_lists_serve_when_alone(write, read):
    folder = write({f"{key('a')}.story": RAW, "cnn_wayback_validation_urls.txt": "a"})
    assert ids(read(folder)) == {"validation": [key("a")]}


def test_absent_unlisted_and_repeated_stories_are_counted(write, read, caplog):
    stories = {f"{key(url)}.story": RAW for url in "axy"}
    folder = write(stories | {"all_test.txt": "b\na\nc\na", "all_val.txt": "d"})
    assert ids(read(folder)) == {"test": [key("a")]}
    assert "test split is incomplete: 2 of the 3 files in the URL lists are absent" in caplog.text
    assert "validation split is incomplete: 1 of the 1" in caplog.text
    assert "test list repeats 1" in caplog.text
    assert "Not reading 2 files (not in the URL lists)" in caplog.text


def test_without_lists_folders_name_the_splits(write, read):
    folder = write({"train/a.story": RAW, "val/test.story": RAW})
    assert ids(read(folder)) == {"train": ["a"], "validation": ["test"]}


def test_the_fingerprint_follows_the_order_of_a_list(write, open_path):
    stories = {f"{key(url)}.story": RAW for url in "ab"}
    first, same, reordered = (
        open_path(write(stories | {"all_test.txt": urls})).fingerprint("test")
        for urls in ("a\nb", "a\r\nb\r\n", "b\na")
    )
    assert first == same != reordered


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"raw/a.story": RAW, "tokenized/a.story": RAW}, "both have the id 'a'"),
        ({"a.story": RAW, "all_test.txt": "b"}, "None of the 1 files"),
        ({"a.story": RAW, "all_test.txt": "\n"}, "lists no URLs"),
        ({"a.story": RAW, "all_test.txt": "<!DOCTYPE html>\n<html>"}, "HTML"),
        ({"a.story": "<!DOCTYPE html>\n<html>"}, "HTML"),
    ],
)
def test_mistakes_are_named(write, read, contents, message):
    with pytest.raises(InputError, match=message):
        read(write(contents))
