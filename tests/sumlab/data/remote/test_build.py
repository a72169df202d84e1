"""TFDS's real builders, on miniature archives."""

import hashlib
import io
import json
import logging
import sys
import tarfile
import zipfile

import pytest
import tensorflow_datasets.public_api as real
from huggingface_hub import constants
from tensorflow_datasets.core import shuffle
from tensorflow_datasets.core.download import checksums

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import known as catalog
from sumlab.data import tfds
from sumlab.data.options import ReadOptions
from sumlab.data.tfds import build
from sumlab.data.tfds.downloads import _address
from tests.sumlab.data.remote.folders import PAGE

XSUM_IDS = {"train": ["11", "12"], "validation": ["21"], "test": ["31", "32"]}
XSUM_ARCHIVE = "xsum-extracts-from-downloads.tar.gz"
DATA = "[XSUM]URL[XSUM]\nhere\n\n[XSUM]INTRODUCTION[XSUM]\nGist {0}.\n\n[XSUM]RESTBODY[XSUM]\n"
SUMMARY = "[SN]URL[SN]\nhere\n\n[SN]TITLE[SN]\nTitle\n\n[SN]FIRST-SENTENCE[SN]\nGist {0}.\n\n"
BODY = "Share this with\nText {0}.\nIt cost £5.\n"
LAYOUTS = {"data": DATA + BODY, "summary": SUMMARY + "[SN]RESTBODY[SN]\n" + BODY}


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def story_id(number):
    return hashlib.sha1(f"story-{number}".encode()).hexdigest()


def cnn_files():
    def stories(folder, numbers):
        text = "Text {0}\n\nIt cost £5.\n\n@highlight\n\nGist {0}\n\n@highlight\n\nMore"
        return tar({f"./{folder}/stories/{story_id(i)}.story": text.format(i) for i in numbers})

    return {
        "cnn_stories.tgz": stories("cnn", range(0, 12, 2)),
        "dailymail_stories.tgz": stories("dailymail", range(1, 12, 2)),
        "all_train.txt": "".join(f"story-{i}\n" for i in range(9)).encode(),
        "all_val.txt": b"story-9\n",
        "all_test.txt": b"story-10\nstory-11\n",
    }


def articles(layout, ids=("11", "12", "21", "31", "32")):
    return {f"any-folder/{i}.{layout}": LAYOUTS[layout].format(i) for i in ids}


def pairs(dataset, split):
    return sorted((example.text, *example.references) for example in dataset.examples(split))


@pytest.fixture
def manual(tmp_path):
    def put(files, root="tfds"):
        folder = tmp_path / root / "downloads" / "manual"
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return put


@pytest.fixture
def publish(server, monkeypatch):
    """Serves files at the URLs that TFDS has for their names, and has it expect their checksums."""

    def serve(name, files):
        known, urls = build.find_builder(name).url_infos, {}
        for url, info in list(known.items()):
            if (content := files.get(info.filename)) is not None:
                digest = hashlib.sha256(content).hexdigest()
                monkeypatch.setitem(known, url, checksums.UrlInfo(0, digest, info.filename))
                server.pages[f"/{url}"] = (200, {}, content)
                urls[info.filename] = f"/{url}"
        return urls

    return serve


@pytest.fixture
def xsum_ids(publish):
    publish("xsum", {"XSum-TRAINING-DEV-TEST-SPLIT-90-5-5.json": json.dumps(XSUM_IDS).encode()})


@pytest.mark.filterwarnings("ignore:label.. is deprecated")  # In the reader of TFDS.
def test_cnn_dailymail_builds_from_downloads_once(publish, server, capsys):
    publish("cnn_dailymail", cnn_files())
    dataset = tfds.open_tfds("cnn_dailymail")
    [example] = dataset.examples("validation")
    assert (example.id, example.text) == (story_id(9), "Text 9. It cost £5.")
    assert example.references == ("Gist 9.\nMore.",)
    assert [len(pairs(dataset, split)) for split in dataset.splits] == [9, 1, 2]
    assert tfds.open_tfds("cnn_dailymail:3.4.0").files() == dataset.files()
    assert len(server.asked) == 5
    assert capsys.readouterr() == ("", "")

    source = real.builder_from_directory(dataset.files()[0].parent).as_data_source(split="train")
    assert [e.id for e in dataset.examples("train")] == [row["id"].decode() for row in source]


def test_tfds_is_left_as_it_was(manual):
    modules = [shuffle, sys.modules[build.find_builder("cnn_dailymail").__module__]]
    before, handlers = [dict(vars(module)) for module in modules], list(logging.root.handlers)
    manual(cnn_files() | {"cnn_stories.tgz": tar({"elsewhere/a": ""})})
    with pytest.raises(InputError, match=r"Cannot build.*\n.*cnn_stories.tgz"):
        tfds.open_tfds("cnn_dailymail")
    manual(cnn_files())
    tfds.open_tfds("cnn_dailymail")
    for module, names in zip(modules, before, strict=True):
        assert all(vars(module)[name] is value for name, value in names.items())
    assert logging.root.handlers == handlers
    assert not logging.getLogger("absl").disabled
    assert "tensorflow" not in sys.modules


