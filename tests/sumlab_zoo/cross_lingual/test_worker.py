"""What the worker asks of `transformers`, with a stand-in whose model never ends a sentence."""

import contextlib
import dataclasses
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from sumlab_zoo.cross_lingual import worker
from sumlab_zoo.cross_lingual.translation import TranslatorConfig


class Tokenizer:
    """A token for each word. Token 0 is special."""

    def __call__(self, texts, **_):
        lengths = np.array([len(text.split()) for text in texts])
        mask = np.arange(lengths.max()) < lengths[:, None]
        return SimpleNamespace(to=lambda _: {"attention_mask": mask})

    def batch_decode(self, rows, skip_special_tokens):
        return [" ".join("la" for token in row if token) for row in rows]


def generate(attention_mask, max_new_tokens, **_):
    return np.tile(np.arange(1 + max_new_tokens), (len(attention_mask), 1))


@pytest.fixture
def model(monkeypatch):
    transformers = mock.MagicMock()
    transformers.AutoTokenizer.from_pretrained.return_value = Tokenizer()
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained().to().eval()
    model.generate.side_effect = generate
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    monkeypatch.setitem(sys.modules, "torch", mock.Mock(inference_mode=contextlib.nullcontext))
    return model


def load(**settings):
    return worker.load(dataclasses.asdict(TranslatorConfig(**settings)) | {"name": "endless"})


def test_a_translation_is_cut_by_its_own_length_whatever_its_batch(model):
    translate = load()
    together = translate(["eins zwei", "wort " * 10, "wort " * 200])
    assert [len(text.split()) for text in together] == [6, 30, 511]
    assert translate(["eins zwei"]) == together[:1]


@pytest.mark.parametrize(("settings", "size"), [({}, 8), ({"no_repeat_ngram": 0}, 0)])
def test_loops_are_banned_unless_allowed(model, settings, size):
    load(**settings)(["eins"])
    assert model.generate.call_args.kwargs["no_repeat_ngram_size"] == size
