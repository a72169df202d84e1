"""BERTScore (Zhang et al. 2020), as the bert-score package computes it with no idf or rescaling."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, ClassVar, Literal

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.metrics import reading
from sumlab.metrics.metric import Metric
from sumlab_zoo.metrics.cache import cached
from sumlab_zoo.metrics.model import Ids, Model, open_model

# The layers that bert-score takes, which its authors chose on WMT16.
_LAYERS = {
    "roberta-large": 17,
    "roberta-large-mnli": 19,
    "roberta-base": 10,
    "distilroberta-base": 5,
    "bert-base-uncased": 9,
    "bert-large-uncased": 18,
    "bert-base-multilingual-cased": 9,
    "bert-base-chinese": 8,
}
_PARTS = ("precision", "recall", "f1")
_REMEMBERED_BYTES = 1 << 30  # Of references' vectors, which the next system needs too.


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertScore(Metric):
    needs_references: ClassVar[bool] = True

    model: str = "FacebookAI/roberta-large"  # A BERT or RoBERTa: a Hugging Face name or folder.
    layers: int | None = None  # The layer to read. By default, bert-score's for that model.
    part: Literal["precision", "recall", "f1"] = "f1"  # The figure to report.
    # Whether RoBERTa's text starts with a space, as in papers. With transformers 5, bert-score
    # 0.3.13 loses that space.
    leading_space: bool = True

    def validate(self) -> None:
        self.require_at_least(1, "layers")

    def fingerprint(self) -> str:
        return self._open().identity[0]

    def signature(self) -> Mapping[str, Any]:
        version, layer = self._open().identity
        fields = {"model": f"{PurePath(self.model).name}@{version[:8]}", "layer": layer}
        fields |= {"part": self.part, "idf": "no", "rescale": "no", "refs": "best"}
        return fields | {"space": None if self.leading_space else "no"}

    def measure(self, summaries: Sequence[str], examples: Sequence[Example]) -> list[float]:
        model = self._open()
        space = " " * (self.leading_space and model.checkpoint.family == "roberta")

        def encode(text: str) -> Ids:
            return model.encode(space + " ".join(text.strip().splitlines()))

        groups = [
            [(ours, encode(reference)) for reference in example.references]
            for ours, example in zip(map(encode, summaries), examples, strict=True)
        ]
        pairs = [pair for group in groups for pair in group]
        room = model.shape.positions - 2
        if long := len({ids for pair in pairs for ids in pair if len(ids) > room}):
            reading.warn(
                f"BERTScore reads {long:,} texts of over {room} tokens in consecutive windows, "
                "where the bert-score package would cut them."
            )
        found = cached("BERTScore", model.identity, pairs, functools.partial(_match_all, model))
        part = _PARTS.index(self.part)
        return [100 * max(found[pair][part] for pair in group) for group in groups]

    def _open(self) -> Model:
        layers = self.layers or _LAYERS.get(PurePath(self.model).name)
        model = open_model("bertscore", self.model, layers)
        if layers is None:
            raise InputError(
                f"No layer of {self.model} is known to suit BERTScore. Choose one of its "
                f"{model.shape.layers} with bertscore.layers."
            )
        return model


def _match_all(model: Model, pairs: Sequence[tuple[Ids, Ids]]) -> list[list[float]]:
    kept = model.remembered
    texts = dict.fromkeys(ids for pair in pairs if all(pair) for ids in pair if ids not in kept)
    vectors = kept | _vectors(model, list(texts))
    if sum(array.nbytes for array in kept.values()) < _REMEMBERED_BYTES:
        kept.update((theirs, vectors[theirs]) for ours, theirs in pairs if ours and theirs)
    return [_match(vectors[a], vectors[b]) if a and b else [0.0] * 3 for a, b in pairs]


def _vectors(model: Model, texts: Sequence[Ids]) -> dict[Ids, np.ndarray]:
    """Each text's unit vectors, between those of the start and the end token."""
    room, start, end = model.shape.positions - 2, model.tokenizer.start_id, model.tokenizer.end_id
    windows = [
        [(start, *ids[i : i + room], end) for i in range(0, len(ids), room)] for ids in texts
    ]
    flat = [(window,) for own in windows for window in own]
    read = {
        flat[index][0]: x_SD / np.linalg.norm(x_SD, axis=1, keepdims=True).clip(1e-12)
        for index, x_SD in model.read(flat)
    }
    return {
        ids: np.concatenate([read[own[0]][:1], *(read[w][1:-1] for w in own), read[own[-1]][-1:]])
        for ids, own in zip(texts, windows, strict=True)
    }


def _match(ours_TD: np.ndarray, theirs_SD: np.ndarray) -> list[float]:
    """Precision, recall and F1. The start and end tokens can be matched, but weigh nothing."""
    cosines_TS = ours_TD @ theirs_SD.T
    precision = float(cosines_TS[1:-1].max(axis=1).mean())
    recall = float(cosines_TS[:, 1:-1].max(axis=0).mean())
    return [precision, recall, 2 * precision * recall / (precision + recall or 1)]
