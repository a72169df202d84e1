"""The real `datasets` and huggingface_hub clients, against a stand-in for the Hub."""

import functools
import gzip
import hashlib
import io
import json
import sys
from pathlib import PurePosixPath

import datasets
import huggingface_hub
import pyarrow
import pyarrow.parquet
import pytest
from huggingface_hub import constants

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.hub import open_hub
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset
from tests.sumlab.data import c4_hub
from tests.sumlab.data.remote import PAGE, numbered, numbers, prepare
from tests.sumlab.data.remote import server as server

CONVERTED = "refs/convert/parquet"
TWO_SPLITS = {
    "data/train-00000-of-00002.parquet": numbered(0, 2),
    "data/train-00001-of-00002.parquet": numbered(2, 4),
    "data/test-00000-of-00001.parquet": numbered(4, 5),
}


def parquet(rows):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


def commit(server, files, repository="lab/news", revision="main", configs=None):
    """Puts files in a repository, and returns the address of each."""
    sha = hashlib.sha1(repr((files, revision, configs)).encode()).hexdigest()
    card = {"configs": configs} if configs else None
    readme = {"README.md": f"---\n{json.dumps(card)}\n---\n".encode()} if card else {}
    entries, addresses = {}, {}
    for path, rows in (readme | files).items():
        content = rows if isinstance(rows, bytes) else parquet(rows)
        digest = hashlib.sha256(content).hexdigest()
        lfs = {"size": len(content), "oid": digest, "pointerSize": 130}
        entries[path] = {"type": "file", "path": path, "size": len(content), "oid": sha, "lfs": lfs}
        for folder in map(str, PurePosixPath(path).parents[:-1]):
            entries[folder] = {"type": "directory", "path": folder, "oid": sha}
        addresses[path] = f"/datasets/{repository}/resolve/{sha}/{path}"
        server.pages[addresses[path]] = (200, {"X-Repo-Commit": sha, "ETag": digest}, content)
    api = f"/api/datasets/{repository}"
    siblings = [{"rfilename": path} for path in addresses]
    info = {"id": repository, "sha": sha, "siblings": siblings, "cardData": card}
    answers = {f"{api}/revision/{name}": info for name in (revision, sha)}
    answers[f"{api}/tree/{sha}"] = list(entries.values())
    answers[f"{api}/paths-info/{sha}"] = []
    for folder in entries.keys() - addresses.keys():
        inside = [entries[path] for path in entries if path.startswith(f"{folder}/")]
        answers[f"{api}/tree/{sha}/{folder}"] = inside
    server.pages |= {path: (200, {}, json.dumps(answers[path]).encode()) for path in answers}
    for absent in (CONVERTED, "older"):
        refusal = (404, {"X-Error-Code": "RevisionNotFound"}, b"")
        server.pages.setdefault(f"{api}/revision/{absent}", refusal)
    server.otherwise = (404, {"X-Error-Code": "EntryNotFound"}, b"")
    return addresses


