"""Compares a model's loss, gradients and summaries on the device with the CPU's in float32.

No fixed tolerance suits every model: a unit on the verge of switching off, or two beams that all
but tie, can turn a rounding error into a large difference. So the CPU also runs each model with
its weights shaken by a few times what the precision rounds away. Whatever that moves is allowed to
move on the device too, and a summary counts only if no shaking changed it.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy

from sumlab.base.config import override_known
from sumlab.base.files import read_json, write_json
from sumlab.decoding.beam_summarizer import placed
from sumlab.nn.weights import Blueprint
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace
from sumlab.runtime.layout import fetch
from sumlab.systems import models
from sumlab.text.vocab import load_tokenizer
from sumlab.training.features import FeatureFiles, store_features
from sumlab.training.pipeline import validation_batches
from sumlab.training.steps import Steps
from sumlab.training.task import featurized

from .models import BATCH, MODELS

Arrays = Mapping[str, np.ndarray]


class Tolerance(NamedTuple):
    shake: float  # The relative noise that the weights get.
    # The relative errors that are allowed besides what shaking explains.
    loss: float
    gradient: float
    array: float  # Of any one array of the gradient.
    summaries: float  # The share of the settled summaries that may differ.


TOLERANCES = {
    # It rounds at 2**-24, but an accelerator's exp, log and tanh are coarser. The limits are still
    # below bfloat16's rounding, so a product that slips into that type fails.
    "float32": Tolerance(shake=2**-18, loss=1e-4, gradient=5e-4, array=1e-3, summaries=1 / 32),
    # It rounds at 2**-9, and at each of the n terms of a sum, which comes to 2**-9 √n. A recurrent
    # layer's arrays add up a hundred terms, and a table's rows up to two thousand.
    "bfloat16": Tolerance(shake=2**-7, loss=1e-2, gradient=0.05, array=0.25, summaries=1 / 4),
}
_SHAKES = 4
_MARGIN = 2  # On the most that any shaking moved a number.
# An array's error is relative to its own size, or to this share of the usual size if that is more.
_FLOOR = 0.1
# Factors on some random weights, so that summaries are decisive and depend on their sources.
_GAINS = {
    "output_kernel": 12,
    "attention.score": 8,
    "cross_attention.query.kernel": 2,
    "cross_attention.output.kernel": 4,
}
_LOSS, _WHOLE = "loss", "gradient"  # These two go among the names of the gradient's arrays.
_CUDNN_ATTENTION = "__cudnn$fmha"
_EXPECTED, _LIMITS = "expected.safetensors", "limits.json"
# Threads compile side by side. Programs that span several devices must also start in the same order
# on each, or their collectives could wait for each other.
_TURN = threading.Lock()


def reference(folder: Path, name: str) -> dict[str, Any]:
    """Makes the model, and stores the CPU's results with each precision's limits."""
    workspace = Workspace(folder / "workdirs" / name)
    _write_model(MODELS[name].stage(), folder / name, workspace)
    run = _Run(folder / name, name, "float32", "data_parallel")
    (features := folder / name / "features").mkdir(exist_ok=True)
    store_features(features, featurized(run.task, run.examples[: BATCH - 2]))  # Two rows are empty.

    expected, texts = run.gradients(run.weights), run.summaries(run.weights)
    random, limits = np.random.default_rng(0), {}
    for precision, tolerance in TOLERANCES.items():
        least = {_LOSS: tolerance.loss, _WHOLE: tolerance.gradient}
        allowed: dict[str, float] = {}
        settled = dict(enumerate(texts))
        for _ in range(_SHAKES):
            shaken = {
                path: (x * (1 + tolerance.shake * random.standard_normal(x.shape))).astype(x.dtype)
                for path, x in run.weights.items()
            }
            for path, error in errors(run.gradients(shaken), expected).items():
                limit = least.get(path, tolerance.array) + _MARGIN * error
                allowed[path] = max(allowed.get(path, 0), limit)
            others = run.summaries(shaken)
            settled = {index: text for index, text in settled.items() if others[index] == text}
        limits[precision] = {"errors": allowed, "summaries": list(settled.items())}
    safetensors.numpy.save_file(
        {k: np.ascontiguousarray(x) for k, x in expected.items()}, folder / name / _EXPECTED
    )
    write_json(folder / name / _LIMITS, limits)
    return {}


def check(folder: Path, name: str, precision: str, layout: str) -> dict[str, Any]:
    """The device's figures, and the problems that they show."""
    run = _Run(folder / name, name, precision, layout)
    limits = read_json(folder / name / _LIMITS)[precision]
    expected = safetensors.numpy.load_file(folder / name / _EXPECTED)
    # Otherwise float32 means TF32 on a GPU, and bfloat16 on a TPU.
    products = "highest" if precision == "float32" else None
    with jax.default_matmul_precision(products):
        result = judge_gradients(run.gradients(run.weights), expected, limits["errors"])
        result["matmul_precision"] = products or "default"
        result["cudnn_attention"] = _CUDNN_ATTENTION in (run.program.as_text() or "")
        if MODELS[name].summarizes and run.system.search.precision == precision:
            found = judge_summaries(run.summaries(run.weights), limits["summaries"], precision)
            result |= found | {"problems": result["problems"] + found["problems"]}
    return result


