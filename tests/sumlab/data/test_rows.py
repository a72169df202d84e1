import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.options import ReadOptions
from sumlab.data.rows import to_examples, to_row


def read(*rows, **options):
    pairs = ((f"line {i}", row) for i, row in enumerate(rows, start=1))
    return list(to_examples(pairs, ReadOptions(**options)))


@pytest.mark.parametrize(
    ("row", "documents", "references"),
    [
        ({"document": "d", "summary": "s"}, ("d",), ("s",)),
        ({"article": "d", "highlights": "s"}, ("d",), ("s",)),
        ({"text": "d", "abstract": "s"}, ("d",), ("s",)),
        ({"document": "", "text": "other", "summary": None}, ("",), ()),
        ({"document": "a b", "documents": ["a", "b"]}, ("a", "b"), ()),
        ({"documents": [], "summary": "s", "references": ["r", "t"]}, ("",), ("r", "t")),
        ({"document": "d", "documents": None, "summary": "s", "references": []}, ("d",), ("s",)),
        ({"document": None, "text": "d", "summary": 1984}, ("d",), ("1984",)),
        ({" Article": "d", "HIGHLIGHTS ": "s"}, ("d",), ("s",)),
        ({"Text": "other", "text": "d", "source": "BBC", "title": "t"}, ("d",), ()),
        ({"source": "d", "target": "s"}, ("d",), ("s",)),
        ({"instruction": "Shorten", "input": "d", "output": "s"}, ("d",), ("s",)),
        ({"dialogue": "d", "summary": "s"}, ("d",), ("s",)),
        ({"Email Body": "d", "Subject-Line": "s"}, ("d",), ("s",)),
        ({"description": "d", "abstract": "s"}, ("d",), ("s",)),
        ({"documents": "d", "tldr": "s", "title": "t"}, ("d",), ("s",)),
        ({"body": b"d", "headline": "h"}, ("d",), ()),
        ({"article": ["a", "b"], "abstract": ["s", "t"]}, ("a\nb",), ("s\nt",)),
        ({"source": ["a"], "target": ["s"]}, ("a",), ("s",)),
        ({"text": [], "summary": []}, ("",), ()),
        ({"text": "d", "summaries": ["r", "t"]}, ("d",), ("r", "t")),
        ({"text": "d", "summary": "r", "references": '["r", "t"]'}, ("d",), ("r", "t")),
        ({"text": "d", "summary": "s", "references": ""}, ("d",), ("s",)),
        ({"text": '["a b", "c"]', "summary": "[]"}, ("a b\nc",), ()),
        (
            {"text": "d", "highlights": """['It is.', "It's not."]"""},
            ("d",),
            ("It is.\nIt's not.",),
        ),
        ({"text": '["Go," he said, "now"]'}, ('["Go," he said, "now"]',), ()),
        ({"src": [["a", "."], ["b"]], "tgt": [["s", "."], ["t"]]}, ("a .\nb",), ("s .\nt",)),
        ({"src": ["a", "b", "."], "tgt": ["s", "t"]}, ("a b .",), ("s t",)),
        ({"text": ["新桥建成。", "村民高兴。"]}, ("新桥建成。\n村民高兴。",), ()),
        ({"documents": [["A b.", "C d."], ["E f."]]}, ("A b.\nC d.", "E f."), ()),
        ({"text": "d", "abstract_text": ["<S> s . </S>", "<S> t . </S>"]}, ("d",), ("s .\nt .",)),
        ({"text": "d", "summary2": "t", "Summary1": "s", "summary3": ""}, ("d",), ("s", "t")),
        ({"text": "d", "summary2": "t"}, ("d",), ("t",)),
        ({"text": "d", "summary": "s", "target1": "1", "target2": "0"}, ("d",), ("s",)),
        ({"text": "d", "summary": "s", "summary_2": "t"}, ("d",), ("s", "t")),
        ({"text": "d", "summary": None, "ref 0": "s", "ref 1": "t"}, ("d",), ("s", "t")),
        ({"text": "d", "summary": "s", "summary1": "", "summary2": None}, ("d",), ("s",)),
        ({"text": "d", "summary": "s", "highlights": "s"}, ("d",), ("s",)),
        ({"text": "d e", "url": "https://a.example/a-long-address"}, ("d e",), ()),
        ({"document": "d e", "document_en": "a longer translation"}, ("d e",), ()),
    ],
)
def test_fields_and_their_precedence(row, documents, references):
    assert read(row) == [Example(id="0", documents=documents, references=references)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prose": "d"}, r"no `document`.*\n.*--document_column.*fields: prose"),
        ({"body": "d"}, "in `body` here, but in `document` in earlier rows"),
        ({"document": None, "text": "d"}, "in `text` here"),
        ({"document": None}, r"document \(null\)"),
        ({"document": 3}, "`document` is 3"),
        ({"document": [["a"], "b"]}, "not a list"),
        ({"document": [101, 7]}, r"`document\[0\]` is 101"),
        ({"document": "d", "documents": "a"}, "Make it a list of strings"),
        ({"document": "d", "references": "['a' 'b']"}, "looks like a list, but is not JSON"),
        ({"document": "d", "summary": 3.1}, "`summary` is 3.1"),
        ({"document": "d", "id": 7.0}, "id '7' occurs twice"),
        ({"document": "d", "references": ["a", None]}, r"`references\[1\]` is null"),
        ({"document": "d", "summary": float("nan")}, "`summary` is nan"),
        ({"document": "d", "query": 1}, "`query` is 1"),
        ({"document": "d", "id": True}, "`id` is True"),
        ({"document": "d", "id": 1.5}, "`id` is 1.5"),
        ({"document": "d", "id": "7"}, "id '7' occurs twice"),
        ({"document": "cut \ud83d"}, "half of a character"),
    ],
)
def test_bad_rows_are_named(row, message):
    with pytest.raises(InputError, match=f"(?s)line 2: .*{message}"):
        read({"id": 7, "document": "d"}, row)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.builds(
        Example,
        id=st.text(),
        documents=st.lists(st.text(), min_size=1, max_size=3).map(tuple),
        references=st.lists(st.text(), max_size=3).map(tuple),
        query=st.none() | st.text(),
        include=st.lists(st.text().filter(str.strip), max_size=2).map(tuple),
    )
)
def test_rows_round_trip(example):
    assert read(to_row(example)) == [example]


