"""What a dry run says of a stage's size."""

import pytest

from experiments.recipes import pegasus
from experiments.recipes.pointer_generator import pointer, pointer_coverage
from sumlab.runs.estimates import Estimate, describe_plan, estimate
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import configure
from sumlab.runs.study import evaluate
from sumlab.systems.models import write_system
from sumlab.text.vocab import save_tokenizer
from sumlab.text.word_vocab import WordTokenizer

STAGE = pegasus.pretrain("test", "absent")  # Four steps of four examples, with Adam.
COST = STAGE.config.cost(150 + 103, 16, 8)
WEIGHTS, ACTIVATIONS = 4 * COST.parameters, 4 * 4 * COST.activations
PARTS = {
    "weights": WEIGHTS,
    "gradients": WEIGHTS,
    "optimizer": 2 * WEIGHTS,
    "activations": ACTIVATIONS,
}


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, {}),
        ({"training.optimizer.kind": "adagrad"}, {"optimizer": WEIGHTS}),
        ({"training.optimizer.kind": "adafactor"}, {"optimizer": 0}),
        (
            {"training.precision": "bfloat16"},
            {"weights": 1.5 * WEIGHTS, "activations": ACTIVATIONS / 2},
        ),
        ({"training.microbatches": 4}, {"gradients": 2 * WEIGHTS, "activations": ACTIVATIONS / 4}),
    ],
)
def test_memory_follows_the_settings(settings, changes):
    found = estimate(configure(STAGE, settings))
    assert found.parts == {name: size for name, size in (PARTS | changes).items() if size}
    assert found.flops == 3 * 4 * 4 * COST.flops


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
    assert "parameters besides the vocabulary" in "".join(describe_plan([stage]))
    save_tokenizer(tokenizer := WordTokenizer(["rain", "fell"]), tmp_path)
    assert estimate(stage).parameters == system.cost(tokenizer.size, 1, 1).parameters


def test_the_total_counts_a_shared_stage_once():
    first, second = pointer("paper", "absent"), pointer_coverage("paper", "absent")
    total = estimate(first).flops + estimate(second).flops
    line = f"Total: {total:.1e} FLOPs of training in 2 stages".replace("e+", "e")
    assert line in "".join(describe_plan([first, second, second]))


def test_pegasus_large_can_be_planned(cli):
    flags = ["--recipe=pegasus_pretrain", "--scale=paper", "--data=c4", "--set=model.preset=large"]
    printed = cli("train", *flags, "--dry_run").out
    assert "568,503,296 parameters; " in printed
    assert "(weights 2.27 GB, gradients 2.27 GB, activations " in printed


def test_devices_split_the_batch_and_if_sharded_the_weights():
    found = Estimate(1, {"weights": 80, "activations": 800}, 0, sharded=False)
    assert found.memory_on_each(8) == 180
    assert found._replace(sharded=True).memory_on_each(8) == 110
