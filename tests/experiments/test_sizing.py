"""How the data sizes a recipe, and what it leaves alone."""

import dataclasses
import random
import re

import pytest

from experiments.recipes import RECIPES, pegasus
from experiments.recipes.pointer_generator import pointer
from experiments.studies.common import flops_of
from sumlab.base.config import flatten
from sumlab.data import synthetic
from sumlab.data.jsonl import write_rows
from sumlab.data.rows import to_row
from sumlab.runs.sizing import Sample, Sizer
from sumlab.runs.stage import configure, lineage, planned_key
from sumlab.runs.workspace import Workspace
from sumlab.text.subwords import SHIFT
from sumlab.text.vocab import load_tokenizer

CHINESE = [chr(code) for code in range(0x4E00, 0x4E00 + 600)]


def write(path, count, document, summary):
    """Rows of so many words, whose summaries begin their documents."""
    rows = []
    for row in range(count):
        words = [f"w{(row + 7 * place) % 900}" for place in range(document)]
        rows.append({"document": " ".join(words), "summary": " ".join(words[:summary])})
    write_rows(path, rows)
    return str(path)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "runs")


@pytest.fixture
def headlines(tmp_path):
    return write(tmp_path / "headlines.jsonl", 40, document=700, summary=10)


def test_a_profile_has_counts_lengths_and_the_share_that_is_copied(workspace, tmp_path):
    rows = [{"document": "a b c d e f", "summary": "a b x"}, {"document": "a b", "summary": "a b"}]
    write_rows(tmp_path / "few.jsonl", rows)
    found = Sizer(workspace).profile(pointer("cpu", str(tmp_path / "few.jsonl")))
    assert (found.examples, found.words, found.distinct_words) == (2, 13, 7)
    assert [found.source.quantile(share) for share in (0, 0.5, 0.6, 1)] == [3, 3, 7, 7]
    assert (found.target.values, found.extractive) == ((3, 4), 2 / 3)


def test_the_sample_is_bounded_spread_out_and_the_same_without_the_cache(workspace, tmp_path):
    data = write(tmp_path / "many.jsonl", 2000, document=2, summary=1)
    sample = Sample.of(workspace.dataset(data))
    assert sample == Sample.of(workspace.source(data))
    assert (len(sample.rows), sample.examples) == (500, 2000)
    late = {row.id for row in list(workspace.source(data).examples("train"))[1000:]}
    assert 200 < sum(row.id in late for row in sample.rows) < 300


def test_short_summaries_leave_room_for_the_source_at_no_more_cost(workspace, headlines):
    recipe = pointer("cpu", headlines)
    sized = Sizer(workspace)(recipe)
    training, search = sized.config.training, sized.config.search
    assert (training.source_length, training.target_length) == (264, 16)
    assert (search.min_length, search.max_length, sized.vocab.config.size) == (8, 16, 700)
    assert flops_of(sized) < flops_of(recipe)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"training.source_length": "200"}, {"training.source_length": 200}),  # The recipe's own.
        ({"pointer.training.target_length": "150"}, {"search.max_length": 150}),
        ({"search.min_length": "30"}, {"search.min_length": 30, "search.max_length": 100}),
        ({"search.min_length": "115"}, {"search.min_length": 115, "search.max_length": 230}),
        ({"search.max_length": "20"}, {"search.max_length": 20}),  # Below the recipe's minimum.
        ({"search.min_length": "0", "search.max_length": "4"}, {"search.max_length": 4}),
    ],
)
def test_what_is_given_stands_and_the_rest_makes_way(workspace, headlines, settings, expected):
    sized = Sizer(workspace)(configure(pointer("cpu", headlines), settings))
    assert flatten(sized.config).items() >= expected.items()


def test_a_rule_sees_the_settings_and_cannot_undo_a_preset(workspace, headlines):
    def rule(stage, profile):
        assert (stage.config.training.batch_size, profile.examples) == (10, 10)
        return {"training.steps": 7, "training.log_every": 7, "search.min_length": 9}

    stage = dataclasses.replace(pegasus.finetune("test", headlines), rule=rule)
    stage = configure(stage, {"preset": "low_resource_10", "search.max_length": "6"})
    config = Sizer(workspace)(stage).config
    assert (config.training.steps, config.training.log_every) == (2000, 7)
    assert config.search.min_length == 3


@pytest.mark.parametrize("name", RECIPES)
def test_paper_test_and_the_synthetic_demo_have_no_rules(name):
    for scale, data in (("paper", "mine"), ("test", "mine"), ("demo", "shuffled:synthetic")):
        assert not any(stage.rule for stage in lineage(RECIPES[name](scale, data)))


def test_only_pegasus_is_sized_on_the_sets_that_recipes_were_tuned_on():
    for name, recipe in RECIPES.items():
        if name != "qfe":  # Its set is another.
            ruled = any(stage.rule for stage in lineage(recipe("cpu", "data/cnn_dailymail")))
            assert ruled == name.startswith("pegasus"), name


