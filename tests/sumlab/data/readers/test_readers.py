"""What holds whatever the format."""

import bz2
import gzip
import lzma
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.data.readers import read_table

KINDS = ["jsonl", "json", "csv", "tsv", "parquet", "xlsx"]
ROWS = [
    {"id": "007", "document": 'Malmö\'s "tram", late;\nagain.', "summary": "NA"},
    {"id": "1e5", "document": "null", "summary": "1984"},
    {"id": "2024-01-31", "document": '"Go," he said.', "summary": ""},
    {"id": "true", "document": "=1+1", "summary": "Two,\nthree."},
]
# Tables trim the spaces round a cell and read CR as LF, and XML has no control characters.
LETTERS = st.characters(exclude_categories=["Cc", "Cs", "Cn"]) | st.sampled_from("\"',;|\t\n\\ ")
TEXTS = st.text(LETTERS, max_size=12).map(lambda text: text.strip(" "))


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(texts=st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_any_text_round_trips(read, encode, kind, texts):
    rows = [{"id": f"{i:03}", "document": a, "summary": b} for i, (a, b) in enumerate(texts)]
    assert read(kind, encode(kind, rows)) == rows


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("packing", ["gz", "xz", "bz2", "zst"])
def test_compressed_files_read_alike_and_nothing_is_retyped(read, encode, kind, packing):
    assert read(f"{kind.upper()}.{packing}", encode(kind, ROWS), pack=True) == ROWS


@pytest.mark.parametrize("kind", KINDS)
def test_known_names_are_tidied_and_predictions_need_no_document(read, encode, kind):
    rows = [{"ID": "a", "Summary ": "s", "Model": "m"}]
    assert read(kind, encode(kind, rows)) == [{"id": "a", "summary": "s", "Model": "m"}]


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, max_examples=30)
@given(share=st.floats(0.01, 0.999), pack=st.sampled_from([gzip, lzma, bz2]))
def test_an_archive_cut_anywhere_is_refused(read, encode, kind, share, pack):
    data = pack.compress(encode(kind, ROWS), **({"preset": 0} if pack is lzma else {}))
    suffix = {gzip: "gz", lzma: "xz", bz2: "bz2"}[pack]
    with pytest.raises(InputError, match="truncated, corrupt"):
        read(f"{kind}.{suffix}", data[: int(len(data) * share)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_anywhere_is_refused_unless_its_format_cannot_tell(read, encode, kind):
    data = encode(kind, ROWS)
    for end in range(1, len(data), len(data) // 200 + 1):
        try:
            rows = read(kind, data[:end])
        except InputError as error:
            assert len(str(error).splitlines()) <= 2
            continue
        assert kind in ("jsonl", "csv", "tsv")
        assert rows[:-1] == ROWS[: max(len(rows) - 1, 0)]
        for cut, whole in zip(rows[-1:], ROWS[len(rows) - 1 :], strict=False):
            assert whole["summary"].startswith(cut["summary"])
            assert whole == cut | ({} if kind == "jsonl" else {"summary": whole["summary"]})


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(share=st.floats(0, 0.999), noise=st.binary(min_size=1, max_size=4))
def test_damage_never_gives_a_traceback(read, encode, kind, share, noise):
    data = encode(kind, ROWS)
    at = int(len(data) * share)
    try:
        rows = read(kind, data[:at] + noise + data[at + len(noise) :])
    except InputError as error:
        assert f"a.{kind}" in str(error)
    else:
        assert kind != "xlsx" or rows == ROWS  # The one format that always has checksums.


@pytest.mark.parametrize("suffix", [*KINDS, "csv.gz", "parquet.zst"])
def test_a_web_page_is_named(read, suffix):
    with pytest.raises(InputError, match="is an HTML web page"):
        read(suffix, "<!DOCTYPE html><html><title>Quota exceeded</title></html>")


@pytest.mark.parametrize("kind", KINDS[:-1])  # Excel's cells end at 32,767 characters.
def test_a_long_patent_is_within_the_limit(read, encode, kind):
    rows = [{"document": 'A "claim", of sorts.\n' * 250_000, "summary": "s"}]
    assert read(kind, encode(kind, rows)) == rows


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_one_long_record_among_short_ones_is_refused(read, encode, kind, monkeypatch):
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(InputError, match="longer than the limit"):
        read(kind, encode(kind, [*ROWS, ROWS[0] | {"document": "a\n" * 600}]))


@pytest.mark.parametrize(
    ("suffix", "start", "filler"),
    [
        ("jsonl", '{"text": "', "a"),
        ("json", '[{"text": [', '"a",\n'),
        ("json", '{"data": [{"text": "', "a"),
        ("csv", "id,text\n1,", "a"),
        ("csv", 'id,text\n1,"', "a line of an endless cell\n"),
        ("tsv", 'id\ttext\n1\t"a ""b"""\n2\t"', "a line of an endless cell\n"),
    ],
)
def test_an_endless_record_is_refused_before_its_end(read, monkeypatch, suffix, start, filler):
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 100_000)
    # Reading to the end would find the archive cut, and say so instead.
    data = gzip.compress((start + filler * (2_000_000 // len(filler))).encode())[:-9]
    with pytest.raises(InputError, match="longer than the limit"):
        read(f"{suffix}.gz", data)


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet"])
def test_nesting_is_limited(read, encode, kind):
    value = "a"
    for _ in range(streams.MAX_NESTING - 1):
        value = [value]
    rows = [{"text": "d", "extra": value}]
    assert read(kind, encode(kind, rows)) == rows
    with pytest.raises(InputError, match="nested deeper"):
        read(kind, encode(kind, [{"text": "d", "extra": [value]}]))


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "tsv"])
def test_memory_does_not_follow_the_size_of_the_file(tmp_path, encode, kind):
    path = tmp_path / f"a.{kind}"
    path.write_bytes(encode(kind, [{"text": "word " * 1000, "summary": "s"}] * 1000))
    next(read_table(path))  # Imports are not to count.
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_table(path)) == 1000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
