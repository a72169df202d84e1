import collections
import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sumlab
from sumlab.data import synthetic
from sumlab.systems.system import Baseline, find_system, system_names
from sumlab.text.sentences import split_sentences
from sumlab_zoo.baselines import plain_words

BLIND = ["lead3", "random", "textrank"]
EXAMPLES = [synthetic.generate("test", index) for index in range(12)]
SIX = "\n".join(f"Line {number} is here." for number in range(6))


def predict(name, examples, **settings):
    return list(sumlab.load(name, settings).predict(examples))


def test_no_baseline_but_the_oracle_gains_from_references():
    kinds = {name: find_system(name) for name in system_names()}
    summarizers = {
        n: kind().summarizer() for n, kind in kinds.items() if issubclass(kind, Baseline)
    }
    assert [name for name, summarizer in summarizers.items() if summarizer.oracle] == ["oracle"]
    bare = [dataclasses.replace(example, references=()) for example in EXAMPLES]
    for name in summarizers.keys() - {"oracle"}:
        # `generate` is shown the references, which `predict` would have stripped.
        assert list(summarizers[name].generate(EXAMPLES)) == predict(name, bare)


def test_optional_fields_are_in_a_row_only_when_set():
    row = {"id": "1", "summary": "a", "ending": "stop", "source_truncated": False}
    assert sumlab.Summary(id="1", text="a").to_row() == row
    marked = sumlab.Summary(id="1", text="a", oracle=True, p_gen=0.0)
    assert marked.to_row() == row | {"oracle": True, "p_gen": 0.0}


@pytest.mark.parametrize("name", [*BLIND, "oracle"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.text("ab A.!\n字。\ud800", max_size=40), st.integers(1, 4))
def test_a_summary_is_sentences_of_the_text_in_order(name, text, count):
    example = sumlab.Example(id="0", documents=(text,), references=("a b 字",))
    [summary] = predict(name, [example], sentences=count)
    lines, sentences = summary.text.splitlines(), split_sentences(text)
    remaining = iter(sentences)
    assert all(line in remaining for line in lines)
    assert len(lines) <= count if name == "oracle" else len(lines) == min(count, len(sentences))
    assert summary.ending == ("stop" if sentences else "empty_input")


@pytest.mark.parametrize("name", BLIND)
def test_degenerate_documents(name):
    texts = ["", "...", "One.", "Owls hoot. " * 5]
    assert sumlab.load(name).summarize(texts) == [*texts[:3], "\n".join(["Owls hoot."] * 3)]


@pytest.mark.parametrize("name", BLIND)
def test_a_word_budget_is_filled_exactly(name):
    summaries = predict(name, EXAMPLES, sentences="none", max_words=25)
    assert {(len(s.text.split()), s.ending) for s in summaries} == {(25, "length_limit")}


@pytest.mark.parametrize(
    ("words", "text", "ending"),
    [
        (2, "Line 0", "length_limit"),
        (4, "Line 0 is here.", "length_limit"),
        (5, "Line 0 is here.\nLine", "length_limit"),
        (8, "Line 0 is here.\nLine 1 is here.", "stop"),
    ],
)
def test_the_tighter_limit_holds(words, text, ending):
    example = sumlab.Example(id="0", documents=(SIX,))
    [summary] = predict("lead3", [example], sentences=2, max_words=words)
    assert (summary.text, summary.ending) == (text, ending)


def test_lead_reads_documents_end_to_end_or_in_turn():
    example = sumlab.Example(
        id="0", documents=("Ants dig. Bees hum. Cats nap.", "", "Dogs run. Eels swim.")
    )
    assert predict("lead3", [example])[0].text == "Ants dig.\nBees hum.\nCats nap."
    assert predict("lead3", [example], interleave=True)[0].text == "Ants dig.\nBees hum.\nDogs run."


def test_random_depends_on_the_seed_and_the_text_alone():
    texts = [example.text for example in EXAMPLES]
    summaries = sumlab.load("random").summarize(texts)
    assert sumlab.load("random").summarize(texts[:3:-1]) == summaries[:3:-1]
    assert sumlab.load("random", {"seed": 1}).summarize(texts) != summaries


def test_random_draws_evenly_and_the_same_in_every_process():
    kind = find_system("random")
    drawn = [kind(seed=seed, sentences=1).summarize([SIX])[0] for seed in range(600)]
    counts = collections.Counter(drawn)
    assert len(counts) == 6
    assert all(70 < count < 130 for count in counts.values())  # 100 ± 3.3 standard deviations.
    assert "".join(line[5] for line in drawn[:8]) == "45411404"


def test_words_are_found_in_any_script():
    assert plain_words("-LRB- The U.S. team-mate’s _ café -RRB-") == plain_words(
        "(the US team mate s café)"
    )
    assert plain_words("हिन्दी भाषा। Мир! 東京へ2回。") == ["हिन्दी", "भाषा", "мир", *"東京へ2回"]
    assert plain_words("Cafe\u0301") == ["café"]
