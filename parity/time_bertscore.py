"""Times BERTScore beside the bert-score package, each in a new process and with nothing cached.

.venv-parity/bin/python -m parity.time_bertscore data/outputs/cnndm_see2017/test-000.jsonl.xz
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from sumlab.data.jsonl import read_rows


def load_ours():
    from sumlab import Example
    from sumlab_zoo.metrics.bertscore import BertScore

    def score(summaries, references):
        examples = [Example(id="", documents=(), references=(text,)) for text in references]
        return np.array(BertScore().measure(summaries, examples)) / 100

    return score


def load_theirs():
    import torch

    from parity.test_metrics import their_scorer

    torch.set_num_threads(os.cpu_count())  # JAX uses them all too.
    scorer = their_scorer("FacebookAI/roberta-large", 17)
    return lambda summaries, references: scorer.score(summaries, references)[2].numpy()


def timed(load, summaries, references):
    """The seconds to start, which cover importing, loading and compiling, and then to score."""
    began = time.perf_counter()
    (score := load())(["A first text."], ["And another."])
    started = time.perf_counter()
    values = score(summaries, references)
    return started - began, time.perf_counter() - started, values


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", help="rows with `reference` and `outputs` by system")
    parser.add_argument("--system", default="pointer-gen-cov")
    parser.add_argument("--limit", type=int, default=48)
    options = parser.parse_args()
    rows = [row for _, row in itertools.islice(read_rows(options.outputs), options.limit)]
    sides = [row["outputs"][options.system] for row in rows], [row["reference"] for row in rows]
    texts = [[" ".join(text.split()) for text in side] for side in sides]

    scores = []
    with tempfile.TemporaryDirectory() as os.environ["SUMLAB_CACHE_DIR"]:
        for name, load in {"sumlab": load_ours, "bert-score": load_theirs}.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                start, seconds, values = process.submit(timed, load, *texts).result()
            print(f"{name:11} {start:5.1f} s to start, {seconds:5.1f} s for {len(rows)} pairs")
            scores.append(values)
    print(f"Largest difference: {np.abs(np.subtract(*scores)).max():.1e}")


if __name__ == "__main__":
    main()
