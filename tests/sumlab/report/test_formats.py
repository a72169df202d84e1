import csv
import html
import io
import re

import pytest
from markdown_it import MarkdownIt

from sumlab import report
from sumlab.report import choice, tables

AWKWARD = [
    "<script>alert(1)</script>",
    "=SUM(A1)",
    "50% a_b_ *c* `d` $e$ &amp; ~~f~~ #",
    "a|b\\|c\\",
    "[x](y)",
    "two\nlines",
    "{{ 7 * 7 }}",
]


def row(system="pointer", dataset="news", seed=0, rouge1=40.0, **fields):
    scores = {"rouge1": rouge1, "rouge2": 20.0, "rougeL": 30.0, "rougeLsum": 35.0}
    source = {"split": "test", "count": 300, "signature": "stem:yes"}
    return {"system": system, "dataset": dataset, "seed": seed} | scores | source | fields


def results(*rows, **fields):
    study = {"study": "copying", "title": "Copying helps", "scale": "demo"}
    return {"format_version": 1, "notes": ["Toy data."], "rows": list(rows)} | study | fields


def written(data, folder):
    report.write_reports(data, folder, plots=False)
    return {path.name: path.read_bytes().decode() for path in folder.iterdir()}


def element_texts(page, tag):
    found = re.findall(rf"<{tag}(?: [^>]*)?>(.*?)</{tag}>", page)
    assert not any("<" in text for text in found)
    return [html.unescape(text) for text in found]


def test_text_has_means_and_sample_deviations_grouped_by_dataset():
    data = results(
        row(seed=0, rouge1=40, duplicate_trigrams=1.0, unknown_rate=None, seconds=3),
        row("lead3", "law", rouge1=9.126, count=1200),
        row(seed=1, rouge1=42, duplicate_trigrams=2.0),
        row("lead3"),
        row(seed=2, rouge1=47, duplicate_trigrams=6.0),
    )
    assert report.render_text(data).splitlines() == [
        "Copying helps",
        "",
        "System   Dataset         R-1         R-2         R-L      R-Lsum  Dup",
        "-" * 69,
        "pointer  news     43.00±3.61  20.00±0.00  30.00±0.00  35.00±0.00  3.0",
        "lead3    news     40.00       20.00       30.00       35.00         –",
        "-" * 69,
        "lead3    law       9.13       20.00       30.00       35.00         –",
        "-" * 69,
        "ROUGE: F1 × 100, mean ± sample standard deviation over seeds",
        "In %: Dup duplicate trigrams",
        "Study: copying, at scale demo",
        "Data (news): test split, 300 examples",
        "Data (law): test split, 1,200 examples",
        "Runs (pointer on news): seed 0, seed 1, seed 2",
        "Runs (lead3 on news; law): seed 0",
        "Signature: stem:yes",
        "Note: Toy data.",
    ]


@pytest.mark.parametrize("absent", [None, float("nan")])
def test_a_value_that_one_seed_lacks_is_not_averaged(absent):
    table = tables.build(results(row(cutoff_rate=4.0), row(seed=1, cutoff_rate=absent)))
    assert table.blocks[0][0][-1] == "–"


