import pytest

from sumlab.base.errors import InputError


@pytest.mark.parametrize("name", ["blood_test", "open_source", "test_article", "summary", "README"])
def test_one_file_is_one_document_whatever_its_name(write, read, name):
    path = write({f"{name}.txt": "\ufeffA <n> b.\r\n\r\nC.\r\n"}) / f"{name}.txt"
    assert read(path) == {"all": [(name, "A <n> b.\n\nC.")]}


def test_a_folder_is_a_document_a_file_less_its_notices(write, read, caplog):
    documents = {"10.txt": "c", "9.v2.txt": "", "a/test_1.txt": "d", "executive_summary.txt": "e"}
    folder = write(documents | {"README.txt": "r", "LICENSE": "l", "._9.txt": b"\0\5"})
    assert read(folder) == {
        "all": [("9.v2", ""), ("10", "c"), ("a/test_1", "d"), ("executive_summary", "e")]
    }
    assert all(name in caplog.text for name in ("README.txt", "LICENSE", "._9.txt"))


def test_subfolders_name_splits(write, read, caplog):
    folder = write({"train/a.txt": "a", "dev/x/a.txt": "b", "notes.txt": "c"})
    assert read(folder) == {"train": [("train/a", "a")], "validation": [("dev/x/a", "b")]}
    assert "notes.txt" in caplog.text


@pytest.mark.parametrize(
    ("document", "summary", "split", "key"),
    [
        ("articles/007.txt", "summaries/007.txt", "all", "007"),
        ("News Articles/sport/1.txt", "Summaries/sport/1.txt", "all", "sport/1"),
        ("test/documents/1.txt", "test/references/1.txt", "test", "test/1"),
        ("docs/train/1.txt", "abstracts/train/1.txt", "train", "train/1"),
        ("1.txt", "1.summary.txt", "all", "1"),
        ("000001_article.txt", "000001_summary.txt", "all", "000001"),
        ("test_1_article.txt", "test_1_summary.txt", "all", "test_1"),
        ("1/text.txt", "1/summary.txt", "all", "1"),
        ("article.txt", "summary.txt", "all", "0"),
    ],
)
def test_summaries_are_paired_by_name(write, read, caplog, document, summary, split, key):
    folder = write({document: "A.\n\nB.", summary: "C. \n\nD.\n"})
    assert read(folder) == {split: [(key, "A.\n\nB.", "C.\nD.")]}
    assert not caplog.records


def test_unpaired_files_are_reported(write, read, caplog):
    folder = write({f"{n}.txt": n for n in ("docs/1", "docs/2", "summaries/1", "summaries/3")})
    assert read(folder) == {"all": [("1", "docs/1", "summaries/1"), ("2", "docs/2")]}
    assert "1 of 2 documents have no summary" in caplog.text
    assert "Not reading 1 file (a summary with no document" in caplog.text


def test_a_file_named_like_a_corpus_gets_a_warning(write, read, caplog):
    assert read(write({"train.txt": "a\nb"})) == {"all": [("train", "a\nb")]}
    assert "change its suffix to .source" in caplog.text


@pytest.mark.parametrize("text", ["Article, text and summary", "{sic} Text", "Summary\nA\tB"])
def test_prose_is_not_taken_for_rows(write, read, text):
    assert read(write({"a.txt": text})) == {"all": [("a", text)]}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a.txt": "ID\tArticle\tSummary\n1\ta\tb"}, r"suffix to \.tsv"),
        ({"a.txt": '"text";"summary"\na;b'}, r"suffix to \.csv"),
        ({"a.txt": '{"text": "a"}\n{"text": "b"}'}, r"suffix to \.jsonl"),
        ({"articles/a1.txt": "a", "summaries/s1.txt": "b"}, "no document has its name"),
        ({"1.txt": "a", "1_summary.txt": "b", "1_abstract.txt": "c"}, "both have the id '1'"),
    ],
)
def test_what_would_be_misread_is_refused(write, read, contents, message):
    with pytest.raises(InputError, match=message):
        read(write(contents))
