"""The three systems from the command line on, at `test` scale, as the study trains them."""

import dataclasses
import functools
import shutil
from pathlib import Path

import numpy as np
import pytest

import sumlab
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.data import synthetic
from sumlab.data.sources import open_dataset
from sumlab.nn.batch import Shape
from sumlab.runs.predict import PredictConfig
from sumlab.systems.models import read_weights, restore
from sumlab.text.sentences import split_sentences
from sumlab.training.features import FeatureFiles
from sumlab_zoo.bertext.task import take
from sumlab_zoo.matchsum.candidates import mean_rouge
from sumlab_zoo.matchsum.task import cosines
from tests.sumlab_zoo.encoder.stored import CHECKPOINTS

FROZEN = "--set=model.frozen=true"
SYSTEMS = [("bertext",), ("matchsum",), ("strass",), ("bertext", FROZEN), ("matchsum", FROZEN)]
EXAMPLES = [synthetic.generate("test", index) for index in range(4)]
each_system = pytest.mark.parametrize("system", SYSTEMS, ids=" ".join)


@pytest.fixture(scope="module")
def train(cli, shared_workdir):
    @functools.cache
    def train(recipe, *flags):
        common = ["--scale=test", "--data=synthetic", f"--workdir={shared_workdir}"]
        return Path(cli("train", f"--recipe={recipe}", *common, *flags).out.splitlines()[-1])

    return train


@pytest.fixture(scope="module")
def summarizer(train, tmp_path_factory):
    """Loaded from a copy, away from the stages that made it."""

    @functools.cache
    def summarizer(*system):
        return sumlab.load(shutil.copytree(train(*system), tmp_path_factory.mktemp("m") / "model"))

    return summarizer


def texts(summaries):
    return [summary.text for summary in summaries]


@pytest.mark.slow
@each_system
def test_references_change_no_summary(summarizer, system):
    """Through `generate`, since `predict` would hide them in any case."""
    generate = summarizer(*system).generate
    expected = texts(generate(EXAMPLES))
    for others in ([()] * 4, [example.references for example in reversed(EXAMPLES)]):
        changed = [
            dataclasses.replace(e, references=r) for e, r in zip(EXAMPLES, others, strict=True)
        ]
        assert texts(generate(changed)) == expected
    for example, text in zip(EXAMPLES, expected, strict=True):
        assert text.split("\n") == [s for s in split_sentences(example.text) if s in text]


@each_system
def test_odd_documents_get_a_summary_and_change_no_other(summarizer, system):
    model, long = summarizer(*system), "word " * 600 + "end."
    alone = model.summarize([example.text for example in EXAMPLES])[0]
    found = model.summarize(["", "...", EXAMPLES[0].text, " \n", "One.", long])
    assert found == ["", "...", alone, "", "One.", long]
    assert model.summarize([""]) == [""]
    assert set(model.summarize(["Rain fell. " * 4] * 4)[0].split("\n")) == {"Rain fell."}


def test_bertext_labels_only_the_sentences_that_it_sees(train):
    task, _ = restore(train("bertext"))
    text = "Cats sleep. Dogs bark. " + "Rain fell on it. " * 30 + "Owls hoot at night."
    example = sumlab.Example(id="0", documents=(text,), references=("Owls hoot at night. Dogs.",))
    features = task.featurize(example)
    assert np.flatnonzero(features["labels"]).tolist() == [1]
    source, tokenizer = np.array(features["source"]), task.encoder.tokenizer
    assert np.flatnonzero(source == tokenizer.start_id).tolist() == features["starts"]
    assert len(source) <= 128 < features["source_length"][0] and source[-1] == tokenizer.end_id
    assert task.featurize(dataclasses.replace(example, references=("Owls hoot",))) is None


@pytest.mark.parametrize("flags", [(), (FROZEN,)])
def test_matchsum_trains_on_the_same_candidates_sorted_by_rouge(train, flags):
    task, model = restore(train("matchsum", *flags))
    read = list(task.read_all(EXAMPLES).values())
    matches = task._matches(read)
    trained_on, chosen_from = (
        task.run(model, rows) for rows in (task.labelled(read), task._features(matches))
    )
    for example, match, ours, unsorted in zip(
        EXAMPLES, matches, trained_on, chosen_from, strict=True
    ):
        rouge = mean_rouge(match.sentences, match.candidates, example.references)
        best_first = np.argsort(-rouge, kind="stable")
        np.testing.assert_allclose(ours[: len(rouge)], unsorted[best_first], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), (FROZEN,)])
def test_the_matcher_reads_documents_candidates_and_references_alike(train, flags):
    task, model = restore(train("matchsum", *flags))
    text = "Cats sleep. Dogs bark."
    example = sumlab.Example(id="0", documents=(text,), references=(text.replace(". ", ".\n"),))
    scores = cosines(model, task.collate([task.featurize(example)], Shape(1, 16, 16)))[0]
    scores = np.asarray(scores)
    np.testing.assert_allclose(scores[[0, -1]], 1, atol=1e-6)


