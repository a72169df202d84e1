import subprocess
import sys

import pytest
import tensorflow_datasets.public_api as real
from tensorflow_datasets import summarization, text  # noqa: F401 (They register the builders.)

from sumlab.data import known
from sumlab.data.known import KNOWN, in_tfds
from sumlab.data.tfds import _quiet_tfds

OTHER_CONFIGS = ["reddit_tifu/short", "reddit_tifu/long_split", "wikihow/sep", "c4/realnewslike"]


@pytest.mark.parametrize("place", [entry.tfds for entry in KNOWN.values()] + OTHER_CONFIGS)
def test_fields_are_those_that_the_builder_declares(tmp_path, place):
    name, _, config = place.partition("/")
    entry = in_tfds(name, config or None)
    with _quiet_tfds():
        info = real.builder_cls(name)(data_dir=tmp_path, config=config or None).info
    fields = (entry.document, entry.summary) if entry.summary else (entry.document,)
    assert all(isinstance(info.features[field], real.features.Text) for field in fields)
    assert info.supervised_keys == (fields if entry.summary else None)


@pytest.mark.parametrize(("name", "stored"), [("reddit_tifu", 42_139), ("billsum", 18_949)])
def test_counts_of_cut_splits_follow_from_the_stored_one(name, stored):
    for split, (low, high) in KNOWN[name].cuts.items():
        expected = round(high * stored / 100) - round(low * stored / 100)
        assert known.official_counts(name)[split] == expected


def test_only_known_names_have_counts():
    assert known.official_counts("cnn_dailymail")["test"] == 11_490
    assert known.official_counts("big_patent/a") is None
    assert "mine" not in known.NAMES


@pytest.mark.parametrize("name", known.NAMES)
def test_every_name_and_its_source_identify_it(name):
    specs = (name, f"tfds:{name}", f"tfds:{KNOWN[name].tfds}", known.usual_source(name))
    assert set(map(known.identify, specs)) == {name}


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("data/xsum/", "xsum"),
        ("xsum.jsonl", "xsum"),
        ("XSum_test.csv", "xsum"),
        ("data/xsum/*.gz", "xsum"),
        ("data/xsum/**/train-00000-of-00003.parquet", "xsum"),
        ("~/cnn-dailymail/test/000.jsonl.xz", "cnn_dailymail"),
        ("cnn_dm", "cnn_dailymail"),
        ("c4-train.00000-of-01024.json.gz", "c4"),
        ("tensorflow_datasets/reddit_tifu/long/1.1.2", "reddit_tifu"),
        ("tfds:scientific_papers/pubmed:1.1.1", "pubmed"),
        ("tfds:reddit_tifu/long_split", "reddit_tifu"),
        ("hf:edinburghnlp/xsum@main", "xsum"),
        ("hf:cnn_dailymail/3.0.0", "cnn_dailymail"),
        ("xsum/mine.jsonl", None),
        ("xsum_german", None),
        ("tfds:scientific_papers", None),
        ("tfds:reddit_tifu/short", None),
        ("tfds:", None),
        ("hf:someone/xsum", None),
        ("synthetic", None),
        ("", None),
    ],
)
def test_identify(spec, name):
    assert known.identify(spec) == name


def test_the_catalog_imports_nothing_heavy():
    heavy = "{'tensorflow_datasets', 'huggingface_hub', 'pyarrow', 'jax'}"
    code = f"import sys, sumlab.data.known; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_list_shows_known_names_and_prefers_local_copies(cli, tmp_path):
    (tmp_path / "aeslc").mkdir()
    lines = cli("list", f"--data_dir={tmp_path}").out.splitlines()
    described = dict(line.split(maxsplit=1) for line in lines if line.startswith(" "))
    assert set(known.NAMES) <= set(described)
    assert described["xsum"].endswith("from hf:EdinburghNLP/xsum")
    assert described["aeslc"] == str(tmp_path / "aeslc")
