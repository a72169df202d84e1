"""Sampling and the repetition penalty, from a checkpoint's settings and back."""

import types

import pytest

from pegasus_gsg.hugging_face.generation import export_search, import_search
from sumlab.decoding.config import SearchConfig

TOKENIZER = types.SimpleNamespace(end_id=1, unknown_id=2)


def imported(**settings):
    return import_search(settings, end_id=1, unknown_id=2, positions=None)


def knobs(search):
    return search.sampling, search.temperature, search.top_k, search.top_p


def test_a_checkpoint_samples_only_if_it_says_so():
    search, unfollowed = imported(temperature=0.7, top_p=0.9, min_p=0.1, repetition_penalty=2.5)
    assert knobs(search) == (False, None, None, None)
    assert (search.repetition_penalty, unfollowed) == (2.5, [])


def test_a_checkpoint_that_samples_gets_the_top_k_of_transformers_and_reports_the_rest():
    search, unfollowed = imported(do_sample=True, temperature=0.7, min_p=0.1, num_beams=4)
    assert knobs(search) == (True, 0.7, 50, None)
    assert unfollowed == ["num_beams=4", "min_p=0.1"]


@pytest.mark.parametrize("top_k", [None, 5])
def test_exported_settings_come_back(top_k):
    ours = SearchConfig(top_k=top_k, top_p=0.8, repetition_penalty=1.2, keep_source_end=True)
    settings, departures = export_search(ours, TOKENIZER)
    search, unfollowed = imported(**settings)
    assert knobs(search) == (True, None, top_k or 0, 0.8)
    assert (search.repetition_penalty, departures, unfollowed) == (1.2, [], [])