def test_the_highest_score_wins(train, monkeypatch):
    def rising(model, rows):
        return [np.arange(99.0)] * len(rows)

    task, model = restore(train("bertext"))
    read = [(example, task.read(example.text)) for example in EXAMPLES]
    monkeypatch.setattr(task, "run", rising)
    rankings = task.rankings(model, [document for _, document in read])
    assert rankings == [list(range(len(document.sentences)))[::-1] for _, document in read]

    task, model = restore(train("matchsum"))
    monkeypatch.setattr(task, "run", rising)
    assert task.choose(model, read) == [match.candidates[-1] for match in task._matches(read)]


def test_strass_has_an_untrained_baseline_and_an_oracle(train):
    folder = train("strass")
    task, _ = restore(folder)
    untrained = task.summarizer(task.init(None))
    baseline = sumlab.load(folder, {"search.anchor": "document"})
    assert texts(baseline.predict(EXAMPLES)) == texts(untrained.predict(EXAMPLES))

    oracle = sumlab.load(folder, {"search.anchor": "reference", "search.threshold": 0.999})
    wanted = [split_sentences(example.text)[1] for example in EXAMPLES]
    shown = [dataclasses.replace(e, references=(w,)) for e, w in zip(EXAMPLES, wanted, strict=True)]
    assert [(s.text, s.oracle) for s in oracle.predict(shown)] == [(w, True) for w in wanted]
    with pytest.raises(InputError, match="needs reference summaries"):
        oracle.summarize(["Cats sleep."])


@pytest.mark.slow
def test_fine_tuning_starts_from_the_encoder_and_stores_it_once(train):
    folder = train("bertext", "--set=training.seed=1")  # Seed 0 would draw the random encoder's.
    encoder = read_record(folder / "stage.json")["parents"]["encoder"]["folder"]
    tuned, given = read_weights(folder), read_weights(folder.with_name(encoder))
    moved = max(np.abs(tuned[f"encoder.{path}"] - value).max() for path, value in given.items())
    assert 0 < moved < 5e-3  # Four steps of Adam at 1e-3.
    assert not (folder / "parts/encoder/weights.safetensors").exists()


def test_init_and_other_search_settings_keep_the_parts(train):
    first = train("strass")
    for flag in (f"--init={first}", "--set=search.threshold=0.5"):
        folder = train("strass", flag)
        assert folder != first
        np.testing.assert_equal(*(read_weights(f / "parts/encoder") for f in (first, folder)))


@pytest.mark.parametrize(
    ("system", "names"),
    [
        (("bertext",), "encoder layers norm score"),
        (("bertext", FROZEN), "context layers norm project score"),
        (("matchsum",), "encoder"),
        (("matchsum", FROZEN), "change_DD length_power length_weights place_decay salience_D"),
        (("strass",), "bias kernel"),
    ],
)
def test_stored_weights_keep_their_names(train, system, names):
    assert {name.split(".")[0] for name in read_weights(train(*system))} == set(names.split())


def test_a_model_without_its_part_says_so(train, tmp_path):
    shutil.copytree(train("strass"), tmp_path / "model", ignore=shutil.ignore_patterns("parts"))
    with pytest.raises(InputError, match="lacks its encoder"):
        sumlab.load(tmp_path / "model")


def test_random_examples_are_those_that_a_sampled_prediction_draws(train, shared_workdir):
    train("strass", "--set=training.random_examples=true")
    stores = map(FeatureFiles, shared_workdir.glob("cache/features-*"))
    drawn = PredictConfig(split="validation", sample=4).examples(open_dataset("synthetic"))
    assert [e.id for e in drawn] in ([s.id(i) for i in range(len(s))] for s in stores)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--set=training.source_length=600", "512 positions"),
        ("--set=training.schedule=8/8:2", "schedule must be empty"),
        ("--set=encoder.name=nowhere", "neither a folder"),
        (f"--init={CHECKPOINTS / 'bert'}", "--set=encoder.name"),
    ],
    ids=["length", "schedule", "name", "init"],
)
def test_mistakes_name_their_cure(cli, shared_workdir, flag, message):
    flags = ["--recipe=bertext", "--scale=test", "--data=synthetic", f"--workdir={shared_workdir}"]
    outcome = cli("train", *flags, flag, check=False)
    assert outcome.status and message in outcome.err and "Traceback" not in outcome.err


@pytest.mark.parametrize(
    ("ngram", "taken"), [(0, [1, 0, 2]), (4, [1, 0, 3]), (3, [1, 2, 3]), (1, [1, 3])]
)
def test_blocking_passes_over_a_sentence_that_repeats_one_taken(ngram, taken):
    sentences = ["The red fox ran far.", "I saw the red fox.", "One fox ran far.", "Rain"]
    assert take(sentences, [1, 0, 2, 3], 3, ngram) == taken
