"""Answers each example's query, and gives the evidence as its summary."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.data.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.next_tokens import SpecialIds
from sumlab.decoding.search import beam_search
from sumlab.layout import Layout, fetch
from sumlab.nn.dropout import Dropout
from sumlab.summarizer import Summarizer, Summary
from sumlab.training.batch import Batch
from sumlab.windows import windows
from sumlab_zoo.qfe.config import QfeSearchConfig, QfeSystem
from sumlab_zoo.qfe.extractors import END, Evidence, IndependentExtractor
from sumlab_zoo.qfe.inputs import Inputs
from sumlab_zoo.qfe.passage import ANSWER_TYPES, SPAN, Passage
from sumlab_zoo.qfe.reader import Reader, best_span

_SORTED_BATCHES = 8  # Examples are sorted by length within windows of this many batches.
_WIDTHS = (128, 256, 512)  # And then multiples of the last. Each compiles once.


class _Found(NamedTuple):
    type: Array
    first: Array
    last: Array
    chosen_K: Array
    finished: Array  # Whether the evidence ended before its limit.


class QfeSummarizer(Summarizer):
    def __init__(self, model: Reader, inputs: Inputs, system: QfeSystem) -> None:
        self._layout = Layout(system.search.layout)
        self._model = model
        self._inputs = inputs
        self._system = system

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        size = self._system.search.batch_size
        for window in windows(examples, size * _SORTED_BATCHES):
            passages = list(map(self._inputs.passage, window))
            summaries = [
                Summary(id=example.id, text="", ending="empty_input") for example in window
            ]
            order = [index for index, passage in enumerate(passages) if passage.sentences]
            order.sort(key=lambda index: len(passages[index].tokens))
            for start in range(0, len(order), size):
                indices = order[start : start + size]
                found = self._search([passages[index] for index in indices])
                for index, own in zip(indices, found, strict=False):
                    summaries[index] = self._describe(window[index], passages[index], own)
            yield from summaries

    def _search(self, passages: Sequence[Passage]) -> Iterator[_Found]:
        search, longest = self._system.search, len(passages[-1].tokens)
        wide = -(-longest // _WIDTHS[-1]) * _WIDTHS[-1]
        width = min(
            self._system.training.source_length, wide, *(w for w in _WIDTHS if w >= longest)
        )
        rows = self._layout.rows(search.batch_size)
        batch = self._inputs.collate(self._inputs.featurize(passages), rows, width)
        found = fetch(_find(self._model, self._layout.place_rows(batch), search))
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


@functools.partial(jax.jit, static_argnames="search")
def _find(model: Reader, batch: Batch, search: QfeSearchConfig) -> _Found:
    """The arrays have a row for each of the batch's."""
    answer, evidence = model(batch, Dropout())
    span = best_span(answer, batch["line"], search.answer_length)
    return _Found(answer.type_BA.argmax(1), *span, *choose(model, evidence, search))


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
