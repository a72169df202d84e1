"""TFDS's real builders, on miniature archives. Most run only with the extra `tfds-build`."""

import hashlib
import importlib.util
import io
import json
import logging
import tarfile
import urllib.parse
import zipfile

import pytest
import tensorflow_datasets.public_api as real
from huggingface_hub import constants
from tensorflow_datasets import summarization  # noqa: F401 (They register the builders.)
from tensorflow_datasets.core.download import checksums, downloader

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import known, tfds
from sumlab.data.options import ReadOptions
from sumlab.data.sources import open_dataset
from tests.sumlab.data.remote import PAGE
from tests.sumlab.data.remote import server as server

HAS_TENSORFLOW = bool(importlib.util.find_spec("tensorflow"))
needs_tensorflow = pytest.mark.skipif(not HAS_TENSORFLOW, reason="needs the extra tfds-build")
XSUM_IDS = {"train": ["11", "12"], "validation": ["21"], "test": ["31", "32"]}
XSUM = (
    "[XSUM]URL[XSUM]\nhere\n\n[XSUM]INTRODUCTION[XSUM]\nGist {0}.\n\n[XSUM]RESTBODY[XSUM]\n"
    "Share this with\nText {0}.\nIt cost £5.\n"
)
NEWS = {
    f"{s}.{k}": f"{s} {k}".encode()
    for s in ("train", "val", "test")
    for k in ("src.cleaned", "tgt")
}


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


def pairs(dataset, split):
    return sorted((example.text, *example.references) for example in dataset.examples(split))


@pytest.fixture(autouse=True)
def downloads_go_to_the_server(server, monkeypatch):
    open_url = downloader._open_url

    def on_loopback(url, **keywords):
        return open_url(f"{server.url}/{urllib.parse.quote(url, safe='')}", **keywords)

    monkeypatch.setattr(downloader, "_open_url", on_loopback)


@pytest.fixture
def publish(server, monkeypatch):
    """Serves files at the URLs that TFDS has for their names, and has it expect their checksums."""

    def serve(name, files):
        expected, urls = real.builder_cls(name).url_infos or {}, {}
        for url, info in list(expected.items()):
            if (content := files.get(info.filename)) is not None:
                digest = hashlib.sha256(content).hexdigest()
                info = checksums.UrlInfo(real.core.utils.Size(len(content)), digest, info.filename)
                monkeypatch.setitem(expected, url, info)
                headers = {"Content-Disposition": f'attachment; filename="{info.filename}"'}
                server.pages[f"/{url}"] = (200, headers, content)
                urls[info.filename] = f"/{url}"
        return urls

    return serve


@pytest.fixture
def manual(tmp_path, publish):
    def put(name, files, root="tfds"):
        files = {n: text.encode() if isinstance(text, str) else text for n, text in files.items()}
        publish(known.parse_tfds(name)[0], files)
        (folder := tmp_path / root / "downloads" / "manual").mkdir(parents=True, exist_ok=True)
        for file_name, content in files.items():
            (folder / file_name).write_bytes(content)

    return put


def test_a_set_is_downloaded_and_built_once_and_quietly(publish, server, capsys):
    publish("multi_news", NEWS)
    handlers = list(logging.root.handlers)
    dataset = open_dataset("multi_news")
    assert pairs(dataset, "test") == [("test src.cleaned", "test tgt")]
    assert tfds.open_tfds("multi_news:2.1.0").files() == dataset.files()
    assert len(server.asked) == 6
    assert capsys.readouterr() == ("", "")
    assert logging.root.handlers == handlers


def test_manual_files_under_the_data_folder_serve_offline(manual, server, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"ggw_data.zip: \$HF_HUB_OFFLINE is set"):
        open_dataset("gigaword")
    manual("multi_news", NEWS, root="data")
    dataset = tfds.open_tfds("multi_news", str(tmp_path / "data"))
    assert dataset.files()[0].parent == tmp_path / "tfds/multi_news/2.1.0"
    assert server.asked == []


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, {}, PAGE), "wrong checksum"),
        ((200, {"Content-Length": "99"}, b"short"), "IncompleteRead"),
        ((403, {}, b""), "403"),
    ],
)
def test_a_bad_download_is_named_and_not_used(publish, server, answer, message):
    server.pages[publish("multi_news", NEWS)["test.tgt"]] = answer
    with pytest.raises(InputError, match=f"{message}.*\n.*browser.*downloads/manual"):
        tfds.open_tfds("multi_news")
    publish("multi_news", NEWS)
    assert pairs(tfds.open_tfds("multi_news"), "test") == [("test src.cleaned", "test tgt")]


