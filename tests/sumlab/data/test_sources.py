import csv
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.data import synthetic
from sumlab.data.jsonl import write_rows
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Writes files in a fresh working folder, each with one row whose document is its name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUMLAB_DATA_DIR", raising=False)
    return lambda *names: [write_rows(Path(name), [{"document": name}]) for name in names]


def contents(spec, data_dir=None):
    dataset = open_dataset(spec, data_dir)
    return {split: [e.text for e in dataset.examples(split)] for split in dataset.splits}


@pytest.mark.parametrize(
    "expected",
    [
        {"train": ["d/train-2.jsonl.xz", "d/train-10.jsonl.xz"], "validation": ["d/dev.jsonl"]},
        {"validation": ["d/val/0.jsonl", "d/val/1.jsonl"], "test": ["d/test/train_fares.jsonl"]},
        {"train": ["d/data/news_Train.json"], "validation": ["d/data/news.valid.ndjson.gz"]},
        {"train": ["d/training_data/train.jsonl"], "test": ["d/training_data/test.jsonl"]},
        {"train": ["d/test/train.jsonl"], "test": ["d/test/test.jsonl"]},
        {"train": ["d/TrainSet.jsonl"], "test": ["d/testing_data.jsonl"]},
        {"train": ["d/train/cnn/a.jsonl", "d/train/mail.jsonl"]},
        {"train": [f"d/train-00{i}.jsonl" for i in (0, 7)], "test": ["d/test-000.jsonl"]},
        {"train": ["d/train-0-of-2-ab.jsonl", "d/train-1-of-2-cd.jsonl"]},
        {"all": ["d/new_york.jsonl", "d/old_delhi.jsonl"]},
        {"all": ["d/contest.jsonl", "d/devices.jsonl"]},
    ],
)
@pytest.mark.parametrize("spec", ["d", "d/", "d/*", "d/**"])
def test_layouts(make, caplog, expected, spec):
    make(*(name for names in expected.values() for name in names))
    Path("d/README.md").touch()
    assert contents(spec) == expected
    assert open_dataset(spec).name == "d"
    assert not caplog.records


def test_links_are_followed_without_looping(make):
    make("elsewhere/part.jsonl", "d/train.jsonl")
    Path("d/test").symlink_to("../elsewhere")
    Path("d/again").symlink_to(".")
    assert contents("d") == {"train": ["d/train.jsonl"], "test": ["elsewhere/part.jsonl"]}


@pytest.mark.parametrize(
    "name",
    [
        *("extra.jsonl", "info.json", "._test.jsonl", ".old/test.jsonl", "~$test.xlsx"),
        *("test/dataset_info.json", "test_metadata.jsonl", "__MACOSX/test.jsonl"),
        *("test.csv", "test.json", "test.jsonl.gz", "data/test-00000-of-00001.parquet"),
    ],
)
def test_no_file_is_left_out_silently(make, caplog, name):
    make("d/test.jsonl", f"d/{name}")
    assert contents("d") == {"test": ["d/test.jsonl"]}
    assert f"Not reading d/{name}" in caplog.text


@pytest.mark.parametrize(
    "names",
    [
        "test.jsonl test_small.jsonl",
        "test.csv test_lead1.jsonl",
        "train_v1.jsonl train_v2.jsonl",
        "train/v1.jsonl train/v2.jsonl",
        "train_1.jsonl train_2.jsonl test_1.jsonl test_2.jsonl",
        "train_100.jsonl train_1000.jsonl",
        "train_1k.jsonl train_2k.jsonl",
        "train/news_test.jsonl train/news_train.jsonl",
        "fold1/train.jsonl fold2/train.jsonl",
        "fold1.jsonl fold2.jsonl",
        "news(1).jsonl news.jsonl",
        "news_new.jsonl news_old.jsonl",
        "cnn/test.source xsum/test.source",
        "test.v1.source test.v2.source",
        "a.bpe.source a.source",
    ],
)
def test_folds_and_versions_are_not_joined(make, names):
    make(*(f"d/{name}" for name in names.split()))
    with pytest.raises(InputError, match=re.escape(f"any of {', '.join(names.split()[:2])},")):
        open_dataset("d")


