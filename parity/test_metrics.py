"""BERTScore against the bert-score package, and faithfulness against `transformers`.

It downloads roberta-large, bert-base-uncased and two entailment models (3.5 GB in all).
"""

import bert_score
import numpy as np
import pytest
import torch
import transformers

from parity.encoders import make_encoder
from parity.theirs import AWKWARD, CORPUS, TEXTS
from sumlab import Example
from sumlab_zoo.metrics.bertscore import BertScore
from sumlab_zoo.metrics.faithfulness import Faithfulness

PARTS = ("precision", "recall", "f1")
SUMMARIES = [*TEXTS[2:12:3], *AWKWARD[3:]]
REFERENCES = [(text, TEXTS[n + 1]) for n, text in enumerate([*SUMMARIES[1:], SUMMARIES[0]])]


@pytest.fixture(autouse=True)
def _no_earlier_scores(tmp_path, monkeypatch):
    monkeypatch.setenv("SUMLAB_CACHE_DIR", str(tmp_path))


def their_scorer(model, layers):
    """As it is with transformers 4. Version 5 ignores its request for a leading space."""
    scorer = bert_score.BERTScorer(model_type=model, num_layers=layers)
    if scorer._model.config.model_type == "roberta":
        scorer._tokenizer = transformers.AutoTokenizer.from_pretrained(model, add_prefix_space=True)
    return scorer


def ours(summaries, references, **settings):
    examples = [Example(id="", documents=(), references=group) for group in references]
    return (
        np.array([BertScore(part=p, **settings).measure(summaries, examples) for p in PARTS]) / 100
    )


def check(found, expected):
    print(f"largest difference: {np.abs(found - np.array(expected)).max():.1e}")
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("FacebookAI/roberta-large", "roberta-large"),
        ("google-bert/bert-base-uncased", "bert-base-uncased"),
    ],
)
def test_bertscore_equals_the_package_at_its_own_layer(model, name):
    theirs = their_scorer(model, bert_score.utils.model2layers[name]).score(SUMMARIES, REFERENCES)
    check(ours(SUMMARIES, REFERENCES, model=model), torch.stack(theirs).numpy())


def test_the_default_gives_the_figures_in_the_packages_own_tests():
    summary = "28-year-old chef found dead in San Francisco mall"
    reference = "28-Year-Old Chef Found Dead at San Francisco Mall"
    check(ours([summary], [(reference,)])[:, 0], [0.9843302, 0.9823839, 0.9833561])


def test_without_the_space_it_equals_the_package_as_transformers_5_runs_it():
    model, texts = "FacebookAI/roberta-large", (SUMMARIES[:2], REFERENCES[:2])
    theirs = bert_score.score(*texts, model_type=model, num_layers=17)
    check(ours(*texts, leading_space=False), torch.stack(theirs).numpy())


def check_faithfulness(name, premise_sentences):
    sentences = [text + "." for text in CORPUS[0].split(". ")[:4]]
    example = Example(id="", documents=("\n".join(sentences),))
    claims = [sentences[0].replace(" ", " not ", 1), " ".join(sentences[1].split()[:6]), TEXTS[9]]
    summary, metric = (
        "\n".join(claims),
        Faithfulness(model=name, premise_sentences=premise_sentences),
    )

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    labels = {label.lower(): index for index, label in model.config.id2label.items()}
    expected = []
    for _, claim, premises in metric.claims(summary, example):
        inputs = tokenizer(premises, [claim] * len(premises), padding=True, return_tensors="pt")
        with torch.no_grad():
            highest = model(**inputs).logits.softmax(-1).max(0).values
        expected.append(
            [highest[labels[label]].item() for label in ("entailment", "contradiction")]
        )

    check(np.array([verdict[1:] for verdict in metric.judge([summary], [example])[0]]), expected)
    check(
        np.array(metric.measure([summary], [example]).values) / 100,
        [np.mean(np.array(expected) @ [1, -1])],
    )


@pytest.mark.parametrize(
    ("name", "premise_sentences"),
    [
        ("FacebookAI/roberta-large-mnli", 3),
        ("cross-encoder/nli-MiniLM2-L6-H768", 3),
        ("cross-encoder/nli-MiniLM2-L6-H768", None),
    ],
)
def test_faithfulness_equals_transformers_on_the_same_pairs(name, premise_sentences):
    check_faithfulness(name, premise_sentences)


def test_so_it_does_with_a_random_bert_which_has_segments_and_a_pooler(tmp_path):
    folder = make_encoder("bert", tmp_path / "theirs", max_position_embeddings=512)
    labels = dict(enumerate(["Contradiction", "Entailment", "Neutral"]))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, id2label=labels)
    with torch.no_grad():
        for weight in (*model.bert.pooler.parameters(), *model.classifier.parameters()):
            weight.normal_(0, 0.6)
    model.save_pretrained(folder)
    check_faithfulness(str(folder), 3)
