import gzip
import hashlib
import io
import itertools
import json
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboardX.record_writer import masked_crc32c

from sumlab.base.errors import InputError
from sumlab.data import layout
from sumlab.data.native import claims

RAW = (
    "(CNN) -- Owls nest here.\n\nAn owl at dusk\n\n“They hoot.”\n\n"
    "@highlight\n\nOwls nest\n\n@highlight\n\nDo they hoot?"
)
STORY_TEXTS = ("(CNN) -- Owls nest here. An owl at dusk. “They hoot.”", "Owls nest.\nDo they hoot?")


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
    assert read(write({name: content}) / name) == {"all": [("a", *STORY_TEXTS)]}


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


def field(number, content):
    """A length-delimited protobuf field, written without the library that reads it."""
    length, digits = len(content), []
    while length > 127:
        length, low = divmod(length, 128)
        digits.append(128 + low)
    return bytes([number << 3 | 2, *digits, length]) + content


def message(**features):
    entries = (
        field(1, field(1, name.encode()) + field(2, field(1, field(1, value))))
        for name, value in features.items()
    )
    return field(1, b"".join(entries))


def framed(payload):
    return struct.pack("<q", len(payload)) + payload


def record(article, sentences=("b .",)):
    abstract = " ".join(f"<s> {sentence} </s>" for sentence in sentences)
    return framed(message(article=article.encode(), abstract=abstract.encode()))


SENTENCE = st.lists(st.text("aé字.'", min_size=1), min_size=1, max_size=4).map(" ".join)
PAIRS = st.lists(st.tuples(st.text(max_size=200), st.lists(SENTENCE, max_size=3)), min_size=1)
QUICK = settings(derandomize=True, deadline=None, max_examples=50)


def expected(pairs):
    return [(str(i), text, "\n".join(sentences)) for i, (text, sentences) in enumerate(pairs)]


@QUICK
@given(PAIRS)
def test_records_read_back_with_a_sentence_a_line(write, read, pairs):
    folder = write({"val.bin": b"".join(itertools.starmap(record, pairs))})
    assert read(folder) == {"validation": expected(pairs)}


@QUICK
@given(PAIRS, st.data())
def test_a_cut_is_an_error_unless_it_falls_between_records(write, read, pairs, data):
    records = list(itertools.starmap(record, pairs))
    ends = list(itertools.accumulate(map(len, records)))
    cut = data.draw(st.integers(0, ends[-1]) | st.sampled_from(ends))
    folder = write({"a.bin": b"".join(records)[:cut]})
    if cut in ends:
        assert read(folder)["all"] == expected(pairs[: ends.index(cut) + 1])
    else:
        number = 1 + sum(end < cut for end in ends)
        with pytest.raises(InputError, match=f"record {number} is cut off" if cut else "is empty"):
            read(folder)


def test_every_cut_of_a_compressed_file_is_an_error(write, read):
    packed = gzip.compress(record("a .") * 2)
    assert len(read(write({"a.bin.gz": packed}))["all"]) == 2
    for cut in range(len(packed)):
        with pytest.raises(InputError, match=r"truncated|is empty"):
            read(write({"a.bin.gz": packed[:cut]}))


def test_every_inverted_byte_is_an_error(write, read):
    whole = record("a .") * 2
    for index, byte in enumerate(whole):
        with pytest.raises(InputError):
            read(write({"a.bin": whole[:index] + bytes([byte ^ 255]) + whole[index + 1 :]}))


def test_chunks_are_read_in_order_unless_their_whole_is_there(write, read, caplog):
    chunks = {
        f"chunked/{split}_00{i}.bin": record(f"{i}") for split in ("train", "test") for i in (1, 0)
    }
    folder = write(chunks | {"train.bin": record("0") + record("1"), "vocab": "the 5\n"})
    examples = [("0", "0", "b ."), ("1", "1", "b .")]
    assert read(folder) == read(folder / "chunked") == {"train": examples, "test": examples}
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_other_features_can_be_named(write, read):
    folder = write({"a.bin": framed(message(article=b"a", title=b"t", url=b"u"))})
    with pytest.raises(InputError, match=r"--summary_column as one of .*: article, title, url"):
        read(folder)
    assert read(folder, document_column="url", summary_column="title") == {"all": [("0", "u", "t")]}


