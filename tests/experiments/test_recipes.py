"""Recipes and studies as plans. Nothing here reads data."""

import pytest

from experiments.recipes import RECIPES, SCALES
from experiments.studies import STUDIES
from sumlab.base.config import flatten
from sumlab.data import known
from sumlab.runs.stage import configure, key_of, lineage
from sumlab.runs.study import Setup, plan


def assert_holds(stage, expected):
    settings = flatten(stage.config)
    assert {path: settings[path] for path in expected} == expected


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("study", STUDIES)
def test_every_cell_of_every_study_computes_something_of_its_own(study, scale):
    cells = plan(STUDIES[study], Setup(scale=scale))
    assert len({key_of(cell.result, lambda stage: stage.data) for cell in cells}) == len(cells) > 1
    splits = {cell.result.predictions.config.split for cell in cells}
    tables = ("compare", "pointer_generator", "pretraining", "low_resource", "downstream")
    tables += ("multi_document", "evidence", "extractive", "summary_level_gap", "constrained")
    tables += ("unified", "templates", "cross_lingual", "pegasus_pointer", "metric_agreement")
    assert splits == {"test" if study in tables else "validation"}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    ("recipe", "stages"),
    [
        ("seq2seq", "vocab seq2seq"),
        ("pointer", "vocab pointer"),
        ("pointer_coverage", "vocab pointer coverage"),
        ("pegasus_pretrain", "vocab pretrain"),
        ("pegasus_finetune", "vocab pretrain finetune"),
    ],
)
def test_a_recipe_brings_the_stages_that_it_needs(recipe, stages, scale):
    assert [s.name for s in lineage(RECIPES[recipe](scale, "absent", None))] == stages.split()


SEE = {
    "model.embedding_dim": 128,
    "model.hidden_dim": 256,
    "model.attention_dim": 512,
    "model.tied_output": False,
    "model.initialization": "paper",
    "training.batch_size": 16,
    "training.source_length": 400,
    "training.target_length": 100,
    "training.optimizer.kind": "adagrad",
    "training.optimizer.learning_rate": 0.15,
    "training.optimizer.clip_norm": 2,
    "training.optimizer.decay": "constant",
    "training.optimizer.warmup_steps": 0,
    "search.beam_size": 4,
    "search.min_length": 35,
    "search.max_length": 120,
    "search.length_penalty": "see",
    "search.alpha": 1,
    "search.stopping": "first_finished",
    "search.ban_unknown": False,
    "search.initial_attention": True,
}


@pytest.mark.parametrize(
    ("recipe", "steps", "pointer", "coverage", "average"),
    [
        ("seq2seq", 600_000, False, False, "tokens"),
        ("pointer", 230_000, True, False, "examples"),
        ("pointer_coverage", 3000, True, True, "examples"),
    ],
)
def test_the_paper_scale_is_see_et_als(recipe, steps, pointer, coverage, average):
    stages = list(lineage(RECIPES[recipe]("paper", "absent", None)))
    assert_holds(stages[0], {"kind": "word", "size": 50_000, "max_examples": None})
    own = {"model.pointer": pointer, "model.coverage": coverage, "average_over": average}
    assert_holds(stages[-1], SEE | own | {"training.steps": steps})


def test_the_papers_coverage_phase_has_fresh_weights_and_the_full_limits():
    stage = RECIPES["pointer_coverage"]("paper", "absent", None)
    assert_holds(stage, {"model.coverage.loss_weight": 1, "model.coverage.fresh_weights": True})
    assert stage.config.training.phases() == ((0, 3000, 400, 100),)
    assert stage.init == RECIPES["pointer"]("paper", "absent", None)


@pytest.mark.parametrize(("data", "length"), [("xsum", 64), ("data/cnn_dailymail", 128)])
def test_the_paper_scale_is_pegasus_base(data, length):
    vocab, pretrain, finetune = lineage(RECIPES["pegasus_finetune"]("paper", data, None))
    assert_holds(vocab, {"kind": "unigram", "size": 96_000, "lowercase": False})
    both = {
        "model.encoder_layers": 12,
        "model.dim": 768,
        "training.batch_size": 256,
        "training.optimizer.kind": "adafactor",
        "training.optimizer.decay": "inverse_sqrt",
    }
    rate = {"training.optimizer.learning_rate": 0.01, "training.optimizer.warmup_steps": 0}
    assert_holds(pretrain, both | rate | {"training.steps": 500_000, "label_smoothing": 0})
    assert_holds(finetune, both | {"gaps": False, "label_smoothing": 0.1, "search.beam_size": 8})
    assert_holds(finetune, {"training.target_length": length, "search.length_penalty": "gnmt"})


@pytest.mark.parametrize("name", [name for name in known.NAMES if name != "c4"])
def test_each_downstream_set_has_a_preset_that_its_name_selects(name):
    tuned = RECIPES["pegasus_finetune"]("paper", name, None)
    mine = RECIPES["pegasus_finetune"]("paper", "mine.csv", None)
    assert tuned.config == configure(mine, {"finetune.preset": name}).config != mine.config
    assert tuned.config.search.max_length == tuned.config.training.target_length


def test_the_low_resource_protocol_keeps_the_datasets_limits_and_the_pretraining():
    stage = RECIPES["pegasus_finetune"]("paper", "gigaword", None)
    few = configure(stage, {"finetune.preset": "low_resource_1000"})
    protocol = {"max_examples": 1000, "steps": 2000, "optimizer.learning_rate": 5e-4}
    own = {"batch_size": 256, "source_length": 128, "target_length": 32}
    assert_holds(few, {f"training.{path}": value for path, value in (protocol | own).items()})
    assert few.init == stage.init


@pytest.mark.parametrize("name", ["xsum", "low_resource_100"])
def test_a_preset_for_every_stage_leaves_pretraining_alone(name):
    stage = RECIPES["pegasus_finetune"]("paper", "mine.csv", None)
    tuned = configure(stage, {"preset": name})
    assert tuned == configure(stage, {"finetune.preset": name}) != stage
    assert tuned.init == stage.init