@pytest.fixture
def push(server, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", server.url)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    return functools.partial(commit, server)


def fetched(server):
    paths = [path for method, path in server.asked if method == "GET" and "/resolve/" in path]
    return [path.rpartition("/")[2] for path in paths]


def contents(dataset):
    return {split: numbers(dataset.examples(split)) for split in dataset.splits}


def one_each(*paths):
    return {path: numbered(i, i + 1) for i, path in enumerate(paths)}


def test_only_what_is_read_is_downloaded(push, server):
    push(TWO_SPLITS)
    dataset = open_hub("lab/news")
    assert (dataset.name, dataset.splits) == ("lab/news", ("train", "test"))
    assert dataset.fingerprint("train") != dataset.fingerprint("test")
    assert len(dataset.shards("train")) == 2
    assert fetched(server) == []
    assert numbers(dataset.examples("train", limit=2)) == [0, 1]
    assert fetched(server) == ["train-00000-of-00002.parquet"]
    assert [example.id for example in dataset.examples("train")] == ["0", "1", "2", "3"]
    assert numbers(dataset.parts("train")[1]()) == [2, 3]
    assert len(fetched(server)) == 2


def test_a_bare_name_comes_from_its_repository(push, caplog):
    row = {"article": "Text.", "highlights": "One .\nTwo .", "id": "007"}
    files = {f"{v}.0.0/test-00000-of-00001.parquet": [row | {"id": f"00{v}"}] for v in (1, 2, 3)}
    push(files, "abisee/cnn_dailymail")
    dataset = open_dataset("cnn_dailymail")
    assert list(dataset.examples("test")) == [
        Example(id="003", documents=("Text.",), references=("One .\nTwo .",))
    ]
    assert "it comes from hf:abisee/cnn_dailymail/3.0.0" in caplog.text
    assert "Fetching 3.0.0/test-00000-of-00001.parquet" in caplog.text
    assert dataset.name == open_hub("abisee/cnn_dailymail").name == "cnn_dailymail"
    assert open_hub("cnn_dailymail/1.0.0").name == "cnn_dailymail/1.0.0"


def test_the_command_line_reads_a_bare_name(push, cli):
    row = {"email_body": "Text.", "subject_line": "Gist\n"}
    push({"data/test-00000-of-00001.parquet": [row]}, "Yale-LILY/aeslc")
    outcome = cli("summarize", "--model=lead3", "--data=aeslc")
    assert [(row["id"], row["summary"]) for row in outcome.rows] == [("0", "Text.")]
    assert next(open_hub("aeslc").examples("test")).references == ("Gist",)


def test_billsum_gets_a_validation_split(push):
    rows = numbered(0, 12, "text")
    files = {"train": rows[:10], "test": rows[10:11], "ca_test": rows[11:]}
    push({f"data/{s}-00000-of-00001.parquet": files[s] for s in files}, "FiscalNote/billsum")
    expected = {"train": list(range(9)), "validation": [9], "test": [10], "ca_test": [11]}
    assert contents(open_dataset("billsum")) == expected


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["train.parquet", "dev.parquet"], {"train": [0], "validation": [1]}),
        (["train/2.parquet", "train/10.parquet"], {"train": [0, 1]}),
        (["news-test.parquet", "news-ca_test.parquet"], {"test": [0], "ca_test": [1]}),
        (["dev.parquet", "validation.parquet"], {"dev": [0], "validation": [1]}),
        (["data/hard-00000-of-00001-ed62.parquet"], {"hard": [0]}),
        (["a.parquet", "b.parquet"], {"all": [0, 1]}),
    ],
)
def test_splits_are_told_by_paths(push, paths, expected):
    push(one_each(*paths) | {"README.md": b"A card."})
    assert contents(open_hub("lab/news")) == expected


def test_the_card_outranks_paths(push):
    splits = [{"split": "train", "path": ["b/*", "a/x*"]}, {"split": "val", "path": "**/z.*"}]
    configs = [
        {"config_name": "big", "data_files": splits, "default": True},
        {"config_name": "small", "data_dir": "a"},
    ]
    push(one_each("a/x-test.parquet", "b/y.parquet", "b/deep/z.parquet"), configs=configs)
    assert contents(open_hub("lab/news")) == {"train": [1, 0], "validation": [2]}
    assert contents(open_hub("lab/news/small")) == {"test": [0]}


def test_several_configs_need_a_choice(push):
    push(one_each("de/test.parquet", "fr/test.parquet"))
    with pytest.raises(InputError, match=r"several configs. Give hf:lab/news/CONFIG .*: de, fr"):
        open_hub("lab/news")
    with pytest.raises(InputError, match=r"no config 'es'.*: de, fr"):
        open_hub("lab/news/es")
    assert contents(open_hub("lab/news/fr")) == {"test": [1]}


def test_the_converted_branch_is_the_fall_back(push, caplog):
    configs = [{"config_name": "default", "data_files": "*.jsonl"}]
    push({"train.jsonl": b"{}"})
    with pytest.raises(InputError, match="has no Parquet files"):
        open_hub("lab/news")
    files = one_each("default/partial-train/0000.parquet", "default/test/0000.parquet")
    push(files, revision=CONVERTED, configs=configs)
    assert contents(open_hub("lab/news")) == {"train": [0], "test": [1]}
    assert caplog.text.count("is incomplete") == caplog.text.count("train split of lab/news") == 1
    with pytest.raises(InputError, match="has no Parquet files"):
        open_hub("lab/news@main")


def test_a_card_that_names_no_splits_leaves_them_to_the_paths(push):
    configs = [{"config_name": "default", "data_files": "*.parquet"}]
    push(one_each("train-2.parquet", "train-10.parquet", "test.parquet"), configs=configs)
    assert contents(open_hub("lab/news")) == {"train": [0, 1], "test": [2]}


