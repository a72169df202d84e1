"""Downloads t5-small, flan-t5-small and bart-base, 1.1 GB in all."""

from pathlib import Path

import numpy as np
import pytest

from parity.theirs import AWKWARD, CORPUS, Theirs
from pegasus_gsg.hugging_face.export import export
from tests.pegasus_gsg.hugging_face.ours import Ours

T5S = ["google-t5/t5-small", "google/flan-t5-small"]
# The first reaches beyond the last bucket of relative positions.
TEXTS = [" ".join(CORPUS[:3]), CORPUS[3], CORPUS[4]]


def assert_same(ours, theirs, texts):
    for text in (*TEXTS, *AWKWARD):
        assert ours.ids(text) == theirs.ids(text), text
    sources = [theirs.ids(theirs.prefix + text, cut=True) for text in TEXTS[:2]]
    assert len(sources[0]) > 128
    targets = [theirs.ids(text[:length]) for text, length in zip(TEXTS, (60, 120), strict=False)]
    logits, expected = ours.logits(sources, targets), theirs.logits(sources, targets)
    print(
        f"Logits of up to {abs(expected).max():.0f} differ by {abs(logits - expected).max():.1e}."
    )
    np.testing.assert_allclose(logits, expected, atol=1e-3, rtol=0)
    tokens, _ = ours.generate(texts)
    assert tokens == theirs.generate(texts)
    print(f"Summaries of {[len(row) for row in tokens]} tokens: {ours.tokenizer.decode(tokens[0])}")
    assert min(map(len, tokens)) > 20


@pytest.mark.parametrize("name", [*T5S, "facebook/bart-base"])
def test_import(name):
    assert_same(Ours(name), Theirs(name), TEXTS if name in T5S else TEXTS[1:2])


@pytest.mark.parametrize("name", T5S)
def test_import_then_export(name, tmp_path):
    export(Path(name), tmp_path)
    assert_same(Ours(name), Theirs(tmp_path), TEXTS[1:2])
