"""`sumlab prepare` against the local path, and pretraining on what it writes."""

import json
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem
from apache_beam.options.pipeline_options import GoogleCloudOptions, StandardOptions

from experiments.recipes import pegasus
from sumlab.base.config import unusual_values
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.corpus import pipeline
from sumlab.corpus.launch import _holding_back_logs, pipeline_options
from sumlab.corpus.prepared import open_features
from sumlab.data import synthetic
from sumlab.data.duplicates import digest_text
from sumlab.data.jsonl import write_rows
from sumlab.data.rows import to_row
from sumlab.data.sources import open_dataset
from sumlab.runs.held_out import hold_out
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, evaluate
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import read_weights
from sumlab.text.vocab import load_tokenizer
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.task import featurized

pytestmark = pytest.mark.slow  # Nearly all of them start Beam.

SETTINGS = {"gaps.preset": "mixed", "gaps.mlm_ratio": 0.15}
FLAGS = ["--scale=test", *(f"--set={path}={value}" for path, value in SETTINGS.items())]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus") / "web"
    rows = [to_row(synthetic.generate("train", index)) for index in range(45)]
    rows[5]["document"] = "One sentence is unusable."
    for name, part in (("train-0", rows[:23]), ("train-1", rows[23:40]), ("validation", rows[40:])):
        write_rows(folder / f"{name}.jsonl.gz", part)
    return folder


@pytest.fixture(scope="module")
def prepared(cli, corpus):
    flags = [f"--data={corpus}", f"--output={corpus.parent}/prepared", "--shard_rows=10"]
    outcome = cli("prepare", *FLAGS, *flags, "--workers=2")
    assert "train: 39 of 40 rows kept, 1 unusable, 0 excluded for overlap; shards: 5" in outcome.err
    return Path(outcome.out.strip())


def stored(folder, split, limit=None, settings=SETTINGS):
    system = configure(pegasus.pretrain("test", "any"), settings).config
    return open_features(open_dataset(str(folder)), system, load_tokenizer(folder), split, limit)


def contents(store):
    rows = [(store.id(n), dict(store[n])) for n in range(len(store))]
    return rows, store.dropped, store.lengths("source"), store.lengths("target")


@pytest.mark.parametrize(
    ("split", "limit"), [("train", None), ("train", 20), ("train", 25), ("validation", None)]
)
def test_two_processes_write_the_examples_of_the_local_path(
    corpus, prepared, tmp_path, split, limit
):
    system = configure(pegasus.pretrain("test", "any"), SETTINGS).config
    task = system.task(load_tokenizer(prepared))
    store_features(tmp_path, featurized(task, open_dataset(str(corpus)).examples(split, limit)))
    np.testing.assert_equal(
        contents(stored(prepared, split, limit)), contents(FeatureFiles(tmp_path))
    )


def test_pretraining_on_them_gives_the_same_model(cli, corpus, prepared, tmp_path):
    flags = ["--recipe=pegasus_pretrain", *FLAGS, f"--workdir={tmp_path}"]
    flags += ["--set=training.max_examples=none", "--set=training.validation_examples=5"]
    local, beam = (
        Path(cli("train", *flags, f"--data={d}").out.strip()) for d in (corpus, prepared)
    )
    assert local != beam
    np.testing.assert_equal(read_weights(beam), read_weights(local))
    assert read_record(beam / "training.json") == read_record(local / "training.json")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=gaps.ratio=0.2"], "gaps.ratio at 0.45, and this run has 0.2"),
        (
            ["--set=gaps.strategy=ind_uniq"],
            "gaps.strategy at ind_orig, and this run has ind_uniq",
        ),
        (["--set=vocab.size=140"], "vocab.size at 150, and this run has 140"),
        (["--recipe=pointer", "--set=vocab.size=150"], "Unknown setting"),
    ],
)
def test_other_settings_are_refused(cli, prepared, tmp_path, flags, message):
    usual = ["--recipe=pegasus_pretrain", *FLAGS, f"--data={prepared}", f"--workdir={tmp_path}"]
    assert message in cli("train", *usual, *flags, check=False).err


def test_the_rows_that_a_study_draws_for_test_leave_what_was_prepared(corpus, prepared, tmp_path):
    model = pegasus.finetune("test", str(corpus), pegasus.pretrain("test", str(prepared)))
    cell = Cell(system="", result=evaluate(configure(model, SETTINGS), str(corpus)))
    [cell] = hold_out([cell], workspace := Workspace(tmp_path))
    pretrain = cell.result.predictions.model.init
    reader = pretrain.config, load_tokenizer(prepared)
    kept = contents(open_features(pretrain.dataset(workspace), *reader, "train", None))[0]
    test = {row.id for row in workspace.source(cell.result.data).examples("test")}
    whole = {id_ for id_, _ in contents(stored(prepared, "train"))[0]}
    assert {id_ for id_, _ in kept} == whole - test != whole
    assert f"{len(whole & test)} rows of web are also held out" in cell.notes[0]


