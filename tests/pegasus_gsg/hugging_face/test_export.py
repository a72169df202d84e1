import dataclasses
import json
import os
import shutil

import jax
import numpy as np
import pytest

from sumlab.base.config import override
from sumlab.data import synthetic
from sumlab.systems.models import open_model, save_model
from sumlab.text.subwords import SubwordTokenizer
from tests.pegasus_gsg import tiny
from tests.pegasus_gsg.hugging_face.ours import CHECKPOINTS, FAMILIES, Ours
from tests.sumlab.nn.random_weights import random_model

CORPUS = [synthetic.generate("train", index).text for index in range(12)]
TEXTS = [
    *CORPUS,
    "Two lines.\nThe second one.",
    "\n Blank lines.\r\n\r\n  And\ttabs,   spaces\u2028and a<n>mark <n> too. ",
    "Café ﬁnance, ½ of 東京 </s> <mask_1> and UPPER case…",
]
forward = jax.jit(lambda model, ids_BS: model(ids_BS, np.array([4]), ids_BS))


def own_model(folder, settings, tokenizer=None):
    system, tokenizer = override(tiny.SYSTEM, settings), tokenizer or tiny.tokenizer()
    _, weights = random_model(system.task(tokenizer).init)
    save_model(folder, system, tokenizer, {name: np.float32(x) for name, x in weights.items()})
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_an_imported_model_comes_back_the_same(cli, tmp_path, family):
    outcome = cli("export", f"--model={CHECKPOINTS / family}", f"--output={tmp_path}")
    assert (outcome.out, outcome.err) == (f"{tmp_path}\n", "")
    before, after = Ours(CHECKPOINTS / family), Ours(tmp_path)
    assert after.system == before.system
    np.testing.assert_equal(after.weights, before.weights)
    assert list(map(after.ids, TEXTS)) == list(map(before.ids, TEXTS))
    assert after.tokenizer.roles == before.tokenizer.roles


@pytest.mark.parametrize(
    ("algorithm", "lowercase", "settings"),
    [
        ("unigram", True, {}),
        ("bpe", False, {"model.sinusoids": "original", "model.start_vector": "zero"}),
    ],
)
def test_our_own_model_comes_back_the_same(cli, tmp_path, algorithm, lowercase, settings):
    tokenizer = SubwordTokenizer.train(CORPUS, 200, algorithm=algorithm, lowercase=lowercase)
    search = {"stopping": "hugging_face", "keep_source_end": True, "ban_unknown": True}
    search |= {"min_length": 3, "no_repeat_ngram": 3, "alpha": 0.7, "batch_size": 4}
    settings |= {f"search.{name}": value for name, value in search.items()}
    model = own_model(tmp_path / "model", settings, tokenizer)
    assert not cli("export", f"--model={model}", f"--output={tmp_path / 'out'}").err
    before, after = Ours(model), Ours(tmp_path / "out")
    assert after.system.search == before.system.search
    assert after.system.training.source_length == before.system.training.source_length
    for text in TEXTS:
        assert (ids := after.ids(text)) == before.ids(text)
        assert after.tokenizer.decode(ids) == tokenizer.decode(ids)
    for name in ("sentence_mask_id", "word_mask_id", "ordinary_ids", "starts_word", "byte_lengths"):
        np.testing.assert_equal(getattr(after.tokenizer, name), getattr(tokenizer, name))
    ids_BS = np.array([[110, 120, 130, 1]])
    np.testing.assert_allclose(
        forward(after.model, ids_BS), forward(before.model, ids_BS), atol=1e-5
    )


def test_what_transformers_lacks_is_named_and_search_settings_can_change(cli, tmp_path):
    settings = {"search.length_penalty": "gnmt", "model.layer_norm_epsilon": 1e-12}
    flags = [f"--model={own_model(tmp_path / 'model', settings)}", "--set=search.beam_size=5"]
    warning = cli("export", *flags, f"--output={tmp_path / 'out'}").err
    for path in (*settings, "search.stopping=bound", "search.keep_source_end"):
        assert path in warning
    assert json.loads((tmp_path / "out" / "generation_config.json").read_text())["num_beams"] == 5
    search = dataclasses.asdict(open_model(tmp_path / "out").system().search)
    assert (search["length_penalty"], search["stopping"]) == ("power", "hugging_face_never")


@pytest.mark.slow
def test_what_cannot_be_exported_writes_nothing(cli, pointer_model, tmp_path):
    mixed = own_model(tmp_path / "mixed", {"model.norm": "post"})
    refused = {
        pointer_model: "is a pointer_generator",
        mixed: "model.norm=pre",
        own_model(
            tmp_path / "relative", {"model.relative_buckets": 8}
        ): "t5, needs model.norm_kind",
        own_model(tmp_path / "gated", {"model.gated_feedforward": True}): "gated_feedforward=False",
        own_model(tmp_path / "wide", {"model.head_dim": 6}): "model.head_dim=None",
        own_model(tmp_path / "rotary", {"model.rotary": True}): "no model with rotary",
        own_model(tmp_path / "shifted", {"model.shifted_heads": 1}): "or shifted keys",
        "lead3": "only PEG",
    }
    for model, message in refused.items():
        outcome = cli("export", f"--model={model}", f"--output={tmp_path / 'out'}", check=False)
        assert outcome.status == 2
        assert message in outcome.err
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("output", ["", "notes.txt"])
def test_nothing_is_overwritten(cli, tmp_path, output):
    (tmp_path / "notes.txt").write_text("Mine.")
    flags = [f"--model={CHECKPOINTS / 'bart'}", f"--output={tmp_path / output}"]
    assert "is not an empty folder" in cli("export", *flags, check=False).err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("notes.txt", "Mine.")
    ]


@pytest.mark.slow
def test_an_export_continues_after_a_kill_at_any_file(cli, tmp_path, monkeypatch):
    def export(folder):
        cli("export", f"--model={CHECKPOINTS / 'bart'}", f"--output={folder}")
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    def copy_and_sync(descriptor):  # A file is written, and not yet in its place.
        killed.append(shutil.copytree(tmp_path / "whole", tmp_path / str(len(killed))))

    killed = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy_and_sync)
        whole = export(tmp_path / "whole")
    assert len(killed) == len(whole) == 5
    assert all(export(folder) == whole for folder in killed)
