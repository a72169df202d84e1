"""What the shipped studies hold equal, share and refuse. Nothing here reads data."""

import collections
import dataclasses
import functools
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from experiments.recipes import SCALES
from experiments.studies import STUDIES
from experiments.studies.common import flops_of
from pegasus_gsg.system import DOWNSTREAM
from sumlab.base.config import flatten
from sumlab.base.errors import InputError
from sumlab.runs.estimates import estimate, number_stages
from sumlab.runs.stage import configure, lineage, planned_key
from sumlab.runs.study import Setup, plan
from sumlab.runs.train import Train

CHECKPOINT = Path(__file__).parents[1] / "pegasus_gsg/hugging_face/checkpoints/pegasus"


def rows(study, scale="cpu", **flags):
    """By label, on the study's first dataset, without the lead that a sweep shows for scale."""
    cells = plan(STUDIES[study], Setup(scale=scale, **flags))
    cells = [cell for cell in cells if not (cell.yardstick and cell.system.startswith("lead-"))]
    return {cell.system: cell for cell in cells if cell.result.data == cells[0].result.data}


own_rows = functools.cache(rows)


def trainings(cell):
    return [stage for stage in lineage(cell.result) if isinstance(stage, Train)]


def last(cell, path):
    return flatten(trainings(cell)[-1].config)[path]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("study", STUDIES)
def test_a_plot_has_one_axis_and_one_cell_at_each_point(study, scale):
    cells = own_rows(study, scale).values()
    points = [(cell.series, cell.x) for cell in cells if cell.x]
    assert len(set(points)) == len(points)
    assert len({x[0] for _, x in points}) <= 1
    stages = [stage for _, stage in number_stages(cell.result for cell in cells).values()]
    assert ("score", next(iter(cells)).result.data) in {(s.name, s.data) for s in stages}


@pytest.mark.parametrize(
    ("scale", "flags"),
    [
        *((scale, {}) for scale in SCALES),
        ("cpu", {"settings": {"pointer.training.steps": "900", "model.hidden_dim": "64"}}),
        ("cpu", {"grid": {"training.schedule": ["", "50/20:30%+150/40:40"]}}),
    ],
)
def test_every_row_of_truncation_is_within_a_step_of_the_same_flops(scale, flags):
    found = [
        stage for cell in rows("truncation", scale, **flags).values() for stage in trainings(cell)
    ]
    assert len({planned_key(stage) for stage in found if stage.name == "pretrain"}) == 1
    for name in ("pointer", "coverage", "finetune"):
        stages = [stage for stage in found if stage.name == name]
        longer = [configure(s, {"training.steps": s.config.training.steps + 1}) for s in stages]
        assert max(estimate(s).flops for s in stages) < min(estimate(s).flops for s in longer)
        assert len({stage.config.training.steps for stage in stages}) > 1


def test_truncations_budget_is_the_steps_at_the_recipes_limits():
    found = rows("truncation", grid={"training.steps": ["500", "700"]})
    for steps in (500, 700):
        cell = found[f"pointer + coverage, 200 tokens, after 100/80:50%, training.steps={steps}"]
        assert [stage.config.training.steps for stage in trainings(cell)] == [steps, steps]
        assert cell.series == f"pointer + coverage, after 100/80:50%, training.steps={steps}"
    alone = rows("truncation", settings={"training.source_length": "800", "training.schedule": ""})
    assert list(alone) == ["pointer + coverage, 800 tokens", "PEGASUS, 800 tokens"]
    for label, cell in alone.items():
        assert cell.result == own_rows("truncation", "cpu")[label].result


