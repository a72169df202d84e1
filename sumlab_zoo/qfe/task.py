"""Trains the reader on answers and evidence, and answers queries with it.

The summary of an example is the evidence for its answer.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from more_itertools import chunked

from sumlab.base.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.rules import SpecialIds
from sumlab.decoding.search import beam_search
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.nn.batch import Batch, Features, Shape
from sumlab.nn.layers import Dropout
from sumlab.runtime.layout import Layout, fetch
from sumlab.training.task import Losses, Task
from sumlab_zoo.qfe.config import QfeSearchConfig, QfeSystem
from sumlab_zoo.qfe.inputs import ANSWER_TYPES, SPAN, Inputs, Passage
from sumlab_zoo.qfe.model import END, Evidence, IndependentExtractor, Reader, best_span
from sumlab_zoo.wrapper import Windowed

_SORTED_BATCHES = 8  # Examples are sorted by length within windows of this many batches.
# Sources are padded to these widths or to a multiple of the last. Each width compiles once.
_WIDTHS = (128, 256, 512)

_UNKNOWN = -1  # A part of the answer that adds no loss.


class _Found(NamedTuple):
    type: Array
    first: Array
    last: Array
    chosen_K: Array
    finished: Array  # Whether the evidence ended before its limit.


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
        """An answer or evidence that lies beyond the length limits adds no loss."""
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

        reading = jax.checkpoint(read) if system.training.choice.rematerialize else read
        answer, evidence = reading(model, batch, key)
        terms = model.extractor.losses(evidence, batch["gold"], batch["steps"].shape[1])
        extraction_B = terms["evidence"] + system.coverage_weight * terms.get("coverage", 0)
        terms["answer"] = jnp.sum(jnp.stack(list(map(_surprise, answer, batch["answer"].T))), 0)
        terms["loss"] = terms["answer"] + system.evidence_weight * extraction_B
        real_B = batch["source_length"] > 0
        return {name: ((term_B * real_B).sum(), real_B.sum()) for name, term_B in terms.items()}

    def summarizer(self, model: Reader) -> Summarizer:
        window = self._system.search.batch_size * _SORTED_BATCHES
        return Windowed(functools.partial(self._answer, model), window)

    def _answer(self, model: Reader, examples: Sequence[Example]) -> list[Summary]:
        passages = list(map(self._inputs.passage, examples))
        summaries = [Summary(id=e.id, text="", ending="empty_input") for e in examples]
        order = [index for index, passage in enumerate(passages) if passage.sentences]
        order.sort(key=lambda index: len(passages[index].tokens))
        for indices in chunked(order, self._system.search.batch_size):
            found = self._search(model, [passages[index] for index in indices])
            for index, own in zip(indices, found, strict=False):
                summaries[index] = self._describe(examples[index], passages[index], own)
        return summaries

    def _search(self, model: Reader, passages: Sequence[Passage]) -> Iterator[_Found]:
        search, longest = self._system.search, len(passages[-1].tokens)
        wide = -(-longest // _WIDTHS[-1]) * _WIDTHS[-1]
        width = min(
            self._system.training.source_length, wide, *(w for w in _WIDTHS if w >= longest)
        )
        layout = Layout(search.layout)
        rows = layout.rows(search.batch_size)
        batch = self._inputs.collate(self._inputs.featurize(passages), rows, width)
        found = fetch(_find(model, layout.place_rows(batch), search))
        return map(_Found, *found)

    def _describe(self, example: Example, passage: Passage, found: _Found) -> Summary:
        chosen = list(itertools.compress(passage.sentences, found.chosen_K))
        kind = ANSWER_TYPES[found.type]
        answer = passage.spell(int(found.first), int(found.last)) if kind == SPAN else kind
        return Summary(
            id=example.id,
            text="\n".join(line.text for line in chosen),
            ending="stop" if found.finished else "length_limit",
            source_truncated=len(passage.tokens) > self._system.training.source_length
            or len(passage.sentences) > self._system.max_sentences,
            answer=answer if example.query else None,
            evidence=tuple(map(passage.fact, chosen)) if example.titles else None,
        )


def choose(model: Reader, evidence: Evidence, search: QfeSearchConfig) -> tuple[Array, Array]:
    """Which sentences are evidence, at least one, and whether the limit left that choice whole."""
    if isinstance(model.extractor, IndependentExtractor):
        logits_BK = model.extractor(evidence)
        rank_BK = (-logits_BK).argsort(1).argsort(1)
        above_BK = (jax.nn.sigmoid(logits_BK) > search.threshold) | (rank_BK == 0)
        chosen_BK = above_BK & (rank_BK < search.max_evidence)
        return chosen_BK & evidence.mask_BK, above_BK.sum(1) <= search.max_evidence

    config = SearchConfig(
        beam_size=search.beam_size, min_length=1, max_length=search.max_evidence + 1, force_end=True
    )
    batch = {"source_length": evidence.mask_BK.sum(1), "evidence": evidence}
    best = beam_search(model.extractor, batch, config, SpecialIds(END, END, END))
    number_K = 1 + jnp.arange(evidence.mask_BK.shape[1])
    chosen_BK = (best.tokens_BT[..., None] == number_K).any(1)
    return chosen_BK & evidence.mask_BK, best.finished_B


@functools.partial(jax.jit, static_argnames="search")
def _find(model: Reader, batch: Batch, search: QfeSearchConfig) -> _Found:
    """The arrays have a row for each of the batch's."""
    answer, evidence = model(batch, Dropout())
    span = best_span(answer, batch["line"], search.answer_length)
    return _Found(answer.type_BA.argmax(1), *span, *choose(model, evidence, search))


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
