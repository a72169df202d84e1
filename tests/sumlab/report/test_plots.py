import pytest
from matplotlib.colors import to_hex

from sumlab.report.plots import plan_charts
from sumlab.report.plots.charts import Value
from sumlab.report.plots.drawing import draw, render
from sumlab.report.plots.sheet import lay_out
from tests.sumlab.report.hostile import DATASET, SYSTEMS, pdf_text


def row(system, rouge1, x=None, **fields):
    scores = {"rouge1": rouge1, "interval": {"rouge1": [rouge1 - 1, rouge1 + 2]}}
    place = {"x": ["Size", x]} if x is not None else {}
    return {"system": system, "dataset": "news", "seed": 0, "count": 9} | scores | place | fields


def results(*rows, **fields):
    return {"study": "s", "title": "S", "scale": "cpu", "rows": list(rows)} | fields


def sweep():
    seeds = [row("b", score, 2, mean_interval={"rouge1": [30, 35]}) for score in (30, 32, 34)]
    lacking = {"dataset": "news", "seed": 0}
    return results(
        *(row("a", 20, 1), *seeds, row("lead", 40)),
        failed=[lacking | {"system": "c", "x": ["Size", 3], "position": 4, "cause": "NaN"}],
        missing=[lacking | {"system": "a", "seed": 1, "x": ["Size", 1], "position": 6}],
    )


def test_a_sweep_keeps_the_two_spreads_apart_and_names_its_gaps():
    chart = plan_charts(sweep())["rouge1-by-size-on-news"]
    value = Value(mean=32, interval=(30, 35), deviation=2)
    assert chart.lines == {"": [(1, None), (2, value), (3, None)]}
    assert chart.others == {"lead": Value(mean=40, interval=(39, 42))}
    assert chart.remarks[-1] == "No score: a (missing); c (failed)."
    assert chart.warning == "Reduced scale (cpu): not comparable with published scores."

    (axes,) = draw(chart).axes
    _, *marks, rule = axes.lines
    assert [list(line.get_ydata()) for line in marks] == [[30, 34], [30, 35], [32], [39, 42], [40]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "2", "3", "others"]
    assert axes.get_xticks()[-2] < rule.get_xdata()[0] < marks[-1].get_xdata()[0]


def test_systems_that_share_a_place_are_plotted_by_name():
    data = sweep()
    data["rows"].append(row("b again", 25, 2))
    systems = plan_charts(data)["rouge1-on-news"].systems
    assert (systems["a"], systems["c"], systems["b again"].mean) == ("missing", "failed", 25)


def test_questions_are_plotted_by_the_scores_of_their_table():
    published = {"paper": "Nishida", "variant": "not used", "figures": {"support_em": 58}}
    scores = {"support_em": 19, "answer_f1": 21, "joint_f1": 14}
    charts = plan_charts(results(row("a", 63, published=published, **scores)))
    assert [stem for stem in charts if stem.endswith("-on-news")] == [
        f"{field}-on-news" for field in scores
    ]
    chart = charts["support_em-on-news"]
    assert chart.systems == {"a": Value(mean=19, published=58)}
    assert chart.remarks == ["9 test examples, 1 seed.", "Paper: Nishida."]
    assert draw(chart).axes[0].get_xlabel() == "Support EM"


def test_novel_sentences_are_those_that_are_not_copied_whole():
    published = {"paper": "See", "variant": "perl", "figures": {"copied_sentences": 35}}
    data = results(
        row("a", 20, novel_bigrams=4, copied_sentences=60, published=published),
        references={"news": {"copied_sentences": 1}},
    )
    assert plan_charts(data)["novelty-on-news"].rows == [
        ("a", [None, Value(mean=4), None, None, Value(mean=40, published=65)]),
        ("Reference summaries", [None, None, None, None, Value(mean=99)]),
    ]


def test_bars_credit_only_the_papers_whose_figures_they_show():
    see = {"paper": "See", "figures": {"novel_bigrams": 2}}
    hsu = {"paper": "Hsu", "variant": "perl", "figures": {"rouge1": 40}}
    data = results(
        row("a", 20, novel_bigrams=4, published=hsu),
        references={"news": {"novel_bigrams": 46, "published": see}},
    )
    assert plan_charts(data)["novelty-on-news"].remarks[1:] == ["Paper: See."]


def test_a_score_credits_only_the_papers_that_report_it():
    see = {"paper": "See", "variant": "Perl", "figures": {"rouge1": 36}}
    hsu = {"paper": "Hsu", "variant": "Perl", "figures": {"rouge2": 17}}
    charts = plan_charts(results(row("a", 20, published=see), row("b", 21, published=hsu)))
    remarks = charts["rouge1-on-news"].remarks
    assert [line for line in remarks if line.startswith("Paper")] == [
        "Paper: See. Its ROUGE: Perl."
    ]


@pytest.mark.parametrize("signature", ["perl", "python"])
def test_a_plot_says_if_its_scorer_is_not_the_papers(signature):
    published = {"paper": "See", "variant": "Perl", "signature": "perl", "figures": {"rouge1": 36}}
    data = results(row("a", 20, signature=signature, published=published))
    chart = plan_charts(data)["rouge1-on-news"]
    assert chart.systems["a"].published == 36
    assert "Paper: See. Its ROUGE: Perl." in chart.remarks
    assert ("another scorer" in chart.remarks[-1]) == (signature == "python")


