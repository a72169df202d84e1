import shutil
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.metrics import meteor, wordnet
from sumlab.metrics.meteor import count_chunks, match, tokenize

MINIATURE = {
    "index.noun": "  1 WordNet 0.1 Copyright none\n"
    "boat n 1 1 @ 1 0 001\nship n 1 0 1 0 001\nvessel n 2 0 2 0 001 002\njar n 1 0 1 0 002\n"
    "goose n 1 0 1 0 003\n",
    "index.verb": "leave v 1 0 1 0 001\ndepart v 1 0 1 0 001\nhop v 1 0 1 0 002\n"
    "hope v 1 0 1 0 003\n",
    "index.adj": "big a 1 0 1 0 001\nlarge a 1 0 1 0 001\n",
    "index.adv": "well r 1 0 1 0 001\n",
    "noun.exc": "geese goose\n",
    "verb.exc": "left leave\n",
    "adj.exc": "bigger big\n",
    "adv.exc": "best well\n",
}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "corpora" / "wordnet"
    path.mkdir(parents=True)
    for name, text in MINIATURE.items():
        (path / name).write_text(text)
    return path


@pytest.fixture
def no_wordnet(monkeypatch, tmp_path):
    monkeypatch.delenv("WNSEARCHDIR", raising=False)
    monkeypatch.setattr("nltk.data.path", [])
    monkeypatch.setattr(wordnet, "_SYSTEM_FOLDER", tmp_path / "absent")


def formula(precision, recall, fragmentation):
    mean = precision * recall / (0.85 * precision + 0.15 * recall)
    return pytest.approx(100 * mean * (1 - 0.6 * fragmentation**0.2))


def exact(predictions, references):
    return meteor.score(predictions, references, "exact")["meteor"]


def test_function_words_weigh_a_third_of_the_others():
    # "the ferry" and "dawn" match: 1.75 of 2.5 in the summary and of 2.75 in the reference.
    result = exact(["The ferry sailed dawn"], ["the ferry left at dawn"])
    assert result == formula(1.75 / 2.5, 1.75 / 2.75, 2 / 3)


def test_the_ends_of_the_scale():
    assert exact(["Owls hunt.\nMice hide."], ["owls hunt . mice hide ."]) == pytest.approx(100)
    assert exact(["owls hunt"], ["hunt owls"]) == pytest.approx(40)
    assert exact(["owls", "", "owls", ""], ["mice", "mice", "", ""]) == 0


def test_counts_are_pooled_over_each_examples_best_reference():
    result = exact(["owls hunt", "mice hide", ""], [["owls", "owls hunt"], "mice run", "rain"])
    assert result == formula(3 / 4, 3 / 5, 1 / 3)


@pytest.mark.parametrize(
    ("summary", "reference", "weight"),
    [
        ("ships", "ship", 0.6),
        ("boats", "ship", 0.8),
        ("geese", "goose", 0.8),
        ("left", "departing", 0.8),
        ("bigger", "largest", 0.8),
        ("boat", "leave", 0),  # Equal offsets in two parts of speech.
        ("boat jar", "ship vessel", 0.8),
        ("vessel boat", "ship jar", 0.8 * 0.4),  # Taking vessel for ship would strand two words.
    ],
)
def test_full_matching(folder, summary, reference, weight):
    assert meteor.score([summary], [reference], "full", folder) == {
        "meteor": pytest.approx(100 * weight),
        "meteor_signature": "meteor:sumlab-1.5|lang:en|match:exact+stem+synonym|wordnet:0.1"
        "|refs:best|agg:pooled",
    }
    assert exact([summary], [reference]) == 0


def test_a_regular_form_has_one_base(folder):
    assert wordnet.WordNet(folder).synsets("hoping") == {("verb", "003")}


def alignments(summary, reference, related, used=()):
    """Every alignment, as a position in the summary or None for each word of the reference."""
    if len(used) == len(reference):
        yield used
        return
    free = [i for i, w in enumerate(summary) if i not in used and related(w, reference[len(used)])]
    for choice in (None, *free):
        yield from alignments(summary, reference, related, (*used, choice))


