"""Prepared folders: finding them, their metadata, and the records of both containers."""

import copy
import itertools
import json
import shutil
import struct

import pytest
import tensorflow_datasets.public_api as real
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.streams import MAX_RECORD_BYTES
from sumlab.data import tfds, tfds_folder
from sumlab.data.options import ReadOptions
from sumlab.data.tfds_folder import _parse_example, _read_array_record, _read_tfrecord
from tests.sumlab.data.remote import PAGE, checksum, frame, numbered, numbers, prepare, serialize
from tests.sumlab.data.remote import server as server

both_formats = pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
XSUM = {"train": [numbered(0, 3), numbered(3, 5)], "test": [numbered(5, 7)]}


def first(tmp_path, place, row, options=None):
    folder = prepare(tmp_path, place, {"test": [[row]]})
    return next(tfds.open_prepared(folder, options).examples("test"))


@both_formats
def test_a_split_is_its_shards_in_order(tmp_path, file_format):
    dataset = tfds.open_prepared(prepare(tmp_path, "xsum/1.1.0", XSUM, file_format))
    examples = list(dataset.examples("train"))
    assert (dataset.name, dataset.splits) == ("xsum", ("train", "test"))
    assert examples[3] == Example(id="3", documents=("Text 3.",), references=("Gist 3.",))
    assert numbers(examples) == [0, 1, 2, 3, 4]
    assert (dataset.count_examples("train"), dataset.count_examples("train", 2)) == (5, 2)
    alone = [numbers(copy.deepcopy(part)()) for part in dataset.parts("train")]
    assert alone == [[0, 1, 2], [3, 4]]


def test_folders_are_searched_in_order_for_the_newest_version(tmp_path):
    def found(spec, data_dir=None):
        return numbers(tfds.open_tfds(spec, data_dir).examples("test"))

    prepare(tmp_path / "home/tensorflow_datasets", "xsum/1.9.0", {"test": [numbered(0, 1)]})
    prepare(tmp_path / "home/tensorflow_datasets", "xsum/1.10.0", {"test": [numbered(1, 2)]})
    assert found("xsum") == [1]
    prepare(tmp_path / "tfds", "xsum/1.1.0", {"test": [numbered(2, 3)]})
    prepare(tmp_path / "data", "xsum/1.0.0", {"test": [numbered(3, 4)]})
    assert found("xsum") == [2]
    assert found("xsum", str(tmp_path / "data")) == [3]
    assert found("xsum:1.9.0") == found("xsum:1.9.*") == [0]


def test_configs(tmp_path):
    root = tmp_path / "tfds"
    papers = {"test": [numbered(0, 1, "article", "abstract")]}
    posts = {"train": [[{"documents": "Post.", "tldr": "Long.", "title": "Short."}] * 10]}
    for config in ("arxiv", "pubmed"):
        prepare(root, f"scientific_papers/{config}/1.1.1", papers)
    for config in ("short", "long"):
        prepare(root, f"reddit_tifu/{config}/1.1.2", posts)

    assert tfds.open_tfds("scientific_papers/pubmed").name == "pubmed"
    assert tfds.open_tfds("arxiv").name == "arxiv"
    with pytest.raises(InputError, match=r"several configs.*arxiv, pubmed"):
        tfds.open_tfds("scientific_papers")
    for dataset, name, summary in [
        (tfds.open_tfds("reddit_tifu"), "reddit_tifu", "Long."),
        (tfds.open_prepared(root / "reddit_tifu"), "reddit_tifu", "Long."),
        (tfds.open_tfds("reddit_tifu/short"), "reddit_tifu/short", "Short."),
    ]:
        assert (dataset.name, next(dataset.examples("test")).references) == (name, (summary,))


def test_only_tfds_folders_count_as_prepared(tmp_path):
    root = tmp_path / "data"
    folder = prepare(root, "wikihow/all/1.2.0", {"test": [numbered(0, 1)]})
    prepare(root, "xsum/1.1.0", XSUM)
    assert all(map(tfds.open_prepared, (folder, folder.parent, folder.parent.parent)))
    saved = tmp_path / "saved" / "1.0.0"
    saved.mkdir(parents=True)
    info = {"builder_name": "xsum", "splits": {"train": {"name": "train"}}, "features": {}}
    (saved / "dataset_info.json").write_text(json.dumps(info))
    others = (root, saved, saved.parent, tmp_path / "absent", saved / "dataset_info.json")
    assert not any(map(tfds.open_prepared, others))


