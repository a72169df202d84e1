import gzip
import io
import itertools
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboardX.record_writer import masked_crc32c

from sumlab.base.errors import InputError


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