def errors(found: Arrays, expected: Arrays) -> dict[str, float]:
    """The relative error of each array and of the whole gradient. Infinite stands for NaN too."""
    found, expected = ({**arrays, _WHOLE: _joined(arrays)} for arrays in (found, expected))
    usual, relative = np.sqrt(np.mean(expected[_WHOLE] ** 2)), {}
    for path, wanted in expected.items():
        floor = 0 if path == _LOSS else _FLOOR * usual * math.sqrt(wanted.size)
        error = float(np.linalg.norm(found[path] - wanted) / max(np.linalg.norm(wanted), floor))
        relative[path] = error if math.isfinite(error) else math.inf
    return relative


def judge_gradients(found: Arrays, expected: Arrays, limits: Mapping[str, float]) -> dict[str, Any]:
    each = errors(found, expected)
    worst = max(sorted(each.keys() - {_LOSS, _WHOLE}), key=lambda path: each[path] / limits[path])
    result: dict[str, Any] = {"worst_array": worst, "problems": []}
    for figure, path in ((_LOSS, _LOSS), (_WHOLE, _WHOLE), ("worst_array", worst)):
        result |= {f"{figure}_error": each[path], f"{figure}_limit": limits[path]}
        if each[path] > limits[path]:
            what = f"gradient of {path}" if path == worst else path
            problem = f"The {what} is off by {each[path]:.2g}, and may be by {limits[path]:.2g}."
            result["problems"].append(problem)
    return result


def judge_summaries(texts: list[str], settled: list[Any], precision: str) -> dict[str, Any]:
    wrong = [(texts[index], text) for index, text in settled if texts[index] != text]
    allowed = math.ceil(TOLERANCES[precision].summaries * len(settled))
    problems = []
    if len(wrong) > allowed:
        problems.append(
            f"{len(wrong)} of {len(settled)} summaries differ, such as {wrong[0][0][:60]!r} for "
            f"{wrong[0][1][:60]!r}."
        )
    elif allowed >= len(settled):
        problems.append("Nearly all the CPU's summaries are ties, so the search went unchecked.")
    counts = {"settled": len(settled), "equal": len(settled) - len(wrong), "may_differ": allowed}
    return {"summaries": {"searched": len(texts), **counts}, "problems": problems}


