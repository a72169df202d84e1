import pytest

from sumlab.base.errors import InputError

ARTICLES = {"articles/000001_article.txt": "b b .", "articles/000000_article.txt": "a a .\n"}
REFERENCES = {
    "reference/000001_reference.txt": "b .",
    "reference/000000_reference.txt": "a .\r\nc .\r\n",
}
DECODED = {"decoded/000000_decoded.txt": "x .", "decoded/000001_decoded.txt": "y ."}


def test_articles_are_joined_to_references(write, read):
    folder = write(ARTICLES | REFERENCES | DECODED)
    assert read(folder) == {"all": [("000000", "a a .", "a .\nc ."), ("000001", "b b .", "b .")]}
    assert read(folder / "articles") == {"all": [("000000", "a a ."), ("000001", "b b .")]}


def test_references_without_articles_have_empty_documents(write, read):
    folder = write(REFERENCES | DECODED | {"ROUGE_results.txt": "ROUGE-1:"})
    examples = [("000000", "", "a .\nc ."), ("000001", "", "b .")]
    assert read(folder) == read(folder / "reference") == {"all": examples}


def test_a_missing_side_is_named(write, read):
    with pytest.raises(InputError, match="2 articles and 1 references; one side lacks 000001"):
        read(write(ARTICLES | {"reference/000000_reference.txt": "a ."}))


def test_a_systems_summaries_are_not_data(write, read):
    with pytest.raises(InputError, match="Give it as --predictions"):
        read(write(DECODED))