@pytest.mark.parametrize(
    ("scale", "settings", "steps"),
    [("paper", {}, 233_000), ("cpu", {}, 2100), ("cpu", {"coverage.training.steps": "50"}, 1850)],
)
def test_every_row_of_coverage_has_the_same_steps(scale, settings, steps):
    found = rows("coverage", scale, settings=settings)
    assert {sum(s.config.training.steps for s in trainings(c)) for c in found.values()} == {steps}
    weights = {
        label: [flatten(s.config).get("model.coverage.loss_weight") for s in trainings(cell)]
        for label, cell in found.items()
    }
    assert weights == {
        "no coverage": [None, None],
        "trigram blocking": [None, None],
        **{f"λ = {weight}, late": [None, weight] for weight in (0, 1, 2)},
        "λ = 1, from step 0": [1],
    }
    control, blocked = (found[label].result.predictions for label in list(found)[:2])
    assert planned_key(control.model) == planned_key(blocked.model)
    assert [p.model.config.search.no_repeat_ngram for p in (control, blocked)] == [0, 3]


def test_a_grid_that_reaches_a_row_only_through_its_derived_steps_still_labels_it():
    found = rows("coverage", grid={"coverage.training.steps": ["50", "70"]})
    early = [cell for label, cell in found.items() if "step 0" in label]
    assert {cell.system.split()[-1]: last(cell, "training.steps") for cell in early} == {
        "coverage.training.steps=50": 1850,
        "coverage.training.steps=70": 1870,
    }


@pytest.mark.parametrize(("settings", "size"), [({}, 50_000), ({"vocab.size": "70"}, 70)])
def test_table_1_has_both_baselines(settings, size):
    found = rows("pointer_generator", "paper", settings=settings).values()
    assert {
        cell.published: [s.vocab.config.size for s in trainings(cell)[:1]] for cell in found
    } == {
        "lead-3": [],
        "seq2seq + attention (50k vocab)": [size],
        "seq2seq + attention (150k vocab)": [3 * size],
        "pointer-generator": [size],
        "pointer-generator + coverage": [size],
    }


def test_the_paper_scale_has_the_papers_grids():
    assert [c.x[1] for c in own_rows("gsr", "paper").values()] == [0.15, 0.3, 0.45, 0.5, 0.6, 0.75]
    assert [cell.x[1] for cell in own_rows("low_resource", "paper").values()] == [
        *(0, 10, 100, 1000, 10_000),
        *(10, 100, 1000, 10_000),
    ]
    cells = plan(STUDIES["downstream"], Setup(scale="paper"))
    assert [(cell.result.data, cell.published) for cell in cells] == [
        (data, system) for data in DOWNSTREAM for system in ("Transformer-base", "PEGASUS-base")
    ]
    assert rows("downstream", "paper", datasets=["xsum"])["Transformer + GSG"].published is None


def test_objective_has_each_strategy_trained_and_as_a_summary():
    found = own_rows("objective", "paper")
    gaps = {
        label: trainings(cell)[0].config.gaps for label, cell in found.items() if trainings(cell)
    }
    names = ["Random", "Lead", "Ind-Orig", "Ind-Uniq", "Seq-Orig", "Seq-Uniq"]
    strategies = {name: name.lower().replace("-", "_") for name in names}
    assert {label: gap and (gap.strategy, gap.mlm_ratio) for label, gap in gaps.items()} == {
        **{name: (strategy, 0) for name, strategy in strategies.items()},
        "MLM": ("none", 0.15),
        "MLM + Ind-Orig": ("ind_orig", 0.15),
        "no pretraining": None,
        "Ind-Orig on nonsense": ("ind_orig", 0),
        "no pretraining, equal compute": None,
    }
    for name, strategy in strategies.items():
        assert found[f"{name} gap sentences"].result.predictions.model.gaps.strategy == strategy


