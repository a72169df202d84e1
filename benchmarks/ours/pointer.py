"""The pointer-generator at the paper's size: training and beam search."""

import dataclasses

import numpy as np

import sumlab
from benchmarks.job import Entry, Job, text_digests
from benchmarks.ours import data, training
from experiments.recipes.pointer_generator import SCALES, pointer_coverage
from pgen_jax.config import PointerGeneratorSystem
from pgen_jax.mixture import ExtendedVocab
from sumlab.base.config import override
from sumlab.base.example import Example
from sumlab.nn.weights import Blueprint
from sumlab.systems.models import read_system, save_model
from sumlab.text.vocab import load_tokenizer
from sumlab.text.word_vocab import RESERVED, WordTokenizer
from sumlab.training.config import TrainingConfig
from sumlab.training.features import FeatureStore

_SEE_POOL_BATCHES = 100


def prepare_training(job: Job) -> dict[str, str]:
    examples = data.articles(job)
    system, tokenizer = _system(job), _tokenizer(job, examples)
    training.save_fresh_model(job, system, tokenizer)
    config = system.training
    batches, store = training.choose_batches(job, system.task(tokenizer), config, examples)
    work = {
        "batches": batches,
        "vocab_size": tokenizer.size,
        "embedding_dim": system.model.embedding_dim,
        "hidden_dim": system.model.hidden_dim,
        "learning_rate": config.optimizer.learning_rate,
        "clip_norm": config.optimizer.clip_norm,
    }
    return data.publish(
        job,
        work,
        f"{training.describe_batches(batches)} See et al.'s bucketing pads a batch to "
        f"{_see_padding(store, config)} on average. {tokenizer.size:,} words.",
    )


def train(job: Job) -> Entry:
    system = read_system(job.folder / "model")
    task = system.task(load_tokenizer(job.folder / "model"))
    batches = training.load_batches(job, task)
    run, losses = training.trainer(task, system.training, training.load_weights(job), batches)
    units = len(batches) * system.training.batch_size
    return Entry(run=run, units=units, outputs=lambda _: {"losses": losses[:2]})


def prepare_search(job: Job) -> dict[str, str]:
    examples = data.articles(job)
    steps, count = (8, 4) if job.quick else (60, 16)
    system = override(_system(job), {"search.min_length": 0, "search.max_length": steps})
    tokenizer = _tokenizer(job, examples)
    weights = Blueprint(system.task(tokenizer).init).initialize(0)
    # Fresh weights give flat distributions, under which a search repeats one word for ever.
    weights["embedding.embedding"] *= 10
    weights["output_kernel"] *= 600
    weights["attention.score"] *= 30
    # Attention moves on. Much more than this, and rounding errors would decide the tokens.
    weights["attention.coverage"] = -0.01 * np.sign(weights["attention.score"])
    weights["output_bias"] = weights["output_bias"].at[: len(RESERVED)].set(-1e4)  # Never stop.
    save_model(job.folder / "model", system, tokenizer, weights)

    texts = [example.text for example in examples[:count]]
    vocabularies = [ExtendedVocab(tokenizer, text) for text in texts]
    sources = [vocab.source[: system.training.source_length] for vocab in vocabularies]
    work = {
        "texts": texts,
        "sources": sources,
        "words": tokenizer.words,
        "own_words": [
            vocab.decode(range(tokenizer.size, max(vocab.source) + 1)) for vocab in vocabularies
        ],
        "beam_size": system.search.beam_size,
        "steps": steps,
    }
    return data.publish(
        job,
        work,
        f"{count} articles of {np.mean(list(map(len, sources))):.0f} tokens on average, "
        f"{system.search.beam_size} beams, {steps} steps each. {tokenizer.size:,} words.",
    )


def search(job: Job) -> Entry:
    texts, summarizer = job.read("work")["texts"], sumlab.load(job.folder / "model")
    return Entry(
        run=lambda: summarizer.summarize(texts),
        units=len(texts),
        outputs=lambda summaries: {"digests": text_digests(summaries)},
    )


def _system(job: Job) -> PointerGeneratorSystem:
    # The paper's initial weights are so near zero that a wrong model would give the same loss.
    changes = {"model.initialization": "scaled"}
    changes |= {"training.precision": job.precision, "search.precision": job.precision}
    if job.quick:
        changes |= {"model.embedding_dim": 8, "model.hidden_dim": 8, "model.attention_dim": 16}
        changes |= {"training.batch_size": 4, "training.source_length": 256}
    return override(pointer_coverage("paper", job.data).config, changes)


def _tokenizer(job: Job, examples: list[Example]) -> WordTokenizer:
    config = SCALES["paper"].vocab
    config = dataclasses.replace(config, size=200) if job.quick else config
    words = data.vocabulary(config, examples).words[len(RESERVED) :]
    # Synthetic text has too few words to fill the output layer.
    spare = (f"spare{index}" for index in range(config.size - len(RESERVED) - len(words)))
    return WordTokenizer([*words, *spare])


def _see_padding(store: FeatureStore, config: TrainingConfig) -> str:
    """Mean widths when pools of examples are sorted by source length, then cut into batches."""
    limits = [config.source_length, config.target_length]
    lengths = np.minimum(np.stack([store.lengths("source"), store.lengths("target")], 1), limits)
    pool = np.arange(len(lengths)) // (config.batch_size * _SEE_POOL_BATCHES)
    ranked = lengths[np.lexsort((lengths[:, 0], pool))]
    widths = np.maximum.reduceat(ranked, np.arange(0, len(ranked), config.batch_size))
    return "{:.0f}/{:.0f}".format(*widths.mean(axis=0))