def test_it_holds_no_text(cli, prepared):
    assert "token ids" in cli("gaps", f"--data={prepared}", check=False).err


@pytest.mark.parametrize("name", ["train-00001-00000.array_record", "train-00000-00001.npy"])
@pytest.mark.parametrize("share", [0, 0.5, None])
def test_a_damaged_shard_is_named(prepared, tmp_path, name, share):
    path = shutil.copytree(prepared, tmp_path / "copy") / name
    if share is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"{name} is missing or damaged"):
        contents(stored(path.parent, "train"))


def test_documents_that_overlap_an_evaluation_set_are_dropped(cli, corpus, tmp_path):
    examples = list(open_dataset(str(corpus)).examples("train"))
    for split, index in (("train", 1), ("validation", 2), ("test", 30)):
        row = {"document": f"REPRINTED: {examples[index].text.upper()}", "summary": "Short."}
        write_rows(tmp_path / "exam" / f"{split}.jsonl", [row])
    flags = [f"--data={corpus}", f"--output={tmp_path}/out", f"--exclude={tmp_path}/exam"]
    assert "1 unusable, 2 excluded" in cli("prepare", "--scale=test", *flags).err
    store = stored(tmp_path / "out", "train", settings={})
    kept = [example.id for n, example in enumerate(examples) if n not in (2, 5, 30)]
    assert [store.id(n) for n in range(len(store))] == kept


def test_the_datas_own_held_out_rows_are_dropped_with_no_flag(cli, corpus, tmp_path):
    examples = list(open_dataset(str(corpus)).examples("train"))
    web = shutil.copytree(corpus, tmp_path / "web")
    flags = ["prepare", "--scale=test", f"--data={web}", f"--output={tmp_path}/out"]
    write_rows(web / "test.jsonl", ({"document": e.text} for e in examples[:21]))
    refused = cli(*flags, f"--vocab_data={corpus}", check=False)
    assert "21 of the 40 training rows of web are also held out" in refused.err
    write_rows(web / "test.jsonl", [{"document": examples[30].text.upper()}])
    assert "1 unusable, 1 excluded" in cli(*flags).err
    store = stored(tmp_path / "out", "train", settings={})
    assert examples[30].id not in map(store.id, range(len(store)))


def test_training_can_leave_out_the_rows_of_any_documents(corpus, prepared):
    examples, whole = list(open_dataset(str(corpus)).examples("train")), open_dataset(str(prepared))
    before = whole.fingerprint("train")
    fewer = whole.without({digest_text(examples[n].text.lower()) for n in (3, 31)})
    system = configure(pegasus.pretrain("test", "any"), SETTINGS).config
    store = open_features(fewer, system, load_tokenizer(prepared), "train", None)
    kept = [example.id for n, example in enumerate(examples) if n not in (3, 5, 31)]
    assert [store.id(n) for n in range(len(store))] == kept
    assert whole.without({1}).fingerprint("train") == before != fewer.fingerprint("train")


class Bucket(LocalFileSystem):
    """bucket:///a/b is the local file /a/b."""

    @classmethod
    def scheme(cls):
        return "bucket"

    def _url_dirname(self, url):
        return url.rpartition("/")[0]

    def exists(self, url):
        return super().exists(local(url))

    def _list(self, url):
        for file in super()._list(local(url)):
            yield FileMetadata(f"bucket://{file.path}", file.size_in_bytes)

    def open(self, url, *arguments):
        return super().open(local(url), *arguments)

    def create(self, url, *arguments):
        return super().create(local(url), *arguments)

    def rename(self, *sides):
        super().rename(*(list(map(local, side)) for side in sides))

    def delete(self, urls):
        super().delete(list(map(local, urls)))


def local(url):
    return url.removeprefix("bucket://")


def test_input_and_output_may_lie_in_a_bucket(cli, corpus, prepared, tmp_path):
    flags = [f"--data=bucket://{corpus}/*.gz", f"--output=bucket://{tmp_path}/out", *FLAGS]
    assert "--vocab_data" in cli("prepare", *flags, check=False).err
    cli("prepare", *flags, f"--vocab_data={corpus}", "--shard_rows=10")
    for split in ("train", "validation"):
        assert (
            len({open_dataset(str(f)).fingerprint(split) for f in (prepared, tmp_path / "out")})
            == 1
        )


@pytest.mark.parametrize("workers", [1, 2])
def test_a_workers_bad_row_is_a_plain_error(cli, corpus, tmp_path, capfd, workers):
    (tmp_path / "bad.jsonl").write_text('{"document": "A b. C d."}\n{"document": [[1]]}\n')
    flags = [f"--data={tmp_path}/bad.jsonl", f"--vocab_data={corpus}", f"--output={tmp_path}/out"]
    outcome = cli("prepare", "--scale=test", *flags, f"--workers={workers}", check=False)
    assert outcome.status == 2
    assert f"sumlab: {tmp_path}/bad.jsonl, line 2" in outcome.err
    assert "Traceback" not in outcome.err + capfd.readouterr().err
    assert not (tmp_path / "out" / "prepared.json").exists()