@pytest.mark.parametrize("scale", ["cpu", "paper"])
def test_objectives_controls_differ_from_ind_orig_in_one_thing_each(scale):
    found = own_rows("objective", scale)
    real, fooled = (trainings(found[name])[0] for name in ("Ind-Orig", "Ind-Orig on nonsense"))
    assert fooled == dataclasses.replace(real, data="nonsense:cnn_dailymail")
    budget = flops_of(trainings(found["Ind-Orig"])[-1])
    longer = {name: trainings(cell) for name, cell in found.items() if "equal compute" in name}
    assert [flops_of(only) for (only,) in longer.values()] == pytest.approx(
        [budget] * len(longer), rel=0.002
    )
    limits = [only.config.training.max_examples for (only,) in longer.values()]
    assert limits == ([1000, None] if scale == "cpu" else [None])
    assert found.keys() - rows("objective", scale, settings={"controls": "false"}).keys() == {
        "Ind-Orig on nonsense",
        *longer,
    }


@pytest.mark.parametrize("study", ["gsr", "objective"])
def test_a_sweep_goes_on_pretraining_the_model_of_init(study):
    found = rows(study, init=CHECKPOINT)
    starts = {label: stages[0] for label, cell in found.items() if (stages := trainings(cell))}
    assert {stage.init for stage in starts.values()} == {CHECKPOINT}
    for label, stage in starts.items():
        assert (stage.name == "finetune") == label.startswith("no further pretraining")


def test_on_a_cpu_a_higher_ratio_has_room_for_its_longer_targets():
    stages = (trainings(cell)[0] for cell in own_rows("gsr", "cpu").values())
    assert {s.config.gaps.ratio: s.config.training.target_length for s in stages} == {
        0.15: 72, 0.3: 136, 0.45: 208, 0.5: 232, 0.6: 272, 0.75: 304
    }  # fmt: skip


@pytest.mark.parametrize(
    "study",
    ["gsr", "objective", "corpus", "pegasus_vocab", "truncation", "coverage", "pointer_vocab"],
)
def test_a_sweep_shows_the_lead_on_the_same_examples(study):
    cells = plan(STUDIES[study], Setup(scale="cpu"))
    scored = {(cell.result.data, cell.result.predictions.config) for cell in cells}
    leads = [c for c in cells if c.yardstick and c.system.startswith("lead-")]
    assert {(cell.result.data, cell.result.predictions.config) for cell in leads} == scored


@pytest.mark.parametrize(
    ("flags", "corpus"),
    [
        ({"datasets": ["gigaword"]}, "cnn_dailymail"),
        ({"datasets": ["gigaword", "xsum"]}, "xsum"),
        ({"datasets": ["gigaword"], "corpus": "mine"}, "mine"),
    ],
)
def test_gigawords_single_sentences_are_not_pretrained_on(flags, corpus):
    stages = trainings(rows("pretraining", **flags)["Transformer + GSG"])
    assert [stage.data for stage in stages] == [corpus, "gigaword"]


def test_compare_ranks_the_headline_writers_on_gigaword():
    def datasets(**flags):
        found = collections.defaultdict(list)
        for cell in plan(STUDIES["compare"], Setup(scale="cpu", **flags)):
            found[cell.system].append(cell.result.data)
        return found

    own = datasets()
    assert own["Re3Sum"] == own["BiSET"] == own["first 8 words"] == ["gigaword"]
    assert (own["MatchSum"], own["pointer"]) == (["cnn_dailymail"], ["cnn_dailymail", "gigaword"])
    assert datasets(settings={"system": "BiSET"}) == {"BiSET": ["gigaword"]}
    mixed = datasets(grid={"system": ["lead-3", "BiSET"]})
    assert mixed == {"lead-3": ["cnn_dailymail"], "BiSET": ["cnn_dailymail"]}
    assert "pointer + trigram blocking" not in datasets(settings={"search.no_repeat_ngram": "2"})
    asked = datasets(settings={"system": "BiSET"}, datasets=["cnn_dailymail"])
    assert asked == {"BiSET": ["cnn_dailymail"]}
    assert datasets(datasets=["mine"])["BiSET"] == ["mine"]