@pytest.mark.parametrize(
    ("value", "phrases"),
    [
        (["New York", " ", "rain"], ("New York", "rain")),
        ('["New York", "rain"]', ("New York", "rain")),
        ("Paris, Texas", ("Paris, Texas",)),
        *((nothing, ()) for nothing in (None, "", [], "[]", True, "Yes", "FALSE", 0)),
    ],
)
def test_phrases_are_a_list_or_one_text(value, phrases):
    assert read({"document": "d", "Include": value})[0].include == phrases


def test_a_phrase_that_is_no_text_is_named():
    with pytest.raises(InputError, match=r"line 1: `include\[1\]` is 7"):
        read({"document": "d", "include": ["a", 7]})


def test_a_plain_example_has_three_fields():
    example = Example(id="a", documents=("d",), references=("s",))
    assert to_row(example) == {"id": "a", "document": "d", "summary": "s"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"body": "a", "content": "b"}, "`body` or in `content`.*--document_column"),
        ({"source": "BBC", "news": "It rained."}, "`source` or in the longer `news`"),
        ({"text": "d", "tldr": "a", "output": "b"}, "--summary_column"),
        ({"source": "d", "target": ["r", "t"]}, "--references_column=target.*--summary_column"),
        ({"text": "d", "summary": ["R s.", "T u."]}, "--references_column=summary"),
        (
            {"text": "It shut.", "ctext": "The bridge shut today."},
            "`text` or in the longer `ctext`",
        ),
        ({"document": "a.txt", "text": "It rained."}, "`document` or in the longer `text`"),
        ({"article": "a-17", "prose": "It rained. " * 20}, "`article` or in the longer `prose`"),
        ({"text": "桥关了", "正文": "大桥周一关闭了"}, "`text` or in the longer `正文`"),
        ({"text": "d", "summary": "s", "highlights": "h"}, "`summary` or in `highlights`"),
        ({"text": "d", "summary": "s", "reference": "r"}, "`summary` or in `reference`"),
        ({"text": "d", "summary": "s", "ref1": "r", "ref2": "t"}, "any of ref1, ref2, summary"),
        ({"text": "d", "summary_10": "s", "summary_50": "t"}, "any of summary_10, summary_50"),
        ({"Text": "a", "TEXT": "b"}, "both `Text` and `TEXT`"),
        ({"document": None, "source": "BBC"}, "no `document`"),
        ({"question": "q", "supporting_facts": []}, "HotpotQA"),
    ],
)
def test_a_doubtful_column_is_not_guessed(row, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        read(row)


def test_a_row_without_a_summary_does_not_borrow_another_column():
    full = {"text": "d", "summary": "s", "abstract": None}
    partial = {"text": "d", "summary": None, "abstract": "a"}
    assert read(*[full] * 20, partial)[-1].references == ()
    with pytest.raises(InputError, match="could be in `abstract` or in `summary`"):
        read(partial, full)


def test_flags_outrank_every_usual_name():
    row = {"id": 1, "Key": "k", "text": "t", "abstract": "a", "references": ["r"], "ask": "q"}
    flags = {"id_column": "key", "query_column": "ask", "document_column": "abstract"}
    assert read(row, summary_column="text", **flags) == [
        Example(id="k", documents=("a",), references=("t",), query="q")
    ]
    assert read({"abstract": "a"}, document_column="abstract")[0].references == ()
    listed = read({"text": "d", "target": ["s", "t"]}, summary_column="target")
    assert listed[0].references == ("s\nt",)
    with pytest.raises(InputError, match=r"(?s)no column `tldr`.*--summary_column.*id, Key, text"):
        read(row, summary_column="tldr")


@pytest.mark.parametrize(
    ("values", "are_labels"),
    [
        ("0|1|0", True),
        ("0.5", True),
        ("0|not known|1", True),
        ("TRUE|FALSE", True),
        ("pos|neg|pos", True),
        ("A-1|A-2|A-3|A-4|A-5", True),
        ("very good|bad|bad|very good|bad|bad", True),
        ("1984|It rained.", False),
        ("桥关了|雨停了|车站开放|新桥建成|村民高兴", False),
    ],
)
def test_labels_are_no_summaries(values, are_labels):
    targets = values.split("|")
    examples = read(*({"text": "d", "target": target} for target in targets))
    assert [e.references for e in examples] == [() if are_labels else (t,) for t in targets]


def turns(*roles):
    return [{"role": role, "content": f"{role} speaks"} for role in roles]


@pytest.mark.parametrize(
    ("row", "document", "references"),
    [
        ({"messages": turns("system", "user", "assistant")}, "user speaks", ("assistant speaks",)),
        ({"messages": str(turns("user"))}, "user speaks", ()),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": "d"}]}]}, "d", ()),
        (
            {"conversations": [{"from": "human", "value": "d"}, {"from": "gpt", "value": "s"}]},
            "d",
            ("s",),
        ),
        ({"messages": turns("A", "B"), "summary": "s"}, "A: A speaks\nB: B speaks", ("s",)),
        ({"messages": turns("user"), "document": "d"}, "d", ()),
    ],
)
def test_chats(row, document, references):
    assert read(row) == [Example(id="0", documents=(document,), references=references)]


def test_a_chat_of_several_exchanges_is_refused():
    with pytest.raises(InputError, match="its document is unclear"):
        read({"messages": turns("user", "assistant", "user", "assistant")})


def test_flags_name_several_references():
    row = {"text": "d", "a": "s", "B": "t", "target": ["u", "v"]}
    assert read(row, summary_column="b\na")[0].references == ("t", "s")
    assert read(row, references_column="target")[0].references == ("u", "v")
    assert read(row, summary_column="a", references_column="target")[0].references == tuple("suv")
    with pytest.raises(InputError, match="no column `c`"):
        read(row, summary_column="a\nc")


@pytest.mark.parametrize("more", [{"target": ["r", "t"]}, {"tldr": "a", "output": "b"}])
def test_doubtful_references_do_not_stop_a_job_that_needs_none(more):
    assert read({"text": "d"} | more, needs_references=False) == [Example(id="0", documents=("d",))]


def test_choices_are_reported_once(caplog):
    with caplog.at_level("INFO"):
        read(*[{"body": ["d"], "summary": ["s", "t"]}] * 3)
        read(*[{"text": "d", "Title": "t"}] * 3)
    body, sentences, title = caplog.messages
    assert "`body` as the document" in body
    assert "one summary's sentences" in sentences
    assert "--summary_column=Title" in title


def test_ids_are_checked_without_being_kept_in_memory():
    rows = (("here", {"id": f"{i % 5000:0200}", "text": ""}) for i in range(5001))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="occurs twice"):
            sum(1 for _ in to_examples(rows))
        assert tracemalloc.get_traced_memory()[1] < 200_000  # The ids alone are a megabyte.
    finally:
        tracemalloc.stop()
