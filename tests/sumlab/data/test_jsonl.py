import contextlib
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.data.jsonl import read_rows, write_rows

MAGIC = {".gz": b"\x1f\x8b", ".xz": b"\xfd7zXZ", ".bz2": b"BZh", ".zst": b"\x28\xb5\x2f\xfd"}
ROWS = [{"id": i, "document": f"Tram {i * i} left for Malmö."} for i in range(300)]


def rows_of(path):
    return [row for _, row in read_rows(path)]


@pytest.mark.parametrize("suffix", MAGIC)
def test_archives_round_trip_and_concatenate(tmp_path, suffix):
    path = tmp_path / f"a.jsonl{suffix}"
    assert write_rows(path, iter(ROWS)) == 300
    assert path.read_bytes().startswith(MAGIC[suffix])
    path.write_bytes(path.read_bytes() * 2)
    assert rows_of(path) == ROWS * 2


@pytest.mark.parametrize("suffix", MAGIC)
@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-3], lambda b: b[:200], lambda b: b[:12] + bytes(99), lambda b: b"text" * 9],
    ids=["no-end", "cut", "zeroed", "not-packed"],
)
def test_damaged_archives_are_refused(tmp_path, suffix, damage):
    path = tmp_path / f"a.jsonl{suffix}"
    write_rows(path, ROWS)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="truncated, corrupt"):
        rows_of(path)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text(st.characters() | st.sampled_from("\n\r\0\x85\u2028\ufeff")), max_size=4))
def test_any_text_round_trips_on_one_line(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    rows = [{"text": text} for text in texts]
    write_rows(path, rows)
    assert rows_of(path) == json.loads(json.dumps(rows))
    assert len(path.read_text("utf-8").splitlines()) == len(rows)


def test_windows_files_and_blank_lines_keep_their_line_numbers(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_bytes('\ufeff{"a": "x\u2028y"}\r\n\r\n \n\ufeff{"a": 2}'.encode())
    assert list(read_rows(path)) == [(1, {"a": "x\u2028y"}), (4, {"a": 2})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{}\n{"a": 1', "line 2: not valid JSON"),
        (b"{}\n7", "line 2: 7 is not a JSON object"),
        (b"[\n{}\n]", "line 1: .* is not a JSON object"),
        ('{}\n{"a": "Привет"}'.encode("cp1251"), "line 2: neither UTF-8 nor"),
        (b'{}\n{"a": 1, "a": 2}', "line 2: the key 'a' occurs twice"),
        (b'{}\r{"a": 1\r{}', "line 2: not valid JSON"),
        (b'{"a": ' + b"1" * 5000 + b"}", "line 1: a number is too long"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults_name_the_file_and_line(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=f"a.jsonl, {message}"):
        rows_of(tmp_path / "a.jsonl")


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        rows_of(tmp_path / "a.jsonl.gz")


def test_a_file_can_be_rewritten_from_itself_and_survives_a_failure(tmp_path):
    path = tmp_path / "a.jsonl"
    write_rows(path, ROWS)
    with pytest.raises(ZeroDivisionError):
        write_rows(path, ({"a": 1 / n} for n in (1, 0)))
    write_rows(path, (row for _, row in read_rows(path)))
    assert rows_of(path) == ROWS


def test_standard_output_is_utf8_whatever_the_locale():
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as out:
        assert write_rows(None, [{"a": "ö"}]) == 1
    assert out.buffer.getvalue() == '{"a": "ö"}\n'.encode()
    with contextlib.redirect_stdout(io.StringIO()) as text:
        write_rows(None, [{"a": "ö"}])
    assert text.getvalue() == '{"a": "ö"}\n'
