import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.base.errors import InputError
from sumlab.data.sources import open_dataset

CLEAN = 'id,document,summary\n007,"Café, shut.\nAgain.",NA\n8,Rain.,1984\n'
ROWS = [
    {"id": "007", "document": "Café, shut.\nAgain.", "summary": "NA"},
    {"id": "8", "document": "Rain.", "summary": "1984"},
]


def separated(delimiter):
    return CLEAN.replace(", ", "@").replace(",", delimiter).replace("@", ", ")


SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    **{repr(each): separated(each) for each in (";", "\t", "|", ", ")},
    **{repr(each): CLEAN.replace("\n", each) for each in ("\r\n", "\r")},
    "sep line": "sep=^\r\n" + separated("^"),
    "title": "Summary\n\n" + CLEAN,
    "title with commas": "News, rain, and more\n;;\n" + separated(";"),
    "group names": ",Input,Output\n" + CLEAN,
    "export details": "Source,BBC,\nMade,today,\n" + CLEAN,
    "empty rows": "\n,,\n" + CLEAN.replace("\n8", "\n,,\n  \n8") + ",,\n\n",
    "empty columns": ',id,document,summary,\n,007,"Café, shut.\nAgain.",NA,\n,8,Rain.,1984,\n',
    "trailing separator": CLEAN.replace("NA", "NA,").replace("1984", "1984,"),
    "padding": CLEAN.replace("id,document", " ID,Document ").replace("Rain.", " Rain. "),
    "joined files": CLEAN.replace("\n8", "\nid,document,summary\n8"),
    "unused twins": CLEAN.replace("summary", "summary,note,note"),
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(read, way):
    assert [{name: row[name] for name in ROWS[0]} for row in read("csv", SAVED[way])] == ROWS


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("tsv", 'Wet.\t"Rain," he said.\n\nDry.\tSun, all day.\n'),
        ("csv", 'Wet.;"""Rain,"" he said."\r\nDry.;Sun, all day.\r\n'),
        ("tsv", 'Summary\tText\nWet.\t"Rain," he said.\nDry.\tSun, all day.\n'),
        ("tsv", '2\t1\n"Rain," he said.\tWet.\nSun, all day.\tDry.\n'),
    ],
)
def test_columns_by_number(read, suffix, content):
    rows = read(suffix, content, document_column="2", summary_column="1")
    expected = [('"Rain," he said.', "Wet."), ("Sun, all day.", "Dry.")]
    assert [(row["2"], row["1"]) for row in rows] == expected


def test_doubtful_numbers_are_refused(read):
    for number in "03":
        with pytest.raises(InputError, match="from 1 to 2"):
            read("tsv", "It rained.\tWet.\n", document_column=number)
    for top in ("prose\tgist", "News of 2020\t", "\tValues"):
        with pytest.raises(InputError, match="could be a title, a header or a row"):
            read("tsv", f"{top}\nIt rained.\tWet.\n", document_column="1")


def test_positions_ignore_titles_and_empty_rows(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("News\n\ntext,summary\na,b\n,\n\nc,d\n")
    examples = open_dataset(str(tmp_path / "a.csv")).examples("all")
    assert [(example.id, example.text) for example in examples] == [("0", "a"), ("1", "c")]
    assert "line 3 is the header; not reading the 1 row(s) above" in caplog.text


def test_a_cell_of_data_is_not_taken_for_the_header(read):
    rows = read("csv", "prose,gist\nRain.,Wet.\ntext,Short.\n")
    assert rows == [{"prose": "Rain.", "gist": "Wet."}, {"prose": "text", "gist": "Short."}]
    assert read("csv", "text\nstory\nid\n") == [{"text": "story"}, {"text": "id"}]


def test_flags_find_the_header_and_the_delimiter(read):
    flags = {"document_column": "Prose", "summary_column": "Gist"}
    assert read("csv", "a;b\nProse;Gist\nc, d;e\n", **flags) == [{"Prose": "c, d", "Gist": "e"}]
    assert read("csv", separated("^"), delimiter="^") == ROWS
    assert read("csv", separated("\t"), delimiter="\\t") == ROWS
    with pytest.raises(InputError, match="one character"):
        read("csv", CLEAN, delimiter="::")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "9,Rain, again.,Wet.\n", "line 5: the row has 4 cell"),
        (CLEAN + "9,Rain.\n", "line 5: the row has 2 cell"),
        ("text,summary,\nRain, again.,Wet.\n", "line 2: the row has 3 cell"),
        (CLEAN + '9,"Rain.,Wet.\n10,Sun.,Dry.\n', "line 5: a quoted cell is never closed"),
        (CLEAN + '9,"Rain.,Wet.\n10,"Sun.",Dry.\n', "line 5: a quoted cell has a stray"),
        ("text,Summary,summary\na,b,c\n", "line 1: two columns are named `summary`"),
        (f"```csv\n{CLEAN}```\n", "line 1: a code fence"),
    ],
    ids=lambda value: value[-25:],
)
def test_faults_name_their_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read("csv", content)


def test_two_stray_quotes_that_pair_up_are_reported(read, caplog):
    assert len(read("csv", 'id,text,summary\n1,"Rain, again,Wet.\n2,A pipe of 5",Long.\n')) == 1
    assert "line 2: a quoted cell joins 2 lines" in caplog.text


@pytest.mark.parametrize(
    "texts",
    [
        ['"Go," he said.', "Rain."],
        ['"It was never closed.', "Rain.", "Sun."],
        ['"It opens here', "Rain.", 'and closes here"'],
        ['"All of it."', 'He said "no".'],
        ['He said "no".', '"All of it."'],
        ['"', '"'],
    ],
)
def test_quotes_in_an_unquoted_tsv_are_text(read, texts):
    content = "text\tsummary\n" + "".join(f"{text}\ts\n" for text in texts)
    assert read("tsv", content) == [{"text": text, "summary": "s"} for text in texts]


def test_a_tsv_that_could_be_either_says_how_it_was_read(read, caplog):
    assert read("tsv", '"text"\t"id"\n"Rain."\t1\n') == [{"text": "Rain.", "id": "1"}]
    assert not caplog.text
    assert read("tsv", 'text\tid\n"Rain, again."\t1\n') == [{"text": "Rain, again.", "id": "1"}]
    assert "line 2: quotation marks around a whole cell" in caplog.text


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(*[st.text('"a,', max_size=4)] * 2), min_size=1, max_size=4))
def test_no_quotes_make_an_unquoted_tsv_lose_a_row(read, pairs):
    lines = [f"{i}\t{a}\t{b}\n" for i, (a, b) in enumerate([('5"', "a"), *pairs])]
    rows = read("tsv", "id\ttext\tsummary\n" + "".join(lines))
    assert ["\t".join(row.values()) + "\n" for row in rows] == lines


def test_a_quoted_empty_cell_of_the_only_column_is_a_row_and_a_blank_line_is_not(read):
    rows = read("csv", 'summary\nRain.\n""\n\nHail.\n')
    assert [row["summary"] for row in rows] == ["Rain.", "", "Hail."]
