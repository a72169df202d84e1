"""Times training steps and searches, with random weights and random texts of full length.

An accelerator gets the papers' shapes. A CPU gets the recipes' `demo` shapes.
"""

import dataclasses
import functools
import math
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from pegasus_gsg.system import PegasusSystem
from sumlab.base.config import override
from sumlab.base.errors import lacks_memory
from sumlab.decoding.beam_summarizer import placed
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint
from sumlab.runs.fitting import chosen, find_fit
from sumlab.runs.stage import configure, lineage
from sumlab.runs.train import Train
from sumlab.runtime import devices
from sumlab.runtime.layout import Layout
from sumlab.text.subwords import SHIFT
from sumlab.text.tokenizer import Subwords, Tokenizer
from sumlab.text.word_vocab import RESERVED, WordTokenizer
from sumlab.training.steps import Steps, fresh_weights

from ..recipes import RECIPES
from .models import BART

_SECONDS = {"paper": 4.0, "demo": 0.5}  # The least that a timing lasts.
_BART_WORDS = 50_264
# facebook/bart-large-cnn, with the search that it comes with. Its summaries have 55 to 141 tokens.
_BART_LARGE = {
    "model.dim": 1024,
    "model.feedforward_dim": 4096,
    "model.heads": 16,
    "training.source_length": 1024,
    "search.beam_size": 4,
    "search.max_length": 100,
    "search.no_repeat_ngram": 3,
}
_LARGE_DEVICE = 30e9  # Bytes. Such a device searches 128 articles at once, and a smaller one 32.


def machine(folder: Path) -> dict[str, Any]:
    """The devices that JAX finds, and the versions of what drives them."""
    found, first = devices.found(), jax.local_devices()[0]
    installed = {one.name.lower(): one.version for one in metadata.distributions() if one.name}
    wanted = ("sumlab", "jax", "flax", "optax", "orbax", "numpy", "nvidia-cudnn", "libtpu")
    facts = {
        "platform": first.platform,
        "device": found.name,
        "devices": found.number,
        "memory_per_device_gb": found.memory / 1e9,
        "bfloat16": found.bfloat16,
        "runtime": first.client.platform_version,
        "system": platform.platform(),
        "versions": {"python": platform.python_version()}
        | {name: installed[name] for name in sorted(installed) if name.startswith(wanted)},
    }
    return {"machine": facts}


def training(folder: Path, name: str, scale: str) -> dict[str, Any]:
    """Fits the step to the devices as `sumlab train` does, and times it on one batch."""
    stage, tokenizer = model(name, scale)
    config, found = stage.config.training, devices.found()
    lengths = {"source": config.source_length, "target": config.target_length}
    rows = [
        {"source": source, "target": target}
        for source, target in zip(
            *(_random_ids(tokenizer, config.batch_size, n) for n in lengths.values()), strict=True
        )
    ]

    @functools.cache  # So that the step which was compiled to learn its memory is the one to run.
    def prepared(choice: Any) -> tuple[Steps, Blueprint, Any]:
        system = chosen(stage, choice).config
        task = system.task(tokenizer)
        steps = Steps(task, blueprint := Blueprint(task.init), system.training)
        return steps, blueprint, task.collate(rows, Shape(steps.rows, *lengths.values()))

    def memory(candidate: Train) -> float:
        steps, _, batch = prepared(candidate.config.training.choice)
        try:
            return steps.memory(batch)
        except Exception as error:
            if lacks_memory(error):
                return math.inf
            raise

    fit = find_fit(stage, tokenizer.size, found, memory)
    steps, blueprint, batch = prepared(fit.choice)
    state = steps.initial_state(fresh_weights(blueprint, steps.layout, 0))
    losses: list[Any] = []

    def step() -> Any:
        nonlocal state
        state, own = steps.train(state, batch, len(losses) + 1)
        losses.append(own["loss"][0])
        jax.block_until_ready(losses[-2:-1])  # One step late, as the trainer does.
        return state

    seconds = _timed(step, _SECONDS[scale])
    flops = 3 * config.batch_size * _flops(stage, tokenizer, *lengths.values())
    result = {
        "parameters": blueprint.parameter_count,
        "batch_size": config.batch_size,
        "source_length": config.source_length,
        "target_length": config.target_length,
        **fit.choice._asdict(),
        "memory_per_device_gb": fit.memory and fit.memory / 1e9,
        "steps_per_second": 1 / seconds,
        **_utilisation(flops / seconds, found),
        "problems": [] if np.isfinite(losses[:2]).all() else ["Its loss is not finite."],
    }
    if scale == "paper":  # At full length throughout, and with no validation.
        trainings = [one for one in lineage(stage) if isinstance(one, Train)]
        result["steps"] = sum(one.config.training.steps for one in trainings)
        result["hours"] = result["steps"] * seconds / 3600
    return result