def test_a_card_needs_the_extra(push, monkeypatch):
    push(TWO_SPLITS, configs=[{"config_name": "default", "data_dir": "data"}])
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(InputError, match=r"pip install '.\[hub\]'"):
        open_hub("lab/news")


def test_a_malformed_card_is_explained(push):
    push(TWO_SPLITS, configs=[{"config_name": "default", "data_files": [{"split": "train"}]}])
    with pytest.raises(InputError, match=r"card of hf:lab/news cannot be followed.*\nTry"):
        open_hub("lab/news")


def test_a_card_that_names_mixed_formats_gives_way_to_the_conversion(push):
    splits = [{"split": "train", "path": "*.jsonl"}, {"split": "test", "path": "*.csv"}]
    configs = [{"config_name": "default", "data_files": splits}]
    push({"train.jsonl": b"{}", "test.csv": b"text"}, configs=configs)
    push(one_each("default/train/0000.parquet"), revision=CONVERTED)
    assert contents(open_hub("lab/news")) == {"train": [0]}


def test_c4_is_listed_page_by_page_and_streamed(server, tmp_path):
    c4_hub.serve_c4(server, ["en", "realnewslike"])
    for spec, config in (("c4", "en"), ("hf:allenai/c4/realnewslike", "realnewslike")):
        dataset = open_dataset(spec)
        assert {split: len(dataset.shards(split)) for split in dataset.splits} == c4_hub.SHARDS[
            config
        ]
        path = c4_hub.shard(config, "train", 0)
        assert [row.text for row in dataset.examples("train", 12)] == c4_hub.texts(path)
        assert c4_hub.fetched(server)[-1] == path
    assert len(c4_hub.fetched(server)) == 2
    assert not list(tmp_path.rglob("*.gz"))


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_stream_goes_on_where_its_connection_dropped(server, takes_ranges):
    c4_hub.serve_c4(server)
    whole, starts = c4_hub.content(path := c4_hub.shard("en", "train", 0)), []

    def drop_early(request):
        starts.append(int(request.headers.get("Range", "bytes=0-")[6:-1]))
        start = starts[-1] if takes_ranges else 0
        length = {"Content-Length": str(len(whole) - start)}
        return 206 if start else 200, length, whole[start : starts[-1] + 300]

    server.pages[f"/cdn/{path}"] = drop_early
    assert [row.text for row in open_dataset("c4").parts("train")[0]()] == c4_hub.texts(path)
    assert starts == list(range(0, len(whole), 300))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: (200, {}, PAGE), "damaged, or is a proxy's web page"),
        (lambda content: (200, {}, content[:-20]), "damaged"),
        (lambda content: (200, {}, content[:-8] + bytes(8)), "damaged.*CRC"),
        (lambda content: (404, {}, b""), "Cannot download en/c4-train.00000-of-01024.*status 404"),
    ],
)
def test_a_bad_stream_is_named(server, damage, message):
    c4_hub.serve_c4(server)
    path = c4_hub.shard("en", "train", 0)
    server.pages[f"/cdn/{path}"] = damage(c4_hub.content(path))
    with pytest.raises(InputError, match=message):
        list(open_dataset("c4").parts("train")[0]())


def test_a_copy_of_c4_from_tfds_outranks_the_stream(server, tmp_path):
    prepare(tmp_path / "tfds", "c4/en/3.1.0", {"train": [[{"text": "Text 7."}]]})
    assert (numbers(open_dataset("c4").examples("train")), server.asked) == ([7], [])


def test_a_repository_s_own_shards_outrank_a_partial_conversion(push, server, caplog):
    files = {
        f"en/c4-train.0000{i}-of-00002.json.gz": gzip.compress(b'{"document": "Text %d."}\n' % i)
        for i in range(2)
    }
    splits = [{"split": "train", "path": "en/c4-train.*.json.gz"}]
    push(files, "lab/web", configs=[{"config_name": "en", "data_files": splits}])
    push({"en/partial-train/0000.parquet": [{"text": "Text 0."}]}, "lab/web", CONVERTED)
    dataset = open_hub("lab/web/en")
    assert len(dataset.fingerprint("train")) == 64
    assert fetched(server) == ["README.md"]
    assert numbers(dataset.examples("train", limit=1)) == [0]
    assert fetched(server) == ["README.md", "c4-train.00000-of-00002.json.gz"]
    assert contents(dataset) == {"train": [0, 1]}
    assert "incomplete" not in caplog.text
    push({"en/train/0000.parquet": [{"text": "Text 7."}]}, "lab/web", CONVERTED)
    assert contents(open_hub("lab/web/en")) == {"train": [7]}