@pytest.mark.parametrize("scale", SCALES)
def test_corpora_differ_in_their_text_alone(scale):
    news, other = (trainings(cell)[0] for cell in own_rows("corpus", scale).values())
    assert (news.config, news.vocab) == (other.config, other.vocab)
    assert news.data != other.data
    assert news.config.training.max_examples


@pytest.mark.parametrize("scale", SCALES)
def test_a_low_resource_row_sees_no_more_labels_than_twice_its_count(scale):
    found = own_rows("low_resource", scale)
    untouched = found["pretrained, 0 examples"].result.predictions.model
    for cell in found.values():
        *before, tuned = trainings(cell)
        assert [planned_key(s) for s in before] in ([], [planned_key(untouched)])
        if count := cell.x[1]:
            config = tuned.config.training
            assert (
                config.max_examples == count >= max(config.validation_examples, config.batch_size)
            )
            assert bool(before) == (cell.series == "pretrained")
    assert untouched.config.gaps
    assert untouched.config.search.max_length == tuned.config.search.max_length


@pytest.mark.parametrize("study", ["gsr", "objective", "corpus", "pegasus_vocab"])
def test_a_sweep_pretrains_alike_and_fine_tunes_on_few_examples(study):
    chains = [
        found for cell in own_rows(study, "cpu").values() if len(found := trainings(cell)) == 2
    ]
    assert {(a.config.training.steps, b.config.training.max_examples) for a, b in chains} == {
        (1600, 1000)
    }


def test_sweeps_share_the_cells_that_coincide():
    def key(study, label):
        return planned_key(own_rows(study, "cpu")[label].result)

    growing = "pointer + coverage, 200 tokens, after 100/80:50%"
    assert key("truncation", growing) == key("coverage", "λ = 1, late")
    same = own_rows("gsr", "cpu")["ratio 0.3"], own_rows("pegasus_vocab", "cpu")["unigram 4000"]
    assert len({planned_key(trainings(cell)[-1]) for cell in same}) == 1
    assert key("gsr", "ratio 0.3") == key("objective", "Ind-Orig")
    for one, other in (
        ("gsr", "low_resource"),
        ("gsr", "truncation"),
        ("pointer_vocab", "coverage"),
    ):
        first = [
            {planned_key(trainings(cell)[0]) for cell in own_rows(study, "cpu").values()}
            for study in (one, other)
        ]
        assert len(first[0] & first[1]) == 1


@pytest.mark.parametrize(("repeat", "datasets"), [("ratio 0.3", 2), ("ratio 0.3 on xsum", 1)])
def test_only_the_chosen_rows_are_repeated(repeat, datasets):
    cells = plan(STUDIES["gsr"], Setup(scale="cpu", seeds=[4, 5, 6], repeat=[repeat]))
    assert collections.Counter(cell.seed for cell in cells) == {4: 7 * 2, 5: datasets, 6: datasets}
    assert {cell.system for cell in cells if cell.seed != 4} == {"ratio 0.3"}


def test_a_hugging_face_init_is_planned_with_its_vocabulary():
    found = rows("low_resource", "test", init=CHECKPOINT)
    assert list(found) == [f"pegasus, {count} examples" for count in (0, 4, 16)]
    estimates = [estimate(cell.result.predictions) for cell in found.values()]
    assert all(found.vocabulary_known for found in estimates)
    system = trainings(found["pegasus, 4 examples"])[0].config
    size = len(load_file(CHECKPOINT / "model.safetensors")["model.shared.weight"])
    assert {found.parameters for found in estimates} == {system.cost(size, 1, 1).parameters}


