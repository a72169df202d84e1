"""A system's scores on each example, with what is needed to tell whether two can be compared."""

import dataclasses
import hashlib
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.metrics import answers, reading, rouge
from sumlab.metrics.predictions import Prediction


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExampleScores:
    ids: list[str]
    scores: dict[str, np.ndarray]  # By metric, in the order of the ids.
    signature: str
    references: str  # A hash of the references that ignores their order.
    oracle: bool = False
    warnings: list[str] = dataclasses.field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """The fields that `sumlab score` prints."""
        means = {name: statistics.fmean(values) for name, values in self.scores.items()}
        fields = {**means, "count": len(self.ids), "signature": self.signature}
        oracle = {"oracle": True} if self.oracle else {}
        return fields | oracle | reading.warnings_field(self.warnings)

    def write(self, path: Path) -> None:
        scores = {name: values.tolist() for name, values in self.scores.items()}
        write_record(path, vars(self) | {"scores": scores})

    @classmethod
    def read(cls, path: Path) -> Self:
        record = read_record(path)
        record.setdefault("warnings", [])
        try:
            fields = {field.name: record[field.name] for field in dataclasses.fields(cls)}
            shape = len(set(record["ids"]))
            fields["scores"] = {
                name: np.asarray_chkfinite(values, float).reshape(shape)
                for name, values in record["scores"].items()
            }
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged. Delete its folder and run the study again."
            ) from error
        return cls(**fields)


def score_examples(
    predictions: Mapping[str, Prediction],
    references: Mapping[str, Sequence[str]],
    config: rouge.RougeConfig,
    *,
    details: bool = False,
    examples: Iterable[Example] = (),
    sample_seed: int | None = None,
) -> ExampleScores:
    """ROUGE for each id of `references`. `details` adds recall and precision.

    If the predictions answer questions, `examples` are read, for HotpotQA's measures. They must
    come in the order of `references`. A `sample_seed` says that these are a sample of the data.
    """
    texts, groups = [predictions[key].text for key in references], list(references.values())
    with reading.collect_warnings() as warnings:
        scores, signature = rouge.measure(texts, groups, config, details=details)
        if all(text in group for text, group in zip(texts, groups, strict=True)):
            reading.warn(
                "Every prediction equals its reference. If the wrong column was read, "
                "name the right one with --prediction_column."
            )
        if seen := sum(bool(predictions[key].trained_on) for key in references):
            reading.warn(f"The model was trained on {seen:,} of these {len(texts):,} examples.")
    if answers.gives_answers(predictions):
        scores |= answers.per_example(predictions, answers.read_gold(examples), details=details)
    if sample_seed is not None:
        signature += f"|sample:{len(texts)}|seed:{sample_seed}"
    content = json.dumps(sorted((key, sorted(group)) for key, group in references.items()))
    return ExampleScores(
        ids=list(references),
        scores=scores,
        signature=signature,
        references=hashlib.sha256(content.encode()).hexdigest()[:16],
        oracle=any(predictions[key].oracle for key in references),
        warnings=warnings,
    )