@pytest.mark.parametrize("total", [10, 15, 25, 37])
@pytest.mark.parametrize(
    ("place", "fields", "slices"),
    [
        ("reddit_tifu/long/1.1.2", ("documents", "tldr"), [":80%", "80%:90%", "90%:"]),
        ("billsum/3.0.0", ("text", "summary"), [":90%", "90%:"]),
    ],
)
def test_cuts_are_those_of_tfds(tmp_path, total, place, fields, slices):
    rows = numbered(0, total, *fields)
    folder = prepare(tmp_path, place, {"train": [rows[:4], rows[4:-2], rows[-2:]]})
    dataset = tfds.open_prepared(folder)
    info = real.core.SplitInfo(name="train", shard_lengths=[total], num_bytes=0)
    assert len({dataset.fingerprint(split) for split in dataset.splits}) == len(slices)
    for split, part in zip(dataset.splits, slices, strict=True):
        instruction = real.core.ReadInstruction.from_spec(f"train[{part}]")
        [cut] = instruction.to_absolute(real.core.SplitDict([info]))
        assert numbers(dataset.examples(split)) == list(range(total))[cut.from_ : cut.to]


def test_multi_news_has_several_documents_and_a_sentence_a_line(tmp_path):
    row = {"document": "One.\nMore. ||||| Two. |||||", "summary": "Dr. Li left. She came back."}
    example = first(tmp_path, "multi_news/2.1.0", row)
    assert example.documents == ("One.\nMore.", "Two.")
    assert example.references == ("Dr. Li left.\nShe came back.",)


@pytest.mark.parametrize(
    "highlights", ["Up. Out .\n\n Down .", "<s> Up. Out . </s> <s> Down . </s>"]
)
def test_marked_sentences_are_not_split_again(tmp_path, highlights):
    row = {"article": "Text.", "highlights": highlights, "id": "007"}
    example = first(tmp_path, "cnn_dailymail/plain_text/3.0.0", row)
    assert (example.id, example.references) == ("007", ("Up. Out .\nDown .",))


def test_c4_has_no_references(tmp_path):
    example = first(tmp_path, "c4/en/3.1.0", {"text": "A page.", "url": "here"})
    assert example == Example(id="0", documents=("A page.",))


def test_column_options(tmp_path):
    row = {"text": "Bill.", "summary": "Gist.", "title": "Act", "image": b"\xff"}
    options = ReadOptions(summary_column="title")
    assert first(tmp_path, "billsum/3.0.0", row, options).references == ("Act",)
    with pytest.raises(InputError, match=r"no `name`.\n.*--summary_column.*text, title"):
        first(tmp_path, "billsum/3.0.0", row, ReadOptions(summary_column="name"))
    options = ReadOptions(document_column="summary", summary_column="title")
    example = first(tmp_path, "laws/1.0.0", row, options)
    assert (example.text, example.references) == ("Gist.", ("Act",))


def test_a_sequence_of_one_is_still_a_list(tmp_path):
    folder = prepare(tmp_path, "notes/1.0.0", {"test": [[{"documents": "One.", "summary": "A"}]]})
    text = real.features.Text
    features = {"documents": real.features.Sequence(text()), "summary": text()}
    real.features.FeaturesDict(features).save_config(str(folder))
    [(_, row)] = tfds.open_prepared(folder).shards("test")[0].rows()
    assert row == {"documents": ["One."], "summary": "A"}


@both_formats
def test_a_missing_shard_is_named_before_any_is_read(tmp_path, file_format):
    folder = prepare(tmp_path, "xsum/1.1.0", XSUM, file_format)
    next(folder.glob("*train*00001-of*")).unlink()
    dataset = tfds.open_prepared(folder)
    for use in (dataset.fingerprint, lambda split: next(dataset.examples(split))):
        with pytest.raises(InputError, match=r"lacks 1 of its 2 shards.*00001-of-00002"):
            use("train")
    assert numbers(dataset.examples("test")) == [5, 6]


