"""`sumlab report` on a workdir that is whole, and on ones that are not."""

import html
import json
import shutil
import subprocess
import sys

import pytest

import sumlab
from sumlab.base.example import Example
from sumlab.report.page import examples
from tests.sumlab.report.hostile import DATASET, SYSTEMS, embedded, pdf_text


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study.parent, tmp_path / "runs") / study.name


def rebuilt(cli, folder, *flags):
    cli("report", f"--workdir={folder.parent}", *flags)
    return html.unescape((folder / "report.html").read_text(encoding="utf-8"))


def stage_of(folder, row, name):
    stages = json.loads((folder / "results.json").read_text())["rows"][row]["stages"]
    return folder.parent / "stages" / stages[name]


@pytest.mark.slow
def test_the_same_page_comes_back_without_jax_or_matplotlib(study, copy):
    (copy / "report.html").unlink()
    code = (
        "import sys; sys.modules.update(jax=None, matplotlib=None); "
        "from experiments.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", code, "report", f"--workdir={copy.parent}"]
    subprocess.run(command, check=True, capture_output=True)
    assert (copy / "report.html").read_bytes() == (study / "report.html").read_bytes()


@pytest.mark.slow
def test_the_page_holds_the_models_own_trace(study):
    shown = embedded(study)[0]["examples"][0]
    example = Example(id="0", documents=(shown["article"]["text"],))
    (trace,) = sumlab.load(stage_of(study, 2, "pointer")).trace([example])
    steps = shown["outputs"][2]["steps"]
    assert [tuple(step[:2]) for step in steps] == trace.words
    assert [step[2] for step in steps] == pytest.approx(trace.p_gen_T, abs=0.0051)
    for (*_, heaviest), attention_S in zip(steps, trace.attention_TS, strict=True):
        weights = [attention_S[trace.source.index((start, end))] for start, end, _ in heaviest]
        assert [weight for *_, weight in heaviest] == pytest.approx(weights, abs=0.0051)
        assert weights == pytest.approx(sorted(attention_S, reverse=True)[: len(weights)])


@pytest.mark.slow
def test_a_damaged_cache_is_made_again(cli, study, copy):
    (cache,) = copy.parent.glob("cache/traces/*")
    cache.write_text("{")
    rebuilt(cli, copy)
    assert embedded(copy) == embedded(study)


@pytest.mark.slow
def test_no_trace_is_shown_for_a_summary_that_the_model_does_not_give(cli, copy):
    path = stage_of(copy, 2, "predict") / "predictions.jsonl"
    path.write_text(path.read_text().replace('"summary": "', '"summary": "Other ', 1))
    shutil.rmtree(copy.parent / "cache" / "traces")
    assert "decoding again changed 1 of its 7 summaries." in rebuilt(cli, copy)
    outputs = [example["outputs"][2] for example in embedded(copy)[0]["examples"]]
    assert all(("steps" in output) != output["text"].startswith("Other") for output in outputs)


@pytest.mark.slow
def test_lost_weights_cost_only_the_attention(cli, copy):
    (stage_of(copy, 2, "pointer") / "weights.safetensors").unlink()
    shutil.rmtree(copy.parent / "cache")
    assert f"p_gen are missing for {SYSTEMS[2]} on {DATASET}: its model" in rebuilt(cli, copy)
    assert len(embedded(copy)[0]["examples"]) == 7


@pytest.mark.slow
def test_a_lost_stage_costs_only_its_own_summaries(cli, study, copy):
    shutil.rmtree(stage_of(copy, 0, "predict"))
    page = rebuilt(cli, copy)
    assert f"The summaries or scores of {SYSTEMS[0]} on {DATASET} are gone" in page
    assert (copy / "table.csv").read_text() == (study / "table.csv").read_text()
    (dataset,) = embedded(copy)
    assert [system["name"] for system in dataset["systems"]] == SYSTEMS[1:3]
    assert sum("steps" in example["outputs"][1] for example in dataset["examples"]) == 7


@pytest.mark.slow
@pytest.mark.parametrize("change", ["edited", "gone"])
def test_no_examples_are_shown_from_other_data(change, cli, study, copy, tmp_path):
    plan = json.loads((copy / "plan.json").read_text())
    plan["places"][DATASET]["spec"] = str(tmp_path / "data")
    (copy / "plan.json").write_text(json.dumps(plan))
    if change == "edited":
        path = shutil.copytree(study.parents[1] / DATASET, tmp_path / "data") / "test.jsonl"
        path.write_text(path.read_text().replace(" the ", " a "))
    cause = "The data has changed" if change == "edited" else "There is no file or folder"
    assert f"No examples of {DATASET} are shown. {cause}" in rebuilt(cli, copy)
    assert 'id="data"' not in (copy / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_examples_keep_to_their_share_of_the_page(cli, study, copy, monkeypatch):
    first = embedded(study)[0]["examples"][:3]
    monkeypatch.setattr(examples, "MOST_BYTES", sum(map(examples.embedded_size, first)))
    rebuilt(cli, copy)
    (dataset,) = embedded(copy)
    assert [e["id"] for e in dataset["examples"]] == [e["id"] for e in first]
    assert dataset["count"] == 7

    last = embedded(study)[0]["examples"][-1]["id"]
    outcome = cli("report", f"--workdir={copy.parent}", f"--example={last}", "--example=typo")
    assert embedded(copy)[0]["examples"][0]["id"] == last
    assert "lacks the example 'typo'" in outcome.err


@pytest.mark.slow
def test_names_stay_text_in_the_plots_of_a_study(study):
    for name in ("rouge1", "novelty"):
        (path,) = study.glob(f"plots/{name}-on-*.pdf")
        text = pdf_text(path.read_bytes())
        for shown in (DATASET, *SYSTEMS, "failed"):
            assert shown.replace(" ", "") in text


@pytest.mark.slow
def test_stale_plots_go_and_a_users_own_files_stay(cli, copy):
    plots = copy / "plots"
    shutil.copy(next(plots.glob("rouge1*.png")), plots / "kept.png")
    (stage_of(copy, 0, "score") / "complete.json").unlink()
    assert "Plots were left out" in rebuilt(cli, copy, "--nofull_report")
    assert sorted(path.name[:4] for path in plots.iterdir()) == ["kept", "loss", "loss"]
