"""With no option, the scorer finds the sentences, words and marks of any text."""

import logging

import pytest

from sumlab.base.errors import InputError
from sumlab.metrics import meteor
from sumlab.metrics.rouge import score

FIRST, SECOND = "The mill opened.", "Crowds came early."


@pytest.mark.parametrize("rouge", ["python", "perl"])
@pytest.mark.parametrize(
    "layout",
    [
        *("{} {}", "{} {}\n", "{}\n{}", "{} {}\n\n...", "{}<n>{}", "{} <q>{}", "{} [X_SEP] {}"),
        *("<t> {} </t> <t> {} </t>", "<S> {} </S>\n<S> {} </S>", "<pad> {} {}</s><pad>"),
    ],
)
def test_however_sentences_are_laid_out_the_score_is_the_same(layout, rouge):
    expected = score([f"{FIRST}\n{SECOND}"], [f"{SECOND}\n{FIRST}"], rouge=rouge)
    assert (expected["rougeL"], expected["rougeLsum"]) == (50, 100)
    assert score([layout.format(FIRST, SECOND)], [f"{SECOND}\n{FIRST}"], rouge=rouge) == expected
    assert score([f"{FIRST}\n{SECOND}"], [layout.format(SECOND, FIRST)], rouge=rouge) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [("the mill opened . ", "crowds came early . "), ("Кошка спала. ", "Собака лаяла. ")],
)
def test_sentences_are_found_in_tokenized_and_foreign_text(first, second):
    assert score([first + second], [second + first])["rougeLsum"] == 100


def test_perl_leaves_rare_stray_stops_in_one_sentence_data():
    texts = [f"{FIRST} {SECOND}"] + ["Rain."] * 24, [f"{SECOND} {FIRST}"] + ["Rain."] * 24
    assert [score(*texts, rouge=kind)["rougeLsum"] for kind in ("python", "perl")] == [100, 98]


@pytest.mark.parametrize(
    ("summary", "reference", "rouge1", "tokens"),
    [
        ("В 2020 году выросли цены.", "Команда выиграла кубок 2020 года.", 20, "unicode"),
        ("北京下雨。", "北京下雪。", 75, "unicode"),
        ("Die Brücke fällt", "Die Stücke fällt", 200 / 3, "unicode"),
        ("ＡＢＣ ２", "ＡＢＣ ３", 50, "unicode"),
        ("В 2020", "In 2020", 50, "ascii+unicode"),
        # To rouge-score, these are "zo", "the" and "caf".
        ("Zo ran the caf", "Zoë ran the café", 100, "ascii"),
    ],
)
def test_english_keeps_its_tokens_and_other_languages_get_theirs(
    summary, reference, rouge1, tokens
):
    found = score([summary], [reference])
    assert found["rouge1"] == pytest.approx(rouge1)
    assert f"|tok:{tokens}|" in found["signature"]
    assert "warnings" not in found


def test_a_foreign_row_among_english_ones_is_read_too():
    texts = ["The ferry left with the tide."] * 50 + ["渡轮"]
    assert score(texts, texts)["rouge1"] == 100


def test_a_word_limit_counts_the_characters_of_a_script_without_spaces():
    assert score(["北京下雨"], ["北京有雪"], max_words=2)["rouge1"] == 100


def test_meteor_reads_marks():
    found = meteor.score(
        ["<t> owls hunt </t> <t> mice hide </t>"], ["owls hunt\nmice hide"], "exact"
    )
    assert found["meteor"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ("the bri@@ dge closed", "@@"),
        ("▁the ▁bri dge ▁closed", "▁"),
        ("the Ġbri dge Ġclosed", "Ġ"),
        ("the</w> bri dge</w>", "</w>"),
        ("the bri ##dge closed", "##"),
        ("the bridge close ##s", "##"),
    ],
)
def test_subword_marks_stop_the_scoring(text, mark):
    with pytest.raises(InputError, match=f"predictions hold the subword mark {mark}"):
        score([text], ["the bridge closes"])
    with pytest.raises(InputError, match=f"references hold the subword mark {mark}"):
        score(["the bridge closes"], [text])


@pytest.mark.parametrize(
    "text",
    [
        "china marks ##th anniversary",
        "the ##ers win in the ##s",
        "a run of ##yds wins #-# in ####",
        "## Heading\nwrite to a@b.org @@ noon",
        "Ġgantija hija tempju",
    ],
)
def test_masked_digits_and_the_like_are_text(text):
    assert score([text], [text])["rouge1"] == 100


def test_a_stray_mark_is_only_noted_and_no_logger_can_hide_the_note(caplog):
    caplog.set_level(logging.ERROR, "sumlab")
    found = score(["wow@@"] + ["rain"] * 200, ["rain"] * 201)
    assert "1 of 201 predictions hold the subword mark @@" in found["warnings"][0]