@both_formats
@pytest.mark.parametrize("claimed", [1, 3])
def test_a_count_that_disagrees_is_named(tmp_path, file_format, claimed):
    info = prepare(tmp_path, "xsum/1.1.0", XSUM, file_format) / "dataset_info.json"
    info.write_text(info.read_text().replace('["2"]', f'["{claimed}"]'))
    with pytest.raises(InputError, match=f"holds 2 records, but dataset_info.json says {claimed}"):
        list(tfds.open_prepared(info.parent).examples("test"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"tfrecord"', '"parquet"', "parquet format, which is not supported"),
        ("shardLengths", "numShards", "does not describe its shards"),
        ("}", "", "not valid JSON"),
    ],
)
def test_unusable_metadata_is_named(tmp_path, old, new, message):
    info = prepare(tmp_path / "tfds", "xsum/1.1.0", XSUM) / "dataset_info.json"
    info.write_text(info.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        tfds.open_tfds("xsum")


def test_a_short_copy_is_reported_once(tmp_path, caplog):
    dataset = tfds.open_prepared(prepare(tmp_path, "xsum/1.1.0", XSUM))
    assert list(dataset.examples("test")) == list(dataset.examples("test"))
    assert caplog.text.count("has 2 examples; the official one has 11,334") == 1


@pytest.mark.parametrize("limit", [0, tfds_folder._HASH_WHOLE_BYTES])
def test_fingerprints_follow_content_and_options(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(tfds_folder, "_HASH_WHOLE_BYTES", limit)
    folder = prepare(tmp_path, "xsum/1.1.0", XSUM)
    before = tfds.open_prepared(folder).fingerprint("test")
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert tfds.open_prepared(moved).fingerprint("test") == before
    assert tfds.open_prepared(moved, ReadOptions(id_column="summary")).fingerprint("test") != before
    next(moved.glob("*test*")).write_bytes(b"".join(frame(serialize(r)) for r in numbered(6, 8)))
    assert tfds.open_prepared(moved).fingerprint("test") != before


def test_a_large_split_is_fingerprinted_without_being_read(tmp_path, monkeypatch):
    folder = prepare(tmp_path, "c4/en/3.1.0", {"train": [[{"text": "A page."}]]})
    with next(folder.glob("*train*")).open("r+b") as file:
        file.truncate(tfds_folder._HASH_WHOLE_BYTES + 1)  # Sparse, so it takes no room.
    monkeypatch.setattr(tfds_folder, "hash_files", lambda paths: pytest.fail("It was read whole."))
    assert len(tfds.open_prepared(folder).fingerprint("train")) == 64


quick = settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
some_records = st.lists(st.binary(max_size=20), min_size=1, max_size=3)


def read(tmp_path, content, reader=_read_tfrecord):
    """The records up to the first error, and that error's message."""
    path = tmp_path / "shard"
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
    path.write_bytes(content)
    records = []
    try:
        records.extend(reader(path))
    except InputError as error:
        return records, str(error)
    return records, None


def test_the_checksum_is_the_masked_crc32c():
    crc = 0xE3069283  # The standard check value.
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    assert checksum(b"123456789") == struct.pack("<I", masked)


@quick
@given(st.lists(st.binary(max_size=200), max_size=6))
def test_tfrecords_come_back(tmp_path, records):
    assert read(tmp_path, b"".join(map(frame, records))) == (records, None)


@quick
@given(some_records)
def test_a_cut_anywhere_inside_a_record_is_named(tmp_path, records):
    content = b"".join(map(frame, records))
    ends = list(itertools.accumulate(len(record) + 16 for record in records))
    for size in range(1, len(content)):
        whole = sum(end <= size for end in ends)
        found, error = read(tmp_path, content[:size])
        assert found == records[:whole]
        assert error is None if size in ends else f"truncated in record {whole + 1}" in error


@quick
@given(some_records, st.integers(1, 255))
def test_a_flipped_byte_anywhere_is_named(tmp_path, records, bits):
    content = b"".join(map(frame, records))
    ends = list(itertools.accumulate(len(record) + 16 for record in records))
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= bits
        whole = sum(end <= place for end in ends)
        found, error = read(tmp_path, damaged)
        assert found == records[:whole]
        assert f"corrupt: record {whole + 1} fails" in error


def test_an_oversized_record_is_refused_unread(tmp_path):
    length = struct.pack("<Q", MAX_RECORD_BYTES + 1)
    assert "longer than the limit of 64 M" in read(tmp_path, length + checksum(length))[1]


@pytest.mark.parametrize("reader", [_read_tfrecord, _read_array_record])
def test_a_web_page_is_named(tmp_path, reader):
    assert "HTML web page" in read(tmp_path, PAGE, reader)[1]


def test_damage_to_an_array_record_is_named_or_harmless(tmp_path):
    rows = numbered(0, 3)
    folder = prepare(tmp_path, "notes/1.0.0", {"train": [rows]}, "array_record")
    content = next(folder.glob("*array_record*")).read_bytes()
    records = list(map(serialize, rows))
    assert read(tmp_path, content, _read_array_record) == (records, None)
    for size in (0, 100, len(content) // 2, len(content) - 1):
        assert "truncated" in read(tmp_path, content[:size], _read_array_record)[1]
    errors = 0
    for place in range(0, 500, 7):  # The rest is nearly all padding.
        damaged = bytearray(content)
        damaged[place] ^= 0x55
        found, error = read(tmp_path, damaged, _read_array_record)
        assert found == records if error is None else "corrupt" in error
        errors += error is not None
    assert errors > 20


@quick
@given(st.dictionaries(st.text("abc/", min_size=1), st.text(max_size=20), max_size=4))
def test_rows_come_back(row):
    assert _parse_example(serialize(row), (), "here") == row


def test_a_record_that_is_no_example_is_named():
    with pytest.raises(InputError, match=r"here: not a tf\.Example"):
        _parse_example(b"\xff\xff\xff", (), "here")


def test_a_bucket_is_not_taken_for_a_local_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TFDS_DATA_DIR", "gs://bucket/tfds")
    prepare(tmp_path / "home/tensorflow_datasets", "xsum/1.1.0", XSUM)
    assert numbers(tfds.open_tfds("xsum").examples("test")) == [5, 6]
    assert "Not looking in $TFDS_DATA_DIR, gs://bucket/tfds. Mount it" in caplog.text
