"""The Python API gives what the commands give."""

import json

import pytest

import pegasus_gsg
import sumlab
from sumlab.data import synthetic

ROWS = [
    {"document": example.text, "summary": example.reference}
    for example in (synthetic.generate("test", index) for index in range(6))
]
TEXTS, REFERENCES = ([row[field] for row in ROWS] for field in ("document", "summary"))


def leads(setup):
    """Leads <b>by length</b>."""
    for count in setup.sweep("count", [1, 2]):
        result = sumlab.evaluate(f"lead{count}", setup.datasets[0])
        yield sumlab.Cell(system=f"<lead {count}>", result=result)


def test_examples_are_those_that_the_commands_read(cli, news):
    rows = cli("data", f"--data={news}", "--split=train", "--limit=3", "--output=-").rows
    found = sumlab.examples(news, "train", limit=3)
    assert [(e.id, e.text) for e in found] == [(row["id"], row["document"]) for row in rows]
    assert sumlab.examples(found) == found
    assert [e.text for e in sumlab.examples([{"story": "A b."}], document_column="story")] == [
        "A b."
    ]


@pytest.mark.slow
def test_train_returns_the_model_that_the_command_trains(
    news, shared_workdir, pointer_model, capsys
):
    model = sumlab.train("pointer", news, scale="test", workdir=shared_workdir, preview=0)
    assert model.path == pointer_model
    assert model.summarize(TEXTS[:1]) == sumlab.load(pointer_model).summarize(TEXTS[:1])
    assert capsys.readouterr().out == ""


def test_run_takes_a_function_and_a_list_of_dicts_and_gives_rows(tmp_path):
    def run():
        return sumlab.run(leads, scale="test", workdir=tmp_path, data=ROWS, grid={"count": [1, 3]})

    results = run()
    assert results == json.loads((tmp_path / "leads/results.json").read_bytes())
    for row, count in zip(results.rows, (1, 3), strict=True):
        score = sumlab.score(sumlab.load(f"lead{count}").summarize(TEXTS), REFERENCES)
        assert (row["system"], row["rouge1"]) == (f"<lead {count}>", pytest.approx(score["rouge1"]))
    assert "<lead 3>" in repr(results)
    assert "&lt;lead 3&gt;" in results._repr_html_()
    assert [row["stages"] for row in run().rows] == [row["stages"] for row in results.rows]
    [test] = sumlab.compare(results, metrics=["rouge1"]).rows
    assert test["difference"] == pytest.approx(
        results.rows[1]["rouge1"] - results.rows[0]["rouge1"]
    )


def test_compare_gives_the_commands_figures(cli, tmp_path):
    summaries = {name: sumlab.load(name).summarize(TEXTS) for name in ("lead1", "lead3")}
    for name, rows in {
        "data": ROWS,
        **{n: [{"summary": t} for t in s] for n, s in summaries.items()},
    }.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = [f"--predictions={tmp_path / name}.jsonl" for name in summaries]
    [printed] = cli("compare", *files, f"--data={tmp_path}/data.jsonl", "--json").rows
    assert sumlab.compare(summaries, data=ROWS).rows == printed["comparisons"]
    assert sumlab.compare(summaries, REFERENCES).rows == printed["comparisons"]
    several = sumlab.compare(summaries, [[text, "Zebra."] for text in REFERENCES])
    assert [row["difference"] for row in several.rows] == [
        row["difference"] for row in printed["comparisons"]
    ]
    assert "<td>lead3</td>" in several._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": ["A text."]}, "A row is a str"),
        ({"data": {"document": ["A text."]}}, "'document' is not a split"),
        ({"data": [{"document": {1}}]}, "not JSON serializable"),
        ({"scale": "tiny"}, "scale=tiny"),
        ({"sedes": 1}, "Unknown argument 'sedes'"),
        ({"settings": {"training.step": 1}}, "nearest valid one is 'training.steps'"),
    ],
)
def test_a_mistake_raises_input_error(tmp_path, arguments, message):
    with pytest.raises(sumlab.InputError, match=message):
        sumlab.train("pointer", **{"data": ROWS, "scale": "test", "workdir": tmp_path} | arguments)


def last(sentences):
    return range(len(sentences))


def test_own_objects_are_values_of_a_grid_and_rows(tmp_path):
    grid, models = {"gaps.strategy": [last, "lead"]}, {"k=1": lambda text: text[:40]}
    rows = sumlab.run(
        "gap_sentences", scale="test", workdir=tmp_path, data=ROWS, grid=grid, models=models
    ).rows
    config = pegasus_gsg.GapConfig(strategy=last)
    expected = {
        "test_api.py:last gap sentences": [pegasus_gsg.make_gaps(t, config).target for t in TEXTS],
        "k=1": [text[:40] for text in TEXTS],
    }
    scores = {row["system"]: row["rouge1"] for row in rows}
    for system, summaries in expected.items():
        assert scores[system] == pytest.approx(sumlab.score(summaries, REFERENCES)["rouge1"])


def test_results_stay_themselves_when_their_table_is_moved_aside(tmp_path):
    first, second = (
        sumlab.run(leads, scale="test", workdir=tmp_path, data=ROWS, grid={"count": counts})
        for counts in ([1, 2], [1, 3])
    )
    assert (first.folder.name, second.folder.name) == ("leads.1", "leads")
    assert sumlab.compare(first).rows[0]["system"] == "<lead 2>"
    assert "--study=" not in (first.folder / "run.flags").read_text().replace("Add --study=", "")


def test_lists_of_summaries_draw_no_warning_and_their_faults_name_the_system():
    assert sumlab.compare({"a": TEXTS, "b": TEXTS[::-1]}, REFERENCES)["notes"] == []
    with pytest.raises(sumlab.InputError, match="b has 5 texts, and there are 6"):
        sumlab.compare({"a": TEXTS, "b": TEXTS[1:]}, REFERENCES)


@pytest.mark.slow
def test_a_model_loaded_with_other_settings_is_no_row(pointer_model, tmp_path):
    model = sumlab.load(pointer_model, {"search.beam_size": 1})
    with pytest.raises(sumlab.InputError, match="loaded with others"):
        sumlab.run(leads, scale="test", workdir=tmp_path, data=ROWS, models=model)
