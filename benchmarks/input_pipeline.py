"""Batches a second that pretraining reads from a prepared corpus of C4's size.

python benchmarks/input_pipeline.py --data=TEXT

It prepares one shard from the text's documents, and links that file under 8,000 names. So the plan,
the start-up and the number of files are those of 128 million examples, but all of it stays in the
page cache. The last two rows therefore drop each file from that cache before they read it, and add
the delay of a bucket to each read.
"""

import argparse
import itertools
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from experiments.recipes import pegasus
from sumlab.base.config import override
from sumlab.base.formats import write_record
from sumlab.corpus import blocks
from sumlab.corpus.prepared import made_by, open_features
from sumlab.data.dataset import training_split
from sumlab.data.prepared import LAYOUT, MANIFEST, TEXTS_SUFFIX, PreparedCorpus, ShardEntry
from sumlab.data.sources import open_dataset
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import VocabConfig, build_tokenizer
from sumlab.training.features import with_id
from sumlab.training.pipeline import measure_truncation, training_batches

_SYSTEM = pegasus.SCALES["paper"].pretrain
_GSR = {"gaps.max_words": 400, "gaps.ratio": 0.6}
_BUCKET_SECONDS = 0.03


def _uncached(path: Path) -> None:
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


# Each row's settings, and what happens before a block is read.
_ROWS: dict[str, tuple[dict[str, Any], Callable[[Path], None]]] = {
    "the recipe": ({}, lambda path: None),
    "gsr, at 0.6": (_GSR, lambda path: None),
    "preset mixed": ({"gaps.preset": "mixed"}, lambda path: None),
    "with masked words": ({"gaps.mlm_ratio": 0.15}, lambda path: None),
    "no page cache": ({}, _uncached),
    "30 ms a read": ({}, lambda path: time.sleep(_BUCKET_SECONDS)),
}


def write_corpus(folder: Path, options: argparse.Namespace) -> Tokenizer:
    dataset = open_dataset(options.data, options.data_dir)
    examples = list(dataset.examples(training_split(dataset), options.rows))
    config = VocabConfig(kind="bpe", size=32_000, flexible=True, lowercase=False)
    tokenizer = build_tokenizer(config, examples)
    task, objectives = _SYSTEM.task(tokenizer), [_SYSTEM.gaps, override(_SYSTEM, _GSR).gaps]
    started = time.process_time()
    rows = [
        with_id(features | {blocks.POSITION: [0]}, example.id)
        for example in examples
        if (features := task.featurize_shared(example, objectives))
    ]
    size, text = len(blocks.encode(rows)[0]), sum(len(row.text.encode()) for row in examples)
    print(
        f"{len(rows):,} of {len(examples):,} documents are usable, with "
        f"{sum(len(row['tokens']) for row in rows) // len(rows)} tokens on average. One core "
        f"prepares {text / 1e6 / (time.process_time() - started):.1f} MB of text a second, "
        f"into {size / text:.2f} bytes for each byte."
    )
    content, digest = blocks.encode(itertools.islice(itertools.cycle(rows), options.rows))
    with (folder / f"one{blocks.SUFFIX}").open("wb") as file:
        file.write(content)
        os.fsync(file.fileno())  # Or it could not be dropped from the page cache.
    texts = np.random.default_rng(0).integers(2**64, size=options.rows, dtype=np.uint64)
    np.save(folder / f"one{TEXTS_SUFFIX}", texts)
    shards = []
    for name in (f"train-{number:05}-00000" for number in range(options.shards)):
        for suffix in (blocks.SUFFIX, TEXTS_SUFFIX):
            (folder / f"{name}{suffix}").hardlink_to(folder / f"one{suffix}")
        shards.append(ShardEntry(name, options.rows, options.rows, 0, digest, len(content)))
    record = {
        "name": dataset.name,
        "synthetic": dataset.synthetic,
        "layout": LAYOUT,
        "texts": True,
        "made_by": made_by(_SYSTEM, tokenizer),
        "extras": [extra for one in objectives if one for extra in one.extras()],
        "splits": {"train": [shard._asdict() for shard in shards]},
    }
    write_record(folder / MANIFEST, record)
    return tokenizer


def measure(
    folder: Path, tokenizer: Tokenizer, settings: dict[str, Any], count: int
) -> tuple[float, float, float]:
    """Seconds to the first batch, and then batches a second and the cores that these keep busy."""
    system, started = override(_SYSTEM, settings), time.monotonic()
    # As many held-out documents as XSum and CNN/DailyMail have. One of them is in every shard.
    held = np.random.default_rng(1).integers(2**64, size=48_000, dtype=np.uint64).tolist()
    held.append(int(np.load(folder / f"one{TEXTS_SUFFIX}")[0]))
    store = open_features(PreparedCorpus(folder).without(held), system, tokenizer, "train", None)
    measure_truncation(task := system.task(tokenizer), store, system.training)
    batches = training_batches(task, store, system.training, start=255_999)  # A window ends here.
    next(batches)
    ready, cpu = time.monotonic(), time.process_time()
    for _ in itertools.islice(batches, count):
        pass
    seconds = time.monotonic() - ready
    return ready - started, count / seconds, (time.process_time() - cpu) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="Documents like C4's, as sumlab's --data.")
    parser.add_argument("--data_dir", help="Default: $SUMLAB_DATA_DIR.")
    parser.add_argument("--shards", type=int, default=8000)
    parser.add_argument("--rows", type=int, default=16_000, help="Examples in a shard.")
    parser.add_argument("--batches", type=int, default=256, help="A window has 256.")
    parser.add_argument("--only", nargs="+", choices=_ROWS, default=list(_ROWS))
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        tokenizer, read = write_corpus(Path(folder), options), blocks._read_block
        print(f"{'':<20}{'start-up s':>12}{'batches/s':>12}{'cores':>8}{'peak MiB':>10}")
        for name in options.only:
            settings, before = _ROWS[name]

            def read_block(path: Path, number: int, before: Any = before) -> Any:
                before(path)
                return read(path, number)

            with mock.patch.object(blocks, "_read_block", read_block):
                start, rate, cores = measure(Path(folder), tokenizer, settings, options.batches)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peak //= 2**20 if sys.platform == "darwin" else 2**10
            print(f"{name:<20}{start:>12.1f}{rate:>12.1f}{cores:>8.1f}{peak:>10}", flush=True)


if __name__ == "__main__":
    main()
