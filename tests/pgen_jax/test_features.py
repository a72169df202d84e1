import dataclasses

import pytest

from pgen_jax.extended_vocab import ExtendedVocab
from sumlab.base.example import Example
from sumlab.nn.batch import Shape
from tests.pgen_jax.tiny import TOKENIZER, example, make_batch, make_task

UNK, STOP, THE, CAT, SAW, RAN, FULL_STOP, OWN = 0, 3, 4, 5, 7, 8, 9, TOKENIZER.size


def target(article, summary, source_length=8, target_length=8, pointer=True):
    task = make_task({"model.pointer": pointer})
    batch = make_batch(task, [(article, summary)], Shape(1, source_length, target_length))
    return batch["target"][0, : batch["target_length"][0]].tolist()


def test_own_words_are_numbered_by_first_appearance():
    vocab = ExtendedVocab(TOKENIZER, "zed saw quux saw zed")
    assert vocab.source == [OWN, SAW, OWN + 1, SAW, OWN]
    assert vocab.decode(vocab.encode(["quux", "yak", "cat"])) == ["quux", "[UNK]", "cat"]


@pytest.mark.parametrize(
    ("source_length", "pointer", "expected"),
    [(3, True, [OWN + 1, OWN]), (2, True, [UNK, OWN]), (3, False, [UNK, UNK])],
)
def test_a_word_that_cannot_be_copied_is_unknown(source_length, pointer, expected):
    found = target("zed saw quux", "quux zed ran", source_length, pointer=pointer)
    assert found == [*expected, RAN, STOP]


@pytest.mark.parametrize(
    ("limit", "expected"), [(4, [THE, CAT, RAN, STOP]), (3, [THE, CAT, RAN]), (2, [THE, CAT])]
)
def test_a_cut_target_has_no_stop_token(limit, expected):
    assert target("the cat", "the cat ran", target_length=limit) == expected


def test_a_full_stop_stands_for_a_line_break():
    assert target("cat", "cat\nran .\nsaw") == [CAT, FULL_STOP, RAN, FULL_STOP, SAW, STOP]


@pytest.mark.parametrize(
    "empty",
    [
        example("", "cat"),
        example(" \n", "cat"),
        example("cat", ""),
        example("cat", " \n"),
        Example(id="unlabelled", documents=("cat",)),
    ],
)
def test_an_example_with_an_empty_side_is_dropped(empty):
    assert make_task().featurize(empty) is None


def test_a_blank_first_reference_gives_way_to_the_next():
    task, plain = make_task(), example("the cat ran", "cat ran")
    blank = dataclasses.replace(plain, references=(" ", "cat ran", "the dog"))
    assert task.featurize(blank) == task.featurize(plain) is not None
