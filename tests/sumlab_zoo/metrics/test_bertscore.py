import json
import shutil

import numpy as np
import pytest

import sumlab
from sumlab import Example, InputError
from sumlab_zoo.metrics.bertscore import BertScore
from sumlab_zoo.metrics.model import Model, open_model
from sumlab_zoo.metrics.network import pack
from tests.sumlab_zoo.encoder.stored import CHECKPOINTS

BERT = str(CHECKPOINTS / "bert")


def measure(summaries, references, model=BERT, **settings):
    examples = [Example(id="", documents=(), references=group) for group in references]
    return BertScore(model=model, layers=2, **settings).measure(summaries, examples)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_packed_texts_have_the_states_that_transformers_gives_each_alone(family):
    values = json.loads((CHECKPOINTS / f"{family}.json").read_text())["values"]
    model = open_model("bertscore", str(CHECKPOINTS / family), 2)
    texts = [(theirs["ids"],) for theirs in values]
    texts += [texts[0], (values[0]["ids"][:3],)]  # These share a row with others.
    found = dict(model.read(texts))
    for index, theirs in enumerate([*values, values[0]]):
        np.testing.assert_allclose(found[index], theirs["plain"], atol=1e-4)


def test_packing_places_every_text_once_and_fills_its_rows():
    assert list(pack({0: 3, 1: 7, 2: 5, 3: 5, 4: 10}, 10)) == [
        [(4, 0)],
        [(1, 0), (0, 7)],
        [(3, 0), (2, 5)],
    ]


def test_the_score_matches_each_token_with_its_nearest():
    model, texts = open_model("bertscore", BERT, 2), ["the mining", "to acquire"]
    ends = model.tokenizer.start_id, model.tokenizer.end_id
    ours, theirs = (
        [x / np.linalg.norm(x) for x in dict(model.read([((ends[0], *ids, ends[1]),)]))[0]]
        for ids in map(model.encode, texts)
    )
    precision = 100 * np.mean([max(x @ y for y in theirs) for x in ours[1:-1]])
    recall = 100 * np.mean([max(x @ y for x in ours) for y in theirs[1:-1]])
    f1 = 2 / (1 / precision + 1 / recall)
    for part, value in {"precision": precision, "recall": recall, "f1": f1}.items():
        assert measure(texts[:1], [texts[1:]], part=part) == pytest.approx([value], abs=1e-3)
    found = measure(["the\nmining", "", "to"], [texts[::-1], texts, [""]])
    assert found == pytest.approx([100, 0, 0], abs=1e-3)


def test_only_roberta_gets_a_leading_space():
    texts, roberta = (["the mining"], [["to acquire"]]), str(CHECKPOINTS / "roberta")
    assert measure(*texts) == measure(*texts, leading_space=False)
    assert measure(*texts, roberta) != measure(*texts, roberta, leading_space=False)


def test_the_end_of_a_long_text_counts():
    start, settings = "the mining " * 9, {"bertscore.model": BERT, "bertscore.layers": 2}
    same, other = (
        sumlab.score([start + end], [start + "Sunday"], metrics=["bertscore"], settings=settings)
        for end in ("Sunday", "bribery")
    )
    assert same["bertscore"] == pytest.approx(100) and other["bertscore"] < 99.9
    assert "in consecutive windows" in other["warnings"][0]


def test_a_score_is_computed_once_for_each_model(scores_cache, monkeypatch, tmp_path, caplog):
    texts = ["the mining"], [["to acquire"]]
    first = measure(*texts)
    with monkeypatch.context() as patch:
        patch.delattr(Model, "read")
        assert measure(*texts) == first
        other = shutil.copytree(CHECKPOINTS / "bert", tmp_path / "bert")
        config = (other / "config.json").read_text()
        (other / "config.json").write_text(config.replace("gelu", "relu"))
        with pytest.raises(AttributeError):
            measure(*texts, str(other))
    (file,) = scores_cache.iterdir()
    file.write_text("Damaged." * 100)
    assert measure(*texts) == pytest.approx(first, abs=1e-3)
    assert "so scores are not cached" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": BERT}, "Choose one of its 2 with bertscore.layers"),
        ({"model": BERT, "layers": 3}, "Lower bertscore.layers"),
        ({"model": "absent"}, "bertscore.model=absent is neither a folder"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        BertScore(**settings).signature()