def test_a_glob_chooses_a_version(make):
    make(*(f"d/{split}_v{number}.jsonl" for split in ("train", "test") for number in (1, 2)))
    assert contents("d/*_v2*") == {"train": ["d/train_v2.jsonl"], "test": ["d/test_v2.jsonl"]}


@pytest.mark.parametrize("spec", ["d/test", "d/test/a.jsonl", "d/test/*", "e/test"])
def test_one_folder_of_a_layout_keeps_its_split(make, spec):
    make("d/train/a.jsonl", "d/test/a.jsonl", "e/train/a.story", "e/test/a.story", "test/a.jsonl")
    assert open_dataset(spec).splits == ("test",)
    assert open_dataset("test/a.jsonl").splits == ("all",)


def test_a_missing_shard_is_reported_and_stops_a_test(make, caplog):
    make("d/train-0-of-3.jsonl", "d/train-1-of-3.jsonl", "d/test-0-of-1.jsonl")
    open_dataset("d")
    assert caplog.messages == [
        "The train split has 2 files whose names say 3: train-0-of-3.jsonl, train-1-of-3.jsonl."
    ]
    make("e/test-0-of-2.jsonl")
    with pytest.raises(InputError, match="names say 2"):
        open_dataset("e")


def test_native_files_beside_tables_are_not_left_out_silently(make, caplog):
    make("d/train.jsonl", "d/test.source", "d/test.target", "d/a.story", "d/README.txt")
    assert contents("d") == {"train": ["d/train.jsonl"]}
    assert caplog.messages == [
        "Not reading 3 files (the data is read from the tables beside them): "
        "d/a.story, d/test.source, d/test.target."
    ]


def test_hidden_files_do_not_decide_the_format(make):
    make("d/a.jsonl", "d/.cache/1.data", "d/.cache/2.data")
    assert contents("d") == {"all": ["d/a.jsonl"]}


def test_what_commands_write_among_the_data_is_not_data(make):
    stage = "runs/stages/train-1a"
    make("mine.jsonl", f"{stage}/stage.json", f"{stage}/metrics.jsonl", "runs/compare/table.csv")
    make("corpus/prepared.json", "reports/a/results.json", "reports/a/table.tex")
    make("exported/config.json", "exported/model.safetensors", "exported/tokenizer.json")
    assert contents(".") == {"all": ["mine.jsonl"]}


def marked(name, column, marks):
    Path(name).parent.mkdir(exist_ok=True)
    rows = (f"{number},{mark}\n" for number, mark in enumerate(marks.split(",")))
    Path(name).write_text(f"text,{column}\n" + "".join(rows))


@pytest.mark.parametrize(("name", "column"), [("a.csv", "Split"), ("train.csv", "subset")])
def test_a_column_of_splits_is_obeyed(make, name, column):
    marked(name, column, "Test,train,dev,training")
    assert contents(name) == {"train": ["1", "3"], "validation": ["2"], "test": ["0"]}
    dataset = open_dataset(name)
    assert len(set(map(dataset.fingerprint, dataset.splits))) == 3
    assert [e.text for part in dataset.parts("train") for e in part()] == ["1", "3"]
    assert len(open_dataset(name, None, ReadOptions(split_column="none")).splits) == 1


def test_a_column_that_marks_one_split_yields_to_the_name(make):
    for name in ("a.csv", "d/test.csv", "d/train.csv"):
        marked(name, "split", "train")
    assert contents("a.csv") == {"train": ["0"]}
    assert contents("d/test.csv") == {"test": ["0"]}
    assert contents("d") == {"train": ["0"], "test": ["0"]}


@pytest.mark.parametrize(
    ("column", "marks"), [("split", "train,"), ("split", ",test"), ("set", "train,bus")]
)
def test_a_doubtful_column_of_splits_is_refused(make, column, marks):
    marked("a.csv", column, marks)
    with pytest.raises(InputError, match=r"(?s)line 3.*--split_column=none"):
        contents("a.csv")


def test_a_column_that_contradicts_the_names_takes_a_flag(make):
    marked("d/train.csv", "split", "train,test")
    marked("d/test.csv", "split", "test")
    with pytest.raises(InputError, match="--split_column=split"):
        contents("d")
    assert open_dataset("d", None, ReadOptions(split_column="split")).count_examples("test") == 2


