"""A stage's parameters and arithmetic."""

from experiments.recipes import pegasus
from experiments.recipes.pointer_generator import pointer
from sumlab.runs.estimates import estimate
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import configure
from sumlab.runs.study import evaluate
from sumlab.systems.models import write_system
from sumlab.text.vocab import save_tokenizer
from sumlab.text.word_vocab import WordTokenizer

STAGE = pegasus.pretrain("test", "absent")  # Four steps of four examples, with Adam.
COST = STAGE.config.cost(150 + 103, 16, 8)


def test_a_step_costs_three_forward_passes():
    assert estimate(STAGE).flops == 3 * 4 * 4 * COST.flops


def test_flops_follow_the_schedule_and_count_recomputation():
    stage = configure(STAGE, {"training.schedule": "8/4:3", "training.rematerialize": True})
    assert estimate(stage).flops == 4 * 4 * (3 * STAGE.config.cost(253, 8, 4).flops + COST.flops)


def test_decoding_encodes_once_for_all_beams():
    stage = evaluate(configure(STAGE, {"search.beam_size": 5}), "absent", PredictConfig())
    encoding = STAGE.config.cost(253, 16, 0).flops
    assert estimate(stage.predictions).flops == encoding + 5 * (COST.flops - encoding)
    assert estimate(stage) is estimate(STAGE.vocab) is None


def test_a_model_to_start_from_brings_its_vocabulary(tmp_path):
    system = pointer("test", "absent").config
    write_system(tmp_path, system)
    stage = pointer("test", "absent", tmp_path)
    assert not estimate(stage).vocabulary_known
    save_tokenizer(tokenizer := WordTokenizer(["rain", "fell"]), tmp_path)
    assert estimate(stage).parameters == system.cost(tokenizer.size, 1, 1).parameters