def test_every_recipe_is_sized_and_only_once(workspace, news):
    sizer = Sizer(workspace, dry=True)
    for name, recipe in RECIPES.items():
        sized = sizer(recipe("demo", str(news)))
        assert any(stage.sizes.startswith("Sized") for stage in lineage(sized)), name
        assert planned_key(sizer(sized)) == planned_key(sized)
    assert not workspace.root.exists()


def test_an_extract_has_as_many_sentences_as_make_a_summary(workspace, tmp_path):
    row = {"document": "Rain fell all day. " * 12, "summary": "Rain fell all day. " * 5}
    write_rows(tmp_path / "long.jsonl", [row])
    sized = Sizer(workspace)(RECIPES["matchsum"]("cpu", str(tmp_path / "long.jsonl")))
    assert (sized.extractor.config.search.sentences, sized.config.candidates.most) == (5, 5)


@pytest.mark.parametrize("script", ["chinese", "russian", "repetitive"])
def test_the_vocabulary_can_be_learnt_and_lengths_are_in_its_tokens(workspace, tmp_path, script):
    draw = random.Random(0)
    russian = ["".join(draw.choices("абвгдежзиклмнопрст", k=9)) + " " for _ in range(400)]
    words = {"chinese": CHINESE, "russian": russian, "repetitive": ["rain ", "fell "]}[script]
    documents = ["".join(draw.choices(words, k=80)) for _ in range(30)]
    write_rows(tmp_path / "text.jsonl", ({"document": d, "summary": d[:30]} for d in documents))
    sizer = Sizer(workspace)
    vocab = pegasus.vocab("cpu", str(tmp_path / "text.jsonl"))
    sized = sizer(pegasus.finetune("cpu", vocab.data, vocab))
    tokenizer = load_tokenizer(workspace.complete(sized.vocab))
    assert tokenizer.size - SHIFT == pytest.approx(sized.vocab.config.size, rel=0.02)
    true = sum(len(tokenizer.encode(document)) + 1 for document in documents)
    assert sum(sizer.profile(sized).source.values) == pytest.approx(true, rel=0.05)


def test_a_model_to_start_from_counts_with_its_own_tokenizer(workspace, news, headlines):
    stage = pegasus.pretrain("test", str(news))
    tokenizer = load_tokenizer(folder := workspace.complete(stage.vocab))
    stage = dataclasses.replace(stage, vocab=None, init=folder, data=headlines)
    rows = workspace.source(headlines).examples("train")
    lengths = sorted(len(tokenizer.encode(row.reference)) + 1 for row in rows)
    assert list(Sizer(workspace).profile(stage).target.values) == lengths


def test_real_data_means_the_cpu_scale(cli, headlines):
    for command in (["train", "--recipe=pointer"], ["run", "--study=constrained"]):
        real = cli(*command, f"--data={headlines}", "--dry_run")
        assert "Using --scale=cpu" in real.err and "training.source_length=264" in real.err
        assert real.out == cli(*command, f"--data={headlines}", "--dry_run", "--scale=cpu").out
        generated = cli(*command, "--data=synthetic", "--dry_run")
        assert (generated.err, "model.hidden_dim=48" in generated.out) == ("", True)


def test_a_dry_run_fetches_nothing_and_says_so(cli):
    outcome = cli("train", "--recipe=pointer", "--data=hf:owner/data", "--dry_run")
    assert "not yet fitted to hf:owner/data" in outcome.err
    assert "training.source_length=200" in outcome.out


def test_a_study_measures_its_training_rows_and_keeps_its_swept_values(cli, headlines):
    flags = ["--study=truncation", "--grid=training.source_length=50,400", "--dry_run"]
    outcome = cli("run", f"--data={headlines}", "--set=system=pointer + coverage", *flags)
    assert "(32 examples;" in outcome.err and "(40 examples;" not in outcome.err
    assert set(re.findall(r"source_length=(\d+) \(as given", outcome.err)) == {"50", "400"}
    assert len(set(re.findall(r"; (\S+) FLOPs\n", outcome.out))) == 2  # Its two stages.


def test_equal_compute_holds_for_the_fitted_sizes(cli, tmp_path):
    write_rows(tmp_path / "news.jsonl", (to_row(synthetic.generate("train", i)) for i in range(20)))
    flags = ["--study=pegasus_pointer", f"--data={tmp_path}/news.jsonl", "--dry_run"]
    costs = [float(cost) for cost in re.findall(r"; (\S+) FLOPs\n", cli("run", *flags).out)]
    totals = [first + second for first, second in zip(costs[::2], costs[1::2], strict=True)]
    assert totals == pytest.approx([totals[1]] * 3, rel=0.1)
