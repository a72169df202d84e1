import dataclasses

import numpy as np
import pytest

from experiments.recipes import dpp, qfe
from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.data.synthetic.questions import compose
from sumlab.runs.workspace import Workspace
from sumlab.text.vocab import load_tokenizer
from sumlab_zoo.qfe.inputs import Inputs, Passage
from sumlab_zoo.word_vectors import WordVectors, WordVectorsConfig, read_table, read_vectors

LINES = "5 2\nThe 1 2\nthe 3 4\n. . . 5 6\nworks 7 8\nfor 9 10\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "glove.txt").write_text(LINES)
    stage = WordVectors(config=WordVectorsConfig(file="glove.txt", size=6), data="synthetic")
    return Workspace(tmp_path / "runs", str(tmp_path)).complete(stage)


def test_the_first_spelling_of_the_first_words_is_kept(folder):
    assert load_tokenizer(folder).words[4:] == ("the", "works")
    assert read_table(folder).tolist() == [[0, 0]] * 4 + [[1, 2], [7, 8]]


def test_the_reader_is_handed_each_words_vector(folder):
    inputs = Inputs(qfe.SCALES["test"].system, load_tokenizer(folder), words=folder)
    passage = Passage(
        dataclasses.replace(compose("test", 0), documents=("The cat works",), titles=())
    )
    batch = inputs.collate(inputs.featurize([passage]), 1, 3)
    assert (inputs.frozen_dim, batch["source_vectors"].tolist()) == (2, [[[1, 2], [0, 0], [7, 8]]])


def test_the_capsule_network_needs_their_width_and_leaves_them_alone(folder):
    import jax

    from sumlab.nn.weights import Blueprint

    system = override(dpp.SCALES["test"].capsule, {"model.glove": True})
    with pytest.raises(InputError, match=r"model\.embedding_dim=2"):
        system.task(load_tokenizer(folder), words=folder)
    task = override(system, {"model.embedding_dim": 2}).task(load_tokenizer(folder), words=folder)
    blueprint = Blueprint(task.init)
    assert blueprint.shapes["words.embedding"] == read_table(folder).shape
    model = blueprint.build({name: np.ones(s, np.float32) for name, s in blueprint.shapes.items()})
    gradient = jax.jit(jax.grad(lambda model: model.embed(np.arange(6)).sum()))(model)
    assert not gradient.words.embedding[...].any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no word vectors"),
        ("cat\n", "line 1"),
        ("cat 1 2\ndog 1\n", "line 2"),
        ("cat 1 2\ndog 1 nan\n", "line 2"),
        ("cat,1,2 x\n", "line 1"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    (tmp_path / "vectors.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / "vectors.txt", 10)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"--set=words\.file=FILE"):
        Workspace(tmp_path, str(tmp_path)).key(WordVectors(config=WordVectorsConfig(), data="x"))