@pytest.mark.parametrize(
    ("output", "message"), [("CORPUS", "not empty"), ("x://y", "no file system")]
)
def test_an_output_that_cannot_be_used_is_refused(cli, corpus, output, message):
    flags = [f"--data={corpus}", f"--output={output.replace('CORPUS', str(corpus))}"]
    assert message in cli("prepare", *flags, check=False).err


def test_runner_options_pass_through():
    options = pipeline_options(["runner=DataflowRunner", "--project=mine"], workers=2)
    assert options.view_as(StandardOptions).runner == "DataflowRunner"
    assert options.view_as(GoogleCloudOptions).project == "mine"
    assert pipeline_options([], workers=2).view_as(StandardOptions).runner == "FnApiRunner"


def test_a_mistyped_runner_is_refused_before_any_work(cli, corpus, tmp_path):
    flags = [f"--data={corpus}", f"--output={tmp_path}/out", "--beam=runner=Flnk"]
    outcome = cli("prepare", "--scale=demo", *flags, check=False)
    assert outcome.err.startswith("sumlab: Correct --beam. Unexpected pipeline runner: Flnk.")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("rows", [0, 2])
def test_a_corpus_with_nothing_to_train_on_is_refused(cli, corpus, tmp_path, rows):
    write_rows(tmp_path / "web" / "train.jsonl", [{"document": "One sentence."}] * rows)
    shutil.copy(corpus / "validation.jsonl.gz", tmp_path / "web")
    flags = [f"--data={tmp_path}/web", f"--vocab_data={corpus}", f"--output={tmp_path}/out"]
    outcome = cli("prepare", "--scale=test", *flags, check=False)
    assert f"sumlab: web leaves nothing to train on: {rows} training rows, {rows} " in outcome.err
    assert not (tmp_path / "out" / "prepared.json").exists()


@pytest.mark.parametrize("data", ["synthetic", "mix:CORPUS,CORPUS/train-0.jsonl.gz=2"])
def test_data_that_is_not_files_keeps_its_rows_and_their_order(cli, corpus, tmp_path, data):
    data = data.replace("CORPUS", str(corpus))
    with mock.patch.dict(synthetic.SIZES, train=32, validation=4):
        cli("prepare", "--scale=test", f"--data={data}", f"--output={tmp_path}")
        examples = list(open_dataset(data).examples("train"))
        left_out = {example.text for example in open_dataset(data).examples("validation")}
    store = stored(tmp_path, "train", settings={})
    usable = [e.id for e in examples if "unusable" not in e.text and e.text not in left_out]
    assert [store.id(n) for n in range(len(store))] == usable


def test_workers_warnings_are_shown_without_beams_chatter(capfd):
    with _holding_back_logs():
        os.write(2, b"INFO:__main__:Python sdk harness starting.\nWARNING:sumlab:Odd rows.\n")
    assert capfd.readouterr().err == "WARNING:sumlab:Odd rows.\n"


@pytest.mark.parametrize(("earlier", "spared"), [("--shard_rows=10", 2), ("--shard_rows=4", 0)])
def test_it_continues_after_a_kill(cli, corpus, prepared, tmp_path, monkeypatch, earlier, spared):
    flags = [*FLAGS, f"--data={corpus}", f"--output={tmp_path}"]
    write, written, last = pipeline.write_shard, [], 2 if spared else 8

    def write_or_die(stem, examples):
        if len(written) == last:
            (tmp_path / f"{stem.name}.array_record").write_bytes(b"cut")
            raise InputError("Killed.")
        written.append(stem.name)
        return write(stem, examples)

    monkeypatch.setattr(pipeline, "write_shard", write_or_die)
    assert "Killed." in cli("prepare", *flags, earlier, check=False).err
    written.clear()
    last = None
    assert "resuming after" in cli("prepare", *flags, "--shard_rows=10").err
    assert len(written) == 6 - spared
    whole, resumed = ({p.name: p.read_bytes() for p in f.iterdir()} for f in (prepared, tmp_path))
    assert resumed == whole


def test_a_manifest_that_leaves_out_defaults_still_serves(prepared, tmp_path):
    folder = shutil.copytree(prepared, tmp_path / "older")
    record = json.loads((folder / "prepared.json").read_bytes())
    pretrain = configure(pegasus.pretrain("test", "any"), SETTINGS)
    record["made_by"]["gaps"] = unusual_values(pretrain.config.gaps)
    record["vocab"] = unusual_values(pretrain.vocab.config)
    (folder / "prepared.json").write_text(json.dumps(record))
    np.testing.assert_equal(contents(stored(folder, "train")), contents(stored(prepared, "train")))
    open_dataset(str(folder)).check_vocab(pretrain.vocab.config)
    with pytest.raises(InputError, match="strategy at ind_orig, and this run has ind_uniq"):
        stored(folder, "train", settings=SETTINGS | {"gaps.strategy": "ind_uniq"})