@pytest.mark.skipif(HAS_TENSORFLOW, reason="TensorFlow is installed")
def test_a_builder_that_needs_tensorflow_names_the_extra(manual, capsys):
    manual("cnn_dailymail", cnn_files())
    with pytest.raises(InputError, match=r"hf:abisee/.*tensorflow.*install '.\[tfds-build\]'"):
        tfds.open_tfds("cnn_dailymail")
    assert capsys.readouterr().out == ""


@pytest.mark.slow
@needs_tensorflow
@pytest.mark.parametrize("damage", [lambda content: PAGE, lambda content: content[:99]])
def test_a_bad_archive_is_named(manual, damage):
    files = cnn_files()
    manual("cnn_dailymail", files | {"cnn_stories.tgz": damage(files["cnn_stories.tgz"])})
    with pytest.raises(InputError, match=r"Cannot build.*extracting .*cnn_stories.tgz"):
        tfds.open_tfds("cnn_dailymail")


@pytest.mark.slow
@needs_tensorflow
def test_xsum_builds_and_absent_articles_are_reported(manual, caplog, tmp_path):
    articles = {f"xsum-extracts-from-downloads/{i}.data": XSUM.format(i) for i in (11, 12, 21, 31)}
    ids = {"XSum-TRAINING-DEV-TEST-SPLIT-90-5-5.json": json.dumps(XSUM_IDS)}
    manual("xsum", ids | {"xsum-extracts-from-downloads.tar.gz": tar(articles)})
    assert pairs(tfds.open_tfds("xsum"), "test") == [("Text 31.\nIt cost £5.", "Gist 31.")]
    assert "has 1 examples; the official one has 11,334" in caplog.text
    assert not list(tmp_path.rglob("*.data"))


@pytest.mark.slow
@needs_tensorflow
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
    files["arxiv"] = files["pubmed"] = {
        f"{name}-dataset.zip": zipped({f"{name}-dataset/{s}.txt": lines([paper]) for s in val})
        for name in ("arxiv", "pubmed")
    }
    for name in files:
        summary = gist if name in ("aeslc", "gigaword") else two
        marks = (
            []
            if name in ("multi_news", "newsroom", "wikihow")
            else [pytest.mark.slow, needs_tensorflow]
        )
        yield pytest.param(name, files[name], text, summary, id=name, marks=marks)


@pytest.mark.parametrize(("name", "files", "text", "summary"), list(_other_sets()))
def test_the_other_sets_build(manual, server, name, files, text, summary):
    manual(name, files)
    dataset = tfds.open_tfds(name)
    assert (dataset.name, dataset.splits) == (name, tuple(known.official_counts(name)))
    for split in dataset.splits:
        example = next(dataset.examples(split))
        assert (example.text.strip(), example.references) == (text, (summary,))
    assert server.asked == []


@pytest.mark.slow
@needs_tensorflow
def test_a_set_outside_the_catalog_builds(manual):
    folders = ("train/pos", "test/neg", "train/unsup")
    archive = tar({f"aclImdb/{f}/1_1.txt": f"In {f}." for f in folders})
    manual("imdb_reviews", {"aclImdb_v1.tar.gz": archive})
    dataset = tfds.open_tfds("imdb_reviews", options=ReadOptions(id_column="label"))
    assert list(dataset.examples("test")) == [Example(id="0", documents=("In test/neg.",))]
    assert dataset.splits == ("train", "test", "unsupervised")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("xsum", "manual download into .*downloads/manual.\n.*hf:EdinburghNLP.*xsum-extracts"),
        ("newsroom", "manual download into .*\nTFDS says.*summari.es.*train.jsonl"),
        ("wikihow", "manual download into .*\n.*WikiHow-Dataset.*wikihowAll.csv"),
        ("samsum", "manual download into .*\nTFDS says"),
        ("c4", "needs Apache Beam.\n.*hf:allenai/c4/en. Run `tfds build c4/en`"),
        ("c4/realnewslike", "needs Apache Beam.\n.*hf:allenai/c4/realnewslike"),
        ("big_patent/a", "needs Apache Beam.\n.*hf:NortheasternUniversity/big_patent/a"),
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