def test_a_split_too_large_for_memory_builds_alike(manual, server, tmp_path, monkeypatch, caplog):
    manual(cnn_files(), root="data")
    in_memory = tfds.open_tfds("cnn_dailymail", str(tmp_path / "data"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "second"))
    monkeypatch.setattr(build, "_SHUFFLE_BYTES", 0)
    on_disk = tfds.open_tfds("cnn_dailymail", str(tmp_path / "data"))
    assert on_disk.files() != in_memory.files()
    assert list(on_disk.examples("train")) == list(in_memory.examples("train"))
    assert server.asked == []
    assert "cnn_stories.tgz differs from the file that TFDS expects" in caplog.text
    assert not list(tmp_path.rglob("*.story"))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, {}, PAGE), "HTML web page"),
        ((200, {}, b"other bytes"), "checksum"),
        ((200, {"Content-Length": "99"}, b"short"), "closed before its end"),
        ((403, {}, b""), "Forbidden"),
    ],
)
def test_a_bad_download_is_named_and_not_kept(publish, server, tmp_path, answer, message):
    server.pages[publish("cnn_dailymail", cnn_files())["cnn_stories.tgz"]] = answer
    with pytest.raises(InputError, match=f"{message}.*\n.*browser.*manual/cnn_stories.tgz"):
        tfds.open_tfds("cnn_dailymail")
    assert {path.name for path in (tmp_path / "tfds").rglob("*") if path.is_file()} <= {".lock"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: PAGE, "HTML web page"),
        (lambda content: content[: len(content) // 2], "truncated, corrupt"),
        (lambda content: content[:-8] + bytes(8), "truncated, corrupt"),
        (lambda content: tar({"../outside": ""}), "lies outside it"),
    ],
)
def test_a_bad_archive_is_named(manual, damage, message):
    files = cnn_files()
    manual(files | {"dailymail_stories.tgz": damage(files["dailymail_stories.tgz"])})
    with pytest.raises(InputError, match=f"dailymail_stories.tgz .*{message}"):
        tfds.open_tfds("cnn_dailymail")


def test_offline_mode_stops_downloads(server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"ggw_data.zip: \$HF_HUB_OFFLINE is set"):
        catalog.open_known("gigaword")
    assert server.asked == []


def test_drive_links_skip_the_confirmation_page():
    address = _address("https://drive.google.com/uc?export=download&id=AB")
    assert address.endswith("usercontent.google.com/download?export=download&id=AB&confirm=t")
    assert _address("http://127.0.0.1/a?id=AB") == "http://127.0.0.1/a?id=AB"


@pytest.mark.parametrize(
    "files",
    [
        {XSUM_ARCHIVE: tar(articles("data") | {"any-folder/._11.data": "\0"})},
        {XSUM_ARCHIVE: tar(articles("summary"))},
        {"XSUM-EMNLP18-Summary-Data-Original.tar.gz": tar(articles("summary"))},
        {f"bbc-summary-data/{name}": text for name, text in articles("summary").items()},
    ],
)
def test_xsum_builds_from_either_layout(manual, xsum_ids, files, caplog):
    manual(files)
    dataset = tfds.open_tfds("xsum")
    for split, ids in XSUM_IDS.items():
        assert pairs(dataset, split) == [(f"Text {i}.\nIt cost £5.", f"Gist {i}.") for i in ids]
    assert "lacks" not in caplog.text


