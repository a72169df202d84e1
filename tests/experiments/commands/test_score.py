"""sumlab score, beyond its plainest use."""

from pathlib import Path

import pytest

import sumlab
from sumlab.data.jsonl import write_rows

DOCUMENTS = ["Cats sleep. Dogs bark. Geese flew.", "Rain fell on the town."]
REFERENCES = ["Cats sleep.\nDogs bark.", "The geese ran home."]
PREDICTIONS = ["Dogs bark.\nCats sleep.", "A goose runs home."]
OURS = ("--data=data.jsonl", "--predictions=out.jsonl")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table("data.jsonl", document=DOCUMENTS, summary=REFERENCES)
    table("out.jsonl", summary=PREDICTIONS)


@pytest.fixture
def score(cli):
    return lambda *flags: cli("score", "--json", *flags).rows[0]


def table(name, **columns):
    rows = zip("ab", *columns.values(), strict=True)
    write_rows(Path(name), [dict(zip(["id", *columns], row, strict=True)) for row in rows])


def lines(name, texts, separator=" "):
    Path(name).write_text("".join(text.replace("\n", separator) + "\n" for text in texts))


@pytest.mark.parametrize(
    "options",
    [{}, {"rouge": "perl"}, {"tokenizer": "unicode"}, {"max_words": 2}, {"su4": True}],
    ids=str,
)
def test_flags_mean_what_the_python_arguments_do(score, options):
    found = score(*OURS, *(f"--{name}={value}" for name, value in options.items()))
    assert found == pytest.approx(sumlab.score(PREDICTIONS, REFERENCES, **options))


def test_precision_and_recall(score):
    table("out.jsonl", summary=["Cats.", "Geese."])
    found = score(*OURS, "--precision_recall")
    assert [found[f"rouge1{end}"] for end in ("_precision", "_recall", "")] == [100, 25, 40]


def test_meteor_comes_with_its_own_signature(score):
    from sumlab.metrics import meteor

    expected = score(*OURS) | meteor.score(PREDICTIONS, REFERENCES, "exact", None)
    assert score(*OURS, "--meteor=exact") == expected


@pytest.mark.parametrize(
    ("flag", "start", "between", "end"),
    [("<n>", "", "<n>", ""), ("<q>", "", " <q>", ""), ("<t> </t>", "<t> ", " </t> <t> ", " </t>")],
)
def test_lines_with_separators_score_as_rows_do(score, flag, start, between, end):
    lines("out.txt", [start + text + end for text in PREDICTIONS], between)
    lines("gold.txt", [start + text + end for text in REFERENCES], between)
    for references in ("--data=data.jsonl", "--references=gold.txt"):
        flags = ("--predictions=out.txt", references)
        assert score(*flags, f"--sentence_separator={flag}") == score(*flags)
        assert score(*flags).items() >= score(*OURS).items()


def test_folders_of_decoded_and_reference_texts(score):
    for role, texts in {"decoded": PREDICTIONS, "reference": REFERENCES}.items():
        Path(role).mkdir()
        for number, text in enumerate(texts):
            Path(role, f"{number:06}_{role}.txt").write_text(text)
    for flag in ("data", "references"):
        assert score("--predictions=decoded", f"--{flag}=reference") == score(*OURS)


def test_a_table_may_hold_both_sides(score):
    table("both.jsonl", reference=REFERENCES, outputs=[{"x": "", "y-z": p} for p in PREDICTIONS])
    flags = ("--predictions=both.jsonl", "--prediction_column=outputs.y-z")
    for references in ([], ["--references=both.jsonl"], ["--data=both.jsonl"]):
        assert score(*flags, *references) == score(*OURS)
    assert score(*flags, "--limit=1") == score(*OURS, "--limit=1")


def test_several_reference_files_and_blank_lines(score):
    lines("out.txt", ["rain fell", "", "snow came"])
    lines("1.txt", ["rain fell", "hail", "wind rose"])
    lines("2.txt", ["", "hail", "snow came"])
    flags = ("--predictions=out.txt", "--references=1.txt", "--references=2.txt")
    assert score(*flags)["rouge1"] == pytest.approx(200 / 3)
    assert score(*flags, "--rouge=perl")["rouge1"] == pytest.approx(150 / 3)


def test_references_replace_the_datas_own_and_keep_its_documents(score):
    table("articles.jsonl", document=DOCUMENTS)
    table("gold.jsonl", reference=REFERENCES)
    flags = ("--predictions=out.jsonl", "--data=articles.jsonl", "--references=gold.jsonl")
    assert score(*flags, "--analyze") == score(*OURS, "--analyze")


def test_analysis_has_what_can_be_known_and_no_more(cli, score):
    table("out.jsonl", summary=PREDICTIONS, ending=["stop", "length_limit"], p_gen=[0.25, 0.75])
    found = score(*OURS, "--analyze")
    assert (found["cutoff_rate"], found["mean_p_gen"], found["mean_words"]) == (50, 0.5, 4)
    assert found["novel_unigrams"] == pytest.approx(100 * 4 / 11)
    assert found["reference_novel_unigrams"] == pytest.approx(100 * 3 / 11)
    assert found.keys().isdisjoint({"source_truncated", "reference_cutoff_rate"})
    printed = [line.split() for line in cli("score", *OURS, "--analyze").out.splitlines()]
    assert ["novel_unigrams", "36.36", "27.27"] in printed
    assert ["mean_p_gen", "0.50"] in printed

    undocumented = score("--predictions=out.jsonl", "--references=data.jsonl", "--analyze")
    assert set(found) - set(undocumented) == {n for n in found if "novel" in n or "copied" in n}