def test_articles_alone_have_no_references(write, read):
    assert read(write({"a.bin": framed(message(article=b"a"))})) == {"all": [("0", "a")]}


def tfrecord(payload):
    length = struct.pack("<Q", len(payload))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (length, payload))


def archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("archive/version", "3")
    return buffer.getvalue()


FAULTS = {
    "looks like a TFRecord": tfrecord(message(article=b"a", abstract=b"b")),
    "weights or a zip archive": archive(),
    "a model's weights": b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.",
    "model as --model": safetensors.numpy.save({"weight": np.zeros(2)}),
    "HTML": b"<!DOCTYPE html><html>Quota exceeded</html>",
    "record 2 claims 4,611,686,018,427,387,904 bytes": record("a") + struct.pack("<q", 1 << 62),
    "record 1 claims": struct.pack("<q", -1),
    "record 2 is not a tf.Example": record("a") + bytes(64),
    "'article' is not utf-8": framed(message(article=b"\xff")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_and_impostors_are_named(write, read, fault):
    with pytest.raises(InputError, match=fault):
        read(write({"a.bin": FAULTS[fault]}))


ARTICLES = {"articles/000001_article.txt": "b b .", "articles/000000_article.txt": "a a .\n"}
REFERENCES = {
    "reference/000001_reference.txt": "b .",
    "reference/000000_reference.txt": "a .\r\nc .\r\n",
}
DECODED = {"decoded/000000_decoded.txt": "x .", "decoded/000001_decoded.txt": "y ."}


def test_articles_are_joined_to_references(write, read):
    folder = write(ARTICLES | REFERENCES | DECODED)
    assert read(folder) == {"all": [("000000", "a a .", "a .\nc ."), ("000001", "b b .", "b .")]}
    assert read(folder / "articles") == {"all": [("000000", "a a ."), ("000001", "b b .")]}


def test_references_without_articles_have_empty_documents(write, read):
    folder = write(REFERENCES | DECODED | {"ROUGE_results.txt": "ROUGE-1:"})
    examples = [("000000", "", "a .\nc ."), ("000001", "", "b .")]
    assert read(folder) == read(folder / "reference") == {"all": examples}


def test_a_missing_side_is_named(write, read):
    with pytest.raises(InputError, match="2 articles and 1 references; one side lacks 000001"):
        read(write(ARTICLES | {"reference/000000_reference.txt": "a ."}))


def test_a_systems_summaries_are_not_data(write, read):
    with pytest.raises(InputError, match="Give it as --predictions"):
        read(write(DECODED))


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
XSUM_TEXTS = ("The weir held.\nEmail was down.", "A town stayed dry.")


@pytest.mark.parametrize("end", ["\n", "\r\n", " \n"])
def test_both_layouts_read_alike_without_the_sharing_menu(write, read, end):
    folder = write({"007.summary": SUMMARY.replace("\n", end), "8.data": DATA.replace("\n", end)})
    assert read(folder) == {"all": [("007", *XSUM_TEXTS), ("8", *XSUM_TEXTS)]}


def test_an_article_without_a_body_is_kept(write, read):
    assert read(write({"1.data": DATA.replace(BODY, "")})) == {"all": [("1", "", XSUM_TEXTS[1])]}


def test_the_split_file_gives_splits_and_order_and_absences_are_reported(write, read, caplog):
    splits = {"test": ["3", "9", "1"], "train": [2], "validation": []}
    articles = {f"bbc/{key}.summary": SUMMARY for key in "1234"}
    folder = write(articles | {SPLITS: json.dumps(splits)})
    assert claims(list(layout.walk(folder)), folder)
    assert read(folder) == {
        "train": [("2", *XSUM_TEXTS)],
        "test": [("3", *XSUM_TEXTS), ("1", *XSUM_TEXTS)],
    }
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
