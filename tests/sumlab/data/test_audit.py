import collections
import json
import statistics
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pegasus_gsg.system import PegasusSystem
from sumlab.base.example import Example
from sumlab.base.formats import read_record
from sumlab.data import audit as audit_module
from sumlab.data.audit import Yardstick, audit
from sumlab.data.dataset import Dataset
from sumlab.data.duplicates import is_among, is_repeat
from sumlab.data.jsonl import write_rows
from sumlab.data.seeded_split import SeededSplit
from sumlab.data.sources import open_dataset
from sumlab.systems.models import write_system
from sumlab.text.subwords import SubwordTokenizer
from sumlab.text.vocab import save_tokenizer
from sumlab.text.words import tokenize


class Pairs(Dataset):
    """Splits of (document, summary) pairs, whose ids are such as test0."""

    def __init__(self, name="pairs", **splits):
        super().__init__(name, splits)
        self._pairs = splits

    def _read(self, split):
        for index, (document, summary) in enumerate(self._pairs[split]):
            yield Example(id=f"{split}{index}", documents=(document,), references=(summary,))


def audit_rows(tmp_path, rows, limit=None):
    write_rows(tmp_path / "test.jsonl", rows)
    return audit(open_dataset(str(tmp_path)), limit=limit)["test"]


def test_counts_and_lengths(tmp_path):
    rows = [
        {"document": "a b c", "references": ["a", "a b c"]},
        {"documents": ["a b", "c"], "summary": "c\nb"},
        {"document": " \n", "summary": " "},
        {"document": ""},
    ]
    assert audit_rows(tmp_path, rows) == {
        "count": 4,
        "official_count": None,
        "empty_documents": 2,
        "without_summary": 2,
        "duplicate_documents": 1,
        "duplicate_rows": 0,
        "summary_in_document": 1,
        "document_words": {"mean": 1.5, "median": 1.5, "p95": 3, "max": 3},
        "summary_words": {"mean": 2, "median": 2, "p95": 3, "max": 3},
        "truncated_percent": {"documents": 0, "summaries": 0},
        "oov_percent": None,
        "oov_exact": True,
        "ids": {
            "empty_documents": ["2", "3"],
            "without_summary": ["2", "3"],
            "duplicate_documents": ["1"],
            "summary_in_document": ["0"],
        },
    }


def test_the_percentile_the_limit_and_data_without_summaries(tmp_path):
    report = audit_rows(tmp_path, [{"document": "w " * n} for n in range(1, 101)])
    assert audit(open_dataset(str(tmp_path)), limit=60)["test"]["document_words"]["max"] > 60
    assert report["document_words"] == {"mean": 50.5, "median": 50.5, "p95": 95, "max": 100}
    assert report["summary_words"] is None
    assert report["ids"] == {"without_summary": ["0", "1", "2"]}


def test_duplicates_and_overlap():
    report = audit(
        Pairs(
            train=[("a b", "x"), ("a  b", "y"), ("a\nb", " x"), ("c", "x"), ("", "x")],
            test=[("d", "x"), ("a b", "z"), ("", "x")],
        )
    )
    assert report["train"]["ids"] == {
        "empty_documents": ["train4"],
        "duplicate_documents": ["train1", "train2"],
        "duplicate_rows": ["train2"],
        "also_in_test": ["train0", "train1", "train2"],
    }
    assert (report["train"]["also_in_test"], report["test"]["also_in_train"]) == (3, 1)


@pytest.mark.parametrize(
    ("summary", "contained"),
    [("it did n't\nRAIN", 1), ("Today", 1), ("did rain", 0), ("day", 0), ("It didn't rain.", 0)],
)
def test_a_contained_summary_is_a_run_of_whole_tokens(summary, contained):
    report = audit(Pairs(test=[("It didn't rain today.", summary)]))
    assert report["test"]["summary_in_document"] == contained


def test_truncation_and_oov_by_hand():
    dataset = Pairs(
        train=[("a a a b c", "b")], test=[("A x, y", "x y z a"), ("b c a", "a"), ("a", "b b b")]
    )
    report = audit(dataset, yardstick=Yardstick(source_length=3, target_length=3, vocab_size=2))
    assert report["train"]["oov_percent"] == {"documents": 20, "summaries": 0, "copyable": None}
    assert report["test"]["truncated_percent"] == {"documents": 100 / 3, "summaries": 100 / 3}
    # Of x, y and z, the source has y only beyond its limit, and z nowhere.
    assert report["test"]["oov_percent"] == {
        "documents": 50,
        "summaries": 37.5,
        "copyable": 100 / 3,
    }


TEXTS = st.lists(st.sampled_from(["a", "B,", "don't", "U.S.", "c-d", "é", "\n"]), min_size=1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(TEXTS.map(" ".join), TEXTS.map(" ".join)), min_size=1, max_size=6))
def test_figures_equal_those_computed_with_everything_in_memory(pairs):
    report = audit(Pairs(train=pairs), yardstick=Yardstick(vocab_size=3))["train"]
    lengths = [len(document.split()) for document, _ in pairs]
    assert report["document_words"]["median"] == statistics.median(lengths)
    counts = collections.Counter(tokenize(" ".join(text for pair in pairs for text in pair)))
    known = sorted(counts, key=lambda word: (-counts[word], word))[:3]
    tokens = [token for document, _ in pairs for token in tokenize(document)]
    unknown = sum(token not in known for token in tokens)
    assert report["oov_percent"]["documents"] == (100 * unknown / len(tokens) if tokens else None)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(*[st.lists(st.sampled_from([0, 1, 2**63, 2**64 - 2, 2**64 - 1]))] * 2)
