import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.text.word_vocab import RESERVED, WordTokenizer, read_vocab_file


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("counts") / "vocab"

    def read_(text, size=100):
        path.write_bytes(text.encode())
        return read_vocab_file(path, size)

    return read_


def test_the_size_includes_the_four_reserved_ids(read):
    assert read("the 9\r\n. 7\r\n\r\nowl 2\r\n", size=6).words == (*RESERVED, "the", ".")
    with pytest.raises(InputError, match="at least 5"):
        read("the 9", size=4)


def test_treebank_spellings_become_the_tokens_that_text_gives(read):
    tokenizer = read("-lrb- 9\nwell 6\n`` 5\n'' 5\nwell-fed 2\n1\xa01/2 1\n")
    assert tokenizer.words[4:] == ('"', "(", "well", "-", "fed", "1", "1/2")
    assert WordTokenizer.from_bytes(tokenizer.to_bytes()).words == tokenizer.words


WORDS = ["-lrb-", "(", "``", "''", "u.s.", "well-fed", "well", "Owl", "owl", "n't", "--", "é"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(WORDS), min_size=1), st.integers(5, 20))
def test_a_corpus_and_its_counts_give_the_same_vocabulary(read, corpus, size):
    lines = (f"{word} {count}\n" for word, count in collections.Counter(corpus).most_common())
    assert read("".join(lines), size).words == WordTokenizer.train([" ".join(corpus)], size).words


def test_lines_without_two_fields_are_skipped_with_a_warning(read, caplog):
    assert read("a 3\n0800 555 2\n1\nb 1").words[4:] == ("a", "b")
    assert "2, from line 2" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 2\na 1", "line 2: 'a' occurs twice"),
        ("[UNK] 2", "is reserved"),
        ("</s> 2", "is reserved"),
        ("a -3.5", "is not a count"),
        ("a\nb\n", "no line with a word and its count"),
        ("<!DOCTYPE html>", "HTML"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
