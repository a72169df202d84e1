"""Whether the source entails each sentence of a summary, after SummaC-ZS (Laban et al. 2022).

SummaC runs its model on every pair of a source sentence and a summary sentence. By default each
summary sentence gets one premise here, made of the source sentences that share its words. That is
some twenty times less work, and sees a sentence that joins two of the source's.
"""

import dataclasses
import functools
import statistics
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.metrics import reading
from sumlab.metrics.metric import Measured, Metric
from sumlab.text.sentences import split_sentences
from sumlab_zoo.metrics.cache import cached
from sumlab_zoo.metrics.model import Ids, Model, open_model
from sumlab_zoo.metrics.premises import Source, plain

Pair = tuple[Ids, Ids]  # A premise and a claim, with their special tokens.

_SUPPORTED = 0.5  # The least probability of entailment.


class Verdict(NamedTuple):
    sentence: str
    entailment: float
    contradiction: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Faithfulness(Metric):
    """A sentence's probability of entailment less that of contradiction, averaged, × 100."""

    needs_documents: ClassVar[bool] = True

    # A BERT or RoBERTa with the label `entailment`: a Hugging Face name or folder.
    model: str = "FacebookAI/roberta-large-mnli"
    # The most source sentences in a premise. With none, each one is a premise, as in SummaC.
    premise_sentences: int | None = 3

    def validate(self) -> None:
        self.require_at_least(1, "premise_sentences")

    def fingerprint(self) -> str:
        return self._open().identity[0]

    def signature(self) -> Mapping[str, Any]:
        model = f"{PurePath(self.model).name}@{self.fingerprint()[:8]}"
        premise = f"overlap-{self.premise_sentences}" if self.premise_sentences else "each"
        return {"model": model, "premise": premise, "score": "entail-contradict", "agg": "mean"}

    def measure(self, summaries: Sequence[str], examples: Sequence[Example]) -> Measured:
        if side := reading.foreign_side(summaries, [example.text for example in examples]):
            reading.warn(
                f"The {side} are not English. faithfulness.model has to know their language."
            )
        judged = self.judge(summaries, examples)
        margins = ([v.entailment - v.contradiction for v in own] or [0] for own in judged)
        unsupported = [
            [(v.sentence, round(100 * v.entailment, 1)) for v in own if v.entailment < _SUPPORTED]
            for own in judged
        ]
        return Measured([100 * statistics.fmean(own) for own in margins], unsupported)

    def judge(self, summaries: Sequence[str], examples: Sequence[Example]) -> list[list[Verdict]]:
        """A verdict on each sentence of each summary."""
        model = self._open()
        claims = [
            [(sentence, _pairs(model, premises, claim)) for sentence, claim, premises in own]
            for own in map(self.claims, summaries, examples)
        ]
        pairs = (pair for own in claims for _, pieces in own for piece in pieces for pair in piece)
        found = cached("Faithfulness", model.identity, pairs, functools.partial(_classify, model))
        labels = model.checkpoint.labels()

        def highest(label: str, piece: Sequence[Pair]) -> float:
            return max(found[pair][labels.index(label)] for pair in piece) if label in labels else 0

        def verdict(sentence: str, pieces: Sequence[Sequence[Pair]]) -> Verdict:
            entailment = min((highest("entailment", piece) for piece in pieces), default=1)
            contradiction = max((highest("contradiction", piece) for piece in pieces), default=0)
            return Verdict(sentence, entailment, contradiction)

        return [[verdict(*claim) for claim in own] for own in claims]

    def claims(self, summary: str, example: Example) -> list[tuple[str, str, list[str]]]:
        """Each sentence, as it is written and as the model reads it, and its premises.

        A whole sentence of the source is entailed, and has none.
        """
        source = Source(plain(s for text in example.documents for s in split_sentences(text)))

        def premises(claim: str) -> list[str]:
            if source.has(claim):
                return []
            if self.premise_sentences:
                return [source.premise(claim, self.premise_sentences)]
            return source.sentences or [""]

        # A line may be a paragraph, so it is split as the source is.
        lines = reading.find_sentences(summary).split("\n")
        sentences = (sentence.strip() for line in lines for sentence in split_sentences(line))
        return [(own, claim, premises(claim)) for own in sentences for claim in plain([own])]

    def _open(self) -> Model:
        model = open_model("faithfulness", self.model)
        if "entailment" not in model.checkpoint.labels():
            raise InputError(
                f"{self.model} has no label `entailment` in the id2label of its config.json. Give "
                "a model that was trained on NLI, such as cross-encoder/nli-MiniLM2-L6-H768."
            )
        return model


def _pairs(model: Model, premises: Sequence[str], claim: str) -> list[list[Pair]]:
    """The model's inputs for each piece of the claim. Only what does not fit is cut into several.

    Every piece has to be entailed, and by any one window of any premise.
    """
    if not premises:
        return []
    start, end = (model.tokenizer.start_id,), (model.tokenizer.end_id,)
    between = end * (2 if model.checkpoint.family == "roberta" else 1)
    room = model.shape.positions - 2 - len(between)
    encoded = list(map(model.encode, premises))
    return [
        [
            (start + window + between, piece + end)
            for ids in encoded
            for window in _windows(ids, room - len(piece), (room - len(piece) + 1) // 2)
        ]
        for piece in _windows(model.encode(claim), max(1, room // 2), max(1, room // 2))
    ]


def _windows(ids: Ids, size: int, step: int) -> list[Ids]:
    return [ids[i : i + size] for i in range(0, max(len(ids) - size, 0) + step, step)]


def _classify(model: Model, pairs: Sequence[Pair]) -> list[list[float]]:
    """Each pair's probability of each label."""
    hidden_DD, hidden_D, output_LD, output_L = model.head
    first_BD = np.zeros((len(pairs), model.shape.dim), np.float32)
    for index, states_SD in model.read(pairs):
        first_BD[index] = states_SD[0]
    logits_BL = np.tanh(first_BD @ hidden_DD.T + hidden_D) @ output_LD.T + output_L
    odds_BL = np.exp(logits_BL - logits_BL.max(axis=1, keepdims=True))
    return (odds_BL / odds_BL.sum(axis=1, keepdims=True)).tolist()