def test_a_full_table_fits_and_a_long_name_is_kept(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    rates = dict.fromkeys(choice.PERCENTAGES, 12.5)
    rows = [row("pointer_coverage", "cnn_dailymail", seed, **rates) for seed in range(3)]
    assert max(map(len, report.render_text(results(*rows)).splitlines())) <= 120
    assert "long " * 40 in report.render_text(results(row("long " * 40)))


def test_text_aligns_wide_characters_and_spells_out_control_codes():
    text = report.render_text(results(row("要約"), row("\x1b[2J")))
    assert "\n要約     news" in text
    assert "\n\\x1b[2J  news" in text


def test_every_file_carries_the_context(tmp_path):
    files = written(results(row(seed=17)), tmp_path / "new")
    assert set(files) == {"table.md", "table.tex", "table.csv", "report.html"}
    for text in files.values():
        for expected in ("Copying helps", "test", "300", "17", "stem:yes", "demo", "Toy data."):
            assert expected in text
    assert not re.search(r'<script|src=|href=(?!"#|"data:)|url\(|@import', files["report.html"])


def test_csv_keeps_every_row_at_full_precision(tmp_path):
    data = results(row(rouge1=100 / 3), row(seed=-1, unknown_rate=0.25))
    first, second = csv.DictReader(io.StringIO(written(data, tmp_path)["table.csv"]))
    assert float(first["rouge1"]) == 100 / 3
    assert (first["unknown_rate"], second["unknown_rate"], second["seed"]) == ("", "0.25", "-1")
    assert (second["scale"], second["notes"]) == ("demo", "Toy data.")


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text(text, tmp_path):
    data = results(row(text, text, signature=text), title=text, notes=[text])
    files = written(data, tmp_path)
    shown = text.replace("\n", " ")

    markdown = MarkdownIt().enable(["table", "strikethrough"]).render(files["table.md"])
    for page in (markdown, files["report.html"]):
        assert element_texts(page, "td")[:3] == [shown, shown, "40.00"]
        assert element_texts(page, "h1") == [shown]
        assert element_texts(page, "p")[-1:] == [f"Note: {shown}"]
        assert element_texts(page, "li")[-1] == f"Signature: {shown}"
        assert "<script" not in page

    (line,) = csv.DictReader(io.StringIO(files["table.csv"]))
    for field in ("system", "dataset", "signature", "title", "notes"):
        assert line[field] == ("'" + text if text.startswith("=") else text)


@pytest.mark.parametrize(
    ("name", "escaped"),
    [
        ("5% a_b & #1 $", r"5\% a\_b \& \#1 \$"),
        ("[x]\n\n*", "{[}x{]} {*}"),
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("<a|b>", r"\textless{}a\textbar{}\allowbreak{}b\textgreater{}"),
        ("--x^~", r"-{}-x\textasciicircum{}\textasciitilde{}"),
    ],
)
def test_latex(name, escaped, tmp_path):
    data = results(row(name), row(name, seed=1, rouge1=42), title=name, notes=[name])
    latex = written(data, tmp_path)["table.tex"]
    assert "\\begin{tabular}{lrrrr}\n\\toprule\n" in latex
    assert f"\\midrule\n{escaped} & 41.00{{\\tiny$\\pm$1.41}} & " in latex
    assert f"\\caption{{{escaped} (news).}}" in latex
    assert f"\n{escaped}.\\par" in latex


def test_no_rows(tmp_path):
    assert "R-Lsum" in report.render_text(results())
    assert len(written(results(), tmp_path)) == 4


def test_bits_per_byte_are_a_column_if_every_row_has_them():
    rows = [row("bpe", validation_bits_per_byte=1.5), row("unigram", validation_bits_per_byte=1.25)]
    table = tables.build(results(*rows))
    assert [line[-1] for line in (table.header, *table.blocks[0])] == ["Bits", "1.500", "1.250"]
    assert "Bits" not in tables.build(results(*rows, row())).header


def test_the_length_of_the_outputs_stands_beside_their_scores():
    rows = [row(seed=0, mean_words=50), row(seed=1, mean_words=53), row("lead3")]
    table = tables.build(results(*rows))
    assert [line[-1] for line in (table.header, *table.blocks[0])] == ["Words", "51.5", "–"]


def test_rows_that_are_alike_on_two_datasets_are_named_once():
    rows = [row(name, seed=seed) for seed, name in enumerate("ab")]
    rows += [each | {"dataset": "law"} for each in rows]
    assert [line for line in tables.build(results(*rows)).details if "Runs" in line] == [
        "Runs (a on news and law): seed 0",
        "Runs (b on news and law): seed 1",
    ]


def test_a_list_of_names_with_commas_quotes_them():
    rows = [row("a, small"), row("b"), row("a, large", seed=1)]
    assert [line for line in tables.build(results(*rows)).details if "Runs" in line] == [
        "Runs (“a, small”, “b” on news): seed 0",
        "Runs (a, large on news): seed 1",
    ]


def test_a_long_list_of_rows_is_named_last_as_the_others():
    rows = [row(f"system number {n}") for n in range(6)] + [row("system number 3", seed=1)]
    assert [line for line in tables.build(results(*rows)).details if "Runs" in line] == [
        "Runs (system number 3 on news): seed 0, seed 1",
        "Runs (the other rows): seed 0",
    ]


def test_bits_per_byte_of_other_text_leave_a_gap():
    zero_shot = row("zero-shot", pretrain_validation_bits_per_byte=1.0)
    table = tables.build(results(zero_shot, row("tuned", validation_bits_per_byte=1.25)))
    assert [line[-1] for line in table.blocks[0]] == ["–", "1.250"]
    assert "Bits" not in tables.build(results(zero_shot)).header
