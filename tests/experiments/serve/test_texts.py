import gzip

import pytest

from experiments.serve import texts
from sumlab.base.errors import InputError
from sumlab.data import synthetic


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_is_read_in_its_encoding(encoding):
    content = "The café shut.\r\nIt rained.\r\n".encode(encoding)
    assert texts.read_file("a.txt", content) == "The café shut.\nIt rained."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"text" * 9, mtime=0), "Save it as plain text"),
        (b"PK\3\4 and so on", "is not plain text"),
        (b"%PDF-1.4\n1 0 obj", "is not plain text"),
        ("Привет, мир".encode("cp1251"), "neither UTF-8 nor Windows-1252. Save it"),
        (b" \n", "is empty"),
        (b"a" * 100_001, "longer than the limit of 100,000"),
        (b"a" * 400_005, "too large: the limit is 100,000"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_usable_text_is_refused_in_a_line(content, cause):
    with pytest.raises(InputError, match=rf"\Amine.*{cause}.*\Z") as refusal:
        texts.read_file("mine", content)
    assert "--encoding" not in str(refusal.value)


def test_the_limits_hold_to_the_character():
    longest = "😀" * texts.MOST_CHARACTERS
    assert texts.checked(texts.read_file("a", longest.encode("utf-32"))) == longest
    with pytest.raises(InputError, match="longer than the limit"):
        texts.checked(longest + ".")
    for phrases in (["a"] * 17, ["a" * 201]):
        with pytest.raises(InputError, match="At most 16 phrases"):
            texts.checked_phrases(phrases)
    with pytest.raises(InputError, match="1,001 sentences"):
        texts.gaps("It rained.\n" * 1001, 0.3)


def test_the_gaps_are_those_of_the_command(cli):
    text = synthetic.generate("test", 1).text
    found = texts.gaps(text, 0.45)
    assert len(found["selected"]) == 6
    for strategy, selected in found["selected"].items():
        [row] = cli("gaps", "--data=-", f"--strategy={strategy}", "--ratio=0.45", stdin=text).rows
        assert (row["sentences"], row["selected"]) == (list(found["sentences"]), list(selected))
