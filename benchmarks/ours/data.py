"""The articles and vocabularies that the rows draw on."""

import dataclasses
import random
from typing import Any

from benchmarks.job import CACHE, Job, digests
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.sources import open_dataset
from sumlab.text.tokenizer import Tokenizer
from sumlab.text.vocab import VocabConfig, build_tokenizer, load_tokenizer, save_tokenizer

SPLIT = "test"
QUICK_EXAMPLES = 64


def articles(job: Job) -> list[Example]:
    """The whole split, shuffled, so that any first few are a fair sample of it."""
    examples = list(open_dataset(job.data).examples(SPLIT, QUICK_EXAMPLES if job.quick else None))
    random.Random(0).shuffle(examples)
    return examples


def vocabulary(config: VocabConfig, examples: list[Example]) -> Tokenizer:
    """Learned once and cached, since a large one takes longer than the timing does."""
    key = digests([dataclasses.asdict(config), [example.id for example in examples]])
    folder = CACHE / f"vocabulary-{key.replace(' ', '')}"
    try:
        return load_tokenizer(folder)
    except (OSError, InputError):
        tokenizer = build_tokenizer(config, examples)
        save_tokenizer(tokenizer, folder)
        return tokenizer


def publish(job: Job, work: dict[str, Any], description: str) -> dict[str, str]:
    """Hands the work to the contestants, and returns what the results keep of it."""
    job.write("work", work)
    source = "synthetic text" if job.data == "synthetic" else "CNN/DailyMail's test split"
    quick = " Sizes are those of --quick." if job.quick else ""
    return {"description": f"{description} From {source}.{quick}", "digest": digests([work])}
