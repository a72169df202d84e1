import dataclasses
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import FORMAT_VERSION, read_record
from sumlab.data.cache import ExampleStore, write_examples
from sumlab.data.dataset import Dataset
from sumlab.data.file_dataset import FileDataset
from sumlab.data.sources import open_dataset
from sumlab.runs.workspace import Workspace

TEXTS = st.lists(st.text(), max_size=3).map(tuple)
EXAMPLES = st.builds(
    Example,
    id=st.text(),
    documents=TEXTS,
    references=TEXTS,
    include=TEXTS,
    query=st.none() | st.text(),
)


def caches(root):
    return sorted(root.glob("cache/examples-*"))


def read(root, data, split="train", limit=None):
    return list(Workspace(root).dataset(str(data)).examples(split, limit))


@pytest.fixture
def expected(news):
    return list(open_dataset(str(news)).examples("train"))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(EXAMPLES, max_size=4))
def test_examples_come_back_as_they_went_in(tmp_path_factory, examples):
    folder = tmp_path_factory.mktemp("cache")
    write_examples(folder, examples)
    store = ExampleStore(folder)
    assert (len(store), list(store)) == (len(examples), examples)
    assert [store[-n - 1] for n in range(len(store))] == examples[::-1]


def test_every_field_of_an_example_is_stored():
    names = [field.name for field in dataclasses.fields(Example)]
    assert " ".join(names) == "id documents references query titles answer evidence include"


def test_a_split_is_converted_once_wherever_it_lies(tmp_path, news, expected, monkeypatch):
    assert read(tmp_path, news) == expected
    (folder,) = caches(tmp_path)
    assert read_record(folder / "examples.json")["format_version"] == FORMAT_VERSION

    moved = shutil.copytree(news, tmp_path / "moved")
    source = open_dataset(str(news))
    monkeypatch.setattr(type(source), "_read", lambda *_: pytest.fail("The source was read."))
    dataset = Workspace(tmp_path).dataset(str(moved))
    assert list(dataset.examples("training")) == expected
    assert list(dataset.examples("train", 2)) == expected[:2]
    assert (dataset.count_examples("train"), dataset.store("train")[17]) == (32, expected[17])
    assert dataset.fingerprint("train") == source.fingerprint("train")
    assert caches(tmp_path) == [folder]


def test_other_content_and_another_reader_get_caches_of_their_own(tmp_path, news, monkeypatch):
    path = shutil.copytree(news, tmp_path / "news") / "train.jsonl"
    read(tmp_path, path)
    path.write_text(path.read_text().split("\n", 1)[1])
    assert len(read(tmp_path, path)) == 31
    monkeypatch.setattr(FileDataset, "reader_version", FileDataset.reader_version + 1)
    read(tmp_path, path)
    assert len(caches(tmp_path)) == 3


def test_first_rows_and_cheap_sources_convert_nothing(tmp_path, news, expected, monkeypatch):
    assert read(tmp_path, news, limit=3) == expected[:3]
    assert Workspace(tmp_path).dataset(str(news)).count_examples("train", 3) == 3
    assert len(read(tmp_path, "synthetic", "validation")) == 200
    monkeypatch.setattr(Dataset, "cheap_to_read", True)
    assert read(tmp_path, news) == expected
    assert list(tmp_path.iterdir()) == []


def test_the_cache_can_be_deleted_while_it_is_read(tmp_path, news, expected):
    examples = Workspace(tmp_path).dataset(str(news)).examples("train")
    first = next(examples)
    shutil.rmtree(tmp_path / "cache")
    assert [first, *examples] == read(tmp_path, news) == expected


@pytest.mark.parametrize("name", ["examples.bin", "offsets.bin", "examples.json"])
@pytest.mark.parametrize("cut", [True, False])
def test_a_cut_or_missing_file_is_made_again(tmp_path, news, expected, name, cut):
    read(tmp_path, news)
    path = caches(tmp_path)[0] / name
    path.write_bytes(path.read_bytes()[:-8]) if cut else path.unlink()
    assert read(tmp_path, news) == expected


@pytest.mark.parametrize(
    ("name", "position"), [("examples.bin", 500), ("offsets.bin", 8), ("offsets.bin", 15)]
)
def test_a_changed_byte_is_an_error_that_names_the_folder(tmp_path, news, name, position):
    read(tmp_path, news)
    (folder,) = caches(tmp_path)
    content = bytearray((folder / name).read_bytes())
    content[position] ^= 0x55
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{folder.name} is damaged. Delete it"):
        read(tmp_path, news)


def test_a_faulty_row_leaves_no_cache_that_could_pass_for_the_split(tmp_path, news):
    path = tmp_path / "train.jsonl"
    path.write_text((news / "train.jsonl").read_text() + "{broken\n")
    for _ in range(2):
        with pytest.raises(InputError, match="line 33"):
            read(tmp_path, path)
    assert list(tmp_path.glob("cache/examples-*/*")) == []