@pytest.mark.parametrize(
    ("study", "setting", "message"),
    [
        ("gsr", "gaps.preset=mlm", "stand for gap sentences"),
        ("gsr", "pretrain.gaps.preset=mixed", "would draw it at random"),
        ("gsr", "gaps=true", "stands for finetune.gaps=False"),
        ("gsr", "gaps.ratio=half", "must be a number"),
        ("pretraining", "gaps.preset=mlm", "stand for gap sentences"),
        ("downstream", "gaps=false", "switched off"),
        ("objective", "gaps.preset=mlm", "stand for gap sentences"),
        ("objective", "gaps.strategy=none", "The row MLM"),
        ("gap_sentences", "gaps.strategy=best", "Unknown strategy"),
        ("pointer_generator", "model.pointer=false", "'pointer' stands for model.pointer=True"),
        ("pointer_generator", "model.coverage=true", "'seq2seq' stands for"),
        ("coverage", "pointer.model.coverage=true", "'no coverage' stands for"),
        ("coverage", "coverage.search.no_repeat_ngram=2", "sweeps search.no_repeat_ngram"),
        ("pointer_vocab", "model.pointer=maybe", "must be true or false"),
        ("truncation", "training.schedule=400/80:5000", "Raise training.steps"),
        ("truncation", "system=pegasus", "Choose from: PEGASUS"),
        ("truncation", "training.schedule=fast", "schedule must look like"),
        ("low_resource", "training.max_examples=5", "sweeps finetune.training.max_examples"),
        ("low_resource", "pretrain.gaps=false", "switched off"),
        ("corpus", "training.max_examples=5", "sweeps pretrain.training.max_examples"),
    ],
)
def test_a_setting_that_would_make_a_label_untrue_is_refused(study, setting, message):
    with pytest.raises(InputError, match=message):
        rows(study, settings=dict([setting.split("=")]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"grid": {"gaps.preset": ["released", "mlm"]}}, "stand for gap sentences"),
        ({"repeat": ["ratio 0.3"]}, "Add --seeds"),
        ({"repeat": ["ratio 0.31"], "seeds": [0, 1]}, "nearest valid one is 'ratio 0.3'"),
    ],
)
def test_other_flags_that_cannot_be_honoured_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        rows("gsr", **flags)


def test_a_study_that_learns_its_vocabularies_refuses_an_init():
    with pytest.raises(InputError, match="no use for --init"):
        rows("pegasus_vocab", init=CHECKPOINT)


def test_a_given_schedule_gets_only_the_limits_that_it_fits_in():
    found = rows("truncation", grid={"training.schedule": ["400/50:50%"], "system": ["PEGASUS"]})
    assert list(found) == [f"PEGASUS, {length} tokens, after 400/50:50%" for length in (400, 800)]
    with pytest.raises(InputError, match="reads 900 tokens, which is more than any row's limit"):
        rows("truncation", grid={"training.schedule": ["100/50:9+900/50:50%"]})


def test_only_pretrained_rows_of_low_resource_name_the_papers_figures():
    assert {
        label: c.published for label, c in own_rows("low_resource", "cpu").items() if c.published
    } == {
        f"pretrained, {count} examples": f"PEGASUS-large (HugeNews), {count} examples"
        for count in (0, 10, 1000)
    }


@pytest.mark.parametrize(
    ("data", "settings", "names"),
    [
        ("split:copies/scitldr_de_mt", {}, {"english", "from_german"}),
        ("xsum", {}, {"to_german", "from_german"}),
        ("xsum", {"from_german.translate.column": "back"}, {"from_german"}),
    ],
)
def test_cross_lingual_translates_only_what_the_data_lacks(data, settings, names):
    found = rows("cross_lingual", datasets=[data], settings=settings)
    cell = found[", ".join(["noise-trained, German input", *map("=".join, settings.items())])]
    assert {stage.name for stage in lineage(cell.result) if stage.kind == "translate"} == names


def test_a_column_for_every_translation_is_refused():
    with pytest.raises(InputError, match=r"as in from_german\.translate\.column"):
        rows("cross_lingual", settings={"translate.column": "back"})


def test_re3sums_candidates_leave_the_row_without_templates_alone():
    found = rows("templates", settings={"re3sum.candidates": "10"})
    assert [last(found[row], "candidates") for row in ("no template", "Re3Sum, random")] == [0, 10]
