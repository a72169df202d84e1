import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from sumlab import Example, InputError
from sumlab.data.jsonl import read_rows, write_rows
from sumlab_zoo.metrics import faithfulness
from sumlab_zoo.metrics.faithfulness import Faithfulness
from sumlab_zoo.metrics.model import open_model
from sumlab_zoo.metrics.premises import Source, plain
from tests.sumlab_zoo.encoder.stored import CHECKPOINTS

SOURCE = "Rain fell on Leeds.\nAnn Lee runs the mill.\nShe didn't shut it.\nLee is 40."
EXAMPLE = Example(id="0", documents=(SOURCE,))


@pytest.fixture(scope="module")
def nli(tmp_path_factory):
    """The stored RoBERTa, with a random head."""
    folder = shutil.copytree(CHECKPOINTS / "roberta", tmp_path_factory.mktemp("nli") / "nli")
    config = json.loads((folder / "config.json").read_text())
    config["id2label"] = dict(enumerate(["NEUTRAL", "CONTRADICTION", "ENTAILMENT"]))
    (folder / "config.json").write_text(json.dumps(config))
    weights, random = load_file(folder / "model.safetensors"), np.random.default_rng(0)
    for name, rows in {"dense": 8, "out_proj": 3}.items():
        weights[f"classifier.{name}.weight"] = random.normal(size=(rows, 8)).astype(np.float32)
        weights[f"classifier.{name}.bias"] = random.normal(size=rows).astype(np.float32)
    save_file(weights, folder / "model.safetensors")
    return str(folder)


def test_case_tokens_and_quotation_marks_do_not_reach_the_model():
    raw, tokenized = "She didn't pay “Al's” ex-wife (£5).", "she did n't pay `` al 's '' ex - wife"
    expected = "she didn't pay al's ex-wife (£5)."
    assert plain([raw, "...", f"{tokenized} -lrb- £ 5 -rrb- ."]) == [expected] * 2


def test_a_premise_has_the_claims_words_wherever_they_stand():
    source = Source(plain([*(f"Filler number {n}." for n in range(500)), *SOURCE.split("\n")]))
    assert (
        source.premise("ann lee didn't shut it.", 3) == "ann lee runs the mill. she didn't shut it."
    )
    assert source.premise("ann lee didn't shut it.", 1) == "she didn't shut it."
    assert source.premise("the rain fell.", 3) == "rain fell on leeds."
    run_on = Source([" ".join(f"w{n}" for n in range(1000))])
    assert run_on.premise("w700 w701", 3).split() == [f"w{n}" for n in range(685, 717)]


def test_only_a_whole_sentence_of_the_source_is_spared_the_model(nli):
    summary = "rain fell on leeds .\nShut it."
    assert Faithfulness(model=nli).claims(summary, EXAMPLE) == [
        ("rain fell on leeds .", "rain fell on leeds.", []),
        ("Shut it.", "shut it.", ["she didn't shut it."]),
    ]
    assert len(Faithfulness(premise_sentences=None).claims(summary, EXAMPLE)[1][2]) == 4


def test_a_verdict_is_the_heads_reading_of_the_pair(nli):
    model, weights = open_model("faithfulness", nli), load_file(f"{nli}/model.safetensors")
    pair = (0, *model.encode("to be"), 2, 2), (*model.encode("to"), 2)
    x = dict(model.read([pair]))[0][0]
    x = np.tanh(weights["classifier.dense.weight"] @ x + weights["classifier.dense.bias"])
    odds = np.exp(weights["classifier.out_proj.weight"] @ x + weights["classifier.out_proj.bias"])
    ((verdict,),) = Faithfulness(model=nli).judge(["To"], [Example(id="", documents=("To be",))])
    assert verdict[1:] == pytest.approx(odds[[2, 1]] / odds.sum(), abs=1e-5)


def test_no_token_is_lost_from_a_pair_that_does_not_fit(nli):
    model, premise, claim = open_model("faithfulness", nli), "abcdefghijklmnopqrstuvw", "0123456789"
    pieces = faithfulness._pairs(model, [premise], claim)
    assert sum((piece[0][1][:-1] for piece in pieces), ()) == model.encode(claim)
    for piece in pieces:
        assert {id_ for first, _ in piece for id_ in first[1:-2]} == set(model.encode(premise))
        assert max(len(first + second) for first, second in piece) == model.shape.positions


def test_the_command_averages_the_verdicts_and_needs_no_references(cli, nli, tmp_path):
    summaries = ["Rain fell on Leeds.\nLee is 50.\nAnn shut it.", "Lee is 40.", ""]
    write_rows(tmp_path / "data.jsonl", ({"id": n, "document": SOURCE} for n in range(3)))
    write_rows(tmp_path / "out.jsonl", ({"id": n, "summary": s} for n, s in enumerate(summaries)))
    files = [f"--predictions={tmp_path}/out.jsonl", f"--data={tmp_path}/data.jsonl"]
    flags = ["--metrics=faithfulness", f"--faithfulness.model={nli}", "--json", "--analyze"]
    (scores,) = cli("score", *files, *flags, f"--per_example={tmp_path}/each.jsonl").rows

    (verdicts,) = Faithfulness(model=nli).judge(summaries[:1], [EXAMPLE])
    first = 100 * np.mean([v.entailment - v.contradiction for v in verdicts])
    doubted = [v.sentence for v in verdicts if v.entailment < 0.5]
    assert doubted and verdicts[0][1:] == (1, 0)
    assert [row for _, row in read_rows(tmp_path / "each.jsonl")] == [
        {"id": "0", "faithfulness": pytest.approx(first), "unsupported": doubted},
        {"id": "1", "faithfulness": 100, "unsupported": []},
        {"id": "2", "faithfulness": 0, "unsupported": []},
    ]
    assert scores["faithfulness"] == pytest.approx((first + 100) / 3) and "rouge1" not in scores
    assert scores["faithfulness_signature"].startswith("metric:faithfulness|model:nli@")


def test_a_model_that_is_no_classifier_is_refused():
    with pytest.raises(InputError, match="has no label `entailment`"):
        Faithfulness(model=str(CHECKPOINTS / "roberta")).fingerprint()


@pytest.mark.parametrize("breaks", [0, 1, 3])
def test_the_claims_are_sentences_wherever_the_lines_break(breaks):
    claims = Faithfulness().claims(SOURCE.replace("\n", " ", 3 - breaks), EXAMPLE)
    assert [(own, premises) for own, _, premises in claims] == [(s, []) for s in SOURCE.split("\n")]
