"""`sumlab prepare` against the local path, and pretraining on what it writes."""

import itertools
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem
from apache_beam.options.pipeline_options import GoogleCloudOptions, StandardOptions
from array_record.python.array_record_module import ArrayRecordWriter

from experiments.recipes import pegasus
from sumlab.base.config import keyed_values, unusual_values
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record, write_record
from sumlab.corpus.beam import BeamRunner, _holding_back_logs
from sumlab.corpus.prepared import made_by, open_features
from sumlab.corpus.shards import Folder
from sumlab.data import synthetic
from sumlab.data.duplicates import digest_text
from sumlab.data.jsonl import write_rows
from sumlab.data.rows import to_row
from sumlab.data.sources import open_dataset
from sumlab.nn.batch import length_of
from sumlab.runs.held_out import hold_out
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, evaluate
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import read_weights
from sumlab.text.vocab import load_tokenizer, save_tokenizer
from sumlab.training.features import FeatureFiles, store_features, with_id
from sumlab.training.task import featurized

SCORED = "ind_orig,ind_uniq,seq_orig,seq_uniq"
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
    outcome = cli("prepare", *FLAGS, *flags)
    assert "train: 39 of 40 rows kept, 1 unusable, 0 excluded for overlap; shards: 5" in outcome.err
    return Path(outcome.out.strip())


def stored(folder, split, limit=None, settings=SETTINGS):
    system = configure(pegasus.pretrain("test", "any"), settings).config
    return open_features(open_dataset(str(folder)), system, load_tokenizer(folder), split, limit)


def contents(store, tokenizer):
    task = configure(pegasus.pretrain("test", "any"), SETTINGS).config.task(tokenizer)
    rows = [(store.id(n), task.draw(store[n], 1, 2)) for n in range(len(store))]
    return rows, store.dropped, store.lengths("source"), store.lengths("target")


@pytest.mark.parametrize(
    ("split", "limit"), [("train", None), ("train", 20), ("train", 25), ("validation", None)]
)
def test_it_writes_the_examples_of_the_local_path(corpus, prepared, tmp_path, split, limit):
    system = configure(pegasus.pretrain("test", "any"), SETTINGS).config
    task = system.task(load_tokenizer(prepared))
    store_features(tmp_path, featurized(task, open_dataset(str(corpus)).examples(split, limit)))
    ours, theirs = stored(prepared, split, limit), FeatureFiles(tmp_path)
    np.testing.assert_equal(*(contents(one, load_tokenizer(prepared)) for one in (ours, theirs)))


def test_one_folder_gives_every_ratio_and_strategy_its_own_examples(cli, corpus, tmp_path):
    flags = [f"--data={corpus}", f"--output={tmp_path}", "--scale=test", "--study=gsr"]
    cli("prepare", *flags, "--grid=gaps.max_words=none,45", f"--grid=gaps.strategy={SCORED}")
    tokenizer = load_tokenizer(tmp_path)
    examples = list(open_dataset(str(corpus)).examples("train", 12))
    others = [{"ratio": 0.15}, {"ratio": 0.75}, {"preset": "large", "min_ratio": 0.2}]
    for strategy in [*SCORED.split(","), "lead", "random"]:
        for words, more in itertools.product(("none", 45), others):
            given = {"strategy": strategy, "max_words": words, **more}
            settings = {f"gaps.{path}": value for path, value in given.items()}
            task = configure(pegasus.pretrain("test", "any"), settings).config.task(tokenizer)
            shared = stored(tmp_path, "train", 12, settings).many(np.arange(11))
            own = list(filter(None, map(task.featurize, examples)))
            for side in ("source", "target"):
                assert [length_of(r, side) for r in shared] == [length_of(r, side) for r in own]
            np.testing.assert_equal(*([task.draw(r, 3, 1) for r in rows] for rows in (shared, own)))


@pytest.mark.slow
def test_workers_that_share_a_file_write_the_same_folder(cli, corpus, prepared, tmp_path):
    """On Beam, and in its own process, so that no worker has to start."""
    flags = [f"--data={corpus}", f"--output={tmp_path}", "--shard_rows=10", "--workers=8"]
    cli("prepare", *FLAGS, *flags, "--beam=runner=FnApiRunner")
    assert files_in(tmp_path) == files_in(prepared)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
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
        (["--set=gaps.max_words=40"], "gaps.max_words at None, and this run has 40"),
        (["--set=gaps.splitter=released"], "splitter at standard, and this run has released"),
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
    kept = contents(open_features(pretrain.dataset(workspace), *reader, "train", None), reader[1])[
        0
    ]
    test = {row.id for row in workspace.source(cell.result.data).examples("test")}
    whole = {id_ for id_, _ in contents(stored(prepared, "train"), reader[1])[0]}
    assert {id_ for id_, _ in kept} == whole - test != whole
    assert f"{len(whole & test)} rows of web are also held out" in cell.notes[0]


def test_it_holds_no_text(cli, prepared):
    assert "token ids" in cli("gaps", f"--data={prepared}", check=False).err


