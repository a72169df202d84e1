import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base import streams
from sumlab.base.errors import InputError

SOURCE, TARGET = "One a.\nTwo b.\n", "a\nb"
EXAMPLES = [("0", "One a.", "a"), ("1", "Two b.", "b")]


@pytest.mark.parametrize(
    ("source", "target", "split"),
    [
        ("test.source", "test.target", "test"),
        ("TEST.SOURCE", "TEST.TARGET", "test"),
        ("news.src", "news.trg", "all"),
        ("val.txt.src", "val.txt.tgt", "validation"),
        ("test.txt.src", "test.txt.tgt.tagged", "test"),
        ("test.src.cleaned", "test.tgt", "test"),
        ("train.article.txt", "train.title.txt", "train"),
        ("valid.article.filter.txt", "valid.title.filter.txt", "validation"),
        ("test.document", "test.summary", "test"),
        ("src-train.txt", "tgt-train.txt", "train"),
        ("source.txt", "target.txt", "all"),
    ],
)
def test_the_folder_or_either_file_gives_the_pair(write, read, open_path, source, target, split):
    folder = write({source: SOURCE, target: TARGET})
    for path in (folder, folder / source, folder / target):
        assert read(path) == {split: EXAMPLES}
        assert open_path(path).files() == [folder / source, folder / target]


def test_the_sides_may_be_compressed_differently(write, read):
    folder = write({"a.source.gz": gzip.compress(SOURCE.encode()), "a.target": TARGET})
    assert read(folder / "a.target") == {"all": EXAMPLES}


def test_shards_are_joined_and_a_lone_source_has_no_references(write, read):
    folder = write({"train.10.source": "c", "train.2.source": "a\nb", "test.source": "d"})
    assert read(folder) == {"train": [("0", "a"), ("1", "b"), ("2", "c")], "test": [("0", "d")]}


LINE = st.text("aé字. \t\r\f\v\x1c\x85\u2028\u2029", max_size=6).filter(lambda s: "   " not in s)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(LINE, LINE), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_only_line_feeds_end_lines_and_blank_lines_keep_alignment(write, read, pairs, end):
    source, target = ("".join(line + end for line in side) for side in zip(*pairs, strict=True))
    assert read(write({"a.source": source, "a.target": target}))["all"] == [
        (str(i), document.strip(), summary.strip()) for i, (document, summary) in enumerate(pairs)
    ]


def test_carriage_returns_end_lines_where_there_is_no_line_feed(write, read):
    folder = write({"a.source": SOURCE.replace("\n", "\r"), "a.target": TARGET})
    assert read(folder) == {"all": EXAMPLES}


@pytest.mark.parametrize(
    "line",
    ["A b.<n>C d.", "A b. <n> C d. <n>", "<t> A b. </t> <t> C d. </t>", " A b.   C d. "],
)
def test_sentence_marks_become_lines(write, read, line):
    folder = write({"a.source": "E <s>f</s>.<n>G.", "a.target": line})
    assert read(folder)["all"] == [("0", "E <s>f</s>.\nG.", "A b.\nC d.")]


@pytest.mark.parametrize("mark", ["|||||", "story_separator_special_tag"])
def test_multi_news_separators_divide_documents(write, open_path, mark):
    folder = write({"a.src": f"A. NEWLINE_CHAR NEWLINE_CHAR B. {mark} C. {mark}"})
    assert next(open_path(folder).examples("all")).documents == ("A.\nB.", "C.")


@pytest.mark.parametrize(("target", "count"), [("a", 1), ("a\nb\n\n", 3), ("", 0)])
def test_unequal_counts_are_refused_before_the_first_example(write, open_path, target, count):
    dataset = open_path(write({"a.source": SOURCE, "a.target": target}))
    with pytest.raises(InputError, match=rf"2 in \S+a.source and {count} in \S+a.target"):
        next(dataset.examples("all", limit=1))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a.target": TARGET}, "no file of their documents"),
        ({"a.source": "", "a.target": ""}, "is empty"),
        ({"a.source": "x", "a.target": "<html><body>Gone</body></html>"}, "HTML"),
        ({"test.source": "x", "test.bpe.source": "x"}, "test split could be any of"),
        ({"a.source": "x", "a.source.gz": gzip.compress(b"x")}, "both"),
        ({"test.article": "x", "test.title": "x", "test.summary": "x"}, "pairs with each of"),
    ],
)
def test_mistakes_are_named(write, read, contents, message):
    with pytest.raises(InputError, match=message):
        read(write(contents))


def test_carriage_returns_do_not_evade_the_limit_on_a_line(write, read, monkeypatch):
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 20)
    with pytest.raises(InputError, match="line 2"):
        read(write({"a.source": "x\n" + "abc\r" * 9}))