SENSES = {"a": {1}, "b": {1, 2}, "c": {2}, "d": {3}}
WORDS = st.lists(st.sampled_from("abcd"), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(WORDS, WORDS, st.sampled_from([None, SENSES.get]))
def test_the_alignment_is_the_best_of_all(summary, reference, senses):
    def related(word, other):
        return word == other or (senses and senses(word) & senses(other))

    def coverage(pairs):
        return sum(n for (word, other), n in pairs.items() if word == other), pairs.total()

    found = []
    for places in alignments(summary, reference, related):
        links = {(i, j) for j, i in enumerate(places) if i is not None}
        chunks = sum((i - 1, j - 1) not in links for i, j in links)
        found.append((Counter((summary[i], reference[j]) for i, j in links), chunks))
    ours = match(summary, reference, senses)
    assert coverage(ours) == max(coverage(pairs) for pairs, _ in found)
    fewest = min(chunks for pairs, chunks in found if pairs == ours)
    assert count_chunks(summary, reference, ours) == fewest


def test_the_longest_chunk_is_given_up_for_fewer():
    # abcd, efg, bcd and ef. Taking bcdef first would leave a, g, bcd and ef: five in all.
    summary, reference = "abcdefg#bcd#ef", "abcd%efg%bcdef"
    assert count_chunks(summary, reference, match(summary, reference, None)) == 4


def test_repetitive_and_long_texts_are_scored_or_refused():
    assert exact(["owls hunt mice " * 40], ["owls hunt mice " * 40]) == pytest.approx(100)
    with pytest.raises(InputError, match=r"number 2: .* these texts have 4,000,000"):
        exact(["a", "a " * 2_000], ["a", "a " * 2_000])
    with pytest.raises(InputError, match="up to 10,000 tokens, not 10,001"):
        exact(["a " * 10_001], ["a"])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("U.S.-based Mr. Lee didn’t pay $1,200.50.", "us based mr. lee didn 't pay $ 1,200.50 ."),
        ("`` Well '' -LRB- 2-1 -RRB- -- it 's ...", '" well " ( 2 1 ) - it \' s ...'),
        ("Cafe\u0301, हिन्दी 渡轮", "café , हिन्दी 渡 轮"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.usefixtures("no_wordnet")
@pytest.mark.parametrize("place", ["variable", "nltk", "nltk zip", "system"])
def test_wordnet_is_found_in_the_usual_places(monkeypatch, tmp_path, folder, place):
    with pytest.raises(InputError, match=r"not found(.|\n)*apt-get install wordnet-base"):
        meteor.score(["boat"], ["ship"], "full")
    if place == "variable":
        monkeypatch.setenv("WNSEARCHDIR", str(folder))
    elif place == "system":
        monkeypatch.setattr(wordnet, "_SYSTEM_FOLDER", folder)
    else:
        monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    if place == "nltk zip":
        shutil.make_archive(folder, "zip", folder.parent, folder.name)
        shutil.rmtree(folder)
    assert meteor.score(["boat"], ["ship"], "full")["meteor"] == pytest.approx(80)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("index.noun", None, "is not in"),
        ("verb.exc", None, r"Cannot read .*verb\.exc"),
        ("index.adj", b"", "is empty"),
        ("index.verb", b"<html>Not found</html>", "not a WordNet index"),
        ("index.verb", b"\xff\xfe", "Cannot read"),
    ],
)
def test_a_damaged_wordnet_is_refused(folder, name, content, message):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        meteor.score(["boat"], ["ship"], "full", folder)


def test_mistaken_arguments(folder):
    with pytest.raises(InputError, match="Choose from: exact, full"):
        meteor.score(["a"], ["a"], "stem")
    with pytest.raises(InputError, match="1 predictions and 2 references"):
        exact(["a"], ["a", "b"])
    with pytest.raises(InputError, match="not a zip file"):
        meteor.score(["a"], ["a"], "full", folder / "index.noun")


def test_full_meteor_names_its_extra(monkeypatch):
    monkeypatch.delenv("WNSEARCHDIR", raising=False)
    monkeypatch.setitem(sys.modules, "nltk.data", None)
    with pytest.raises(InputError, match=r"\[meteor\]"):
        meteor.score(["a"], ["a"], "full")