def test_absent_xsum_ids_are_reported(manual, xsum_ids, caplog):
    manual({XSUM_ARCHIVE: tar(articles("data", ["11", "12", "21"]))})
    with pytest.raises(InputError, match="none of the 2 articles of XSum's test split"):
        tfds.open_tfds("xsum")
    manual({XSUM_ARCHIVE: tar(articles("data") | {"any-folder/31.data": "No sections."})})
    with pytest.raises(InputError, match=r"31\.data lacks its first sentence"):
        tfds.open_tfds("xsum")
    manual({XSUM_ARCHIVE: tar(articles("data", ["11", "12", "21", "31"]))})
    assert len(pairs(tfds.open_tfds("xsum"), "test")) == 1
    assert "lacks 1 of the 2 articles of XSum's test split (32)" in caplog.text


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def _other_sets():
    text, gist = "The text is a good deal longer than its summary.", "Go up. Come down."
    two = "Go up.\nCome down."
    bills = lines(
        {"text": text, "summary": gist, "title": "", "bill_id": i, "external_id": i}
        for i in range(10)
    )
    post = {"selftext_without_tldr": text, "trimmed_title": "Title", "tldr": gist}
    post |= dict.fromkeys(["ups", "num_comments", "score", "upvote_ratio"], 1.0)
    news = {"text": text, "summary": gist} | dict.fromkeys(["title", "url", "date"], "")
    for measure in ("density", "coverage", "compression"):
        news |= {measure: 1.0, f"{measure}_bin": "low"}
    paper = {"article_id": "1", "article_text": [text], "section_names": []}
    paper["abstract_text"] = ["<S> Go up. </S>", "<S> Come down. </S>"]
    dev, val = ("train", "dev", "test"), ("train", "val", "test")
    sides = {"src": text, "tgt": gist}
    email = f"{text}\n\n@subject\n{gist}\n"
    kinds = ("us_train", "us_test", "ca_test")
    files = {
        "aeslc": {
            "AESLC-master.zip": zipped(
                {f"AESLC-master/enron_subject_line/{s}/a.subject": email for s in dev}
            )
        },
        "billsum": {
            "billsum_v3.zip": zipped({f"{kind}_data_final_OFFICIAL.jsonl": bills for kind in kinds})
        },
        "gigaword": {
            "ggw_data.zip": zipped({f"org_data/{s}.{k}.txt": sides[k] for s in dev for k in sides})
        },
        "multi_news": {f"{s}.src.cleaned": text for s in val} | {f"{s}.tgt": gist for s in val},
        "newsroom": {f"{s}.jsonl": lines([news]) for s in dev},
        "reddit_tifu": {
            "tifu_all_tokenized_and_filtered.json": lines(post | {"id": "a"} for _ in range(10))
        },
        "wikihow": {f"all_{s}.txt": "HowTo\n" for s in val}
        | {"wikihowAll.csv": f'headline,title,text\n"\nGo up.,\nCome down.",How To,{text}\n'},
    }
    for name in ("arxiv", "pubmed"):
        inside = {f"{name}-dataset/{s}.txt": lines([paper]) for s in val}
        files[name] = {f"{name}-dataset.zip": zipped(inside)}
    for name in files:
        summary = gist if name in ("aeslc", "gigaword") else two
        yield pytest.param(name, files[name], text, summary, id=name)


@pytest.mark.parametrize(("name", "files", "text", "summary"), list(_other_sets()))
def test_the_other_sets_build(manual, server, name, files, text, summary):
    manual(files)
    dataset = tfds.open_tfds(name)
    assert (dataset.name, dataset.splits) == (name, tuple(catalog.official_counts(name)))
    for split in dataset.splits:
        example = next(dataset.examples(split))
        assert (example.text.strip(), example.references) == (text, (summary,))
    assert server.asked == []


def test_a_set_outside_the_catalog_builds(manual):
    folders = ("train/pos", "test/neg", "train/unsup")
    manual({"aclImdb_v1.tar.gz": tar({f"aclImdb/{f}/1_1.txt": f"In {f}." for f in folders})})
    dataset = tfds.open_tfds("imdb_reviews", options=ReadOptions(id_column="label"))
    assert list(dataset.examples("test")) == [Example(id="0", documents=("In test/neg.",))]
    assert dataset.splits == ("train", "test", "unsupervised")


def test_a_builder_that_needs_more_of_tensorflow_says_so(monkeypatch):
    builder_class = build.find_builder("gigaword")
    module = sys.modules[builder_class.__module__]
    monkeypatch.setattr(builder_class, "_split_generators", lambda *_: module.tf.data.Dataset)
    with pytest.raises(InputError, match="its builder needs TensorFlow"):
        tfds.open_tfds("gigaword")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("xsum", f"manual download: put {XSUM_ARCHIVE} .*downloads/manual.\n.*hf:EdinburghNLP"),
        ("newsroom", "put train.jsonl, dev.jsonl, test.jsonl in .*\nRegister at"),
        ("wikihow", "put wikihowAll.csv in .*\n.*WikiHow-Dataset"),
        ("samsum", "manual download: put its files in .*\nTFDS says"),
        ("c4", "cannot build it.*\nPut a prepared copy in .*c4/en/VERSION.*allenai/c4"),
        ("big_patent/a", "cannot build it.*Beam.*\n.*big_patent/a/VERSION"),
        ("wikipedia", "needs Apache Beam.\nRun `tfds build wikipedia`"),
        ("xsum:1.0.0", "only 1.1.0 can be built"),
        ("xsum/long", "has no config 'long'. Give tfds:xsum"),
        ("scientific_papers", "several configs.*arxiv, pubmed"),
        ("xsun", "no text dataset 'xsun'"),
        ("huggingface:xsum", r"Write tfds:NAME\[/CONFIG\]"),
        ("", r"Write tfds:NAME\[/CONFIG\]"),
    ],
)
def test_what_cannot_be_built_gets_instructions(server, tmp_path, spec, message):
    with pytest.raises(InputError, match=message):
        tfds.open_tfds(spec)
    assert server.asked == []
    assert not (tmp_path / "tfds").exists()
