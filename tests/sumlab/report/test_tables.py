"""Hostile names in every table and format, the ranking, and the costs with their plots."""

import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from sumlab.report import cells, render_text, tables
from sumlab.report.formats import spreadsheet
from sumlab.report.plots import plan_charts
from sumlab.report.plots.drawing import draw
from sumlab.report.text import markdown

NAMES = [
    "<script>",
    "=SUM(A1)",
    "50% a_b",
    "- 1. x",
    "2) x",
    r"[*] \input{a} $x$ &#~^|",
    '!`?` "q" -- ,,',
    "要約",
    "λ é Ж ع ą þ « 🙂",
]
ROUGE = dict.fromkeys(cells.ROUGE_HEADERS, 30.0)


def results(names):
    """Each name is a system, a dataset, a stage and a value, and is in every table."""
    figures = {"rouge1": 31.25, "rougeL": 29.0, "duplicate_bigrams": 1.5}
    rows = [
        {"system": name, "dataset": name, "seed": 0, "split": "test", "count": 9, **ROUGE}
        | {"interval": dict.fromkeys(ROUGE, (29, 31)), "cost": {"parameters": 1, "flops": 1e9}}
        | {"stages": {name.replace(".", ""): "train-0"}}
        | {"departures": {f"{name.replace('.', '')}.data": [name, "c4"]}}
        | {
            "published": dict.fromkeys(("citation", "variant", "source", "signature"), "Theirs")
            | {"paper": "A paper", "system": name, "obstacles": [name], "figures": figures}
            | {"ours": {"rouge1": 30.0, "rougeL": 30.0}, "tables": dict.fromkeys(figures, "Fig")}
        }
        for name in names
    ]
    heading = {"study": "s", "title": names[0], "scale": "cpu", "analysis": True, "notes": names}
    return heading | {"rows": rows, "references": {name: {} for name in names}}


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(name):
    data = results([name])
    table = tables.build(data)
    assert table.more[0].blocks == [
        [[name, name, "30.00", "31.25", "-1.25", "–", "–", "–", "30.00", "29.00", "+1.00", "no"]]
    ]
    assert len(re.findall(rf"(?m)^{re.escape(name)}  +{re.escape(name)} ", render_text(data))) == 6

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown(table))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    texts = ["".join(child.content for child in children) for children in inline]
    assert texts.count(name) == 1 + 6 * 2 + 2  # The title, six tables, and the references.
    assert texts[-1] == f"{name.replace('.', '')}: data={name} (c4)"

    (line,) = csv.DictReader(io.StringIO(spreadsheet(data)))
    for field in ("system", "dataset", "paper_system", "not_comparable"):
        assert line[field] == "'" * name.startswith(("=", "-")) + name
    assert not line["departures"].startswith(("=", "-"))


def test_the_first_columns_of_the_csv_keep_their_places():
    assert spreadsheet(results(["a"])).startswith(
        "system,dataset,split,seed,count,rouge1,rouge2,rougeL,rougeLsum,duplicate_trigrams,"
        "unknown_rate,cutoff_rate,source_truncated,target_truncated,pretrain_target_truncated,"
        "signature,validation_bits_per_byte,study,title,scale,notes,failure,"
    )


def row(system, score, speed, **fields):
    scores = {"rouge1": score + 10, "rouge2": score - 10, "rougeLsum": score}
    own = {"system": system, "dataset": "news", "seed": 0, "count": 9, "ranked": True}
    return own | scores | {"summaries_per_second": speed} | fields


RESULTS = {
    "study": "s",
    "title": "S",
    "scale": "cpu",
    "rows": [
        row("lead", 30, 9000),
        row("small", 29.5, 12.5, cost={"parameters": 1200, "flops": 2e12}),
        row("bert", 33, 4, cost={"parameters": 50, "flops": 4e13, "frozen_parameters": 7000}),
        row("best (oracle)", 50, 80, oracle=True),
    ],
    "pairs": [
        {"dataset": "news", "system": "small", "baseline": "lead", "rouge": [-0.5, -1.5, 0.25]},
        {"dataset": "news", "system": "bert", "baseline": "lead", "rouge": [3, 2, 4]},
    ],
}


def lines(title):
    (table,) = [table for table in tables.build(RESULTS).more if table.title.startswith(title)]
    return [[line[0], *line[2:]] for line in (table.header, *table.blocks[0])]


def test_each_system_is_tested_against_the_next_and_oracles_are_not_ranked():
    assert lines("Ranking")[1:] == [
        ["bert", "33.00", "+3.00*", "[+2.00, +4.00]"],
        ["lead", "30.00", "+0.50", "[-0.25, +1.50]"],
        ["small", "29.50", tables.MISSING, tables.MISSING],
    ]


def test_costs_show_frozen_parameters_and_speed():
    assert lines("Cost")[:4] == [
        ["System", "Parameters", "Frozen", "FLOPs", "Summaries/s"],
        ["lead", *[tables.MISSING] * 3, "9,000.0"],
        ["small", "1,200", tables.MISSING, "2.00e12", "12.5"],
        ["bert", "50", "7,000", "4.00e13", "4.0"],
    ]


def test_a_system_that_trains_nothing_is_a_line_across_the_plot_of_cost():
    charts = plan_charts(RESULTS)
    speeds = charts["quality-against-speed-on-news"].systems
    assert {name: x for name, (x, _) in speeds.items()} == {"lead": 9000, "small": 12.5, "bert": 4}
    (axes,) = draw(charts["quality-against-training-cost-on-news"]).axes
    drawn = [line.get_xydata().tolist() for line in axes.lines]
    assert drawn == [[[0, 30], [1, 30]], [[2e12, 29.5]], [[4e13, 33]]]