def test_labels_in_a_row_do_not_make_it_the_header(make):
    Path("a.csv").write_text("text,kind,part\nThe first.,note,x\nThe second.,article,abstract\n")
    Path("b.csv").write_text("Document,Draft,2\nRow no,text,summary\n1,The first.,x\n")
    assert contents("a.csv") == {"all": ["The first.", "The second."]}
    assert contents("b.csv") == {"all": ["The first."]}


@pytest.mark.parametrize("label", [1, 0.5, True, {"a": 1}])
def test_a_label_is_not_taken_for_the_summary(make, label):
    write_rows(Path("a.jsonl"), [{"text": "A.", "target": label}])
    assert list(open_dataset("a.jsonl").examples("all")) == [Example(id="0", documents=("A.",))]


def test_ids_run_through_the_shards_and_may_not_repeat(make):
    make("d/test-0.jsonl", "d/test-1.jsonl")
    assert [e.id for e in open_dataset("d").examples("test")] == ["0", "1"]
    write_rows(Path("d/test-2.jsonl"), [{"id": 1, "document": ""}])
    with pytest.raises(InputError, match=r"test-2\.jsonl, line 1: the id '1' occurs twice"):
        contents("d")
    assert len(list(open_dataset("d").examples("test", limit=2))) == 2


def test_choosing_a_split(make, caplog):
    make("d/train.jsonl", "d/val.jsonl", "notes[1].jsonl")
    several = open_dataset("d")
    with caplog.at_level("INFO"):
        assert several.choose_split(None, "train") == "train"
    assert "Using the train split" in caplog.text
    assert several.choose_split("dev", "train") == "validation"
    for requested in (None, "test"):
        with pytest.raises(InputError, match="train, validation"):
            several.choose_split(requested, "test")

    named = open_dataset("d/train.jsonl")
    assert named.choose_split(None, "test") == "train"
    with pytest.raises(InputError, match="no split 'test'"):
        named.examples("test")

    unnamed = open_dataset("notes[1].jsonl")
    assert unnamed.choose_split("test", "train") == "all"
    assert "has no splits, so --split=test reads every row" in caplog.text
    assert list(unnamed.examples("test")) == list(unnamed.examples("all"))


def test_the_fingerprint_follows_content_and_is_computed_once(make):
    make("d/test.jsonl")
    Path("e").mkdir()
    shutil.copy("d/test.jsonl", "e/other.jsonl")
    dataset = open_dataset("d")
    before = dataset.fingerprint("test")
    assert open_dataset("e").fingerprint("all") == before
    write_rows(Path("d/test.jsonl"), [{"document": "changed"}])
    assert dataset.fingerprint("test") == before != open_dataset("d").fingerprint("test")


def test_options_join_the_fingerprint_and_opening_checks_nothing(make):
    Path("a.jsonl").write_bytes(b"\0 not JSON")
    choices = [ReadOptions(), ReadOptions(id_column="a"), ReadOptions(query_column="a")]
    plain, *others = (open_dataset("a.jsonl", None, each).fingerprint("all") for each in choices)
    assert plain == hash_files(["a.jsonl"])
    assert len({plain, *others}) == 3


def test_a_folder_may_mix_formats_but_not_double_its_data(make, caplog):
    make("d/a.jsonl", "d/dataset_info.json", "e/train.jsonl")
    for name in ("d/a.csv", "d/b.csv", "d/sample_submission.csv", "e/test.tsv"):
        Path(name).write_text(f"Document\n{name}\n")
    assert contents("d") == {"all": ["d/a.jsonl", "d/b.csv"]}
    assert "Not reading d/a.csv (taken for a copy" in caplog.text
    assert contents("e") == {"train": ["e/train.jsonl"], "test": ["e/test.tsv"]}


def test_an_empty_shard_is_reported(make, caplog):
    make("d/test-0.jsonl")
    Path("d/test-1.jsonl").touch()
    assert contents("d") == {"test": ["d/test-0.jsonl"]}
    assert "no rows in d/test-1.jsonl" in caplog.text


def test_native_formats_are_read_even_beside_metadata(make):
    make("d/dataset_info.json")
    Path("d/test.source").write_text("A text.\n")
    Path("d/test.target").write_text("Short.\n")
    assert contents("d") == contents("d/test.source") == {"test": ["A text."]}