def search(folder: Path, name: str, scale: str) -> dict[str, Any]:
    """Times one batch from texts to summaries, none of which may end before the limit."""
    stage, tokenizer = model(name, scale)
    found, limit = devices.found(), stage.config.search.max_length
    each = 8 if scale != "paper" else 128 if found.memory > _LARGE_DEVICE else 32
    settings = {
        "search.min_length": limit - 1,
        "search.batch_size": each * found.number,
        "search.precision": "bfloat16" if found.bfloat16 else "float32",
    }
    system = override(stage.config, settings)
    task, config, source = system.task(tokenizer), system.search, system.training.source_length
    blueprint = Blueprint(task.init)
    weights = placed(fresh_weights(blueprint, Layout(config.layout), 0), config)
    summarizer = task.summarizer(blueprint.build(weights))
    texts = [" ".join(map(str, ids)) for ids in _random_ids(tokenizer, config.batch_size, source)]
    seconds = _timed(lambda: summarizer.summarize(texts), _SECONDS[scale])
    reading, whole = (_flops(stage, tokenizer, source, target) for target in (0, limit))
    flops = len(texts) * (reading + config.beam_size * (whole - reading))
    return {
        "parameters": blueprint.parameter_count,
        "batch_size": config.batch_size,
        "source_length": source,
        "target_length": limit,
        "beam_size": config.beam_size,
        "precision": config.precision,
        "articles_per_second": len(texts) / seconds,
        **_utilisation(flops / seconds, found),
    }


def model(name: str, scale: str) -> tuple[Train, Tokenizer]:
    """The recipe's last training, and a vocabulary of its size whose words are numbers."""
    recipe = "pointer_coverage" if name == "pointer" else "pegasus_pretrain"
    stage = RECIPES[recipe](scale, "cnn_dailymail")
    size: int = next(lineage(stage)).config.size  # type: ignore[attr-defined]
    if not isinstance(stage.config, PegasusSystem):
        return stage, WordTokenizer([str(id_) for id_ in range(len(RESERVED), size)])
    if name == "pegasus":
        return stage, _Numbers(size + SHIFT)
    if scale != "paper":
        plain = {"model.rotary": False, "model.shifted_heads": 0, "model.init": "glorot"}
        return configure(stage, BART | plain), _Numbers(size)
    return configure(stage, BART | _BART_LARGE), _Numbers(_BART_WORDS)


@dataclasses.dataclass
class _Numbers(Subwords):
    """Spells each id as its number, since no text at hand could fill a paper's vocabulary."""

    kind: ClassVar[str] = "numbers"
    filename: ClassVar[str] = "size.txt"

    size: int
    pad_id, start_id, end_id, sentence_mask_id, word_mask_id, unknown_id = 0, 0, 1, 2, 3, 3
    prefix_ids = ()

    @property
    def spellings(self) -> list[bytes]:
        return [b" %d" % id_ for id_ in range(self.size)]

    def encode(self, text: str) -> list[int]:
        return list(map(int, text.split()))

    def encode_sentences(self, sentences: Sequence[str]) -> list[list[int]]:
        return list(map(self.encode, sentences))

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(map(str, ids))

    def to_bytes(self) -> bytes:
        return b"%d" % self.size

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        return cls(int(stored))


def _random_ids(tokenizer: Tokenizer, rows: int, length: int) -> list[list[int]]:
    return np.random.default_rng(length).integers(4, tokenizer.size, (rows, length)).tolist()


def _flops(stage: Train, tokenizer: Tokenizer, source_length: int, target_length: int) -> float:
    cost = stage.cost(tokenizer.size, source_length, target_length)
    assert cost is not None
    return cost.flops


def _timed(launch: Callable[[], Any], least: float) -> float:
    """The mean seconds of a call, leaving out the first two, which may compile."""
    for _ in range(2):
        jax.block_until_ready(launch())
    started, calls = time.perf_counter(), 0
    while time.perf_counter() - started < least or not calls:
        last, calls = launch(), calls + 1
    jax.block_until_ready(last)
    return (time.perf_counter() - started) / calls


def _utilisation(flops_per_second: float, found: devices.Devices) -> dict[str, Any]:
    peak = found.kind.tflops if found.kind else _product_tflops(found)
    return {
        "tflops_per_device": flops_per_second / found.number / 1e12,
        "utilisation": flops_per_second / found.number / 1e12 / peak,
        "peak_tflops": peak,
        "peak_from": "its maker" if found.kind else "a large matrix product",
    }


@functools.cache
def _product_tflops(found: devices.Devices) -> float:
    """Stands in for the peak of a device that is not listed."""
    size = 1024 if found.name == devices.CPU else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size))
    matrix = matrix.astype("bfloat16" if found.bfloat16 else "float32")
    seconds = _timed(lambda: jnp.matmul(matrix, matrix).block_until_ready(), 0.3)
    return 2 * size**3 / seconds / 1e12