class _Run:
    """A stored model in one precision and layout, run by the trainer's step and its own search."""

    def __init__(self, folder: Path, name: str, precision: str, layout: str) -> None:
        choice = {"precision": precision, "layout": layout}
        settings = {f"{part}.{k}": v for part in ("training", "search") for k, v in choice.items()}
        self.system = system = override_known(models.read_system(folder), settings)
        self.task = system.task(load_tokenizer(folder), **models.part_folders(folder, system.parts))
        self.weights = models.read_weights(folder)
        self.examples = MODELS[name].examples()
        self._folder, self._summarizes = folder, MODELS[name].summarizes
        self._blueprint = Blueprint(self.task.init)
        self._steps = Steps(self.task, self._blueprint, system.training)
        self._turn = _TURN if jax.local_device_count() > 1 else contextlib.nullcontext()

    @functools.cached_property
    def _batch(self) -> Any:
        store = FeatureFiles(self._folder / "features")
        [batch] = validation_batches(self.task, store, self.system.training, self._steps.rows)
        return self._steps.layout.place_rows(batch)

    @functools.cached_property
    def program(self) -> jax.stages.Compiled:
        # The key is made inside, so that it lies wherever the program runs.
        jitted = jax.jit(lambda w, batch: self._steps.gradients(w, batch, jax.random.key(0)))
        return jitted.lower(self._steps.layout.place(self.weights), self._batch).compile()

    def gradients(self, weights: Arrays) -> Arrays:
        """The loss, each matrix's gradient, and the vectors' gradients as one.

        Some biases have no effect, so their own gradients hold nothing but rounding errors.
        """
        program = self.program
        with self._turn:
            arrays, losses = fetch(program(self._steps.layout.place(weights), self._batch))
        vectors = {path: arrays.pop(path) for path in list(arrays) if arrays[path].ndim < 2}
        loss = np.array([np.divide(*losses["loss"])], np.float32)
        return arrays | {"the vectors": _joined(vectors), _LOSS: loss}

    def summaries(self, weights: Arrays) -> list[str]:
        if not self._summarizes:
            return []
        with self._turn:
            model = self._blueprint.build(placed(weights, self.system.search))
            return [one.text for one in self.task.summarizer(model).predict(self.examples)]


def _write_model(stage: Train, folder: Path, workspace: Workspace) -> None:
    """Stores the stage's model with random weights, and likewise the models that are its parts."""
    first = stage
    while isinstance(first.init, Train):
        first = first.init
    for parent in first.parents.values():
        if isinstance(parent, Train):
            _write_model(parent, workspace.folder(parent), workspace)
        else:
            workspace.complete(parent)
    tokenizer = load_tokenizer(first.source_folder(workspace))
    parts = first.part_folders(workspace)
    shapes = Blueprint(stage.config.task(tokenizer, **parts).init).shapes
    weights = _random_weights(shapes)
    if not getattr(stage.config.model, "scale_attention", True):  # Else T5 would be chaotic.
        weights |= {path: x / 4 for path, x in weights.items() if path.endswith("query.kernel")}
    models.copy_parts(parts, folder, stage.config.tuned_parts)
    models.save_model(folder, stage.config, tokenizer, weights)


def _random_weights(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Fresh weights would not do: many start at zero, and all beams would nearly tie."""
    random, weights = np.random.default_rng(0), {}
    for path, shape in shapes.items():
        x = random.standard_normal(shape)
        if len(shape) < 2:
            x = 0.2 * x + path.endswith("scale")
        elif path.endswith("kernel"):
            x /= math.sqrt(math.prod(shape[:-1]))
        else:  # A table of vectors. Their lengths differ, so that some tokens stand out.
            x *= 0.4 * random.lognormal(0, 0.5, (*shape[:-1], 1))
        gain = next((gain for end, gain in _GAINS.items() if path.endswith(end)), 1)
        weights[path] = np.asarray(gain * x, np.float32)
    return weights


def _joined(arrays: Arrays) -> np.ndarray:
    return np.concatenate([arrays[path].ravel() for path in sorted(arrays) if path != _LOSS])
