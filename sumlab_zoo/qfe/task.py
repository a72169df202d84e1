"""The targets and the loss: the answer's type and span, and the evidence."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from sumlab.data.example import Example
from sumlab.nn.dropout import Dropout
from sumlab.summarizer import Summarizer
from sumlab.training.batch import Batch, Features, Shape
from sumlab.training.task import Losses, Task
from sumlab_zoo.qfe.config import QfeSystem
from sumlab_zoo.qfe.extractors import END
from sumlab_zoo.qfe.inputs import Inputs
from sumlab_zoo.qfe.passage import ANSWER_TYPES, SPAN, Passage
from sumlab_zoo.qfe.reader import Reader
from sumlab_zoo.qfe.summarizer import QfeSummarizer

_UNKNOWN = -1  # A part of the answer that adds no loss.


class QfeTask(Task):
    needs = "a document, and supporting facts in it or a summary"

    def __init__(self, system: QfeSystem, inputs: Inputs) -> None:
        self._system = system
        self._inputs = inputs

    def init(self, rngs: nnx.Rngs) -> Reader:
        inputs = self._inputs
        return Reader(self._system.model, inputs.vocab_size, inputs.frozen_dim, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        return {}

    def featurize(self, example: Example) -> Features | None:
        return self.featurize_many([example])[0]

    def featurize_many(self, examples: Sequence[Example]) -> list[Features | None]:
        passages = list(map(self._inputs.passage, examples))
        targets = list(map(_targets, passages, examples))
        usable = [passage for passage, own in zip(passages, targets, strict=True) if own]
        inputs = iter(self._inputs.featurize(usable))
        return [own and own | next(inputs) for own in targets]

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        """What lies beyond the limits is not asked for."""
        batch = self._inputs.collate(rows, shape.rows, shape.source_length)
        batch["answer"] = np.full((shape.rows, 3), _UNKNOWN, np.int32)
        batch["gold"] = np.zeros(batch["first"].shape, bool)
        batch["target_length"] = np.zeros(shape.rows, np.int32)
        for index, row in enumerate(rows):
            kind, first, last = row["answer"]
            batch["answer"][index, 0] = kind
            if last < shape.source_length:
                batch["answer"][index, 1:] = first, last
            gold = [n - 1 for n in row["target"][:-1] if n <= batch["sentences"][index]]
            batch["gold"][index, gold] = True
            batch["target_length"][index] = min(len(gold) + 1, shape.target_length)
        batch["steps"] = np.zeros((shape.rows, shape.target_length), bool)  # Only its shape counts.
        return batch

    def loss(self, model: Reader, batch: Batch, key: Array | None) -> Losses:
        system = self._system

        def read(model: Reader, batch: Batch, key: Array | None) -> Any:
            return model(batch, Dropout(system.model.dropout, key))

        reading = jax.checkpoint(read) if system.training.rematerialize else read
        answer, evidence = reading(model, batch, key)
        terms = model.extractor.losses(evidence, batch["gold"], batch["steps"].shape[1])
        extraction_B = terms["evidence"] + system.coverage_weight * terms.get("coverage", 0)
        terms["answer"] = jnp.sum(jnp.stack(list(map(_surprise, answer, batch["answer"].T))), 0)
        terms["loss"] = terms["answer"] + system.evidence_weight * extraction_B
        real_B = batch["source_length"] > 0
        return {name: ((term_B * real_B).sum(), real_B.sum()) for name, term_B in terms.items()}

    def summarizer(self, model: Reader) -> Summarizer:
        return QfeSummarizer(model, self._inputs, self._system)


def _targets(passage: Passage, example: Example) -> Features | None:
    if not (evidence := passage.evidence(example)):
        return None
    kind, span = _UNKNOWN, None
    if example.answer is not None:
        verdict = example.answer.strip().lower()
        kind = ANSWER_TYPES.index(verdict if verdict in ANSWER_TYPES else SPAN)
        span = passage.locate(example.answer, evidence) if ANSWER_TYPES[kind] == SPAN else None
    return {"target": [*evidence, END], "answer": [kind, *(span or (_UNKNOWN, _UNKNOWN))]}


def _surprise(logits_BS: Array, label_B: Array) -> Array:
    entropy_B = optax.softmax_cross_entropy_with_integer_labels(logits_BS, label_B.clip(0))
    return jnp.where(label_B == _UNKNOWN, 0, entropy_B)
