import itertools
import struct

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.base.streams import MAX_RECORD_BYTES
from sumlab.data.tfds.records import parse_example, read_array_record, read_tfrecord
from tests.sumlab.data.remote.folders import PAGE, checksum, frame, numbered, prepare, serialize

quick = settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
some_records = st.lists(st.binary(max_size=20), min_size=1, max_size=3)


def read(tmp_path, content, reader=read_tfrecord):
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
    assert "over the limit of 64 MiB" in read(tmp_path, length + checksum(length))[1]


@pytest.mark.parametrize("reader", [read_tfrecord, read_array_record])
def test_a_web_page_is_named(tmp_path, reader):
    assert "HTML web page" in read(tmp_path, PAGE, reader)[1]


def test_damage_to_an_array_record_is_named_or_harmless(tmp_path):
    rows = numbered(0, 3)
    folder = prepare(tmp_path, "notes/1.0.0", {"train": [rows]}, "array_record")
    content = next(folder.glob("*array_record*")).read_bytes()
    records = list(map(serialize, rows))
    assert read(tmp_path, content, read_array_record) == (records, None)
    for size in (0, 100, len(content) // 2, len(content) - 1):
        assert "truncated" in read(tmp_path, content[:size], read_array_record)[1]
    errors = 0
    for place in range(0, 500, 7):  # The rest is nearly all padding.
        damaged = bytearray(content)
        damaged[place] ^= 0x55
        found, error = read(tmp_path, damaged, read_array_record)
        assert found == records if error is None else "corrupt" in error
        errors += error is not None
    assert errors > 20


@quick
@given(st.dictionaries(st.text("abc/", min_size=1), st.text(max_size=20), max_size=4))
def test_rows_come_back(row):
    assert parse_example(serialize(row), (), "here") == row


def test_a_record_that_is_no_example_is_named():
    with pytest.raises(InputError, match=r"here: not a tf\.Example"):
        parse_example(b"\xff\xff\xff", (), "here")