def test_an_oracle_is_called_one(cli, score):
    assert "oracle" not in score(*OURS)
    table("out.jsonl", summary=PREDICTIONS, oracle=[False, True])
    assert score(*OURS)["oracle"] is True
    assert "\noracle " in cli("score", *OURS).out


@pytest.mark.parametrize(
    ("texts", "flags", "warning"),
    [
        (PREDICTIONS, [], ""),
        (["Cats sleep.", "Geese ran."], [], ""),
        (["Cats sleep. Dogs bark.", "Geese ran."], ["--split_sentences"], ""),
        (["Cats sleep. Dogs bark.", "Geese ran."], [], ""),
        (REFERENCES, [], "Every prediction equals its reference"),
    ],
)
def test_warnings(cli, texts, flags, warning):
    table("out.jsonl", summary=texts)
    printed = cli("score", *OURS, *flags).err
    assert warning in printed
    assert bool(printed) == bool(warning)


def test_sentences_are_found_in_references_too(score):
    lines("gold.txt", REFERENCES)
    assert score("--predictions=out.jsonl", "--references=gold.txt").items() >= score(*OURS).items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--predictions=3.txt --data=data.jsonl",
            "3.txt has 3 predictions and no ids, but data has 2",
        ),
        (
            "--predictions=out.jsonl --references=3.txt",
            "3 references and no ids, but out.jsonl has 2",
        ),
        ("--predictions=out.jsonl", "Give --data or --references"),
        ("--predictions=3.txt", "Give --data or --references"),
        ("--predictions=3.txt --references=3.txt --prediction_column=x", "has no columns"),
        ("--predictions=out.jsonl --references=absent.txt", "Cannot read absent.txt"),
        ("--predictions=3.txt --references=3.txt --split=test", "--data, which is not given"),
        ("--predictions=3.txt --references=3.txt --wordnet=x", "--meteor=full"),
        ("--predictions=3.txt --references=3.txt --novelty_tokens=words", "--analyze"),
    ],
)
def test_mistakes(cli, flags, message):
    lines("3.txt", "abc")
    outcome = cli("score", *flags.split(), check=False)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert len(outcome.err.splitlines()) <= 2


@pytest.mark.parametrize(
    ("ids", "rouge1", "warning"),
    [
        ("01", 100, ""),
        ("12", 100, ""),
        (["000", "001"], 100, ""),
        ("ba", 100, "gold.txt has no ids, so it is matched to out.jsonl row by row"),
        ("10", 0, "by taking that file's ids for line numbers"),
    ],
)
def test_matching_ids_to_lines_is_not_silent(cli, ids, rouge1, warning):
    rows = [{"id": key, "summary": text} for key, text in zip(ids, ["Rain", "Snow"], strict=True)]
    write_rows(Path("out.jsonl"), rows)
    lines("gold.txt", ["rain", "snow"])
    outcome = cli("score", "--json", "--predictions=out.jsonl", "--references=gold.txt")
    assert outcome.rows[0]["rouge1"] == rouge1
    assert warning in outcome.err
    assert bool(outcome.err) == bool(warning)


def test_passing_over_the_summary_column_is_not_silent(cli, score):
    expected = score(*OURS)
    table("out.jsonl", summary=PREDICTIONS, output=["x.txt", "y.txt"])
    assert "scoring `output`, not `summary`" in cli("score", *OURS).err
    outcome = cli("score", "--json", *OURS, "--prediction_column=summary")
    assert (outcome.rows, outcome.err) == ([expected], "")


@pytest.mark.parametrize("names", [("reference", "Reference_2"), ("ref1", "ref2")])
def test_numbered_columns_are_several_references(cli, score, names):
    columns = dict(zip(names, [["hail", "Snow"], ["Rain", ""]], strict=True))
    table("both.jsonl", prediction=["rain", "snow"], **columns)
    assert score("--predictions=both.jsonl")["rouge1"] == 100
    assert score("--predictions=both.jsonl", "--rouge=perl")["rouge1"] == 75
    assert score("--predictions=both.jsonl", f"--summary_column={names[0]}")["rouge1"] == 50


def test_references_under_two_names_are_ambiguous(cli):
    table("both.jsonl", prediction=PREDICTIONS, target=REFERENCES, ref1=REFERENCES)
    assert "could be target, ref1" in cli("score", "--predictions=both.jsonl", check=False).err


def test_a_separator_that_is_no_tag_is_in_the_signature(score):
    plain = score(*OURS)["signature"]
    assert score(*OURS, "--sentence_separator=| <n> .")["signature"] == f"{plain}|sep:.%20%7C"


def test_meteor_keeps_to_the_word_limit(score):
    table("out.jsonl", summary=["Cats\nsleep. Nothing else.", "The geese flew."])
    found = score(*OURS, "--meteor=exact", "--max_words=2")
    assert found["meteor"] == pytest.approx(100)
    assert found["meteor_signature"].endswith("|agg:pooled|words:2")


def test_mostly_empty_predictions_are_warned_of(cli):
    table("out.jsonl", summary=["", " "])
    assert "2 of 2 predictions are empty" in cli("score", *OURS).err


def test_novelty_of_a_script_without_spaces(score):
    table("data.jsonl", document=["今天北京下了大雨。"] * 2, summary=["下雨"] * 2)
    table("out.jsonl", summary=["北京下雪"] * 2)
    found = score(*OURS, "--analyze")
    assert (found["novel_unigrams"], found["mean_words"]) == (25, 4)
