import pytest

from sumlab.base.errors import InputError
from sumlab.data.jsonl import write_rows
from sumlab.data.sources import open_dataset


@pytest.fixture
def mix(tmp_path):
    files = {"web/train": "ab", "web/validation": "v", "mail": "wxyz", "exam/test": "t"}
    for name, letters in files.items():
        write_rows(tmp_path / f"{name}.jsonl", [{"id": c, "document": c} for c in letters])
    return lambda members: open_dataset(f"mix:{members}", str(tmp_path))


def ids(dataset, split):
    return " ".join(example.id for example in dataset.examples(split))


def test_members_take_turns_and_one_without_validation_lends_rows(mix):
    dataset = mix("web,mail")
    assert (dataset.name, dataset.splits) == ("web+mail", ("train", "validation"))
    assert ids(dataset, "train") == "0/0/a 1/0/x 0/0/b 1/0/y 1/0/z"
    assert ids(dataset, "validation") == "0/0/v 1/0/w"


def test_repeats_weigh_training_only_and_change_its_fingerprint(mix):
    dataset = mix("web=2, mail")
    assert dataset.name == "2×web+mail"
    assert ids(dataset, "train") == "0/0/a 1/0/x 0/0/b 1/0/y 0/1/a 1/0/z 0/1/b"
    assert ids(dataset, "validation") == "0/0/v 1/0/w"
    assert dataset.fingerprint("train") != mix("web,mail").fingerprint("train")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ("web,mail=0.5", "whole number"),
        ("web=0", "whole number"),
        ("web,", "Write mix:A,B"),
        ("web,exam", "exam has no training rows"),
        ("web,absent", "no file or folder absent"),
    ],
)
def test_a_mixture_that_cannot_be_made_is_refused(mix, members, message):
    with pytest.raises(InputError, match=message):
        mix(members)
