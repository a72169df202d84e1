"""facebook/bart-large-cnn, with the generation settings that it comes with."""

import itertools
import json
from pathlib import Path

import huggingface_hub

import sumlab
from benchmarks.job import Entry, Job, summary_outputs
from benchmarks.ours import data
from sumlab.systems.models import open_model
from sumlab.text.tokenizer import Subwords

_MODEL = "facebook/bart-large-cnn"
_FILES = [
    "config.json",
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "tokenizer.json",
    "vocab.json",
]


def prepare(job: Job) -> dict[str, str]:
    paths = [
        huggingface_hub.try_to_load_from_cache(_MODEL, name)
        or huggingface_hub.hf_hub_download(_MODEL, name)
        for name in _FILES
    ]
    folder = Path(paths[0]).parent
    job.write("checkpoint", str(folder))
    generation = json.loads((folder / "generation_config.json").read_text())

    count, length = (2, 32) if job.quick else (4, 512)
    tokenizer = _tokenizer(job)
    texts = (example.text for example in data.articles(job))
    if job.data == "synthetic":  # One story is too short.
        stories = list(texts)
        texts = (" ".join(stories[start : start + 10]) for start in range(0, len(stories), 10))
    long_enough = (text for text in texts if len(tokenizer.encode(text)) >= length)
    work = {
        "texts": list(itertools.islice(long_enough, count)),
        "source_length": length,
        # As sumlab counts them, without the start token.
        "min_length": 2 if job.quick else generation["min_length"] - 1,
        "max_length": 8 if job.quick else generation["max_length"] - 1,
        "generation": generation,
    }
    beams = generation["num_beams"]
    return data.publish(job, work, f"{count} articles cut to {length} tokens, {beams} beams.")


def search(job: Job) -> Entry:
    work = job.read("work")
    limits = {
        f"search.{name}": work[name] for name in ("source_length", "min_length", "max_length")
    }
    summarizer = sumlab.load(job.read("checkpoint"), limits | {"search.precision": job.precision})
    return Entry(
        run=lambda: summarizer.summarize(work["texts"]),
        units=len(work["texts"]),
        outputs=lambda summaries: summary_outputs(summaries, _tokenizer(job).encode),
    )


def _tokenizer(job: Job) -> Subwords:
    tokenizer, _ = open_model(Path(job.read("checkpoint"))).read()
    assert isinstance(tokenizer, Subwords)
    return tokenizer
