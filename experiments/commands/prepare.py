"""sumlab prepare: featurizes a corpus for pretraining, with Apache Beam."""

import logging
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError, needing_extra
from sumlab.base.files import user_path
from sumlab.corpus.prepared import made_by
from sumlab.data.dataset import Dataset, Part, held_out_splits, training_split, validation_split
from sumlab.data.duplicates import digest_text
from sumlab.data.sources import open_dataset
from sumlab.runs.stage import check_stages, configure
from sumlab.runs.train import Train
from sumlab.systems.models import open_model
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import build_tokenizer

from ..cli import launch
from ..recipes import SCALES, pegasus
from . import shared_flags

if TYPE_CHECKING:
    from sumlab.corpus.pipeline import Job

logger = logging.getLogger("sumlab.prepare")


def define(values: flags.FlagValues) -> None:
    text = f"{shared_flags.DATA_HELP} Or files in a bucket: gs://bucket/c4/*.json.gz."
    flags.DEFINE_string("data", None, text, flag_values=values)
    shared_flags.define_reading(values)
    text = "A folder, as a path or URL: a new one, or that of an unfinished attempt."
    flags.DEFINE_string("output", None, text, flag_values=values)
    shared_flags.define_scale(values, SCALES, "The scale of pegasus_pretrain that will read it.")
    shared_flags.define_settings(values, "gaps.preset=mixed")
    flags.DEFINE_string("init", None, "A model whose tokenizer to use.", flag_values=values)
    text = "Data to learn the vocabulary from, on this machine. Default: --data."
    flags.DEFINE_string("vocab_data", None, text, flag_values=values)
    text = "Drop documents that overlap this dataset's validation or test rows. May be repeated."
    flags.DEFINE_multi_string("exclude", [], text, flag_values=values)
    flags.DEFINE_integer("shard_rows", 50_000, "The most rows in a shard.", 1, flag_values=values)
    text = "Processes of the local runner."
    flags.DEFINE_integer("workers", 1, text, 1, 1024, flag_values=values)
    text = "An option for Beam, as in --beam=runner=FlinkRunner. May be repeated."
    flags.DEFINE_multi_string("beam", [], text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    output = shared_flags.required(values, "output")
    output = output if "://" in output else str(user_path(output).resolve())
    settings = shared_flags.read_settings(values)
    init = shared_flags.read_init(values)
    data = shared_flags.required(values, "data")
    stage = pegasus.pretrain(shared_flags.read_scale(values, data), data, init)
    stage = configure(stage, settings)
    check_stages([stage], settings)
    with needing_extra("beam", "sumlab prepare"):
        from sumlab.corpus import launch
    from sumlab.corpus.overlap import OverlapIndex
    from sumlab.corpus.pipeline import totals

    pipeline = launch.open_pipeline(launch.pipeline_options(values.beam, values.workers))
    launch.check_output(output)
    held_out = (text for spec in values.exclude for text in _held_out(spec, values.data_dir))
    overlap = OverlapIndex.build(held_out) if values.exclude else None
    manifest = launch.launch(_job(values, stage, output), pipeline, overlap)
    for split, shards in manifest["splits"].items():
        rows, kept, excluded = totals(shards)
        logger.info(
            "%s: %s of %s rows kept, %s unusable, %s excluded for overlap; shards: %d",
            split,
            *(f"{count:,}" for count in (kept, rows, rows - kept - excluded, excluded)),
            len(shards),
        )
    print(output)


def _job(values: flags.FlagValues, stage: Train, output: str) -> "Job":
    from sumlab.corpus.launch import remote_parts
    from sumlab.corpus.pipeline import Job

    if "://" in stage.data:
        dataset, parts = None, remote_parts(stage.data, shared_flags.read_options(values))
        tests = parts.pop("test", [])
    else:
        dataset = shared_flags.open_data(values)
        splits = {"train": training_split(dataset), "validation": validation_split(dataset)}
        parts = {name: dataset.parts(split) for name, split in splits.items() if split}
        others = (split for split in held_out_splits(dataset) if split not in parts)
        tests = [part for split in others for part in dataset.parts(split)]
    held_out = {"validation": _digests(tests)}
    held_out["train"] = held_out["validation"] | _digests(parts.get("validation", []))
    tokenizer = _tokenizer(values, stage, dataset, held_out["train"])
    manifest = {
        "name": dataset.name if dataset else stage.data,
        "synthetic": bool(dataset and dataset.synthetic),
        "source": dataset and dataset.fingerprint(training_split(dataset)),
        "vocab": stage.vocab and keyed_values(stage.vocab.config),
        "made_by": made_by(stage.config, tokenizer),
        "excluded": values.exclude,
    }
    return Job(
        system=stage.config,
        tokenizer=tokenizer,
        parts=parts,
        held_out=held_out,
        output=output,
        shard_rows=values.shard_rows,
        manifest=manifest,
    )


def _digests(parts: Iterable[Part]) -> set[int]:
    texts = (text for part in parts for row in part() for text in (row.text, *row.documents))
    return set(map(digest_text, texts)) - {0}


def _tokenizer(
    values: flags.FlagValues, stage: Train, dataset: Dataset | None, held_out: Collection[int]
) -> Tokenizer:
    if stage.vocab is None:
        if values.vocab_data:
            raise InputError("--init brings its own vocabulary. Drop --vocab_data.")
        assert isinstance(stage.init, Path)
        return open_model(stage.init).read()[0]
    if values.vocab_data:
        dataset = open_dataset(values.vocab_data, values.data_dir)
    if dataset is None:
        raise InputError("For data in a bucket, give a local sample as --vocab_data, or --init.")
    logger.info("Learning the vocabulary from %s.", dataset.name)
    rows = dataset.examples(training_split(dataset))
    unseen = (row for row in rows if not held_out or digest_text(row.text) not in held_out)
    return build_tokenizer(stage.vocab.config, unseen)


def _held_out(spec: str, data_dir: str | None) -> Iterator[str]:
    """Every document and reference outside the train split, or of the only split."""
    dataset = open_dataset(spec, data_dir)
    for split in [split for split in dataset.splits if split != "train"] or dataset.splits:
        for example in dataset.examples(split):
            yield from (*example.documents, *example.references)


if __name__ == "__main__":
    launch(__spec__)