def test_other_sources_get_what_follows_their_prefix(make, monkeypatch):
    for name in ("hub.open_hub", "tfds.open_tfds"):
        monkeypatch.setattr(f"sumlab.data.{name}", lambda *given, name=name: (name, *given))
    options = ReadOptions(id_column="key")
    assert open_dataset("hf:a/b", ".", options) == ("hub.open_hub", "a/b", options)
    assert open_dataset("tfds:xsum", ".", options) == ("tfds.open_tfds", "xsum", ".", options)
    assert open_dataset("xsum", ".", options) == ("hub.open_hub", "EdinburghNLP/xsum", options)
    assert open_dataset("gigaword", ".", options) == ("tfds.open_tfds", "gigaword", ".", options)
    make("xsum/test.jsonl")
    assert contents("xsum", ".") == {"test": ["xsum/test.jsonl"]}


def test_bare_names(make, monkeypatch):
    make("store/news/test.jsonl", "store/mail.jsonl.gz", "other/news/train.jsonl")
    monkeypatch.setenv("SUMLAB_DATA_DIR", "store")
    assert contents("news") == {"test": ["store/news/test.jsonl"]}
    assert contents("mail") == {"all": ["store/mail.jsonl.gz"]}
    assert contents("news", "other") == {"train": ["other/news/train.jsonl"]}
    with pytest.raises(InputError, match="one of: mail, news, synthetic"):
        open_dataset("nwes")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "No data was given"),
        ("https://127.0.0.1/a.csv", "Download the file"),
        ("d/a.pdf", "not that of a known format"),
        ("d", "holds no data that can be read, only a.pdf"),
        ("d/*.jsonl", "No file matches"),
        ("d/test.jsonl", "no file or folder"),
        ("news", "--data_dir"),
        ("empty.jsonl", "no rows in empty.jsonl"),
        ("A pasted article. " * 40, "no file or folder"),
    ],
    ids=lambda value: value[:20],
)
def test_mistaken_specs(make, spec, message):
    make("d/a.pdf")
    Path("empty.jsonl").touch()
    with pytest.raises(InputError, match=message):
        contents(spec)


def test_standard_input_is_one_text_that_can_be_read_twice(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\ufeffÉté.\r\nFin.\n".encode())))
    dataset = open_dataset("-")
    assert dataset.fingerprint("all")
    assert list(dataset.examples("test")) == [Example(id="0", documents=("Été.\nFin.",))]


def test_synthetic_data_is_marked_and_fingerprinted_by_content(monkeypatch):
    monkeypatch.setattr(synthetic, "SIZES", {"train": 3, "test": 2})
    dataset = open_dataset("synthetic")
    assert dataset.synthetic
    assert list(dataset.examples("test")) == [synthetic.generate("test", i) for i in range(2)]
    before = dataset.fingerprint("test")
    assert open_dataset("synthetic").fingerprint("test") == before != dataset.fingerprint("train")
    monkeypatch.setattr(synthetic, "generate", lambda *_: Example(id="0", documents=("new",)))
    assert open_dataset("synthetic").fingerprint("test") != before


def test_reading_and_scoring_do_not_load_jax():
    modules = "sumlab.data.sources, sumlab.data.audit, sumlab.metrics.predictions"
    code = f"import sys, {modules}; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not os.environ.get("SUMLAB_DATA_DIR"), reason="needs SUMLAB_DATA_DIR")
def test_duc_has_several_documents_and_references():
    examples = list(open_dataset("duc2004_task2").examples("test"))
    assert len(examples) == 50
    assert {(len(e.documents), len(e.references)) for e in examples} == {(10, 4)}


@pytest.mark.skipif(not os.environ.get("SUMLAB_DATA_DIR"), reason="needs SUMLAB_DATA_DIR")
def test_the_kaggle_csv_reads_as_the_csv_module_has_it():
    folder = Path(os.environ["SUMLAB_DATA_DIR"], "native/kaggle_csv")
    with (folder / "train_sample.csv").open(encoding="utf-8", newline="") as file:
        expected = [
            Example(id=row["id"], documents=(row["article"],), references=(row["highlights"],))
            for row in csv.DictReader(file)
        ]
    assert list(open_dataset(str(folder)).examples("train")) == expected != []
