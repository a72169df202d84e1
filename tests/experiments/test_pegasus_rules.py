"""What the data makes of PEGASUS's `cpu` recipes."""

import dataclasses

import pytest

from experiments.recipes import pegasus
from sumlab.base.config import flatten, override
from sumlab.runs.sizing import Lengths, Profile, adjusted
from sumlab.runs.stage import configure
from sumlab.systems.models import write_system

NEWS = Profile(
    examples=40_000,
    words=10**7,
    distinct_words=10**4,
    source=Lengths((900,)),
    target=Lengths(tuple(range(41, 141))),
    summary_words=Lengths((50,)),
    sentence_words=20,
    extractive=0.5,
    vocab_size=4103,
)
SUBJECTS = {"source": Lengths((40, 60, 150)), "target": Lengths((3, 5, 5, 6, 12))}


def sized(stage, **profile):
    settings = stage.rule(stage, dataclasses.replace(NEWS, **profile))
    return flatten(adjusted(stage, settings).config)


def checkpoint(folder, **settings):
    sizes = {"model.encoder_layers": 6, "model.decoder_layers": 6}
    write_system(folder, override(pegasus.SCALES["paper"].pretrain, sizes | settings))
    return folder


def test_long_news_gets_the_recipe_as_it_stands_and_summaries_of_the_usual_length():
    stage = pegasus.finetune("cpu", "mine")
    found, own = sized(stage), flatten(stage.config)
    for name in ("steps", "source_length", "target_length", "source_buckets"):
        assert found[f"training.{name}"] == own[f"training.{name}"]
    assert found["search.min_length"] == 79
    assert sized(stage, extractive=0.1)["search.min_length"] == 48


def test_short_texts_buy_more_steps_and_few_texts_fewer():
    stage = pegasus.finetune("cpu", "mine")
    short = sized(stage, **SUBJECTS)
    assert (short["training.source_length"], short["training.target_length"]) == (152, 16)
    assert short["training.steps"] > 2 * stage.config.training.steps
    assert short["training.source_buckets"] == 3
    assert (short["search.no_repeat_ngram"], sized(stage)["search.no_repeat_ngram"]) == (2, 4)
    for examples, passes, rate in ((800, 2, 0.008), (10_000, 4, 0.015)):
        few = sized(stage, examples=examples, extractive=0.1)
        assert few["training.steps"] == passes * examples // 16
        assert few["training.optimizer.learning_rate"] == rate


def test_few_copied_summaries_are_learnt_gently_by_a_model_that_can_copy():
    for init, rate in ((None, 0.004), (pegasus.vocab("cpu", "mine"), 0.008)):
        few = sized(pegasus.finetune("cpu", "mine", init), examples=800)
        assert (few["training.optimizer.learning_rate"], few["search.no_repeat_ngram"]) == (rate, 3)


@pytest.mark.parametrize(
    ("settings", "source_length"),
    [({}, 256), ({"model.dim": 192, "model.feedforward_dim": 768}, 512)],
)
def test_a_checkpoint_reads_as_much_as_leaves_it_enough_examples(tmp_path, settings, source_length):
    stage = pegasus.finetune("cpu", "mine", checkpoint(tmp_path, **settings))
    found = sized(stage)
    assert (found["training.source_length"], found["search.source_length"]) == (source_length, 512)
    cost = stage.cost(NEWS.vocab_size, source_length, found["training.target_length"])
    examples = found["training.steps"] * found["training.batch_size"]
    assert 3 * cost.flops * examples == pytest.approx(6e13, rel=0.01)


def test_a_checkpoint_keeps_its_positions_its_ban_on_repeats_and_what_is_given(tmp_path):
    model = checkpoint(tmp_path, **{"model.learned_positions": 100, "search.no_repeat_ngram": 5})
    found = sized(configure(pegasus.finetune("cpu", "mine", model), {"training.steps": 4000}))
    for path in ("training.source_length", "training.target_length", "search.max_length"):
        assert found[path] == 100
    assert (found["search.source_length"], found["search.no_repeat_ngram"]) == (100, 5)
    assert (found["training.steps"], found["training.validate_every"]) == (4000, 500)