def test_repeats_and_membership_of_digests(one, other):
    first, second = np.array(one, np.uint64), np.array(other, np.uint64)
    assert is_repeat(first).tolist() == [x in one[:i] for i, x in enumerate(one)]
    assert is_among(first, second).tolist() == [x in other for x in one]


def test_too_many_different_words_are_forgotten_and_the_rate_marked(monkeypatch):
    monkeypatch.setattr(audit_module, "_MOST_TOKENS", 8)
    monkeypatch.setattr(audit_module, "_MOST_SPELLINGS", 4)
    dataset = Pairs(train=[(f"a a a w{n}", "a") for n in range(50)])
    report = audit(dataset, yardstick=Yardstick(vocab_size=1))["train"]
    assert (report["oov_percent"]["documents"], report["oov_exact"]) == (25, False)


def test_official_counts_apply_to_known_names_and_not_to_drawn_splits():
    pairs = [(f"text {n}", "x") for n in range(5)]
    report = audit(SeededSplit(Pairs("xsum", train=pairs, test=pairs)))
    counts = {split: facts["official_count"] for split, facts in report.items()}
    assert counts == {"train": None, "validation": None, "test": 11_334}


def test_the_command_prints_each_fact_and_keeps_ids_as_text(cli, tmp_path):
    write_rows(tmp_path / "xsum/train.jsonl", [{"document": "a a b", "summary": "a"}])
    write_rows(
        tmp_path / "xsum/test.jsonl", [{"id": "\x1b", "document": "a a b", "summary": "b c"}]
    )
    flags = [f"--data={tmp_path}/xsum", "--split=test", "--vocab_size=1", "--target_length=1"]
    assert cli("data", *flags).out.splitlines() == [
        "xsum, test",
        "  count                1",
        "  official_count       11334  (11,333 fewer here)",
        "  empty_documents      0",
        "  without_summary      0",
        "  duplicate_documents  0",
        "  duplicate_rows       0",
        "  summary_in_document  0",
        "  also_in_train        1",
        "    such as            '\\x1b'",
        "  document_words       mean 3  median 3  p95 3  max 3",
        "  summary_words        mean 2  median 2  p95 2  max 2",
        "  truncated_percent    documents 0  summaries 100  (at 400 and 1 tokens)",
        "  oov_percent          documents 33.33  summaries 100  copyable 50"
        "  (outside the top 1 training words)",
    ]
    (report,) = cli("data", *flags, "--json", "--noother_splits").rows
    assert (report["dataset"], report["vocab_size"], list(report["splits"])) == (
        "xsum",
        1,
        ["test"],
    )
    assert "also_in_train" not in report["splits"]["test"]


@pytest.mark.slow
def test_a_models_truncation_equals_that_of_its_training_and_needs_no_jax(news, pointer_model):
    script = "import sys; from experiments.cli import main; main(); sys.exit('jax' in sys.modules)"
    flags = ["data", f"--data={news}", f"--model={pointer_model}", "--json"]
    report = json.loads(subprocess.check_output([sys.executable, "-c", script, *flags]))
    trained = read_record(pointer_model / "training.json")
    assert (report["source_length"], report["target_length"], report["vocab_size"]) == (16, 8, 100)
    assert report["splits"]["train"]["truncated_percent"] == {
        "documents": trained["source_truncated"],
        "summaries": trained["target_truncated"],
    }


def test_a_subword_models_end_token_and_unknown_pieces_count(cli, tmp_path):
    tokenizer = SubwordTokenizer.train(["ab ba ab."], 9, algorithm="bpe", lowercase=True)
    save_tokenizer(tokenizer, tmp_path)
    write_system(tmp_path, PegasusSystem())
    write_rows(tmp_path / "rows.jsonl", [{"document": "ab z", "summary": "ba"}])
    source, target = len(tokenizer.encode("ab z")), len(tokenizer.encode("ba"))
    flags = [f"--source_length={source}", f"--target_length={target + 1}", "--json"]
    (report,) = cli("data", f"--data={tmp_path}/rows.jsonl", f"--model={tmp_path}", *flags).rows
    facts = report["splits"]["all"]
    assert facts["truncated_percent"] == {"documents": 100, "summaries": 0}
    assert facts["oov_percent"] == {"documents": 100 / source, "summaries": 0, "copyable": None}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model=absent"], "not a trained model"),
        (["--model=absent", "--vocab_size=9"], "Drop --vocab_size"),
        (["--split=test", "--output=-", "--json"], "--json is for the audit"),
    ],
)
def test_flags_that_cannot_apply_are_refused(cli, news, flags, message):
    outcome = cli("data", f"--data={news}", *flags, check=False)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
