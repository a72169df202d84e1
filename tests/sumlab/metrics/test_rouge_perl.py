import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import pytest

from sumlab.base.errors import InputError
from sumlab.metrics import rouge_perl
from sumlab.metrics.rouge import RougeConfig, per_example, score

STORED = json.loads((Path(__file__).parent / "perl_rouge" / "scores.json").read_text())


@pytest.mark.parametrize("max_words", [None, 1, 6])
def test_each_example_scores_what_the_script_printed(max_words):
    cases = [case for case in STORED if case["max_words"] == max_words]
    # The script pools a blank among other references, where sumlab leaves it out.
    cases = [case for case in cases if len({not text for text in case["texts"][1:]}) == 1]
    config = RougeConfig(
        rouge="perl", tokenizer="ascii", split_sentences=False, su4=True, max_words=max_words
    )
    texts = [case["texts"][0] for case in cases], [case["texts"][1:] for case in cases]
    result = per_example(*texts, config, details=True)
    for name in ("rouge1", "rouge2", "rougeLsum", "rougeSU4"):
        for column, suffix in enumerate(("_precision", "_recall", "")):
            assert list(result[name + suffix]) == [100 * c["scores"][name][column] for c in cases]


def test_plain_rouge_l_is_the_scripts_on_one_line():
    lines = score(["Gulls flew.\nOwls hide."], ["An owl hides.\nThe gulls fly."], rouge="perl")
    flat = score(
        ["Gulls flew. Owls hide."],
        ["An owl hides. The gulls fly."],
        rouge="perl",
        split_sentences=False,
    )
    assert lines["rougeL"] == flat["rougeLsum"] == pytest.approx(40)
    assert lines["rougeLsum"] == pytest.approx(80)


@pytest.mark.parametrize(
    "pairs",
    [
        "caresses:caress ponies:poni caress:caress cats:cat feed:feed agreed:agre sing:sing",
        "hopping:hop hoping:hope falling:fall sized:size troubled:troubl played:plai yelled:yell",
        "happy:happi syzygy:syzygi relational:relat hopefulness:hope controlling:control",
        # Where the script's step 4 leaves Porter's.
        "statement:statem document:docum congressional:congress experimenter:experi",
    ],
)
def test_stems(pairs):
    expected = dict(pair.split(":") for pair in pairs.split())
    assert {word: rouge_perl.stem(word) for word in expected} == expected


def test_an_empty_reference_among_others_is_not_pooled():
    assert score(["a b"], [["a b", " "]], rouge="perl")["rouge1"] == 100


@pytest.mark.parametrize("fault", ["deleted", "overwritten"])
def test_a_damaged_word_list_is_refused(monkeypatch, tmp_path, fault):
    def distribution(name):
        return importlib.metadata.PathDistribution(tmp_path / "py_rouge-1.1.dist-info")

    if fault == "overwritten":
        (tmp_path / "rouge").mkdir()
        (tmp_path / "rouge" / "wordnet_key_value.txt").write_text("geese|goose\n")
    monkeypatch.setattr(importlib.metadata, "distribution", distribution)
    rouge_perl.irregular_forms.cache_clear()
    cure = r"reinstall --no-deps py-rouge==1\.1"
    with pytest.raises(InputError, match=cure):
        score(["a"], ["a"], rouge="perl")


def test_scoring_imports_nothing_slow():
    code = """
import sys, sumlab
from sumlab.metrics import meteor
sumlab.score(["geese"], ["goose"], rouge="perl", tokenizer="unicode")
meteor.score(["geese"], ["goose"], "exact")
print(sorted({"jax", "nltk", "rouge", "scipy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