@pytest.mark.parametrize("name", ["train-00001-00000.blocks", "train-00000-00001.texts.npy"])
@pytest.mark.parametrize("share", [0, 0.5, None])
def test_a_damaged_shard_is_named(prepared, tmp_path, name, share):
    path = shutil.copytree(prepared, tmp_path / "copy") / name
    if share is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        stored(open_dataset(str(path.parent)).without({1}).folder, "train")


@pytest.mark.parametrize("place", [0, 7, 15, 200, -1])
def test_a_changed_byte_is_noticed(prepared, tmp_path, place):
    path = shutil.copytree(prepared, tmp_path / "copy") / "train-00000-00000.blocks"
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{path.name} is missing or damaged"):
        stored(path.parent, "train")[0]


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


@pytest.mark.slow
def test_input_and_output_may_lie_in_a_bucket(cli, corpus, prepared, tmp_path):
    flags = [f"--data=bucket://{corpus}/*.gz", f"--output=bucket://{tmp_path}/out", *FLAGS]
    cli("prepare", *flags, f"--vocab_data={corpus}", "--shard_rows=10")
    for split in ("train", "validation"):
        assert (
            len({open_dataset(str(f)).fingerprint(split) for f in (prepared, tmp_path / "out")})
            == 1
        )


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["--workers=1", "--workers=2", "--beam=runner=FnApiRunner"])
def test_a_workers_bad_row_is_a_plain_error(cli, corpus, tmp_path, capfd, runner):
    (tmp_path / "bad.jsonl").write_text('{"document": "A b. C d."}\n{"document": [[1]]}\n')
    flags = [f"--data={tmp_path}/bad.jsonl", f"--vocab_data={corpus}", f"--output={tmp_path}/out"]
    outcome = cli("prepare", "--scale=test", *flags, runner, check=False)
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
    options = BeamRunner(["runner=DirectRunner", "--project=mine"], 2, "out").options()
    assert options.view_as(StandardOptions).runner == "DirectRunner"
    assert options.view_as(GoogleCloudOptions).project == "mine"
    assert BeamRunner([], 2, "out").options().view_as(StandardOptions).runner == "FnApiRunner"


@pytest.mark.parametrize(
    ("output", "message"), [("out", "cannot write here"), ("x://y", "--beam=extra_package=WHEEL")]
)
def test_dataflow_is_refused_what_its_workers_could_not_do(output, message):
    with pytest.raises(InputError, match=message):
        BeamRunner(["runner=DataflowRunner"], 1, output)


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
    write, written, last = Folder.write, [], 2 if spared else 8

    def write_or_die(folder, name, content):
        if name.endswith(".blocks"):
            if len(written) == last:
                (tmp_path / name).write_bytes(b"cut")
                raise InputError("Killed.")
            written.append(name)
        write(folder, name, content)

    monkeypatch.setattr(Folder, "write", write_or_die)
    assert "Killed." in cli("prepare", *flags, earlier, check=False).err
    written.clear()
    last = None
    assert ("resuming after 2" in cli("prepare", *flags, "--shard_rows=10").err) == bool(spared)
    assert len(written) == 6 - spared
    assert files_in(tmp_path) == files_in(prepared)


@pytest.mark.parametrize("values", [keyed_values, unusual_values])
def test_a_folder_of_the_first_layout_still_serves(corpus, prepared, tmp_path, values):
    """The first release left the defaults out of its manifest."""
    pretrain = configure(pegasus.pretrain("test", "any"), SETTINGS)
    task = pretrain.config.task(tokenizer := load_tokenizer(prepared))
    writer, index = ArrayRecordWriter(f"{tmp_path}/train-0.array_record", "group_size:1"), []
    for row, (id_, features) in enumerate(
        featurized(task, open_dataset(str(corpus)).examples("train"))
    ):
        if features:
            writer.write(safetensors.numpy.save(with_id(features, id_)))
            index.append((row, length_of(features, "source"), length_of(features, "target")))
    writer.close()
    np.save(tmp_path / "train-0.npy", np.array(index, np.int32))
    save_tokenizer(tokenizer, tmp_path)
    record = {
        "name": "web",
        "synthetic": False,
        "vocab": values(pretrain.vocab.config),
        "made_by": made_by(pretrain.config, tokenizer) | {"gaps": values(pretrain.config.gaps)},
        "splits": {
            "train": [{"name": "train-0", "rows": 40, "kept": 39, "excluded": 0, "digest": ""}]
        },
    }
    write_record(tmp_path / "prepared.json", record)

    for limit in (None, 20):
        old, new = (stored(folder, "train", limit) for folder in (tmp_path, prepared))
        np.testing.assert_equal(contents(old, tokenizer), contents(new, tokenizer))
    open_dataset(str(tmp_path)).check_vocab(pretrain.vocab.config)
    with pytest.raises(InputError, match=r"ratio at 0\.45, and this run has 0\.2"):
        stored(tmp_path, "train", settings=SETTINGS | {"gaps.ratio": 0.2})