def test_an_absent_shard_is_reported(push, caplog):
    push(one_each("train-00000-of-00003.parquet", "train-00002-of-00003.parquet"))
    assert contents(open_hub("lab/news")) == {"train": [0, 1]}
    assert "has 2 files whose names say 3" in caplog.text


def test_fingerprints_follow_content_and_not_commits(push):
    push(TWO_SPLITS, revision="old")
    push(TWO_SPLITS | {"data/test-00000-of-00001.parquet": numbered(7, 8)})
    old, new = open_hub("lab/news@old"), open_hub("lab/news")
    assert old.fingerprint("train") == new.fingerprint("train")
    assert old.fingerprint("test") != new.fingerprint("test")
    assert (numbers(old.examples("test")), numbers(new.examples("test"))) == ([4], [7])
    with pytest.raises(InputError, match="has no revision older"):
        open_hub("lab/news@older")


def test_column_options(push):
    push({"test.parquet": [{"talk": "Text.", "minutes": "Gist."}]})
    options = ReadOptions(document_column="talk", summary_column="minutes")
    [example] = open_hub("lab/news", options).examples("test")
    assert (example.text, example.references) == ("Text.", ("Gist.",))


@pytest.mark.parametrize("outage", ["offline mode", "no server", "portal"])
def test_the_cache_serves_when_the_hub_does_not(push, server, monkeypatch, outage):
    push({"script.py": b""})
    push(one_each("default/train/0000.parquet", "default/test/0000.parquet"), revision=CONVERTED)
    online = open_hub("lab/news")
    examples = list(online.examples("test"))
    if outage == "offline mode":
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    elif outage == "no server":
        server.shutdown()
        server.server_close()
    else:
        server.pages, server.otherwise = {}, (200, {}, PAGE)

    offline = open_hub("lab/news")
    assert list(offline.examples("test")) == examples
    assert offline.fingerprint("train") == online.fingerprint("train")
    with pytest.raises(InputError, match=r"train/0000.parquet .* not in the cache"):
        list(offline.examples("train"))
    cause = {"offline mode": "HF_HUB_OFFLINE is set", "no server": "refused", "portal": "web page"}
    with pytest.raises(InputError, match=f"Cannot reach .*hf:lab/other.*{cause[outage]}"):
        open_hub("lab/other")
    assert huggingface_hub.scan_cache_dir().warnings == []


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (403, "GatedRepo", "is gated.*HF_TOKEN"),
        (401, "RepoNotFound", "has no dataset lab/news"),
        (503, "", "status 503"),
    ],
)
def test_refusals_are_explained(server, status, code, message):
    server.otherwise = (status, {"X-Error-Code": code}, b"")
    with pytest.raises(InputError, match=message):
        open_hub("lab/news")


def test_a_gated_repository_may_list_its_files(push, server):
    [address] = push(one_each("test.parquet")).values()
    server.pages[address] = (401, {"X-Error-Code": "GatedRepo"}, b"")
    with pytest.raises(InputError, match="is gated"):
        contents(open_hub("lab/news"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda headers, content: (headers, PAGE), "web page"),
        (lambda headers, content: ({}, PAGE), "web page"),
        (lambda headers, content: (headers, content[:-9]), "truncated or corrupt"),
        (lambda headers, content: (headers, content[::-1]), "truncated or corrupt"),
    ],
)
def test_a_bad_file_is_named_and_not_kept(push, server, damage, message):
    [address] = push(one_each("test.parquet")).values()
    good = server.pages[address]
    server.pages[address] = (200, *damage(*good[1:]))
    with pytest.raises(InputError, match=message):
        contents(open_hub("lab/news"))
    server.pages[address] = good
    assert contents(open_hub("lab/news")) == {"test": [0]}


@pytest.mark.parametrize("spec", ["", "lab news", "/news", "lab/news@"])
def test_a_malformed_spec_is_explained(server, spec):
    with pytest.raises(InputError, match="Write hf:OWNER/NAME"):
        open_hub(spec)
    assert server.asked == []
