import collections
import hashlib
import itertools
import re
import subprocess
import sys

import pytest

from sumlab.base.errors import InputError
from sumlab.data import synthetic


def tokens(text):
    return re.findall(r"\w+|[^\w\s]", text)


def sentences(text):
    return re.split(r"(?<=\.) ", text)


def invented(text):
    reserved = synthetic.phrasebook().reserved
    return [word for word in re.findall(r"[A-Z][a-z]+", text) if word.lower() not in reserved]


def facts(text):
    return {*invented(text), *re.findall(r"\d+", text)}


@pytest.fixture(scope="module")
def splits():
    return {
        split: [synthetic.generate(split, index) for index in range(size)]
        for split, size in synthetic.SIZES.items()
    }


@pytest.fixture(scope="module")
def pairs(splits):
    return [(e.text, e.references[0]) for examples in splits.values() for e in examples]


def test_the_data_is_the_same_everywhere(pairs):
    digest = hashlib.sha256("\0".join(itertools.chain(*pairs)).encode()).hexdigest()
    assert digest[:16] == "d87e7f45f7137751"


def test_an_example_is_the_same_alone_in_a_new_process_which_loads_no_jax(splits):
    code = (
        "import sys; from sumlab.data import synthetic;"
        "print(synthetic.generate('test', 12)); assert 'jax' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str(splits["test"][12])
    assert splits["test"][12].id == "test-00012"


def test_splits_share_no_name(splits):
    found = [{name for e in examples for name in invented(e.text)} for examples in splits.values()]
    assert all(len(some) > 1000 for some in found)
    assert all(first.isdisjoint(second) for first, second in itertools.combinations(found, 2))


def test_a_reserved_word_is_never_a_name():
    def invent(reserved):
        return synthetic.Dice("any").name("train", reserved)

    first = invent(set())
    assert invent({first.lower()}) != first


def test_every_name_is_rarer_than_every_fixed_word(splits):
    text = " ".join(f"{e.text} {e.references[0]}" for e in splits["train"])
    rare = {name.lower() for name in invented(text)}
    counts = collections.Counter(tokens(text.lower()))
    fixed = [count for word, count in counts.items() if word not in rare]
    assert 500 <= len(fixed) <= 700
    assert max(counts[name] for name in rare) < min(fixed) / 2


def test_summaries_take_their_names_and_numbers_from_the_article(pairs):
    for article, summary in pairs:
        assert len(facts(summary)) >= 4
        assert facts(summary) <= facts(article)


def test_the_lead_usually_misses_a_key_fact(pairs):
    missed = sum(
        not facts(summary) <= facts(" ".join(sentences(article)[:3])) for article, summary in pairs
    )
    assert 0.8 < missed / len(pairs) < 1


def test_lengths(pairs):
    for article, summary in pairs:
        assert "\n" not in article
        assert 7 <= len(sentences(article)) <= 10
        assert 70 <= len(tokens(article)) <= 95
        assert 20 <= len(tokens(summary)) <= 34
    assert {len(summary.splitlines()) for _, summary in pairs} == {2, 3}


def test_sentences_are_well_formed(pairs):
    for article, summary in pairs:
        for sentence in sentences(article) + summary.splitlines():
            assert re.fullmatch(r"[A-Z]\w*(,? \w+)+\.", sentence)
            assert not re.search(r"\b([Aa] [aeiou]|[Aa]n [^aeiou]|1 \w+s\b)", sentence)


def test_wording_varies_apart_from_names_and_numbers(pairs):
    def skeleton(text):
        hidden = facts(text)
        return tuple(word for word in tokens(text) if word not in hidden)

    assert len({skeleton(article) for article, _ in pairs}) == len(pairs)
    assert len({skeleton(summary) for _, summary in pairs}) > 2000


def test_bad_arguments():
    with pytest.raises(InputError, match="test, train, validation"):
        synthetic.generate("dev", 0)
    for index in (-1, synthetic.SIZES["test"]):
        with pytest.raises(IndexError, match="300 examples"):
            synthetic.generate("test", index)