def test_a_shared_training_has_one_curve_named_after_the_system_that_ends_in_it():
    curve = {"name": "first", "train": [[1, 3.0], [2, float("nan")]], "validation": []}
    rows = [row("a", 1, stages={"first": "t-0"}), row("b", 1, stages={"first": "t-0", "x": "t-1"})]
    chart = plan_charts(results(*rows, curves={"t-0": curve}))["loss-in-first-for-news"]
    assert chart.runs == {"a": [{"train": [[1, 3.0]], "validation": [], "kept": []}]}


@pytest.mark.parametrize(("stored", "step"), [({}, 30), ({"kept": 20}, 20)])
def test_training_is_the_line_and_the_kept_validation_has_a_ring(stored, step):
    validations = [[10, 3.0], [20, 2.0], [30, 2.0], [40, 2.5]]
    curve = {"train": [[5, 4.0], [40, 1.0]], "validation": validations} | stored
    curves = {"train-0": curve | {"name": "first"}, "train-1": curve | {"name": "last"}}
    stages = {"first": "train-0", "last": "train-1", "score": "score-0"}
    charts = plan_charts(results(row("a", 1, stages=stages), curves=curves))
    assert charts["loss-in-first-for-news"].kept == "checkpoint passed on"
    chart = charts["loss-in-last-for-news"]
    assert chart.in_words().endswith(f"validation loss 2.00 at step {step}, the scored checkpoint")
    line, marks, ring = draw(chart).axes[0].lines
    assert (line.get_linestyle(), line.get_xydata().tolist()) == ("-", curve["train"])
    assert (marks.get_linestyle(), marks.get_xydata().tolist()) == ("None", validations)
    assert (ring.get_fillstyle(), ring.get_xydata().tolist()) == ("none", [[step, 2.0]])


@pytest.mark.parametrize("place", [{}, {"x": 2}, {"x": 2, "series": "small"}])
def test_a_system_has_one_colour_in_every_plot(place):
    # Each of its figures is 7, and no other system's is.
    own = {"stages": {"fit": "train-0"}, "cost": {"flops": 1e9}, "novel_bigrams": 7, "rougeLsum": 7}
    rows = [row("lead", 40, rougeLsum=40, ranked=True), row("b", 7, ranked=True, **own, **place)]
    curve = {"name": "fit", "train": [], "validation": [[1, 7]]}
    charts = plan_charts(results(*rows, curves={"train-0": curve}))
    colors = {}
    for name in ("rouge1", "loss", "quality"):
        (chart,) = (chart for stem, chart in charts.items() if stem.startswith(name))
        marked = (line for line in draw(chart).axes[0].lines if line.get_marker() in ("o", "s"))
        colors[name] = {line.get_color() for line in marked if 7 in line.get_xydata()}
    colors["bars"] = {to_hex(draw(charts["novelty-on-news"]).axes[0].patches[0].get_facecolor())}
    assert colors == {name: {"#d55e00"} for name in colors}


def test_the_seeds_of_a_stage_share_a_plot_though_one_serves_a_single_dataset():
    curve = {"name": "first", "train": [[1, 3.0]], "validation": []}
    rows = [row("a", 1, stages={"first": "t-0"}, dataset=name) for name in ("news", "mail")]
    rows.append(row("a", 1, stages={"first": "t-1"}, seed=1))
    charts = plan_charts(results(*rows, curves={"t-0": curve, "t-1": curve}))
    assert [name for name in charts if name.startswith("loss")] == ["loss-in-first"]
    assert len(charts["loss-in-first"].runs["a"]) == 2


@pytest.mark.parametrize(
    ("values", "places", "logarithmic"),
    [
        ([0.15, 0.3, 0.75], [0, 0.25, 1], False),
        ([100, 300, 900], [0, 0.5, 1], True),
        ([0, 10, 100, 1000, 10_000], [0, 0.25, 0.5, 0.75, 1], True),
        ([0, 1, 2], [0, 0.5, 1], False),
        ([7], [0.5], False),
    ],
)
def test_an_axis_is_logarithmic_if_that_is_more_even(values, places, logarithmic):
    axis = lay_out(values)
    assert list(axis.places.values()) == pytest.approx(places)
    assert axis.logarithmic == logarithmic


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.15, 0.3, 0.45, 0.5, 0.6, 0.75], "0.15 0.3 0.45 0.6 0.75"),
        (range(1, 8), "1 2 3 4 5 6 7"),
    ],
)
def test_a_label_that_would_touch_the_last_is_left_out(values, labels):
    assert " ".join(lay_out(values).labels.values()) == labels


def test_names_stay_text_in_a_key_and_on_an_axis():
    rows = [row(name, 20, series=name) | {"x": [DATASET, 1]} for name in [*SYSTEMS, "要 " * 500]]
    chart = next(iter(plan_charts(results(*rows)).values()))
    text = pdf_text(render(chart, "")[1])
    for shown in (DATASET, *SYSTEMS, "[U+8981]", "…"):
        assert shown.replace(" ", "") in text
