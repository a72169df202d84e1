"""The tasks of Re3Sum and BiSET, which write a summary with a template's help."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pgen_jax.task import likelihood
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape
from sumlab.nn.layers import Dropout, length_mask
from sumlab.nn.output import sum_over_positions
from sumlab.systems.models import restore
from sumlab.text.detokenize import detokenize
from sumlab.text.tokenizer import Tokenizer
from sumlab.training.task import Losses
from sumlab_zoo.templates.config import BiSetSystem, Choice, Re3SumSystem
from sumlab_zoo.templates.ranking import RankingTask, RerankerTask, TemplateTask, saliency_loss
from sumlab_zoo.templates.rewriter import BiSet, Encoded, Re3Sum, Rewriter
from sumlab_zoo.wrapper import Prepared, Wrapper


class Re3SumTask(RankingTask):
    system: Re3SumSystem
    metrics = ("rouge1", "rouge2")

    def init(self, rngs: nnx.Rngs) -> Re3Sum:
        return Re3Sum(self.system.model, self.tokenizer.size, rngs=rngs)

    def draw_order(self, saliency_K: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The best comes first, since training rewrites with the first."""
        order = random.permutation(len(saliency_K))
        best = saliency_K.argmax() if len(order) else 0
        return order[np.argsort(order != best, kind="stable")]

    def loss(self, model: Re3Sum, batch: Batch, key: Array | None) -> Losses:
        """For each article, its summary's whole NLL plus its candidates' mean cross-entropy."""
        dropout = Dropout(self.system.model.dropout, key)
        article, templates = model.read(batch, dropout)
        nll = _nll(model, article, templates, batch, dropout)
        saliency, count = saliency_loss(model.compare(article, templates), batch)
        return {"loss": (nll[0] + saliency, count), "nll": nll, "saliency": (saliency, count)}

    def summarizer(self, model: Re3Sum) -> Summarizer:
        return _summarizer(self, self.system, model, functools.partial(self.choose, model))


class BiSetTask(TemplateTask):
    system: BiSetSystem

    def __init__(self, system: BiSetSystem, tokenizer: Tokenizer, reranker: Path) -> None:
        super().__init__(system, tokenizer)
        task, model = restore(reranker)
        assert isinstance(task, RerankerTask)
        self.library = task.library
        self._choose = functools.partial(task.choose, model)

    def init(self, rngs: nnx.Rngs) -> BiSet:
        return BiSet(self.system.model, self.tokenizer.size, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        return {}

    def featurize(self, example: Example) -> Features | None:
        return self.featurize_many([example])[0]

    def featurize_many(self, examples: Sequence[Example]) -> list[Features | None]:
        pairs = [self.pair(example) for example in examples]
        usable = [example for example, pair in zip(examples, pairs, strict=True) if pair]
        chosen = iter(self._choose(usable, "reranked", training=True))
        return [pair and pair | {"templates": next(chosen)} for pair in pairs]

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        return self._collate(rows, shape, 1)

    def loss(self, model: BiSet, batch: Batch, key: Array | None) -> Losses:
        dropout = Dropout(self.system.model.dropout, key)
        nll = _nll(model, *model.read(batch, dropout), batch, dropout)
        return {"loss": (nll[0], (batch["source_length"] > 0).sum()), "nll": nll}

    def summarizer(self, model: BiSet) -> Summarizer:
        return _summarizer(self, self.system, model, self._choose)


def _nll(
    model: Rewriter, article: Encoded, templates: Encoded, batch: Batch, dropout: Dropout
) -> tuple[Array, Array]:
    """The sum over the targets' tokens, and their number."""
    target_BT = batch["target"]
    inputs = {"hidden": model.force(article, templates, target_BT, dropout), "target": target_BT}
    mask_BT = length_mask(batch["target_length"], target_BT.shape[1]).astype(jnp.float32)
    sums = sum_over_positions(likelihood, model.output_layer, inputs, mask_BT)
    return sums["loss"], mask_BT.sum()


def _summarizer(
    task: TemplateTask,
    system: Re3SumSystem | BiSetSystem,
    model: Rewriter,
    choose: Callable[[Sequence[Example], Choice], list[list[int]]],
) -> Summarizer:
    """The template travels to the search as its example's query."""
    search, words = system.search, task.tokenizer.words
    unspelled = (task.tokenizer.pad_id, task.tokenizer.start_id)

    def prepare(examples: Sequence[Example]) -> Iterator[Prepared]:
        for example, own in zip(examples, choose(examples, search.template), strict=True):
            text = task.library.summary(own[0]) if own and example.text.strip() else None
            yield dataclasses.replace(example, query=text), {"details": {"template": text}}

    def render(example: Example, ids: list[int]) -> str:
        tokens = [words[id_] for id_ in ids if id_ not in unspelled]
        return detokenize(tokens, example.text, task.tokenizer.version)

    def inputs(examples: Sequence[Example], width: int) -> Batch:
        return task.template_arrays([[e.query or ""] for e in examples], len(examples), 1)

    inner = BeamSummarizer(
        model,
        task.tokenizer,
        search,
        trained_source_length=system.training.source_length,
        encode=lambda example: task.encode(task.tokenizer.split(example.text)),
        render=render,
        inputs=inputs,
    )
    return Wrapper(inner, prepare, search.batch_size)
