import hashlib
import os
import stat
import subprocess
import sys

import pytest

from sumlab.base.errors import InputError
from sumlab.base.files import atomic_write, hash_files, read_json, write_json


def test_the_target_changes_only_at_the_end_and_keeps_its_mode(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("old")
    path.chmod(0o600)
    with atomic_write(path) as temporary:
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["old.txt", "new.txt", "new/folders/new.txt"])
def test_a_failure_loses_nothing_and_leaves_nothing(tmp_path, name):
    old = tmp_path / "old.txt"
    old.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / name) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "old"


def test_a_link_is_written_through(tmp_path):
    link = tmp_path / "link.json"
    link.symlink_to("real.json")
    write_json(link, [1])
    assert link.is_symlink()
    assert read_json(tmp_path / "real.json") == [1]


def test_a_pipe_is_written_directly(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with atomic_write(pipe) as given:
        assert given == pipe
    assert pipe.is_fifo()


def test_standard_output_redirected_to_a_file_is_not_replaced(tmp_path):
    code = "from sumlab.base.files import write_json; write_json('/dev/stdout', 7)"
    with (tmp_path / "out").open("w+") as out:
        subprocess.run([sys.executable, "-c", code], stdout=out, check=True)
        assert out.read() == "7\n"


def test_impossible_targets_are_input_errors(tmp_path):
    with pytest.raises(InputError, match="it is a folder"):
        write_json(tmp_path, 1)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        write_json(tmp_path / "file" / "below.json", 1)


def test_json_is_indented_utf8(tmp_path):
    path = tmp_path / "deep" / "value.json"
    write_json(path, {"town": "Łódź"})
    assert path.read_bytes() == '{\n  "town": "Łódź"\n}\n'.encode()
    assert read_json(path) == {"town": "Łódź"}


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot read"), (b'{\n"a": }', "line 2: not valid JSON"), (b'"\xe9"', "not UTF-8")],
)
def test_bad_json_names_its_fault(tmp_path, content, message):
    if content:
        (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_json(tmp_path / "a.json")


def test_the_hash_is_that_of_the_contents(tmp_path):
    (tmp_path / "a").write_bytes(b"x" * 1_500_000)
    (tmp_path / "b").write_bytes(b"y")
    expected = hashlib.sha256(b"x" * 1_500_000 + b"y").hexdigest()
    assert hash_files([tmp_path / "a", tmp_path / "b"]) == expected
