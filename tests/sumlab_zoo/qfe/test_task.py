import dataclasses
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import sumlab
from experiments.recipes.qfe import SCALES
from sumlab.base.example import Example
from sumlab.data.synthetic.questions import compose
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, weights_of
from sumlab.systems.models import restore
from sumlab.text.word_vocab import WordTokenizer
from sumlab_zoo.qfe import inputs
from sumlab_zoo.qfe.inputs import Passage

QUESTION = Example(
    id="q",
    documents=("Ann left Old Rome.\n\nAnn met Bo.", "Romeo saw Old Rome!"),
    titles=("Ann", "Bo"),
    query="Who met Bo?",
    answer="old rome",
    evidence=(("Bo", 0), ("Ann", 2), ("Ann", 9)),
)


@pytest.fixture(scope="module")
def folder(cli, shared_workdir, tmp_path_factory):
    flags = ["--recipe=qfe", "--scale=test", "--data=synthetic_questions"]
    trained = Path(cli("train", *flags, f"--workdir={shared_workdir}").out.splitlines()[-1])
    return shutil.copytree(trained, tmp_path_factory.mktemp("qfe") / "model")


def test_facts_keep_their_numbers_and_the_answer_is_sought_in_the_evidence():
    passage = Passage(QUESTION)
    assert passage.evidence(QUESTION) == [2, 3]
    assert list(map(passage.fact, passage.sentences)) == [("Ann", 0), ("Ann", 2), ("Bo", 0)]
    assert passage.locate("old rome", [2, 3]) == (17, 18)
    assert passage.spell(17, 18) == "Old Rome"
    assert passage.locate("Rome", [2]) == (6, 6)  # A whole word comes before "Romeo".
    assert passage.locate("Paris", [2]) is passage.locate(" ", [2]) is None


def test_data_without_facts_takes_the_oracles_extract():
    example = Example(id="0", documents=("Cats sleep. Dogs bark.",), references=("Dogs bark",))
    assert Passage(example).evidence(example) == [2]


def test_matches_weigh_a_word_by_the_documents_that_hold_it():
    text, query = inputs.word_matches(Passage(QUESTION))
    assert query.tolist() == [[0, 0, 0], [1, 1, 0], [1, 0.5, 0.5], [0, 0, 0]]
    assert text[[1, 9, 10, 13]].tolist() == [[0, 0, 0], [1, 1, 0], [1, 0.5, 0.5], [1, 0.5, 0]]


def test_a_frozen_vector_is_the_mean_of_its_words_pieces(monkeypatch):
    class Letters:
        """Each letter is a piece, whose vector is its code."""

        dim = 1

        def encode_words(self, words):
            return [list(word.encode()) for word in words]

        def token_vectors(self, sequences):
            return [np.array(ids, float)[:, None] for ids in sequences]

    monkeypatch.setattr(inputs, "Encoder", lambda folder: Letters())
    reader = inputs.Inputs(SCALES["test"].system, WordTokenizer([]), encoder=Path("letters"))
    titled = Example(id="0", documents=("ac e", "g"), titles=("bd", ""), query="df")
    plain = Example(id="1", documents=("ik",))
    batch = reader.collate(reader.featurize([Passage(titled), Passage(plain)]), 2, 8)
    assert batch["source_vectors"][..., 0].tolist() == [
        [0, 99, 0, 98, 101, 0, 0, 103],
        [106, 0, 0, 0, 0, 0, 0, 0],
    ]
    assert batch["query_vectors"][:, 0, 0].tolist() == [101, 0]
    assert (batch["first"][0, :2].tolist(), batch["last"][0, :2].tolist()) == ([3, 7], [4, 7])


@pytest.mark.slow
def test_the_whole_loss_of_a_uniform_model_has_its_worked_value(folder):
    task, trained = restore(folder)
    zeros = {name: np.zeros_like(value) for name, value in weights_of(trained).items()}
    examples = [dataclasses.replace(QUESTION, answer=text) for text in ("old rome", "Yes", None)]
    batch = task.collate(task.featurize_many(examples), Shape(4, 24, 3))
    losses = jax.jit(task.loss)(Blueprint(task.init).build(zeros), batch, None)
    answers = np.log(3 * 16 * 16) + np.log(3)  # Four of the 20 tokens are marks.
    assert losses["answer"] == (pytest.approx(answers), 3)
    assert losses["loss"] == (pytest.approx(answers + 3 * (np.log(4 * 3 * 2) + 2)), 3)


@pytest.mark.slow
def test_gold_and_company_do_not_change_an_output(folder):
    examples = [QUESTION, *(compose("test", index) for index in range(3))]
    summarizer = sumlab.load(folder)
    expected = list(summarizer.generate(examples))  # `predict` would hide the gold.
    assert all(summary.evidence and summary.answer for summary in expected)
    for others in ([Example(id="", documents=())] * 4, examples[::-1]):
        changed = [
            dataclasses.replace(e, references=o.references, answer=o.answer, evidence=o.evidence)
            for e, o in zip(examples, others, strict=True)
        ]
        assert list(summarizer.generate(changed)) == expected
    assert [next(summarizer.predict([example])) for example in examples] == expected


@pytest.mark.slow
def test_raw_text_gets_an_extract_and_a_query_an_answer(cli, folder, tmp_path):
    rows = [{"document": text} for text in ("", "Cats sleep.", "Cats sleep. " * 20)]
    rows.append({"document": "Sleep", "query": "What do cats do?"})
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    empty, one, long, asked = cli("summarize", f"--model={folder}", f"--data={path}").rows
    assert (empty["summary"], empty["ending"]) == ("", "empty_input")
    assert one.pop("document_digest")
    assert one == {"id": "1", "summary": "Cats sleep.", "ending": "stop", "source_truncated": False}
    assert long["source_truncated"]
    assert asked["answer"] in ("Sleep", "yes", "no")
