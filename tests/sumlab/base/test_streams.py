import gzip

import pytest

from sumlab.base import streams
from sumlab.base.errors import InputError

LINES = ["id;Größe\r\n", "\r", "“Café” – 5 €\x0c\n", "„groß“"]


@pytest.fixture
def file(tmp_path):
    def write(content, name="a.txt"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        *(("", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "cp1252")),
        *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")),
    ],
)
def test_encodings_are_told_apart(file, caplog, mark, encoding):
    path = file(gzip.compress((mark + "".join(LINES)).encode(encoding)), "a.txt.gz")
    assert list(streams.read_lines(path)) == LINES
    assert ("Windows-1252" in caplog.text) == (encoding == "cp1252")
    assert streams.read_text(path) == "id;Größe\n\n“Café” – 5 €\x0c\n„groß“"


def test_windows_1252_may_show_late(file):
    text = "plain\n" * 30_000 + "café\n"
    assert streams.read_text(file(text.encode("cp1252"))) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, мир", "cp1251"),
        ("今天下雨了", "gbk"),
        ("un café", "mac_roman"),
        ("było", "cp1250"),
    ],
)
def test_other_encodings_have_to_be_named(file, text, encoding):
    path = file(text.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        streams.read_text(path)
    assert streams.read_text(path, encoding) == text


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        ("é\n".encode() + "é\n".encode("cp1252"), None, "line 2: only part of the text is UTF-8"),
        ("é\n".encode("cp1252") + "é\n".encode(), None, "line 2: only part of the text is UTF-8"),
        ("café".encode()[:-1], None, "line 1: only part"),
        (b"a line of ordinary text\n\0", None, "line 2: a zero byte"),
        (bytes(9) + b"text", None, "line 1: a zero byte"),
        (b"a\n\xe9\n", "utf-8", "line 2: not valid utf-8"),
        ("ab".encode("utf-16")[:-1], None, "not valid utf-16"),
        (b"a", "hex", "not a text encoding"),
    ],
)
def test_damaged_text_is_refused(file, content, encoding, message):
    with pytest.raises(InputError, match=message):
        streams.read_text(file(content), encoding)


def test_the_limit_is_exact(file, monkeypatch):
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 4)
    assert list(streams.read_lines(file(b"\xef\xbb\xbfab\r\nabcd"))) == ["ab\r\n", "abcd"]
    with pytest.raises(InputError, match="line 2: a record is longer"):
        list(streams.read_lines(file(b"a\nabcde")))
    with pytest.raises(InputError, match="a record is longer"):
        streams.read_text(file(b"a\nb\nc"))


def test_a_callers_error_is_not_taken_for_damage(file):
    with pytest.raises(EOFError), streams.open_binary(file(b"text")):
        raise EOFError


def test_failed_downloads_are_named(file):
    with pytest.raises(InputError, match="HTML web page"):
        streams.read_text(file(b"\n<!-- x --><!DOCTYPE html>\n<html>", "a.txt.gz"))
    with pytest.raises(InputError, match="Git LFS pointer"):
        streams.refuse_web_page(file(b"version https://git-lfs.github.com/spec/v1\n"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_short_text_in_unmarked_utf16_keeps_its_byte_order(file, encoding):
    assert streams.read_text(file("UNK".encode(encoding))) == "UNK"
