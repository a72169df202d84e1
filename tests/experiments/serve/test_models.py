from pathlib import Path

import jax
import pytest

import sumlab
from experiments.serve.models import Model, open_models
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data import synthetic
from sumlab.decoding.summarizer import Summarizer, Summary

T5 = Path(__file__).parents[2] / "pegasus_gsg" / "hugging_face" / "checkpoints" / "t5"
TEXT = synthetic.generate("test", 0).text
WORDS = ("swept", "through Kalortor", "flood")


def marked(column, kind):
    return [column["text"][start:end].lower() for start, end, *_ in column[kind]]


@pytest.mark.slow
def test_no_length_or_number_of_words_compiles_after_the_warm_up(models):
    compiled = []

    def listen(event, *_, **__):
        compiled.extend([event] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for text in (TEXT[:50], TEXT, TEXT * 40):
            for count in range(len(WORDS) + 1):
                column = models[0].column(text, WORDS[:count])
                assert set(marked(column, "required")) == set(map(str.lower, WORDS[:count]))
        assert not compiled
        jax.jit(lambda x: x)(1)
        assert compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.slow
def test_padding_leaves_the_summary_as_summarize_gives_it(models, pointer_model):
    example = Example(id="0", documents=(TEXT,), include=WORDS[:2])
    column = models[0].column(TEXT, example.include)
    assert [column["text"]] == sumlab.load(pointer_model).summarize([example])
    assert column["warnings"] == []


@pytest.mark.slow
def test_a_transformer_shows_its_attention_and_no_p_gen():
    [model] = open_models([str(T5)], {"search.max_length": "40", "search.beam_size": "1"})
    too_long = " ".join(["the"] * 17)
    column = model.column(TEXT, (too_long,))
    assert column["warnings"] == [
        f"Lacks “{too_long}”: at most 16 tokens can be required at a time."
    ]
    assert "".join(marked(column, "steps")) == "".join(column["text"].lower().split())
    assert {step[2] for step in column["steps"]} == {None}


def test_a_baseline_says_what_it_cannot_do(caplog):
    [model] = open_models(["lead3"], {"sentences": "1"})
    column = model.column(TEXT, ("roads", "flood", "night"))
    assert column["text"] == TEXT[: TEXT.index(".") + 1]
    assert column["copied"] == [[0, len(column["text"])] * 2]
    assert column["warnings"] == ["Lacks “roads”, “night”: this system cannot be made to write it."]
    assert "no attention, and forces no words" in column["notes"][0]
    assert not caplog.records


def test_a_model_that_refuses_words_still_summarizes():
    class Refusing(Summarizer):
        def generate(self, examples):
            for example in examples:
                if example.include:
                    raise InputError("It samples.")
                yield Summary(id=example.id, text="Rain.")

    column = Model("sampler", Refusing()).column(TEXT, ("flood",))
    assert column["text"] == "Rain."
    assert column["notes"][0] == "It was given no required words. It samples."
